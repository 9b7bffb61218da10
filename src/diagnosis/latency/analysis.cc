#include "diagnosis/latency/analysis.h"

namespace stepscope::latency {

Analysis Analyse(const requests::Table& table, const deployment::Server&) {
  return {.count = std::ssize(table.requests), .start_ns = table.start_ns};
}

}  // namespace stepscope::latency
