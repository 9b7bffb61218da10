#include "serving/handover/lease.h"

#include "serving/handover/connect.h"
#include "serving/handover/protocol.h"

namespace stepscope::handover {
namespace {

constexpr int kYieldTimeoutMs = 30'000;
constexpr int kResumeTimeoutMs = 5'000;

}  // namespace

Lease::Lease(std::string_view url, const std::filesystem::path& folder)
    : socket_(ConnectToWrapper(url, folder, kLeaseEnding)) {
  if (socket_ < 0) return;
  const std::string answer = ReceiveLine(socket_, kYieldTimeoutMs).value_or("it gave no answer");
  if (answer.empty()) return;
  problem_ = "`stepscope run` wraps this server and could not hand CUPTI over: " + answer +
             ". The trace may lack GPU events; if so, restart the server with `stepscope run --no-inject`.";
}

Lease::~Lease() {
  if (socket_ < 0) return;
  shutdown(socket_, SHUT_WR);
  ReceiveLine(socket_, kResumeTimeoutMs);
  close(socket_);
}

}  // namespace stepscope::handover
