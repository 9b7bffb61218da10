#include "monitor/otlp/payload.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/core/text.h"
#include "base/core/version.h"
#include "base/os/clock.h"

namespace stepscope::otlp {
namespace {

using metrics::Series, metrics::Tags, metrics::Type;
// A writer that is made from another adds a nested message, and must be destroyed before its parent is used again.
using Writer = protozero::pbf_writer;

// These are the numbers of the fields that hold a Metric's data, and the attributes of each kind of message.
enum MetricKind { kGauge = 5, kSum = 7, kHistogram = 9 };
constexpr int kResourceAttributes = 1, kLogAttributes = 6, kNumberAttributes = 7, kHistogramAttributes = 9;

template <typename Value>
void AddAttribute(Writer& message, int field, const std::string& key, const Value& value) {
  Writer attribute(message, field);
  attribute.add_string(1, key);
  Writer any_value(attribute, 2);
  if constexpr (std::is_same_v<Value, std::string>) {
    any_value.add_string(1, value);
  } else {
    any_value.add_int64(std::is_same_v<Value, bool> ? 2 : 3, value);
  }
}

void AddAttributes(Writer& message, int field, const Tags& tags) {
  for (const auto& [key, value] : tags) {
    if (!value.empty()) AddAttribute(message, field, key, value);
  }
}

std::uint64_t ToCount(double count) { return count > 0 && count < 1e19 ? static_cast<std::uint64_t>(count) : 0; }

void AddHistogram(Writer& point, const metrics::Sample& sample) {
  std::vector<std::uint64_t> bins;
  for (std::size_t i = metrics::kFirstBin; i < sample.values.size(); ++i) bins.push_back(ToCount(sample.values[i]));
  point.add_fixed64(4, bins.empty() ? ToCount(sample.values[metrics::kCount]) : std::reduce(bins.begin(), bins.end()));
  point.add_double(5, sample.values[metrics::kSum]);
  point.add_packed_fixed64(6, bins.begin(), bins.end());
  point.add_packed_double(7, sample.bounds.begin(), sample.bounds.end());
  if (!sample.min || !sample.max) return;
  point.add_double(11, *sample.min);
  point.add_double(12, *sample.max);
}

std::string StartLogRecord(Nanos time, const std::string& level, const std::string& text, const Tags& attributes) {
  constexpr int kInfo = 9, kWarn = 13, kError = 17;
  time += os::ClockStep(metrics::Now());
  std::string bytes;
  Writer record(bytes);
  record.add_fixed64(1, time);
  record.add_fixed64(11, time);
  record.add_enum(2, level == "ERROR" ? kError : level == "WARN" ? kWarn : kInfo);
  record.add_string(3, level);
  Writer(record, 5).add_string(1, text);
  AddAttributes(record, kLogAttributes, attributes);
  return bytes;
}

}  // namespace

std::string EncodeRequest(const std::vector<std::string>& items, const Tags& resource) {
  std::string bytes;
  Writer request(bytes), resource_items(request, 1), resource_message(resource_items, 1);
  AddAttributes(resource_message, kResourceAttributes, resource);
  resource_message.commit();
  Writer scope_items(resource_items, 2), scope(scope_items, 1);
  scope.add_string(1, "stepscope");
  scope.add_string(2, std::string(Version()));
  scope.commit();
  for (const std::string& item : items) scope_items.add_message(2, item);
  scope_items.commit();
  resource_items.commit();
  return bytes;
}

std::string EncodeMetrics(const metrics::Store& store, const Tags& resource, Nanos start_ns) {
  const Nanos clock_step = os::ClockStep(metrics::Now());
  std::map<std::pair<std::string, MetricKind>, std::string> points_by_metric;
  for (const auto& entry : store.series()) {
    const Series& series = entry.second;
    const metrics::Sample& sample = series.latest;
    const auto add_point = [&](const std::string& name, MetricKind kind, const Tags& tags, double value) {
      Writer points(points_by_metric[{name, kind}]), point(points, 1);
      point.add_fixed64(2, start_ns + clock_step);
      point.add_fixed64(3, series.updated_ns + clock_step);
      kind == kHistogram ? AddHistogram(point, sample) : point.add_double(4, value);
      AddAttributes(point, kind == kHistogram ? kHistogramAttributes : kNumberAttributes, tags);
    };
    if (sample.type == Type::kGauge && !series.stale) add_point(sample.name, kGauge, sample.tags, sample.values[0]);
    if (sample.type == Type::kCounter) add_point(sample.name, kSum, sample.tags, sample.values[0]);
    if (sample.type == Type::kHistogram) add_point(sample.name, kHistogram, sample.tags, 0);
    if (sample.type != Type::kProfile) continue;
    for (const auto& [frame, value, samples] : metrics::LargestFrames(sample, sample.values, SIZE_MAX)) {
      Tags tags = sample.tags;
      tags.insert(tags.end(), {{"frame", frame->name}, {"label", frame->label}, {"category", frame->category}});
      add_point(sample.name, kSum, tags, value);
      add_point(sample.name.substr(0, sample.name.rfind('_')) + "_samples", kSum, tags, samples);
    }
  }

  constexpr int kCumulative = 2;
  std::vector<std::string> encoded;
  for (auto& [key, points] : points_by_metric) {
    const auto& [name, kind] = key;
    if (kind != kGauge) Writer(points).add_enum(2, kCumulative);
    if (kind == kSum) Writer(points).add_bool(3, true);  // The sum is monotonic.
    Writer metric(encoded.emplace_back());
    metric.add_string(1, name);
    metric.add_message(kind, points);
  }
  return EncodeRequest(encoded, resource);
}

std::string EncodeLogRecord(const history::Incident& incident, bool is_end) {
  const Tags attributes = {{"event.name", is_end ? "stepscope.incident.end" : "stepscope.incident.start"},
                           {"stepscope.incident.code", incident.code},
                           {"stepscope.incident.folder", incident.folder},
                           {"stepscope.advice", incident.action}};
  std::string bytes = is_end ? StartLogRecord(incident.end_ns, "INFO", "Ended: " + incident.title, attributes)
                             : StartLogRecord(incident.start_ns, incident.severity == "error" ? "ERROR" : "WARN",
                                              incident.title + ". " + incident.evidence, attributes);
  Writer record(bytes);
  AddAttribute(record, kLogAttributes, "stepscope.incident.number", incident.number);
  return bytes;
}

std::string EncodeLogRecord(const console::Entry& entry, std::int64_t occurrences, bool is_root_cause) {
  const Tags attributes = {{"exception.stacktrace", entry.detail},
                           {"error.type", std::string(entry.ClassName())},
                           {"log.iostream", std::string(EnumName(entry.stream))},
                           {"stepscope.processes", Join(entry.processes, ",")},
                           {"stepscope.advice", entry.advice}};
  const char* level = entry.level == console::Level::kError ? "ERROR" : "WARN";
  std::string bytes = StartLogRecord(entry.last_ns, level, entry.message, attributes);
  Writer record(bytes);
  if (entry.pid) AddAttribute(record, kLogAttributes, "process.pid", *entry.pid);
  AddAttribute(record, kLogAttributes, "stepscope.occurrences", occurrences);
  AddAttribute(record, kLogAttributes, "stepscope.root_cause", is_root_cause);
  return bytes;
}

Rejection DecodeRejection(std::string_view answer) try {
  using enum protozero::pbf_wire_type;
  constexpr std::size_t kMaxReasonBytes = 2000;
  protozero::pbf_reader response(answer.data(), answer.size());
  if (!response.next(1, length_delimited)) return {};
  Rejection rejection;
  if (auto partial = protozero::pbf_reader(response).get_message(); partial.next(1, varint))
    rejection.count = std::max<std::int64_t>(0, partial.get_int64());
  if (auto partial = response.get_message(); partial.next(2, length_delimited)) rejection.reason = partial.get_string();
  // A long reason is dropped rather than shortened, because half a key would escape redaction.
  if (rejection.reason.size() > kMaxReasonBytes) rejection.reason.clear();
  return rejection;
} catch (const protozero::exception&) {
  return {};
}

}  // namespace stepscope::otlp
