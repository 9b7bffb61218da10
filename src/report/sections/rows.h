#pragma once

#include <optional>
#include <vector>

#include "analysis/kernels/tables.h"

// Which rows of a table are listed. Every format lists by the same rule.
namespace stepscope::sections {

inline Nanos TimeOf(const kernels::KernelRow& row) { return row.total; }
inline Nanos TimeOf(const kernels::OverlapRow& row) { return row.exclusive + row.hidden; }
inline Nanos TimeOf(const kernels::FusionRow& row) { return row.total; }
inline Nanos TimeOf(const timeline::HostTime& row) { return row.self; }

// A limit of 0, or none, is no limit.
template <typename Row>
std::vector<Row> Listed(const std::vector<Row>& rows, Nanos whole, double min_share,
                        std::optional<std::size_t> limit = {}) {
  std::vector<Row> listed;
  for (const Row& row : rows) {
    if (Share(TimeOf(row), whole) >= min_share && (limit.value_or(0) == 0 || listed.size() < *limit))
      listed.push_back(row);
  }
  return listed;
}

}  // namespace stepscope::sections
