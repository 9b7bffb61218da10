#include "serving/load/driver.h"

#include <algorithm>
#include <cmath>

#include "serving/load/reply_reader.h"

namespace stepscope::load {
namespace {

constexpr Nanos kLongestTurn = 100 * kMillisecond;
// Bounds the reading in ResetSteps(), which a busy server could keep going for ever.
constexpr int kMostDrainRounds = 64;

}  // namespace

class Driver::Stream : public net::StreamHandler {
 public:
  Stream(Driver& driver, const Prompt& prompt, Record& record)
      : driver_(driver),
        record_(record),
        reader_(driver.client_.api(), prompt.max_tokens, driver.client_.options().keep_text, record),
        clock_(driver.steps_),
        resets_(driver.resets_) {}

  void OnBytes(std::string_view bytes) override {
    reader_.Feed(bytes, driver_.Now() - record_.start);
    CountSteps();
  }

  void OnEnd(const net::Response& response) override {
    driver_.last_end_ = driver_.Now();
    reader_.Finish(response, driver_.last_end_ - record_.start);
    CountSteps();
    record_.ended = true;
    ++driver_.ended_;
    if (record_.ok()) return;
    record_.error = driver_.client_.server().redactor().Text(record_.error);
    driver_.last_failure_ = &record_;
    ++driver_.failed_;
  }

 private:
  void CountSteps() {
    if (std::exchange(resets_, driver_.resets_) != driver_.resets_) clock_ = 0;
    clock_ += reader_.steps() - std::exchange(counted_, reader_.steps());
    driver_.steps_ = std::max(driver_.steps_, clock_);
  }

  Driver& driver_;
  Record& record_;
  ReplyReader reader_;
  int clock_;
  int resets_;
  int counted_ = 0;
};

Driver::Driver(const Client& client, PromptSource prompts, Pace pace)
    : client_(client), prompts_(std::move(prompts)), next_(prompts_()), pace_(pace), arrivals_(pace.seed) {}

Nanos Driver::Now() const {
  return origin_ ? std::chrono::nanoseconds(std::chrono::steady_clock::now() - *origin_).count() : 0;
}

bool Driver::HasFreeSlot() const {
  return pace_.concurrency == 0 || loop_.open_streams() < static_cast<std::size_t>(pace_.concurrency);
}

void Driver::SendWhatIsDue() {
  const Nanos turn_ends = Now() + kLongestTurn;
  while (next_ && HasFreeSlot() && next_due_ <= Now() && Now() < turn_ends) {
    net::Request request = client_.RequestFor(*next_);
    if (!origin_) origin_ = std::chrono::steady_clock::now();
    Record& record = records_.emplace_back(Record{.start = Now()});
    if (!next_->token_ids.empty()) record.input_tokens = static_cast<int>(next_->token_ids.size());
    loop_.Add(std::move(request), std::make_unique<Stream>(*this, *next_, record));
    // Twice: one round connects and the next sends. Otherwise a request's clock would run while later ones are made.
    for (int round = 0; round < 2; ++round) loop_.Poll({});
    next_ = prompts_();
    if (pace_.rate > 0) {
      const double uniform = (static_cast<double>(arrivals_()) + 0.5) / 0x1p32;
      next_due_ += static_cast<Nanos>(std::min(-std::log(uniform) / pace_.rate, 1e6) * 1e9);
    }
  }
}

bool Driver::Advance() {
  // The check is a system call, and a turn may be a single token.
  if (const Nanos now = Now(); now >= next_check_) {
    client_.server().Check();
    next_check_ = now + kLongestTurn / 2;
  }
  if (next_) SendWhatIsDue();
  if (!next_ && loop_.open_streams() == 0) return false;
  const Nanos patience = next_ && HasFreeSlot() ? std::clamp<Nanos>(next_due_ - Now(), 0, kLongestTurn) : kLongestTurn;
  loop_.Poll(std::chrono::ceil<std::chrono::milliseconds>(std::chrono::nanoseconds(patience)));
  return true;
}

void Driver::ResetSteps() {
  for (int round = 0; round < kMostDrainRounds && loop_.Poll({});) ++round;
  steps_ = 0;
  ++resets_;
}

std::vector<Record> Driver::TakeRecords() {
  last_failure_ = nullptr;
  std::vector<Record> ended;
  for (Record& record : records_) {
    if (record.ended) ended.push_back(std::move(record));
  }
  return ended;
}

PromptSource EachOf(std::vector<Prompt> prompts) {
  return [prompts = std::move(prompts), next = std::size_t{0}]() mutable -> std::optional<Prompt> {
    if (next == prompts.size()) return std::nullopt;
    return std::move(prompts[next++]);
  };
}

Record SendOne(const Client& client, Prompt prompt) {
  Driver driver(client, EachOf({std::move(prompt)}), {});
  while (driver.Advance()) {
  }
  return driver.TakeRecords().front();
}

}  // namespace stepscope::load
