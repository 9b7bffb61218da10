#include "monitor/otlp/payload.h"

#include <bit>

#include "base/core/text.h"
#include "base/core/version.h"
#include "base/os/clock.h"

namespace stepscope::otlp {
namespace {

using metrics::Series;
using metrics::Tags;
using metrics::Type;

// Protobuf's wire format: four kinds of field are all that OTLP needs, and not worth a code generator.
class Message {
 public:
  Message& Integer(int field, std::uint64_t value) { return Varint(field << 3).Varint(value); }
  Message& Fixed(int field, std::uint64_t value) { return Varint(field << 3 | 1).Raw(value); }
  Message& Real(int field, double value) { return Fixed(field, std::bit_cast<std::uint64_t>(value)); }
  Message& Text(int field, std::string_view text) {
    Varint(field << 3 | 2).Varint(text.size()).bytes_ += text;
    return *this;
  }
  Message& Child(int field, const Message& child) { return Text(field, child.bytes_); }
  // An element of a packed list.
  Message& Raw(std::uint64_t value) {
    for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
    return *this;
  }

  Message& Attribute(int field, std::string_view key, const Message& value) {
    return Child(field, Message().Text(1, key).Child(2, value));
  }
  Message& Attributes(int field, const Tags& tags) {
    for (const auto& [key, value] : tags) {
      if (!value.empty()) Attribute(field, key, Message().Text(1, value));
    }
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  Message& Varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  std::string bytes_;
};

// Metrics and logs nest alike: request, resource, scope, items.
std::string Envelope(const std::vector<std::string>& items, const Tags& resource) {
  Message scope;
  scope.Child(1, Message().Text(1, "stepscope").Text(2, Version()));
  for (const std::string& item : items) scope.Text(2, item);
  return Message().Child(1, Message().Child(1, Message().Attributes(1, resource)).Child(2, scope)).bytes();
}

class MetricEncoder {
 public:
  explicit MetricEncoder(Nanos start_ns) : start_ns_(start_ns) {}

  void Add(const Series& series) {
    const metrics::Sample& sample = series.latest;
    switch (sample.type) {
      case Type::kGauge:
        if (!series.stale) Points(sample.name, kGauge).Child(1, Number(series, sample.tags, sample.values[0]));
        return;
      case Type::kCounter:
        Points(sample.name, kSum).Child(1, Number(series, sample.tags, sample.values[0]));
        return;
      case Type::kHistogram:
        Points(sample.name, kHistogram).Child(1, Distribution(series));
        return;
      case Type::kProfile:
        for (const auto& [frame, value, samples] : metrics::LargestFrames(sample, sample.values, SIZE_MAX)) {
          Tags tags = sample.tags;
          tags.insert(tags.end(), {{"frame", frame->name}, {"label", frame->label}, {"category", frame->category}});
          Points(sample.name, kSum).Child(1, Number(series, tags, value));
          Points(sample.name.substr(0, sample.name.rfind('_')) + "_samples", kSum)
              .Child(1, Number(series, tags, samples));
        }
    }
  }

  std::vector<std::string> Finish() {
    constexpr int kCumulative = 2;
    std::vector<std::string> encoded;
    for (auto& [key, points] : families_) {
      const auto& [name, kind] = key;
      if (kind != kGauge) points.Integer(2, kCumulative);
      if (kind == kSum) points.Integer(3, true);  // Monotonic.
      encoded.push_back(Message().Text(1, name).Child(kind, points).bytes());
    }
    return encoded;
  }

 private:
  enum Kind { kGauge = 5, kSum = 7, kHistogram = 9 };  // Fields of Metric.

  Message& Points(const std::string& name, Kind kind) { return families_[{name, kind}]; }

  Message Number(const Series& series, const Tags& tags, double value) const {
    return Message()
        .Fixed(2, start_ns_ + step_ns_)
        .Fixed(3, series.updated_ns + step_ns_)
        .Real(4, value)
        .Attributes(7, tags);
  }

  Message Distribution(const Series& series) const {
    const metrics::Sample& sample = series.latest;
    Message point, bins, bounds;
    std::uint64_t count = 0;
    for (std::size_t i = metrics::kFirstBin; i < sample.values.size(); ++i) {
      bins.Raw(Whole(sample.values[i]));
      count += Whole(sample.values[i]);
    }
    for (const double bound : sample.bounds) bounds.Raw(std::bit_cast<std::uint64_t>(bound));
    point.Fixed(2, start_ns_ + step_ns_).Fixed(3, series.updated_ns + step_ns_);
    point.Fixed(4, sample.bounds.empty() ? Whole(sample.values[metrics::kCount]) : count)
        .Real(5, sample.values[metrics::kSum]);
    if (!sample.bounds.empty()) point.Child(6, bins).Child(7, bounds);
    if (sample.min && sample.max) point.Real(11, *sample.min).Real(12, *sample.max);
    return point.Attributes(9, sample.tags);
  }

  static std::uint64_t Whole(double count) { return count > 0 && count < 1e19 ? static_cast<std::uint64_t>(count) : 0; }

  Nanos start_ns_;
  Nanos step_ns_ = os::ClockStep(metrics::Now());
  std::map<std::pair<std::string, Kind>, Message> families_;
};

}  // namespace

std::string EncodeMetrics(const metrics::Store& store, const Tags& resource, Nanos start_ns) {
  MetricEncoder encoder(start_ns);
  for (const auto& [key, series] : store.series()) encoder.Add(series);
  return Envelope(encoder.Finish(), resource);
}

namespace {

constexpr int kAttributes = 6;

Message LogRecord(Nanos time, std::string_view level, const std::string& text) {
  constexpr int kInfo = 9, kWarn = 13, kError = 17;
  time += os::ClockStep(metrics::Now());
  Message record;
  record.Fixed(1, time)
      .Fixed(11, time)
      .Integer(2, level == "ERROR"  ? kError
                  : level == "WARN" ? kWarn
                                    : kInfo)
      .Text(3, level);
  record.Child(5, Message().Text(1, text));
  return record;
}

}  // namespace

std::string EncodeLogRecord(const history::Incident& incident, bool of_end) {
  Message record = of_end ? LogRecord(incident.end_ns, "INFO", "Ended: " + incident.title)
                          : LogRecord(incident.start_ns, incident.severity == "error" ? "ERROR" : "WARN",
                                      incident.title + ". " + incident.evidence);
  record.Attributes(kAttributes, {{"event.name", of_end ? "stepscope.incident.end" : "stepscope.incident.start"},
                                  {"stepscope.incident.code", incident.code},
                                  {"stepscope.incident.folder", incident.folder},
                                  {"stepscope.advice", incident.action}});
  return record.Attribute(kAttributes, "stepscope.incident.number", Message().Integer(3, incident.number)).bytes();
}

std::string EncodeLogRecord(const console::Entry& entry, std::int64_t occurrences, bool is_root_cause) {
  Message record = LogRecord(entry.last_ns, entry.level == console::Level::kError ? "ERROR" : "WARN", entry.message);
  record.Attributes(kAttributes, {{"exception.stacktrace", entry.detail},
                                  {"error.type", std::string(entry.ClassName())},
                                  {"log.iostream", std::string(EnumName(entry.stream))},
                                  {"stepscope.processes", Join(entry.processes, ",")},
                                  {"stepscope.advice", entry.advice}});
  if (entry.pid) record.Attribute(kAttributes, "process.pid", Message().Integer(3, *entry.pid));
  record.Attribute(kAttributes, "stepscope.occurrences", Message().Integer(3, occurrences));
  return record.Attribute(kAttributes, "stepscope.root_cause", Message().Integer(2, is_root_cause)).bytes();
}

std::string EncodeLogs(const std::vector<std::string>& records, const Tags& resource) {
  return Envelope(records, resource);
}

}  // namespace stepscope::otlp
