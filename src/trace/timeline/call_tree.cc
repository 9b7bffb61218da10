#include "trace/timeline/call_tree.h"

#include <algorithm>

namespace stepscope::timeline {
namespace {

// Python's recursion limit is 1000 frames, so spans that nest deeper than this are not a real stack.
constexpr std::size_t kMaxStackDepth = 1024;
// A call's stack is sampled this long after its start, because calls and frames use different clocks and may be
// rounded.
constexpr Nanos kSampleOffset = 2 * kMicrosecond;

// Caches, for each of a trace's names, its id in the tree and its kind.
struct TreeNames {
  const model::Trace& trace;
  CallTree& tree;
  model::PerName<model::NameId> ids;
  model::PerName<FrameKind> frames, operators;

  model::NameId Of(model::NameId id) {
    return ids.Get(id, [&] { return tree.Intern(trace[id]); });
  }
  FrameKind OfFrame(model::NameId id) {
    return frames.Get(id, [&] { return KindOfFrame(trace[id]); });
  }
  FrameKind OfOperator(model::NameId id) {
    return operators.Get(id, [&] { return KindOfOperator(trace[id]); });
  }
};

// Reconstructs one thread's stack at successive times. It uses only the spans' times, because parent ids are broken in
// sliced traces, and it does not require spans to nest. Nodes outside the first span that ended are reused.
class StackSweep {
 public:
  explicit StackSweep(const model::Thread& thread)
      : thread_(thread), frame_(thread.frames.begin()), operator_(thread.operators.begin()) {}

  // Times must not decrease between calls.
  Row StackAt(Nanos time, TreeNames& names) {
    const auto ended = [time](const OpenSpan& open) { return open.end <= time; };
    const auto first_ended =
        std::ranges::partition_point(open_, [time](const OpenSpan& open) { return open.first_end > time; });
    const std::size_t unchanged = first_ended - open_.begin();
    open_.erase(std::remove_if(first_ended, open_.end(), ended), open_.end());

    const auto first_new = std::ssize(open_);
    for (; frame_ != thread_.frames.end() && frame_->start <= time; ++frame_) {
      if (frame_->end() > time) Push(*frame_, names.OfFrame(frame_->name), {}, names);
    }
    for (; operator_ != thread_.operators.end() && operator_->start <= time; ++operator_) {
      if (operator_->end() > time) Push(*operator_, names.OfOperator(operator_->name), operator_->inputs, names);
    }
    std::stable_sort(open_.begin() + first_new, open_.end(), kOuterFirst);

    for (std::size_t i = unchanged; i < open_.size(); ++i) {
      open_[i].node.parent = i == 0 ? kNoRow : open_[i - 1].row;
      open_[i].first_end = i == 0 ? open_[i].end : std::min(open_[i].end, open_[i - 1].first_end);
      open_[i].row = names.tree.Add(open_[i].node);
    }
    return open_.empty() ? kNoRow : open_.back().row;
  }

 private:
  struct OpenSpan {
    Nanos start = 0, end = 0;
    CallTree::Node node;
    Row row = kNoRow;
    Nanos first_end = 0;  // The earliest end of this span and all that enclose it.
  };

  void Push(const model::Span& span, FrameKind kind, model::Inputs inputs, TreeNames& names) {
    if (kind == FrameKind::kHidden || open_.size() >= kMaxStackDepth) return;
    inputs = {names.Of(inputs.dims), names.Of(inputs.types), names.Of(inputs.values)};
    open_.push_back({span.start, span.end(), {kNoRow, kind, names.Of(span.name), inputs}});
  }

  const model::Thread& thread_;
  std::deque<model::Span>::const_iterator frame_;
  std::deque<model::Operator>::const_iterator operator_;
  std::vector<OpenSpan> open_;
};

}  // namespace

std::size_t CallTree::Hash::operator()(const Node& node) const {
  return (node.parent * std::size_t{1'000'003} + Index(node.name)) * 1'000'003 + Index(node.inputs.dims);
}

Row CallTree::Add(const Node& node) {
  const auto [entry, is_new] = rows_.try_emplace(node, nodes_.size());
  if (is_new) nodes_.push_back(node);
  return entry->second;
}

Row CallTree::Import(const CallTree& other, Row stack, std::vector<Row>& copied) {
  if (stack == kNoRow) return kNoRow;
  copied.resize(other.size(), kNoRow);
  if (copied[stack] != kNoRow) return copied[stack];
  Node node = other[stack];
  node.parent = Import(other, node.parent, copied);
  for (model::NameId* name : {&node.name, &node.inputs.dims, &node.inputs.types, &node.inputs.values}) {
    *name = Intern(other.Text(*name));
  }
  return copied[stack] = Add(node);
}

Row CallTree::Innermost(Row stack, FrameKind kind) const {
  while (stack != kNoRow && nodes_[stack].kind != kind) stack = nodes_[stack].parent;
  return stack;
}

CallThreads::CallThreads(const model::Trace& trace) : trace_(&trace) {
  std::unordered_multimap<std::int64_t, Row> misfiled;
  for (Row row = 0; row < trace.calls.size(); ++row) {
    const model::Call& call = trace.calls[row];
    const model::Thread& thread = trace.threads[call.thread];
    const bool is_misfiled = thread.operators.empty() && thread.frames.empty() && call.external_id != model::kNoId;
    if (is_misfiled) misfiled.emplace(call.external_id, row);
  }
  if (misfiled.empty()) return;
  threads_.reserve(trace.calls.size());
  for (const model::Call& call : trace.calls) threads_.push_back(call.thread);
  for (Row row = 0; row < trace.threads.size(); ++row) {
    for (const model::Operator& op : trace.threads[row].operators) {
      for (auto [at, end] = misfiled.equal_range(op.external_id); at != end; ++at) {
        const model::Call& call = trace.calls[at->second];
        if (op.start <= call.start && call.start <= op.end()) threads_[at->second] = row;
      }
    }
  }
}

std::vector<Row> StacksOfCalls(const model::Trace& trace, const std::vector<model::CallKind>& kinds,
                               const CallThreads& threads, CallTree& tree) {
  TreeNames names{trace, tree};
  std::vector<StackSweep> sweeps(trace.threads.begin(), trace.threads.end());
  std::vector<Row> stacks(trace.calls.size(), kNoRow);
  for (Row row = 0; row < trace.calls.size(); ++row) {
    const model::Call& call = trace.calls[row];
    if (kinds[row] == model::CallKind::kOther && call.gpu_events == 0) continue;
    stacks[row] = sweeps[threads[row]].StackAt(call.start + std::min<Nanos>(call.duration / 2, kSampleOffset), names);
  }
  return stacks;
}

}  // namespace stepscope::timeline
