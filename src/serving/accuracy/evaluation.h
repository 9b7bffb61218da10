#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/progress.h"
#include "base/core/warning.h"
#include "serving/accuracy/problems.h"
#include "serving/server/server.h"

namespace stepscope::accuracy {

struct EvaluationOptions {
  std::string data_path;
  bool download = false;
  std::string download_url;  // A mirror of the file, which must have the same checksum.
  int num_questions = 200;
  int num_shots = 5;
  int max_new_tokens = 512;
  int parallel = 128;
  std::optional<double> min_accuracy;
};

enum class ProblemSet { kGsm8k, kGenerated };
constexpr auto NamesOf(ProblemSet) {
  using enum ProblemSet;
  return std::to_array<Named<ProblemSet>>({{kGsm8k, "gsm8k"}, {kGenerated, "generated"}});
}

struct EvaluationResult {
  struct Answer {
    std::string question;
    double expected = 0;
    std::optional<double> given;
    std::string reply;

    bool IsCorrect() const;
  };

  ProblemSet dataset = ProblemSet::kGsm8k;
  int shots = 0;
  std::vector<Answer> answers;
  double latency_s = 0;
  std::optional<double> output_throughput;
  std::optional<double> min_accuracy;
  Warnings warnings;

  double Accuracy() const;
  double InvalidShare() const;
  bool Passed() const { return Accuracy() >= min_accuracy.value_or(0); }
};

// A few-shot accuracy test. The first problems are the examples, and are never asked.
class Evaluation {
 public:
  // Loads the problems, so that a bad file is found before a server is launched.
  Evaluation(EvaluationOptions options, Progress& progress);

  // A failed request says nothing about the model, so it is not scored, and this throws EnvironmentError.
  EvaluationResult Run(const server::Server& server, const std::string& backend) const;

 private:
  EvaluationOptions options_;
  std::vector<Problem> problems_;
  EvaluationResult blank_;  // What every result starts with: the settings, and the warnings about the problems.
};

}  // namespace stepscope::accuracy
