#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/core/json_writer.h"
#include "report/exporter/perfetto_events.h"
#include "report/exporter/perfetto_text.h"
#include "report/exporter/writers.h"

namespace stepscope::exporter {
namespace {

// Spreads one track's spans over as few lanes as possible, because viewers drop or hide a span that overlaps another
// without lying inside it. Spans must come in order of start, outer ones first.
class LaneAllocator {
 public:
  // Host spans may nest. A kernel that lies inside another is not its child, so it gets a lane of its own.
  explicit LaneAllocator(bool nest) : nest_(nest) {}

  // Returns the span's lane, counting from 0.
  std::size_t Place(Nanos start, Nanos end) {
    std::size_t lane = 0;
    for (; lane < open_.size(); ++lane) {
      std::vector<Nanos>& ends = open_[lane];
      while (!ends.empty() && ends.back() <= start) ends.pop_back();
      if (ends.empty() || (nest_ && end <= ends.back() && ends.size() < kMaxDepth)) break;
    }
    if (lane == kMaxLanes) return lane - 1;
    if (lane == open_.size()) open_.emplace_back();
    open_[lane].push_back(end);
    return lane;
  }

 private:
  // Perfetto stops at a depth of 255.
  static constexpr std::size_t kMaxDepth = 250;
  // No device runs this many kernels at once. The limit keeps a file of nonsense times from taking quadratic time.
  static constexpr std::size_t kMaxLanes = 1024;

  bool nest_;
  std::vector<std::vector<Nanos>> open_;
};

// Returns a pid or tid as JSON. It stays a number if it was one.
std::string IdText(std::string_view id) {
  const bool number = !id.empty() && id.size() < 19 && id.find_first_not_of("0123456789") == id.npos &&
                      (id.size() == 1 || id.front() != '0');
  return number ? std::string(id) : JsonString(id);
}

class TraceWriter {
 public:
  TraceWriter(const ExportedRun& run, std::size_t index, const std::string& label, EventList& list)
      : exported_(run.traces[index]),
        extract_(exported_.extract),
        index_(index),
        prefix_(label.empty() ? "" : "[" + label + "] "),
        server_(run.several_servers ? " of server " + exported_.server : ""),
        list_(list) {
    for (const Description& description : extract_.descriptions) texts_.push_back(TextOf(description, extract_.names));
    for (const Extract::Thread& thread : extract_.threads) {
      threads_.push_back({thread.pid, thread.tid, "host " + thread.pid, "thread " + thread.tid, LaneAllocator(true)});
    }
    for (const model::Stream& stream : extract_.streams) {
      streams_.push_back(GpuTrack(stream, std::to_string(stream.id), fmt::format("stream {}", stream.id)));
    }
  }

  void Write() {
    if (extract_.first_start == INT64_MAX)
      Place(threads_.emplace_back(Track{"0", "0", "no events", "", LaneAllocator(true)}), 0, 0);
    extract_.ForEachEvent([this](const Event& event) { WriteEvent(event); });
    if (extract_.streams.empty() || extract_.step_source == timeline::StepSource::kNone) return;
    Track steps = GpuTrack(extract_.streams.front(), "steps", "steps");
    std::vector<const SelectedStep*> by_start;
    by_start.reserve(extract_.steps.size());
    for (const SelectedStep& selected : extract_.steps) by_start.push_back(&selected);
    std::ranges::stable_sort(by_start, {}, [](auto* selected) { return selected->step.start; });
    for (const SelectedStep* selected : by_start) {
      const DescriptionText text = TextOf(*selected);
      BeginSlice(text, steps, selected->step.start, selected->step.end);
      EndSlice(text.arguments);
    }
  }

 private:
  struct Track {
    std::string pid, tid, process_name, thread_name;
    LaneAllocator lanes;
    bool on_gpu = false;
    std::vector<std::string> places;  // The "pid" and "tid" members of each lane, as JSON text.
  };

  static Track GpuTrack(const model::Stream& stream, std::string tid, std::string name) {
    return {std::to_string(stream.device),
            std::move(tid),
            fmt::format("GPU {}", stream.device),
            std::move(name),
            LaneAllocator(false),
            true};
  }

  void WriteEvent(const Event& event) {
    const DescriptionText& text = texts_[event.description];
    const bool on_gpu = IsOnGpu(extract_.descriptions[event.description].kind);
    BeginSlice(text, (on_gpu ? streams_ : threads_)[event.track], event.start, event.end());
    // This is the format's second kind of flow, in which a launch can have many ends and needs no extra events. An
    // arrow cannot point back in time, so a kernel that precedes its launch gets none.
    if (on_gpu ? event.call != kNoRow && event.precedes_launch == 0 : event.gpu_events > 0) {
      list_.Append(R"(,"bind_id":"0x)", static_cast<std::int64_t>(index_ << 32) + event.call + 1, 16);
      list_.Append(on_gpu ? R"(","flow_in":true)" : R"(","flow_out":true)");
    }
    arguments_.clear();
    const auto add = [&](std::string_view key, std::int64_t value) {
      arguments_.append(key).append(std::to_string(value));
    };
    if (on_gpu) {
      add(R"(,"device":)", extract_.streams[event.track].device);
      add(R"(,"stream":)", extract_.streams[event.track].id);
      if (event.step != kNoRow) add(R"(,"step":)", event.step);
    }
    if (event.correlation != kNoId) add(R"(,"correlation":)", event.correlation);
    if (event.external_id != kNoId) add(R"(,"External id":)", event.external_id);
    EndSlice(arguments_ += text.arguments);
  }

  void BeginSlice(const DescriptionText& text, Track& track, Nanos start, Nanos end) {
    const std::string& place = Place(track, start, end);
    list_.Begin(text.head);
    list_.Append(place);
    list_.AppendMicroseconds(R"(,"ts":)", start + exported_.shift);
    list_.AppendMicroseconds(R"(,"dur":)", end - start);
  }

  void EndSlice(std::string_view arguments) {
    if (!arguments.empty()) {
      list_.Append(R"(,"args":{)");
      list_.Append(arguments.substr(1));
      list_.Append("}");
    }
    list_.Append("}");
  }

  // Returns the "pid" and "tid" members for a span. The first use of a lane also writes its name and its process's.
  const std::string& Place(Track& track, Nanos start, Nanos end) {
    const std::size_t lane = track.lanes.Place(start, end);
    if (lane < track.places.size()) return track.places[lane];
    const std::string suffix = lane == 0 ? "" : fmt::format(" lane {}", lane + 1);
    const std::string& place = track.places.emplace_back(
        fmt::format(R"(,"pid":{},"tid":{})", IdText(prefix_ + track.pid), IdText(track.tid + suffix)));
    const auto note = [&](std::string_view what, std::string_view key, const std::string& value) {
      list_.Begin(fmt::format(R"({{"ph":"M","name":"{}"{},"args":{{"{}":{}}}}})", what, place, key, value));
    };
    if (named_.insert(track.pid).second) {
      note("process_name", "name", JsonString(prefix_ + track.process_name + server_));
      note("process_sort_index", "sort_index", std::to_string(2 * index_ + (track.on_gpu ? 1 : 0)));
    }
    note("thread_name", "name", JsonString(track.thread_name + suffix));
    return place;
  }

  const ExportedTrace& exported_;
  const Extract& extract_;
  const std::size_t index_;
  const std::string prefix_;  // Marks the rank as SGLang does in a merged file.
  const std::string server_;
  EventList& list_;
  std::vector<DescriptionText> texts_;
  std::vector<Track> threads_, streams_;
  std::set<std::string> named_;
  std::string arguments_;
};

}  // namespace

void WritePerfetto(ExportedRun& run, const std::function<void(std::string_view)>& write) {
  const std::vector<std::string> labels = LabelsOf(run);
  EventList list(write);
  list.Append(OpeningOf(run, labels));
  for (std::size_t i = 0; i < run.traces.size(); ++i) TraceWriter(run, i, labels[i], list).Write();
  WriteRequestSlices(run.loads, list, run.warnings);
  list.Append("\n]}\n");
  list.Flush();
}

}  // namespace stepscope::exporter
