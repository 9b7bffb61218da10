#include "monitor/inject/graph_walker.h"

#include <chrono>

#include "monitor/collect/guest.h"

namespace stepscope::inject {
namespace {

constexpr std::chrono::seconds kLongestWalk{1};

}  // namespace

void GraphWalker::Add(const Graph& graph) {
  const std::lock_guard lock(mutex_);
  if (given_up_) return;
  if (!started_) collect::StartThread("stepscope-graph", [this] { Work(); });
  started_ = true;
  waiting_.push_back(graph);
  changed_.notify_all();
}

bool GraphWalker::Finish() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty() && !given_up_) {
    const std::uint64_t before = walked_;
    if (!changed_.wait_for(lock, kLongestWalk, [&] { return walked_ != before; })) return given_up_.exchange(true);
  }
  return true;
}

void GraphWalker::Work() {
  std::unique_lock lock(mutex_);
  while (!given_up_) {
    changed_.wait(lock, [&] { return !waiting_.empty(); });
    const Graph graph = waiting_.front();
    lock.unlock();
    collect::Guarded([&] {
      if (const auto shape = driver_.Walk(graph.handle, graph.context, given_up_)) sink_(graph, *shape);
    });
    lock.lock();
    waiting_.pop_front();
    ++walked_;
    changed_.notify_all();
  }
}

}  // namespace stepscope::inject
