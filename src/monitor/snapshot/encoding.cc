#include "monitor/snapshot/encoding.h"

#include <cstring>
#include <type_traits>
#include "base/core/numbers.h"

namespace stepscope::snapshot {
namespace {

// The last character is the format's version. Change it whenever a field changes.
constexpr std::string_view kMagic = "stepsnp1";

template <typename T, typename Plain>
concept MaybeConst = std::is_same_v<std::remove_const_t<T>, Plain>;

// The encoder and the decoder share these lists of fields.
void Fields(auto& io, MaybeConst<Total> auto& t) { io(t.name, t.count, t.total_ns, t.bytes); }
void Fields(auto& io, MaybeConst<GraphNodes> auto& n) { io(n.name, n.count, n.is_kernel); }
void Fields(auto& io, MaybeConst<Graph> auto& g) { io(g.total, g.contents, g.variants); }
void Fields(auto& io, MaybeConst<Device> auto& d) {
  io(d.ordinal, d.uuid, d.bus_id, d.kernel_ns, d.busy_ns, d.idle_gaps);
}
void Fields(auto& io, MaybeConst<Figures> auto& f) {
  io(f.kernels, f.graphs, f.node_names, f.copies, f.memsets, f.syncs, f.devices, f.losses, f.records,
     f.last_delivery_ns);
}
void Fields(auto& io, MaybeConst<Snapshot> auto& s) {
  io(s.process.pid, s.process.start_ticks, s.vendor, s.rank, s.title, s.state, s.reason, s.notes, s.acknowledged,
     s.final, s.graph_trace, s.kernel_trace, s.library, s.library_version, s.start_ns, s.updated_ns, s.figures);
}

// Numbers, enumerations, and structs of numbers without padding are copied byte for byte.
template <typename T>
concept CopiedWhole = std::has_unique_object_representations_v<T>;

class Encoder {
 public:
  void operator()(const auto&... values) { (Put(values), ...); }
  std::string Take() { return std::move(bytes_); }

 private:
  void Put(const std::string& text) {
    Put(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  template <typename T>
  void Put(const std::vector<T>& items) {
    Put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) Put(item);
  }
  template <typename T>
  void Put(const T& value) {
    if constexpr (CopiedWhole<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      Fields(*this, value);
    }
  }

  std::string bytes_{kMagic};
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}
  void operator()(auto&... values) { (Get(values), ...); }
  bool ReadExactlyAll() const { return intact_ && rest_.empty(); }

 private:
  std::string_view Next(std::size_t size) {
    if (size > rest_.size()) intact_ = false;
    const std::string_view part = rest_.substr(0, size);
    rest_.remove_prefix(part.size());
    return part;
  }
  std::uint32_t Size() {
    std::uint32_t size = 0;
    Get(size);
    return size;
  }
  void Get(bool& flag) { flag = Next(1) == "\1"; }
  void Get(std::string& text) { text = Next(Size()); }
  // The vector grows as items are read, so that a damaged size cannot allocate gigabytes.
  template <typename T>
  void Get(std::vector<T>& items) {
    for (std::uint32_t left = Size(); left > 0 && intact_; --left) Get(items.emplace_back());
  }
  template <typename T>
  void Get(T& value) {
    if constexpr (CopiedWhole<T>) {
      const std::string_view part = Next(sizeof value);
      if (intact_) std::memcpy(&value, part.data(), sizeof value);
    } else {
      Fields(*this, value);
    }
  }

  std::string_view rest_;
  bool intact_ = true;
};

bool IsConsistent(const Snapshot& snapshot) {
  for (const Graph& graph : snapshot.figures.graphs) {
    for (const GraphNodes& nodes : graph.contents) {
      if (nodes.name >= snapshot.figures.node_names.size()) return false;
    }
  }
  return !Name(snapshot.vendor).empty() && !Name(snapshot.state).empty() && !Name(snapshot.graph_trace).empty();
}

// Removes a number and the separator after it from the front of `text`.
template <typename T>
bool TakeField(std::string_view& text, T& number, char separator) {
  const std::optional<T> taken = ConsumeNumber<T>(text);
  if (!taken || !text.starts_with(separator)) return false;
  number = *taken;
  text.remove_prefix(1);
  return true;
}

}  // namespace

std::string Encode(const Snapshot& snapshot) {
  Encoder encoder;
  encoder(snapshot);
  return encoder.Take();
}

std::optional<Snapshot> Decode(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) return std::nullopt;
  Decoder decoder(bytes.substr(kMagic.size()));
  Snapshot snapshot;
  decoder(snapshot);
  if (!decoder.ReadExactlyAll() || !IsConsistent(snapshot)) return std::nullopt;
  return snapshot;
}

std::string FileName(ProcessId process, Vendor vendor) {
  return std::to_string(process.pid) + "-" + std::to_string(process.start_ticks) + "." + std::string(Name(vendor));
}

std::optional<Snapshot> ParseFileName(std::string_view name) {
  Snapshot snapshot;
  if (!TakeField(name, snapshot.process.pid, '-') || !TakeField(name, snapshot.process.start_ticks, '.')) {
    return std::nullopt;
  }
  if (name == Name(Vendor::kRocm)) snapshot.vendor = Vendor::kRocm;
  if (name != Name(snapshot.vendor)) return std::nullopt;
  return snapshot;
}

std::string EncodeRequest(Request request) {
  return std::to_string(request.number) + (request.yield ? " yield\n" : " resume\n");
}

std::optional<Request> DecodeRequest(std::string_view text) {
  Request request;
  if (!TakeField(text, request.number, ' ')) return std::nullopt;
  request.yield = text == "yield\n";
  if (!request.yield && text != "resume\n") return std::nullopt;
  return request;
}

}  // namespace stepscope::snapshot
