#pragma once

#include <compare>
#include <map>
#include <string_view>
#include <vector>

#include "trace/timeline/call_tree.h"

namespace stepscope::timeline {

// Where a launch comes from, without layer numbers or shapes. Any part may be empty. The text is the call tree's.
struct Source {
  std::string_view outer_operator;
  std::string_view inner_operator;  // The one that is shown.
  std::string_view module;          // "Qwen3Model/Qwen3DecoderLayer/Qwen2MLP/RowParallelLinear"
  std::string_view frame;           // The site as the trace spells it.
  std::string_view location;        // The site as people read it.

  auto operator<=>(const Source&) const = default;
  bool has_site() const { return !location.empty() || !module.empty(); }
};

// Row 0 is the source of which nothing is known.
class SourceTable {
 public:
  SourceTable() { Add({}); }

  Row Add(const Source& source);
  Row OfStack(CallTree& tree, Row stack);
  // Of a stack that OfStack() was given before.
  Row OfKnownStack(Row stack) const { return stack == kNoRow ? 0 : paths_[stack].source; }
  const Source& operator[](Row row) const { return sources_[row]; }
  std::size_t size() const { return sources_.size(); }

 private:
  // What a stack adds up to. It follows from its parent's, so that depth costs nothing.
  struct Path {
    model::NameId outer_operator{}, inner_operator{}, module{};
    model::NameId own_frame{}, shared_frame{};  // The innermost of each.
    Row source = kNoRow;                        // Until it is asked for.
  };

  const Path& PathOf(CallTree& tree, Row stack);

  std::vector<Source> sources_;
  std::map<Source, Row> rows_;
  std::vector<Path> paths_;  // By the tree's row.
  model::PerName<std::string_view> locations_;
};

// What two sources agree on.
Source Common(const Source& a, const Source& b);

// The last `count` classes of a module path.
std::string_view ModuleTail(std::string_view module, int count = 2);

}  // namespace stepscope::timeline
