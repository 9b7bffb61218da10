#include "serving/accuracy/evaluation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/error.h"
#include "serving/load/driver.h"

namespace stepscope::accuracy {
namespace {

// These stop a model that goes on to invent the next problem.
const std::vector<std::string> kStops = {"Question", "Assistant:", "<|separator|>"};
// Arithmetic has fewer bytes per token than prose.
constexpr int kMinBytesPerToken = 3;
constexpr int kMinReplyTokens = 32;

std::string UpToFirstStop(std::string reply) {
  for (const std::string& stop : kStops) reply.resize(std::min(reply.find(stop), reply.size()));
  return reply;
}

}  // namespace

bool EvaluationResult::Answer::IsCorrect() const { return given && std::abs(*given - expected) < 1e-6; }

double EvaluationResult::Accuracy() const {
  return Share(std::ranges::count_if(answers, &Answer::IsCorrect), std::ssize(answers));
}

double EvaluationResult::InvalidShare() const {
  return Share(std::ranges::count_if(answers, [](const Answer& a) { return !a.given; }), std::ssize(answers));
}

Evaluation::Evaluation(EvaluationOptions options, Progress& progress)
    : options_(std::move(options)), blank_{.shots = options_.num_shots, .min_accuracy = options_.min_accuracy} {
  std::filesystem::path path = options_.data_path;
  if (path.empty()) {
    path = Gsm8kCachePath();
    if (options_.download) DownloadGsm8k(options_.download_url, progress);
  }
  const int wanted = options_.num_shots + options_.num_questions;
  if (std::error_code ignored; !options_.data_path.empty() || std::filesystem::exists(path, ignored)) {
    problems_ = ReadProblems(path);
  } else {
    problems_ = GenerateProblems(wanted);
    blank_.dataset = ProblemSet::kGenerated;
    blank_.warnings.push_back(
        {"not_gsm8k",
         "these are generated word problems, not GSM8K. They reveal a broken model, but the score is not "
         "comparable with published ones. For GSM8K, pass --download or --data-path."});
  }
  const auto questions = std::ssize(problems_) - options_.num_shots;
  if (questions < 1) {
    throw InputError(fmt::format("{} has {}, which leaves none to ask after {}. Lower --num-shots.", path.string(),
                                 FormatCount(std::ssize(problems_), "problem"),
                                 FormatCount(options_.num_shots, "shot")));
  }
  if (questions < options_.num_questions) {
    blank_.warnings.push_back(
        {"few_questions", fmt::format("the shots leave only {}.", FormatCount(questions, "question"))});
  }
  problems_.resize(std::min<std::size_t>(problems_.size(), wanted));
}

EvaluationResult Evaluation::Run(const server::Server& server, const std::string& backend) const {
  EvaluationResult result = blank_;
  std::string shots;
  std::vector<load::Prompt> prompts;
  int shortened = 0;
  for (int i = 0; i < std::ssize(problems_); ++i) {
    const std::string asked = "Question: " + problems_[i].question + "\nAnswer:";
    if (i < options_.num_shots) {
      shots += asked + " " + problems_[i].solution + "\n\n";
      continue;
    }
    load::Prompt& prompt =
        prompts.emplace_back(load::Prompt{.text = shots + asked, .max_tokens = options_.max_new_tokens});
    const int room =
        std::max(server.Context() - static_cast<int>(prompt.text.size()) / kMinBytesPerToken, kMinReplyTokens);
    if (server.Context() > 0 && room < prompt.max_tokens) {
      prompt.max_tokens = room;
      ++shortened;
    }
    result.answers.push_back({problems_[i].question, problems_[i].answer});
  }
  if (shortened > 0) {
    result.warnings.push_back(
        {"short_context",
         fmt::format("the server's context of {} tokens leaves less than --max-new-tokens for a reply, which may "
                     "lower the score. Lower --num-shots to make room.",
                     server.Context()),
         shortened});
  }

  const load::Client client(
      server, {.backend = backend, .stream = false, .ignore_eos = false, .keep_text = true, .stop = kStops});
  load::Driver driver(client, load::MakePromptSource(std::move(prompts)), {.concurrency = options_.parallel});
  ProgressTask task(server.progress(), "Checking accuracy");
  while (driver.Advance() && driver.last_failure() == nullptr) {
    task.Update(Share(driver.ended(), std::ssize(result.answers)),
                fmt::format("{} of {}", driver.ended(), result.answers.size()));
  }
  if (const requests::Record* failure = driver.last_failure()) client.RequireSuccess(*failure, "an accuracy question");

  result.latency_s = requests::Seconds(driver.duration());
  result.output_throughput = 0;
  auto answer = result.answers.begin();
  for (const requests::Record& record : driver.TakeRecords()) {
    answer->given = ReadAnswer(UpToFirstStop(record.text));
    answer->reply = server.redactor().WithoutKeys(record.text);
    ++answer;
    if (!record.output_tokens) result.output_throughput.reset();
    if (result.output_throughput) *result.output_throughput += *record.output_tokens / result.latency_s;
  }
  return result;
}

}  // namespace stepscope::accuracy
