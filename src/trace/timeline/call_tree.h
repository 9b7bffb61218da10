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

// The distinct stacks under which launches were made: frames, modules and operators, without the hidden ones.
// It has names of its own, since stacks also come from other traces. A stack is the row of its innermost node;
// kNoRow is the empty stack. A parent's row is below its children's.
class CallTree {
 public:
  struct Node {
    Row parent = kNoRow;
    Role role = Role::kOwn;
    model::NameId name = model::NameId::kNone;
    model::Inputs inputs;  // Of an operator.

    bool operator==(const Node&) const = default;
  };

  Row Add(const Node& node);
  // Copies a stack of another tree. `copied` remembers that tree's rows between calls.
  Row Import(const CallTree& other, Row stack, std::vector<Row>& copied);

  const Node& operator[](Row row) const { return nodes_[row]; }
  std::size_t size() const { return nodes_.size(); }
  model::NameId Intern(std::string_view text) { return names_.Intern(text); }
  std::string_view Text(model::NameId id) const { return names_[id]; }
  std::vector<model::Tensor> TensorsOf(const Node& node) const { return model::TensorsOf(node.inputs, names_); }
  // The innermost node of the stack that has the role, or kNoRow.
  Row Innermost(Row stack, Role role) const;

 private:
  struct Hash {
    std::size_t operator()(const Node& node) const;
  };

  model::NamePool names_;
  std::vector<Node> nodes_;
  std::unordered_map<Node, Row, Hash> rows_;
};

// The thread whose frames and operators are those of each call. Some profilers file calls under a thread id of
// another kind than their operators'; the operator's external id then tells.
class CallThreads {
 public:
  CallThreads() = default;
  explicit CallThreads(const model::Trace& trace);

  Row operator[](Row call) const { return threads_.empty() ? trace_->calls[call].thread : threads_[call]; }

 private:
  const model::Trace* trace_ = nullptr;
  std::vector<Row> threads_;  // Empty where each call has its own.
};

// The stack at each of trace.calls that launches, copies or waits; kNoRow for the rest. `kinds` are those of the calls.
std::vector<Row> StacksOfCalls(const model::Trace& trace, const std::vector<model::CallKind>& kinds,
                               const CallThreads& threads, CallTree& tree);

}  // namespace stepscope::timeline
