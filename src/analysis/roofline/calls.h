#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/roofline/shapes.h"

// From a step's GPU events to operator calls. An event belongs to the innermost operator whose shape we can read.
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
  Row longest = kNoRow;  // The event that does its main work.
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
  // The call that a stream's latest event is part of.
  struct Open {
    Row node = kNoRow;
    Call call;
    std::vector<Row> events;
  };

  const Operation* Read(const timeline::CallTree::Node& node);
  bool Continues(const Open& open, const Owner& owner, Row event) const;
  bool IsMainWork(const Owner& owner, Row event) const;

  const timeline::Timeline& timeline_;
  const catalog::Catalog& catalog_;
  std::map<std::tuple<model::NameId, model::NameId, model::NameId, model::NameId>, std::optional<Operation>> read_;
  std::vector<Owner> owners_;  // For each node of the call tree.
  std::vector<Open> open_;     // For each stream.
};

}  // namespace stepscope::roofline
