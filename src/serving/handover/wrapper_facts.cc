#include "serving/handover/wrapper_facts.h"

#include <unistd.h>

#include "base/core/json.h"
#include "serving/handover/connect.h"
#include "serving/handover/protocol.h"

namespace stepscope::handover {

std::string ToLine(const WrapperFacts& facts) {
  return DumpJson(Json{{"admin_key", facts.admin_key},
                       {"trace_folder", facts.trace_folder},
                       {"hides_graph_kernels", facts.hides_graph_kernels}},
                  -1);
}

WrapperFacts AskWrapper(std::string_view url, const std::filesystem::path& folder) {
  constexpr int kAnswerTimeoutMs = 5'000;
  const int socket = ConnectToWrapper(url, folder, kFactsEnding);
  if (socket < 0) return {};
  const Json answer = ParseJson(ReceiveLine(socket, kAnswerTimeoutMs).value_or(""));
  close(socket);
  if (!answer.is_object()) return {};
  return {answer.value("admin_key", ""), answer.value("trace_folder", ""), answer.value("hides_graph_kernels", false)};
}

}  // namespace stepscope::handover
