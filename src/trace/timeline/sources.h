#pragma once

#include <compare>
#include <map>
#include <string_view>
#include <vector>

#include "trace/timeline/call_tree.h"

namespace stepscope::timeline {

// Where a launch comes from, without layer numbers or shapes. Any part may be empty. The call tree owns the text.
struct Source {
  std::string_view outer_operator;
  std::string_view inner_operator;  // Reports show this one.
  std::string_view module;          // "Qwen3Model/Qwen3DecoderLayer/Qwen2MLP/RowParallelLinear"
  std::string_view frame;           // The site as it appears in the trace.
  std::string_view location;        // The site as reports show it.

  auto operator<=>(const Source&) const = default;
  bool has_site() const { return !location.empty() || !module.empty(); }
};

// The distinct sources. Row 0 is the unknown source.
class SourceTable {
 public:
  SourceTable() { Add({}); }

  Row Add(const Source& source);
  Row OfStack(CallTree& tree, Row stack);
  // The stack must have been passed to OfStack() before.
  Row OfKnownStack(Row stack) const { return stack == kNoRow ? 0 : paths_[stack].source; }
  const Source& operator[](Row row) const { return sources_[row]; }
  std::size_t size() const { return sources_.size(); }

 private:
  // A summary of one stack. It is computed from its parent's summary, so deep stacks cost no more than shallow ones.
  struct Path {
    model::NameId outer_operator{}, inner_operator{}, module{};
    model::NameId own_frame{}, shared_frame{};  // The innermost frame of each kind.
    Row source = kNoRow;                        // kNoRow until it is first needed.
  };

  const Path& PathOf(CallTree& tree, Row stack);

  std::vector<Source> sources_;
  std::map<Source, Row> rows_;
  std::vector<Path> paths_;  // Indexed by the tree's rows.
  model::PerName<std::string_view> locations_;
};

// Returns the parts on which two sources agree.
Source CommonParts(const Source& a, const Source& b);

// Returns the last `count` classes of a module path.
std::string_view ModuleTail(std::string_view module, int count = 2);

}  // namespace stepscope::timeline
