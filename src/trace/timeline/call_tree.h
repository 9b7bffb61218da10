#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/model/calls.h"
#include "trace/model/tensors.h"
#include "trace/model/trace.h"
#include "trace/timeline/frames.h"

namespace stepscope::timeline {

using model::kNoRow;
using model::Row;

// Orders spans by start, with an enclosing span before those inside it.
inline constexpr auto kOuterFirst = [](const auto& a, const auto& b) {
  return a.start != b.start ? a.start < b.start : a.end > b.end;
};

// The distinct stacks under which launches were made. A node is a frame, module or operator that is not hidden. A stack
// is identified by the row of its innermost node, and kNoRow is the empty stack. A parent's row is always lower than
// its children's. The tree has its own names, because stacks are also imported from other traces.
class CallTree {
 public:
  struct Node {
    Row parent = kNoRow;
    FrameKind kind = FrameKind::kOwn;
    model::NameId name = model::NameId::kNone;
    model::Inputs inputs;  // Set only for an operator.

    bool operator==(const Node&) const = default;
  };

  Row Add(const Node& node);
  // Copies a stack from another tree. `copied` caches that tree's rows between calls.
  Row Import(const CallTree& other, Row stack, std::vector<Row>& copied);

  const Node& operator[](Row row) const { return nodes_[row]; }
  std::size_t size() const { return nodes_.size(); }
  model::NameId Intern(std::string_view text) { return names_.Intern(text); }
  std::string_view Text(model::NameId id) const { return names_[id]; }
  std::vector<model::Tensor> TensorsOf(const Node& node) const { return model::TensorsOf(node.inputs, names_); }
  // Returns the stack's innermost node of this kind, or kNoRow.
  Row Innermost(Row stack, FrameKind kind) const;

 private:
  struct Hash {
    std::size_t operator()(const Node& node) const;
  };

  model::NamePool names_;
  std::vector<Node> nodes_;
  std::unordered_map<Node, Row, Hash> rows_;
};

// Maps each call to the thread that holds its frames and operators. Some profilers use one kind of thread id for calls
// and another for operators. The external id that a call shares with its operator then identifies the thread.
class CallThreads {
 public:
  CallThreads() = default;
  explicit CallThreads(const model::Trace& trace);

  Row operator[](Row call) const { return threads_.empty() ? trace_->calls[call].thread : threads_[call]; }

 private:
  const model::Trace* trace_ = nullptr;
  std::vector<Row> threads_;  // Empty if every call is already on the right thread.
};

// Returns the stack of each of trace.calls that launches, copies or waits, and kNoRow for the other calls.
std::vector<Row> StacksOfCalls(const model::Trace& trace, const std::vector<model::CallKind>& kinds,
                               const CallThreads& threads, CallTree& tree);

}  // namespace stepscope::timeline
