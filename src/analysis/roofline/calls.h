#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/roofline/shapes.h"

// Groups a step's GPU events into operator calls. An event belongs to the innermost operator whose shapes are known.
namespace stepscope::roofline {

using model::kNoRow;
using model::Row;

struct Operation {
  std::string_view name;
  Shape shape;
};

struct Call {
  const Operation* operation = nullptr;
  Nanos time = 0;
  Row longest = kNoRow;  // The longest of the events that do its main work.
};

class CallFinder {
 public:
  CallFinder(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

  // Sets `counted` for each event that is in one of the calls.
  std::vector<Call> CallsOf(const timeline::Step& step, std::vector<bool>& counted);

 private:
  struct Owner {
    const Operation* operation = nullptr;
    Row node = kNoRow;
  };
  // The call that a stream's latest event belongs to.
  struct OpenCall {
    Row node = kNoRow;
    Call call;
    std::vector<Row> events;
  };

  const Operation* ReadOperation(const timeline::CallTree::Node& node);
  bool ContinuesCall(const OpenCall& open, const Owner& owner, Row event) const;
  bool IsMainWork(const Owner& owner, Row event) const;

  const timeline::Timeline& timeline_;
  const catalog::Catalog& catalog_;
  std::map<std::tuple<model::NameId, model::NameId, model::NameId, model::NameId>, std::optional<Operation>>
      operations_;
  std::vector<Owner> owners_;   // For each node of the call tree.
  std::vector<OpenCall> open_;  // For each stream.
};

// Returns a note for each reason why GEMM, attention or MoE time is in no call, with its share and the remedy.
std::vector<std::string> ExplainUnmeasuredTime(const timeline::Timeline& timeline, const std::vector<bool>& counted);

}  // namespace stepscope::roofline
