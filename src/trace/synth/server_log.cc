#include "trace/synth/server_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "base/core/units.h"

namespace stepscope::synth {
namespace {

constexpr int kCacheTokens = 393'216;  // 54 GiB, at 144 KiB a token.
constexpr int kChunkTokens = 8192;
constexpr int kStepsPerLine = 40;
constexpr int kFirstUsers = 12, kAllUsers = 28;
constexpr Nanos kReadyAt = 60 * kSecond, kCrowdAt = kReadyAt + 900 * kSecond, kLogEnd = kCrowdAt + 600 * kSecond;

constexpr std::string_view kStartupLines =
    R"(# stepscope_synthetic: `stepscope sample` simulated this log. No server wrote it, and nothing in it was measured.
[2026-01-05 09:00:00] server_args={'model_path': 'synthetic/Qwen3-8B', 'dtype': 'bfloat16', 'quantization': None, 'kv_cache_dtype': 'auto', 'mem_fraction_static': 0.88, 'max_running_requests': None, 'max_total_tokens': None, 'chunked_prefill_size': 8192, 'max_prefill_tokens': 16384, 'schedule_policy': 'fcfs', 'schedule_conservativeness': 1.0, 'page_size': 1, 'radix_eviction_policy': 'lru', 'disable_radix_cache': False, 'disable_overlap_schedule': False, 'enable_mixed_chunk': False, 'tp_size': 1, 'pp_size': 1, 'dp_size': 1, 'device': 'cuda', 'enable_metrics': False, 'decode_log_interval': 40, 'disable_cuda_graph': False, 'speculative_algorithm': None, 'enable_hierarchical_cache': False, 'disaggregation_mode': 'null'}
[2026-01-05 09:00:11] Load weight begin. avail mem=78.70 GB
[2026-01-05 09:00:32] Load weight end. elapsed=21.40 s, type=Qwen3ForCausalLM, avail mem=63.42 GB, mem usage=15.28 GB.
[2026-01-05 09:00:33] KV Cache is allocated. dtype: torch.bfloat16, #tokens: 393216, K size: 27.00 GB, V size: 27.00 GB
[2026-01-05 09:00:33] Memory pool end. avail mem=8.80 GB
[2026-01-05 09:00:49] Capture target decode CUDA graph end. elapsed=15.20 s, mem usage=1.10 GB, avail mem=7.70 GB.
[2026-01-05 09:00:50] max_total_num_tokens=393216, chunked_prefill_size=8192, max_prefill_tokens=16384, max_running_requests=4096, context_len=40960, available_gpu_mem=7.70 GB
[2026-01-05 09:00:51] Engine startup timings (s): load_weight=21.40, kv_cache_allocation=0.60, scheduler_e2e=41.30, cuda_graph={prefill=0.00, decode=15.20, target_verify=0.00, draft_prefill=0.00, draft_decode=0.00, draft_extend=0.00}, tokenizer_e2e=51.00
[2026-01-05 09:00:53] The server is fired up and ready to roll!
)";

// A user has at most one request, which is the latest turn of the conversation.
struct Conversation {
  int tokens = 0;  // With the latest prompt, and without its reply.
  int reply = 0;
  int cached = 0;   // Between turns, this many of its first tokens are in the KV cache.
  int ends_at = 0;  // The user starts another conversation at this length.
};

class LoggedServer {
 public:
  LoggedServer(std::uint64_t seed, double slower_percent) : random_(seed), slowness_(1 + slower_percent / 100) {
    for (int user = 0; user < kAllUsers; ++user) {
      const Nanos joins = (user < kFirstUsers ? kReadyAt : kCrowdAt) + Draw(0, 40'000) * kMillisecond;
      pausing_.emplace(joins, &users_[user]);
    }
  }

  std::string Run() && {
    while (now_ < kLogEnd) {
      ReceiveRequests();
      if (!queue_.empty() && reserved_ + queue_.front()->tokens + queue_.front()->reply <= kCacheTokens) {
        Prefill();
      } else if (!running_.empty()) {
        Decode();
      } else {
        now_ = pausing_.begin()->first;
      }
    }
    return std::move(log_);
  }

 private:
  // The standard's distributions differ between libraries.
  int Draw(int low, int high) { return low + static_cast<int>(random_() % static_cast<unsigned>(high - low + 1)); }

  void Spend(Nanos time) { now_ += Scaled(time, slowness_ * Draw(980, 1020) / 1000); }

  void ReceiveRequests() {
    while (!pausing_.empty() && pausing_.begin()->first <= now_) {
      Conversation* user = pausing_.extract(pausing_.begin()).mapped();
      if (user->tokens >= user->ends_at) {
        evictable_.remove(user);  // Nobody will ask for it again, so its room is as good as free.
        evictable_tokens_ -= user->cached;
        *user = {.tokens = Draw(1500, 3000), .ends_at = Draw(20'000, 38'000)};
      }
      user->tokens += Draw(400, 1400);
      user->reply = Draw(150, 450);
      queue_.push_back(user);
    }
  }

  void Prefill() {
    Conversation* user = queue_.front();
    queue_.pop_front();
    evictable_.remove(user);
    evictable_tokens_ -= user->cached;
    reserved_ += user->tokens + user->reply;
    while (reserved_ + evictable_tokens_ > kCacheTokens) {
      Conversation* oldest = evictable_.front();
      const int evicted = std::min(oldest->cached, reserved_ + evictable_tokens_ - kCacheTokens);
      oldest->cached -= evicted;
      evictable_tokens_ -= evicted;
      if (oldest->cached == 0) evictable_.pop_front();
    }

    used_ += user->cached;
    for (int done = user->cached; done < user->tokens;) {
      const int chunk = std::min(kChunkTokens, user->tokens - done), hits = std::exchange(user->cached, 0);
      // Each new token goes through the weights, and attends to all tokens before it.
      Spend(8 * kMillisecond + Nanos{chunk} * (25 * kMicrosecond + done + chunk / 2));
      done += chunk;
      used_ += chunk;
      int pending = user->tokens - done;
      for (const Conversation* waiting : queue_) pending += waiting->tokens;
      Log(
          fmt::format("Prefill batch, #new-seq: 1, #new-token: {}, #cached-token: {}, token usage: {:.2f}, "
                      "#running-req: {}, #queue-req: {}, #pending-token: {}, cuda graph: False, "
                      "input throughput (token/s): {:.2f}",
                      chunk, hits, Share(used_, kCacheTokens), running_.size(), queue_.size(), pending,
                      RateSince(last_prefill_line_, chunk)));
      ReceiveRequests();
    }
    running_.emplace(steps_ + user->reply - 1, user);  // The prefill gave the reply's first token.
  }

  void Decode() {
    const int batch = static_cast<int>(running_.size());
    // A step reads the weights once, and the whole context of each request.
    Spend(6 * kMillisecond + batch * (20 * kMicrosecond) + Nanos{used_} * 52);
    used_ += batch;
    generated_ += batch;
    ++steps_;
    while (!running_.empty() && running_.begin()->first == steps_) {
      Conversation* user = running_.extract(running_.begin()).mapped();
      user->tokens += user->reply;
      user->cached = user->tokens - 1;  // The last token has not been through the model.
      reserved_ -= user->tokens;
      used_ -= user->cached;
      evictable_tokens_ += user->cached;
      evictable_.push_back(user);
      pausing_.emplace(now_ + Draw(500, 4000) * kMillisecond, user);
    }
    if (steps_ % kStepsPerLine != 0) return;
    Log(
        fmt::format("Decode batch, #running-req: {}, #token: {}, token usage: {:.2f}, cuda graph: True, "
                    "gen throughput (token/s): {:.2f}, #queue-req: {}",
                    batch, used_, Share(used_, kCacheTokens),
                    RateSince(last_decode_line_, std::exchange(generated_, 0)), queue_.size()));
  }

  // SGLang divides by the time since its last line of the same kind.
  double RateSince(Nanos& last_line, int tokens) const {
    return Share(tokens * kSecond, now_ - std::exchange(last_line, now_));
  }

  void Log(std::string_view line) {
    const Nanos seconds = now_ / kSecond;
    log_ += fmt::format("[2026-01-05 09:{:02}:{:02}] {}\n", seconds / 60, seconds % 60, line);
  }

  std::mt19937_64 random_;
  const double slowness_;
  std::string log_{kStartupLines};
  Nanos now_ = kReadyAt, last_prefill_line_ = kReadyAt, last_decode_line_ = kReadyAt;  // They count from 09:00.
  int steps_ = 0, generated_ = 0;

  std::vector<Conversation> users_ = std::vector<Conversation>(kAllUsers);
  std::multimap<Nanos, Conversation*> pausing_;  // By the time of the next request.
  std::deque<Conversation*> queue_;
  std::multimap<int, Conversation*> running_;  // By the step that ends the reply.
  std::list<Conversation*> evictable_;         // The least recently used comes first.
  int evictable_tokens_ = 0;
  int used_ = 0, reserved_ = 0;  // The tokens of running requests, now and when their replies are complete.
};

}  // namespace

std::string ServerLog(std::uint64_t seed, double slower_percent) { return LoggedServer(seed, slower_percent).Run(); }

}  // namespace stepscope::synth
