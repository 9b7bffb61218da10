// Prints everything that was read from a file, without name ids, so that two results can be compared.
#pragma once

#include <string>
#include <vector>

#include "trace/model/trace.h"

namespace stepscope::test {

class Description {
 public:
  explicit Description(const model::Trace& trace) : trace_(trace) {}

  template <typename... Parts>
  void Line(const Parts&... parts) {
    ((Put(parts), text_ += '|'), ...);
    text_ += '\n';
  }
  const std::string& text() const { return text_; }

 private:
  void Put(std::string_view text) { text_ += text; }
  void Put(std::int64_t number) { text_ += std::to_string(number); }
  void Put(model::NameId name) { text_ += trace_[name]; }
  void Put(const model::Span& span) {
    text_ += std::to_string(span.start) + '+' + std::to_string(span.duration) + ' ';
    Put(span.name);
  }

  const model::Trace& trace_;
  std::string text_;
};

inline std::string DescribeEvents(const model::Trace& trace) {
  Description out(trace);
  for (const model::Thread& thread : trace.threads) {
    out.Line("thread", thread.pid, thread.tid);
    for (const model::Span& span : thread.frames) out.Line("frame", span);
    for (const model::Span& span : thread.annotations) out.Line("range", span);
    for (const model::Operator& op : thread.operators) {
      out.Line("operator", op, op.external_id, op.inputs.dims, op.inputs.types, op.inputs.values);
    }
  }
  for (const model::Call& call : trace.calls) {
    out.Line("call", call, call.thread, call.correlation, call.external_id, call.kernel, call.gpu_events);
  }
  for (const model::Stream& stream : trace.streams) out.Line("stream", stream.device, stream.id);
  for (const model::GpuEvent& event : trace.gpu) {
    out.Line("gpu", event, static_cast<int>(event.kind), event.stream, event.call, event.collective, event.bytes);
  }
  for (const model::Collective& c : trace.collectives) {
    out.Line("collective", c.name, c.group, c.group_description, c.ranks, c.type, c.elements_in, c.elements_out);
  }
  return out.text();
}

inline std::string DescribeMetadata(const model::Trace& trace) {
  const model::Metadata& m = trace.metadata;
  Description out(trace);
  out.Line(m.rank.value_or(-1), m.world_size.value_or(-1), m.rank_label, m.vendor, m.trace_id, m.host_name,
           m.base_time);
  for (const model::Device& d : m.devices) out.Line("device", d.id, d.name, d.sm_count, d.memory_bytes);
  for (const model::ProcessGroup& g : m.groups) out.Line("group", g.name, g.description, std::ssize(g.ranks));
  return out.text();
}

inline std::string Describe(const std::vector<model::Trace>& traces) {
  std::string text;
  for (const model::Trace& trace : traces) {
    text += DescribeMetadata(trace) + DescribeEvents(trace) + (trace.partial ? "partial\n" : "");
    for (const Warning& warning : trace.warnings) text += warning.code + ": " + warning.message + '\n';
  }
  return text;
}

}  // namespace stepscope::test
