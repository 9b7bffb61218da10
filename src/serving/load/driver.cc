#include "serving/load/driver.h"

#include <algorithm>
#include <utility>

#include "serving/load/reply_reader.h"

namespace stepscope::load {
namespace {

constexpr Nanos kMaxIterationTime = 100 * kMillisecond;
// This limits the reading in ResetSteps(), which a busy server could otherwise prolong for ever.
constexpr int kMaxDrainRounds = 64;

// Returns the conversation extended by the reply and the next turn.
Prompt ContinueConversation(Prompt prompt, const std::string& reply) {
  Turn turn = std::move(prompt.later_turns.front());
  prompt.later_turns.erase(prompt.later_turns.begin());
  if (prompt.messages.is_null()) prompt.messages = OneMessage("user", prompt.text);
  prompt.messages.push_back(OneMessage("assistant", reply).front());
  prompt.text += reply + "\n\n" + TextOf(turn.messages);
  for (Json& message : turn.messages) prompt.messages.push_back(std::move(message));
  prompt.max_tokens = turn.max_tokens;
  return prompt;
}

}  // namespace

class Driver::Stream : public net::StreamHandler {
 public:
  Stream(Driver& driver, Prompt prompt, Record& record)
      : driver_(driver),
        record_(record),
        reader_(driver.client_.api(), prompt.max_tokens,
                driver.client_.options().keep_text || !prompt.later_turns.empty(), record),
        clock_(driver.steps_),
        resets_(driver.resets_) {
    if (!driver.client_.timing_header().empty()) reader_.ReadPastDone();
    if (!prompt.later_turns.empty()) conversation_ = std::move(prompt);
    driver_.open_.emplace(&record_, this);
  }

  void CutOff() {
    reader_.CutOff(driver_.Now() - record_.start);
    record_.ended = true;
  }

  bool OnBytes(std::string_view bytes) override {
    const Nanos now = driver_.Now();
    reader_.Feed(bytes, now - record_.start);
    // A proxy's keep-alive comments do not count as output.
    if (reader_.steps() > counted_) driver_.freeze_detector_.Reset(now);
    CountSteps();
    return !reader_.is_done();
  }

  void OnEnd(const net::Response& response) override {
    driver_.open_.erase(&record_);
    driver_.last_end_ = driver_.Now();
    reader_.Finish(response, driver_.last_end_ - record_.start);
    CountSteps();
    record_.ended = true;
    ++driver_.ended_;
    if (conversation_ && record_.ok()) {
      const Turn& turn = conversation_->later_turns.front();
      const Nanos due = std::max(driver_.last_end_ + turn.delay, turn.due);
      driver_.next_turns_.emplace(due, NextTurn{ContinueConversation(std::move(*conversation_), record_.text),
                                                record_.prompt, record_.turn + 1});
      if (!driver_.client_.options().keep_text) record_.text = {};
    } else if (driver_.pace_.concurrency > 0) {
      driver_.slots_freed_.push_back(driver_.last_end_);
    }
    driver_.failures_in_a_row_ = record_.ok() ? 0 : driver_.failures_in_a_row_ + 1;
    if (record_.ok()) return driver_.freeze_detector_.Reset(driver_.last_end_);
    driver_.refusals_ += record_.is_refused ? 1 : 0;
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
  std::optional<Prompt> conversation_;
  int clock_;
  int resets_;
  int counted_ = 0;
};

Driver::Driver(const Client& client, PromptSource prompts, const Pace& pace)
    : client_(client),
      prompts_(std::move(prompts)),
      pace_(pace),
      arrivals_(pace),
      freeze_detector_(client.server(), Scaled(kSecond, client.options().expected_silence_s)) {
  FetchNextPrompt();
}

void Driver::FetchNextPrompt() {
  next_ = prompts_();
  if (next_) next_due_ = next_->due ? *next_->due : arrivals_.Next();
}

Nanos Driver::Now() const {
  return origin_ ? std::chrono::nanoseconds(std::chrono::steady_clock::now() - *origin_).count() : 0;
}

bool Driver::HasUnusedSlot() const {
  return pace_.concurrency == 0 || taken_ < static_cast<std::size_t>(pace_.concurrency);
}

std::optional<Nanos> Driver::NextSending() const {
  std::optional<Nanos> due;
  if (next_ && (HasUnusedSlot() || !slots_freed_.empty())) due = next_due_;
  if (!next_turns_.empty()) due = std::min(due.value_or(INT64_MAX), next_turns_.begin()->first);
  return due;
}

void Driver::Send(Prompt prompt, Record record, Nanos possible) {
  net::Request request = client_.RequestFor(prompt);
  if (!origin_) {
    origin_ = std::chrono::steady_clock::now();
    start_ns_ = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  record.start = Now();
  record.lateness = std::max<Nanos>(0, record.start - possible);
  if (!prompt.token_ids.empty()) record.input_tokens = static_cast<int>(prompt.token_ids.size());
  freeze_detector_.Expect(std::ssize(prompt.token_ids) + std::ssize(prompt.text) / kBytesPerToken,
                          client_.options().stream ? 0 : prompt.max_tokens);
  loop_.Add(std::move(request),
            std::make_unique<Stream>(*this, std::move(prompt), records_.emplace_back(std::move(record))));
  // One round connects and the next sends. Otherwise this request's clock would run while later ones are built.
  for (int round = 0; round < 2; ++round) loop_.Poll({});
}

void Driver::SendWhatIsDue() {
  const Nanos deadline = Now() + kMaxIterationTime;
  for (std::optional<Nanos> due; (due = NextSending()) && *due <= Now() && Now() < deadline;) {
    if (!next_turns_.empty() && next_turns_.begin()->first == *due) {
      auto [prompt, index, turn] = std::move(next_turns_.extract(next_turns_.begin()).mapped());
      Send(std::move(prompt), {.prompt = index, .turn = turn}, *due);
      continue;
    }
    Nanos possible = *due;
    if (!HasUnusedSlot()) {
      possible = std::max(possible, slots_freed_.front());
      slots_freed_.pop_front();
    }
    Send(std::move(*next_), {.prompt = taken_++, .slot_wait = possible - *due}, possible);
    FetchNextPrompt();
  }
}

bool Driver::Advance() {
  const Nanos began = Now();
  // The check makes a system call, which is too slow to repeat for each token.
  if (began >= next_check_) {
    client_.server().Check();
    next_check_ = began + kMaxIterationTime / 2;
  }
  SendWhatIsDue();
  if (!next_ && next_turns_.empty() && loop_.open_streams() == 0) return false;
  const Nanos now = Now();
  const bool is_waiting = loop_.open_streams() > 0 && resets_ == 0;
  const Nanos timeout = std::clamp<Nanos>(NextSending().value_or(INT64_MAX) - now, 0, kMaxIterationTime);
  loop_.Poll(std::chrono::ceil<std::chrono::milliseconds>(std::chrono::nanoseconds(timeout)));
  longest_pause_ = std::max(longest_pause_, Now() - now - timeout);
  // The replies were read first, so that a pause of this process is not blamed on the server.
  is_waiting ? freeze_detector_.Check(now, static_cast<std::int64_t>(loop_.open_streams()))
             : freeze_detector_.Reset(Now());
  return true;
}

void Driver::FailOpenRequests(const std::string& error) {
  for (Record& record : records_) {
    if (std::exchange(record.ended, true)) continue;
    record.error = error;
    last_end_ = Now();
    ++ended_;
    ++failed_;
  }
}

std::vector<std::size_t> Driver::CutOffOpenRequests() {
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < records_.size(); ++i) {
    if (records_[i].ended) continue;
    open_.at(&records_[i])->CutOff();
    indices.push_back(i);
  }
  return indices;
}

void Driver::ResetSteps() {
  for (int round = 0; round < kMaxDrainRounds && loop_.Poll({});) ++round;
  steps_ = 0;
  ++resets_;
  last_reset_ = Now();
}

std::vector<Record> Driver::TakeRecords() {
  last_failure_ = nullptr;
  std::vector<Record> ended;
  for (Record& record : records_) {
    if (record.ended) ended.push_back(std::move(record));
  }
  return ended;
}

PromptSource MakePromptSource(std::vector<Prompt> prompts) {
  return [prompts = std::move(prompts), next = std::size_t{0}]() mutable -> std::optional<Prompt> {
    if (next == prompts.size()) return std::nullopt;
    return std::move(prompts[next++]);
  };
}

Record SendOne(const Client& client, Prompt prompt) {
  Driver driver(client, MakePromptSource({std::move(prompt)}), {});
  while (driver.Advance()) {
  }
  return driver.TakeRecords().front();
}

}  // namespace stepscope::load
