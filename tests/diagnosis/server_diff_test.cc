#include <gmock/gmock.h>

#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "diagnosis/server_diff/comparison.h"

namespace stepscope::server_diff {
namespace {

using deployment::ServerRole;
using results::GateState, results::Verdict;
using testing::HasSubstr;

// The evidence of one server, written load by load.
class LoggedServer {
 public:
  explicit LoggedServer(std::string name = "server", unsigned seed = 1) : random_(seed) {
    evidence.server = {.name = std::move(name), .model = "/models/Qwen3-8B"};
    evidence.sources = {{.path = "server.log"}};
    evidence.clock = servers::Clock::kElapsed;
  }

  struct Load {
    std::int64_t batch = 8;
    double ms = 20, context = 1000;
    int samples = 40;
    double jitter = 0.002, accepted = 0;
  };
  LoggedServer& Decode(const Load& load) {
    for (int i = 0; i < load.samples; ++i) {
      vitals::Sample sample{.time_ns = now_ += kSecond, .decode_only = true};
      sample.vitals.running = static_cast<double>(load.batch);
      sample.vitals.output_tokens = 40;
      sample.vitals.kv_cache_usage = usage_per_request * static_cast<double>(load.batch);
      if (load.accepted > 0) sample.vitals.accept_length = load.accepted;
      sample.steps = {load.batch, Scaled(kMillisecond, load.ms * Vary(load.jitter)), load.context};
      evidence.timeline.Add(sample, evidence.server);
    }
    return *this;
  }
  LoggedServer& As(ServerRole role) {
    evidence.server.role = role;
    return *this;
  }
  LoggedServer& Crash(const std::string& message) {
    evidence.crashes.push_back({.cause = {.message = message}});
    return *this;
  }
  double Vary(double deviation) { return std::exp(deviation * std::normal_distribution()(random_)); }

  servers::Evidence evidence;
  double usage_per_request = 0.001;

 private:
  std::mt19937 random_;
  Nanos now_ = 0;
};

LoggedServer Serving(const LoggedServer::Load& load, const std::string& name = "server") {
  return LoggedServer(name).Decode(load);
}

Run RunOf(const std::vector<LoggedServer>& servers) {
  Run run{.path = "logs"};
  for (const LoggedServer& server : servers) run.servers.push_back(servers::Analyse(server.evidence));
  return run;
}

Comparison DiffOfAll(const std::vector<LoggedServer>& before, const std::vector<LoggedServer>& after) {
  return Compare({std::vector{RunOf(before)}, std::vector{RunOf(after)}}, 0.05);
}

Comparison DiffOf(const LoggedServer& before, const LoggedServer& after) { return DiffOfAll({before}, {after}); }

MATCHER_P2(GateIs, state, text, "") {
  *result_listener << arg.gate->message;
  return arg.gate->state == state && arg.gate->message.find(text) != std::string::npos;
}

TEST(ServerDiff, FailsAndNamesTheSlowerBatches) {
  const Comparison diff = DiffOf(Serving({.batch = 1}).Decode({.batch = 16}).Decode({.batch = 64}),
                                 Serving({.batch = 1}).Decode({.batch = 16, .ms = 22}).Decode({.batch = 64, .ms = 30}));
  EXPECT_THAT(diff, GateIs(GateState::kFailed, "exceeded at batch 16, 64."));
  const std::vector<StepChange>& rows = diff.servers.at(0).decode.batches;
  EXPECT_EQ(rows.at(0).verdict, Verdict::kWithinNoise);
  EXPECT_EQ(rows.at(1).verdict, Verdict::kSlower);
  EXPECT_NEAR(rows.at(1).step_change(), 0.1, 0.003);
}

TEST(ServerDiff, AnotherMixOfContextsIsNoChange) {
  const auto mixed = [](int shorter, int longer) {
    return Serving({.samples = shorter}).Decode({.ms = 40, .context = 30'000, .samples = longer});
  };
  const Comparison diff = DiffOf(mixed(100, 10), mixed(10, 100));
  EXPECT_THAT(diff, GateIs(GateState::kPassed, "Nothing that was compared"));
  EXPECT_NEAR(diff.servers.at(0).decode.batches.at(0).step_change(), 0, 0.003);
}

TEST(ServerDiff, ALongerContextWithinACellCanExplainALoss) {
  EXPECT_THAT(DiffOf(Serving({.context = 33'000}), Serving({.ms = 22, .context = 38'000})),
              GateIs(GateState::kPassed, "within the noise"));
  EXPECT_THAT(DiffOf(Serving({.context = 38'000}), Serving({.ms = 22, .context = 33'000})),
              GateIs(GateState::kFailed, "batch 8"));
}

TEST(ServerDiff, PairsSimilarContextsAcrossTheEdgeOfACell) {
  EXPECT_THAT(DiffOf(Serving({.context = 8150}), Serving({.ms = 24, .context = 8250})),
              GateIs(GateState::kFailed, "batch 8"));
}

TEST(ServerDiff, WithoutContextsTheUseOfTheCacheStandsIn) {
  EXPECT_THAT(DiffOf(Serving({}), Serving({.ms = 23, .context = 0})), GateIs(GateState::kFailed, "batch 8"));
  LoggedServer longer;
  longer.usage_per_request *= 3;
  EXPECT_THAT(DiffOf(Serving({}), longer.Decode({.ms = 23, .context = 0})),
              GateIs(GateState::kPassed, "by batch size alone"));
}

// Each batch size is seen in one episode, whose samples agree with each other far better than episodes do.
LoggedServer Episodes(unsigned seed, double slowdown_above_64 = 1) {
  LoggedServer server("server", seed);
  for (int batch = 1; batch <= 100; ++batch) {
    const double ms = (10 + 0.2 * batch) * server.Vary(0.04) * (batch > 64 ? slowdown_above_64 : 1);
    server.Decode({.batch = batch, .ms = ms, .samples = 1 + (batch * 7 + static_cast<int>(seed)) % 8});
  }
  return server;
}

TEST(ServerDiff, ChanceAmongAHundredBatchSizesPassesAndARealLossInSomeFails) {
  for (unsigned seed = 1; seed <= 20; seed += 2) {
    EXPECT_THAT(DiffOf(Episodes(seed), Episodes(seed + 1)), GateIs(GateState::kPassed, "")) << seed;
    EXPECT_THAT(DiffOf(Episodes(seed), Episodes(seed + 1, 1.15)), GateIs(GateState::kFailed, "slower")) << seed;
  }
}

TEST(ServerDiff, AFewSamplesAtARareBatchSizeDoNotFailTheGate) {
  const auto with_rare = [](double ms, int samples) {
    return Serving({.samples = 200}).Decode({.batch = 7, .ms = ms, .samples = samples});
  };
  const Comparison two = DiffOf(with_rare(20, 2), with_rare(900, 2));
  EXPECT_THAT(two, GateIs(GateState::kPassed, ""));
  EXPECT_EQ(two.servers.at(0).decode.batches.at(0).verdict, Verdict::kTooFewSteps);
  EXPECT_THAT(DiffOf(with_rare(20, 4), with_rare(60, 4)), GateIs(GateState::kPassed, "slower at batch 7"));
}

TEST(ServerDiff, AFewSamplesDoNotResolveASmallChange) {
  const auto verdict = [](int samples) {
    return DiffOf(Serving({.samples = samples}), Serving({.ms = 20.7})).servers.at(0).decode.batches.at(0).verdict;
  };
  EXPECT_EQ(verdict(5), Verdict::kWithinNoise);
  EXPECT_EQ(verdict(15), Verdict::kSlower);
}

TEST(ServerDiff, ALossInOnlyTwoSamplesIsNotJudged) {
  EXPECT_THAT(DiffOf(Serving({.samples = 2}), Serving({.ms = 23, .samples = 2})),
              GateIs(GateState::kNotJudged, "too few samples"));
  EXPECT_THAT(DiffOf(Serving({.samples = 2}), Serving({.samples = 2})), GateIs(GateState::kPassed, "too few samples"));
}

TEST(ServerDiff, SpeculationIsJudgedByTheTimePerToken) {
  const Comparison turned_on = DiffOf(Serving({}), Serving({.ms = 30, .accepted = 2.5}));
  EXPECT_THAT(turned_on, GateIs(GateState::kPassed, ""));
  const StepChange& row = turned_on.servers.at(0).decode.batches.at(0);
  EXPECT_NEAR(row.step_change(), 0.5, 0.01);
  EXPECT_NEAR(row.token_change(), -0.4, 0.01);
  EXPECT_EQ(row.verdict, Verdict::kFaster);
  EXPECT_THAT(DiffOf(Serving({.ms = 30, .accepted = 2.5}), Serving({})), GateIs(GateState::kFailed, "token"));
  EXPECT_THAT(DiffOf(Serving({.accepted = 2.5}), Serving({.accepted = 2.32})), GateIs(GateState::kPassed, "noise"));
  EXPECT_THAT(DiffOf(Serving({.accepted = 2.5}), Serving({.accepted = 1.5})), GateIs(GateState::kFailed, "token"));
}

TEST(ServerDiff, NeverPassesWithoutComparing) {
  LoggedServer other_model = Serving({}), page;
  other_model.evidence.server.model = "/models/Qwen3-8B-FP8";
  page.evidence.sources[0].kind = servers::Source::Kind::kMetrics;
  const std::pair<LoggedServer, const char*> cases[] = {
      {Serving({.batch = 9}), "no batch size occurs on both sides"},
      {Serving({.context = 4000}), "similar context"},
      {Serving({.samples = 5}).Decode({.batch = 64}), "Only 11.1% of the decode samples"},
      {LoggedServer(), "the log after has no"},
      {other_model, "Qwen3-8B-FP8 after"},
      {page, "saved metrics"}};
  for (const auto& [after, reason] : cases)
    EXPECT_THAT(DiffOf(Serving({}), after), GateIs(GateState::kNotJudged, reason));
  EXPECT_EQ(DiffOf(Serving({}), other_model).servers.at(0).decode.batches.at(0).verdict, Verdict::kInconclusive);
  EXPECT_THAT(DiffOf(page, page).caveats, testing::Contains(HasSubstr("stepscope triage")));
}

TEST(ServerDiff, AModelInAnotherFolderIsTheSame) {
  LoggedServer cached = Serving({});
  cached.evidence.server.model = "/hub/models--Qwen--Qwen3-8B/snapshots/0a1b/";
  EXPECT_THAT(DiffOf(Serving({}), cached), GateIs(GateState::kPassed, ""));
}

TEST(ServerDiff, ANewCrashFailsTheGate) {
  const LoggedServer crashed = Serving({}).Crash("out of memory");
  EXPECT_THAT(DiffOf(Serving({}), crashed), GateIs(GateState::kFailed, "out of memory"));
  EXPECT_THAT(DiffOf(Serving({}).Crash("timeout"), crashed), GateIs(GateState::kFailed, "out of memory"));
  EXPECT_THAT(DiffOf(crashed, crashed), GateIs(GateState::kPassed, "crashed in both runs"));
  const Comparison fixed = DiffOf(crashed, Serving({}));
  EXPECT_THAT(fixed, GateIs(GateState::kPassed, ""));
  EXPECT_EQ(fixed.servers.at(0).findings.at(0).status, FindingStatus::kWent);
  EXPECT_THAT(DiffOfAll({Serving({})}, {Serving({}), LoggedServer("router").As(ServerRole::kRouter).Crash("panic")}),
              GateIs(GateState::kFailed, "router crashed"));
}

TEST(ServerDiff, PairsServersByRoleAndName) {
  const Comparison diff =
      DiffOfAll({LoggedServer("p").As(ServerRole::kPrefill), Serving({.ms = 10}, "b"), Serving({.ms = 20}, "c")},
                {Serving({.ms = 20}, "a"), Serving({.ms = 10}, "b"), LoggedServer("c").As(ServerRole::kPrefill)});
  EXPECT_THAT(diff, GateIs(GateState::kPassed, "prefill worker"));
  std::string pairs;
  for (const ServerChange& server : diff.servers) pairs += server.servers[0].name + server.servers[1].name + " ";
  EXPECT_EQ(pairs, "ca bb pc ");
  EXPECT_THAT(DiffOfAll({Serving({})}, {Serving({}), Serving({.ms = 30}, "added")}),
              GateIs(GateState::kFailed, "on added"));
  EXPECT_THAT(DiffOfAll({Serving({}), Serving({}, "gone")}, {Serving({})}), GateIs(GateState::kPassed, "gone"));
}

TEST(ServerDiff, RepeatsMeasureTheNoiseBetweenLaunches) {
  const auto runs = [](const std::vector<double>& times) {
    std::vector<server_diff::Run> all;
    all.reserve(times.size());
    for (const double ms : times) all.push_back(RunOf({Serving({.ms = ms})}));
    return all;
  };
  EXPECT_THAT(Compare({runs({20, 20.1, 19.9}), runs({22, 22.1, 21.9})}, 0.05), GateIs(GateState::kFailed, "batch 8"));
  Sides<std::vector<server_diff::Run>> varied{runs({20, 23, 18}), runs({22, 19, 24})};
  EXPECT_THAT(Compare(varied, 0.05), GateIs(GateState::kPassed, "within the noise"));
  varied[1][0].servers[0].evidence.server.version = "1.0";
  varied[1][2].servers[0].evidence.server.version = "1.1";
  EXPECT_EQ(Compare(varied, 0.05).sides[1].runs, 2);
}

TEST(CompareLaunches, LeavesOutPortsAndKeysThatOnlyOneVersionHas) {
  results::Settings before{{"port", "1"}, {"page_size", "1"}, {"draft", "null"}};
  results::Settings after{{"port", "2"}, {"page_size", "64"}, {"draft.steps", "3"}, {"added", "true"}};
  const auto keys = [&] {
    std::string text;
    for (const results::SettingChange& change : results::CompareLaunches(before, after)) text += change.key + " ";
    return text;
  };
  EXPECT_EQ(keys(), "added draft.steps page_size ");
  const auto list_defaults = [&](const std::string& group) {
    for (int i = 0; i < 100; ++i) before[group + std::to_string(i)] = after[group + std::to_string(i)] = "default";
  };
  list_defaults("compiler.");
  after["compiler.new_pass"] = "true";
  EXPECT_EQ(keys(), "added draft.steps page_size ");
  list_defaults("");
  EXPECT_EQ(keys(), "draft.steps page_size ");
}

}  // namespace
}  // namespace stepscope::server_diff
