#include "analysis/roofline/calls.h"

#include <algorithm>

#include "trace/timeline/reference.h"

namespace stepscope::roofline {
namespace {

using catalog::Category;
using timeline::FrameKind;

// Returns the operator of that name in which the event was launched, or null.
const model::Operator* FindEnclosingOperator(const timeline::Timeline& timeline, Row event, std::string_view name) {
  constexpr int kMaxInnerOperators = 256;
  // The search uses a moment inside the launch call, because rounding can put the call's start before its operator.
  constexpr Nanos kIntoCall = 2 * kMicrosecond;
  const model::Trace& trace = *timeline.trace;
  const Row row = trace.gpu[event].call;
  if (row == kNoRow || timeline.work[event].in_graph) return nullptr;
  const Nanos time = trace.calls[row].start + std::min(trace.calls[row].duration / 2, kIntoCall);
  const auto& operators = trace.threads[timeline.call_threads[row]].operators;
  auto at = std::partition_point(operators.begin(), operators.end(), [&](auto& op) { return op.start <= time; });
  for (int tried = 0; at != operators.begin() && tried < kMaxInnerOperators; ++tried) {
    --at;
    if (at->end() > time && trace[at->name] == name) return &*at;
  }
  return nullptr;
}

}  // namespace

CallFinder::CallFinder(const timeline::Timeline& timeline, const catalog::Catalog& catalog)
    : timeline_(timeline), catalog_(catalog), open_(timeline.trace->streams.size()) {
  owners_.reserve(timeline.tree.size());
  for (Row row = 0; row < timeline.tree.size(); ++row) {
    const timeline::CallTree::Node& node = timeline.tree[row];
    const Operation* operation = node.kind == FrameKind::kOperator ? ReadOperation(node) : nullptr;
    const Owner outer = node.parent == kNoRow ? Owner{} : owners_[node.parent];
    owners_.push_back(operation != nullptr ? Owner{operation, row} : outer);
  }
}

const Operation* CallFinder::ReadOperation(const timeline::CallTree::Node& node) {
  const auto& [dims, types, values] = node.inputs;
  if (dims == model::NameId::kNone) return nullptr;
  const auto [entry, fresh] = operations_.try_emplace({node.name, dims, types, values});
  std::optional<Operation>& operation = entry->second;
  const timeline::CallTree& tree = timeline_.tree;
  if (const Signature* signature = fresh ? catalog_.FindSignature(tree.Text(node.name)) : nullptr) {
    auto shape = ShapeOf(*signature, tree.TensorsOf(node));
    if (shape) operation = {tree.Text(node.name), std::move(*shape)};
  }
  return operation ? &*operation : nullptr;
}

// Two consecutive calls can have the same stack. The host's operators tell them apart. A graph has no operators, so
// there a new GEMM call starts when a kernel runs for the second time.
bool CallFinder::ContinuesCall(const OpenCall& open, const Owner& owner, Row event) const {
  if (open.node != owner.node) return false;
  if (const model::Operator* op = FindEnclosingOperator(timeline_, event, owner.operation->name)) {
    return op == FindEnclosingOperator(timeline_, open.events.back(), owner.operation->name);
  }
  if (owner.operation->shape.kind() == Kind::kMoe) return true;
  return std::none_of(open.events.begin(), open.events.end(),
                      [&](Row other) { return timeline_.work[other].kernel == timeline_.work[event].kernel; });
}

// An outer operator may launch only a bias or a copy itself, which must not be mistaken for the whole multiplication.
bool CallFinder::IsMainWork(const Owner& owner, Row event) const {
  const timeline::Kernel& kernel = timeline_.KernelOf(event);
  switch (owner.operation->shape.kind()) {
    case Kind::kGemm:
      return kernel.category == Category::kGemm || kernel.category == Category::kMoe ||
             (kernel.category == Category::kOther &&
              timeline_.tree.Innermost(timeline_.work[event].stack, FrameKind::kOperator) == owner.node);
    case Kind::kAttention:
      return kernel.category == Category::kAttention;
    case Kind::kMoe:
      return kernel.category == Category::kMoe || kernel.category == Category::kGemm;
  }
  return false;
}

std::vector<Call> CallFinder::CallsOf(const timeline::Step& step, std::vector<bool>& counted) {
  std::vector<Call> calls;
  if (operations_.empty()) return calls;
  const std::vector<model::GpuEvent>& gpu = timeline_.trace->gpu;
  const auto close = [&](OpenCall& open) {
    if (open.call.longest != kNoRow) {
      calls.push_back(open.call);
      for (const Row event : open.events) counted[event] = true;
    }
    open.node = kNoRow;
    open.call = {};
    open.events.clear();
  };
  for (const Row event : timeline::InLaunchOrder(timeline_, step)) {
    const timeline::Work& work = timeline_.work[event];
    const Owner owner = work.shapes_apply && work.stack != kNoRow ? owners_[work.stack] : Owner{};
    OpenCall& open = open_[gpu[event].stream];
    if (owner.operation == nullptr || !ContinuesCall(open, owner, event)) close(open);
    if (owner.operation == nullptr) continue;
    open.node = owner.node;
    open.call.operation = owner.operation;
    const bool main = IsMainWork(owner, event);
    // An attention operator may also write the KV cache, and any operator may communicate. Neither is modelled.
    const bool attention = owner.operation->shape.kind() == Kind::kAttention;
    if (attention ? !main : timeline_.KernelOf(event).category == Category::kCommunication) {
      if (open.events.empty()) open.node = kNoRow;
      continue;
    }
    open.events.push_back(event);
    open.call.time += timeline_.OwnTime(event);
    if (main && (open.call.longest == kNoRow || timeline_.OwnTime(event) > timeline_.OwnTime(open.call.longest))) {
      open.call.longest = event;
    }
  }
  for (OpenCall& open : open_) close(open);
  return calls;
}

}  // namespace stepscope::roofline
