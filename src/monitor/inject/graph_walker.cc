#include "monitor/inject/graph_walker.h"

#include <chrono>
#include <utility>

namespace stepscope::inject {
namespace {

constexpr std::chrono::seconds kWalkTimeout{2};
constexpr std::chrono::seconds kDriverCallTimeout{1};

}  // namespace

std::optional<collect::GraphShape> GraphWalker::Walk(void* graph, void* context) {
  using Clock = collect::Worker::Clock;
  const std::lock_guard lock(mutex_);
  if (given_up_) return std::nullopt;
  if (!started_) worker_.Start("stepscope-graph");
  started_ = true;
  worker_.Post([this, graph, context] { shape_ = driver_.Walk(graph, context, given_up_); });
  if (worker_.AwaitIdle(Clock::now() + kWalkTimeout)) return std::exchange(shape_, std::nullopt);

  // The worker now starts no further call on the graph. If its current one does not end either, it is waiting for a
  // lock that the engine's thread holds, and only returning can release that.
  given_up_ = true;
  worker_.AwaitIdle(Clock::now() + kDriverCallTimeout);
  return std::nullopt;
}

}  // namespace stepscope::inject
