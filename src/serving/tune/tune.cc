#include "serving/tune/tune.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "base/os/clock.h"
#include "serving/profile/folders.h"
#include "serving/tune/folder.h"
#include "serving/tune/identity.h"
#include "serving/tune/launcher.h"
#include "serving/tune/loads.h"
#include "serving/tune/moves.h"
#include "serving/tune/plan.h"

namespace stepscope::tune {
namespace {

constexpr double kLeastAttainment = 0.9;
// With fewer right answers, a broken model would pass for chance.
constexpr int kFewestRightAnswers = 10;
// A finding's change may be worth less than its launch.
constexpr double kLeastSavedShare = 0.02;

constexpr const char* kFindingsLabel = "the findings of a profile";

// A plan needs no address, so a container that publishes none gets a stand-in here, and is refused before any launch.
server::Connection ConnectionForPlan(const TuneOptions& options) {
  const server::LaunchLine line(options.command, engines::FindEngine(options.connection.engine));
  RequireRelaunchable(line);
  server::Connection connection = options.connection;
  if (connection.url.empty() && line.Url().empty() && line.InnerPort() > 0) connection.url = "localhost";
  return server::ConnectionTo(options.command, connection);
}

// Real launches for a search. A resumed search makes its old decisions again, from the stored launches.
class ServerLab : public Lab {
 public:
  ServerLab(const TuneOptions& options, const Helpers& helpers, Progress& progress)
      : options_(options),
        progress_(progress),
        objective_(options.objective, options.bench.measures),
        server_(ConnectionForPlan(options), progress, options.command),
        launcher_(options, objective_, helpers, progress, [this] { return SecondsLeft(); }),
        result_{MakePlan(options, launcher_.searches_load(), server_)},
        secret_trials_{{options.command}} {
    result_.trials = {Redacted(secret_trials_[0], server_.redactor())};
    result_.warnings = result_.plan.warnings;
  }

  const Plan& plan() const { return result_.plan; }

  Result Run() {
    if (options_.connection.url.empty() && server_.launch_line()->Url().empty())
      throw InputError(server_.launch_line()->WhyNoUrl());
    const std::filesystem::path place = profile::PathMap(options_.path_maps).OutputFolder(options_.output_dir);
    folder_.emplace(options_.output_dir.empty() ? profile::MakeRunFolder(place) : place,
                    IdentityOf(options_, plan(), server_.redactor()));
    result_.folder = folder_->path();
    progress_.Note(fmt::format(
        "{} the search in {}{}", folder_->stored() > 0 ? "resuming" : "keeping", result_.folder.string(),
        folder_->stored() > 0 ? ", after " + FormatCount(static_cast<std::int64_t>(folder_->stored()), "launch") : ""));
    try {
      CheckStoredBaseline();
      result_.conclusion = Search(*this);
      if (result_.improved()) ProfileBoth();
    } catch (const Cancelled& cause) {
      throw Cancelled(cause, fmt::format("interrupted. The same command with --output-dir {} goes on from here.",
                                         ShellQuote(result_.folder.string())));
    }
    result_.launches = folder_->launches();
    result_.duration = options_.budget - Scaled(kSecond, SecondsLeft());
    AddWarnings();
    return result_;
  }

  Outcome Launch(const Order& order) override {
    const Trial &trial = result_.trials[order.setup], &rival = result_.trials[order.rival];
    const bool in_pair = order.purpose != Purpose::kSearch;
    Errand errand{.rival = order.setup == kBaseline ? nullptr : rival.First(Purpose::kSearch),
                  .check_from = order.check_from};
    // Both sides get both loads, so that a luckier choice of load is no gain.
    if (in_pair)
      errand.points = {std::min(trial.BestLoad(), rival.BestLoad()), std::max(trial.BestLoad(), rival.BestLoad())};
    errand.points.erase(std::unique(errand.points.begin(), errand.points.end()), errand.points.end());
    errand.start = (trial.launches.empty() ? rival : trial).BestLoad().concurrency;
    if (errand.start == 0) errand.start = kFirstConcurrency;
    const tune::Launch& launch = Obtain(order.setup, Wanted(order), errand);
    const bool usable = launch.status == Status::kOk && launch.best() != nullptr;
    return {usable, usable ? launch.best()->merit : 0, launch.checked};
  }

  bool HasMade(const Order& order) const override { return folder_->Find(Wanted(order)) != nullptr; }

  std::vector<Proposal> Propose(int setup) override {
    std::vector<Proposal> proposals;
    const bool is_users = !plan().trials.empty();
    for (const Candidate& candidate :
         is_users ? UsersCandidates(options_.vary, options_.tries, engine()) : Suggest(setup)) {
      const std::string knob = KnobOf(candidate.change, engine());
      if (is_users && Sets(setup, knob)) continue;
      const tune::Launch& launch = *result_.trials[setup].First(Purpose::kSearch);
      Trial secret;
      try {
        secret = BuildOn(secret_trials_[setup], candidate, launch.SettingsFor(engine()), launch.script_words);
      } catch (const InputError& error) {
        LeaveOut({server_.redactor().WithoutKeys(Describe(candidate.change)), error.what()});
        continue;
      }
      secret.base = setup;
      const auto number =
          static_cast<int>(std::ranges::find(secret_trials_, secret.command, &Trial::command) - secret_trials_.begin());
      if (number == std::ssize(secret_trials_)) {
        result_.trials.push_back(Redacted(secret, server_.redactor()));
        secret_trials_.push_back(std::move(secret));
      }
      if (number != setup && std::ranges::count(proposals, number, &Proposal::setup) == 0)
        proposals.push_back({number, Describe(candidate.change), knob});
    }
    return proposals;
  }

  double LaunchesLeft() const override {
    return measured_ == 0 ? INFINITY : SecondsLeft() * measured_ / measured_seconds_;
  }

 private:
  double SecondsLeft() const {
    constexpr double kDay = 86'400;
    return checking_ ? kDay : bench::Seconds(options_.budget) - resumed_seconds_ - since_.Seconds();
  }

  tune::Launch Wanted(const Order& order) const {
    return {.command = result_.trials[order.setup].command,
            .rival = order.purpose == Purpose::kSearch ? server::Words() : result_.trials[order.rival].command,
            .purpose = order.purpose};
  }

  void LeaveOut(NotTried change) {
    if (change.reason.ends_with('.')) change.reason.pop_back();
    if (std::ranges::count(result_.left_out, change.label, &NotTried::label) == 0)
      result_.left_out.push_back(std::move(change));
  }

  // Only a launch can show that the engine is the one that the stored launches measured. It is outside the budget.
  void CheckStoredBaseline() {
    const tune::Launch* stored = folder_->Find(Wanted({}));
    if (stored == nullptr) return;
    progress_.Note("launching the baseline, to check that the engine and the load are still the same");
    const os::Stopwatch checking;
    checking_ = has_launched_ = true;
    launcher_.AwaitFreeMachine(options_.command, /*is_first=*/true);
    tune::Launch launch = Wanted({});
    const Errand errand{
        .command = options_.command, .folder = folder_->BeginCheck(), .points = {stored->runs.front().point()}};
    launcher_.Measure(errand, launch);
    RequireWorkingBaseline(launch, errand.folder);
    RequireSameBaseline(*stored, launch, folder_->path());
    baseline_context_ = launch.context;
    checking_ = false;
    resumed_seconds_ -= checking.Seconds();
  }

  static void RequireWorkingBaseline(const tune::Launch& launch, const std::filesystem::path& folder) {
    if (launch.status == Status::kOk) return;
    throw EnvironmentError(
        fmt::format("the baseline failed: {}\nIts log is {}", launch.problem, (folder / "server.log").string()));
  }

  // A script may hide it until it has been launched.
  const engines::Engine& engine() const {
    const tune::Launch* first = result_.trials[kBaseline].First(Purpose::kSearch);
    const engines::Engine* found = first == nullptr ? nullptr : engines::FindEngine(first->engine);
    return found == nullptr ? *plan().engine : *found;
  }

  bool Sets(int setup, const std::string& knob) const {
    return setup != kBaseline && (secret_trials_[setup].knob == knob || Sets(secret_trials_[setup].base, knob));
  }

  // Lossy changes come last, so that none is taken for a gain that was to be had without.
  std::vector<Candidate> Suggest(int setup) {
    std::vector<Candidate> candidates;
    if (const tune::Launch* profile = ProfileOf(setup, kLaunchesToConfirm + 1)) {
      candidates = profile->advice;
    } else if (setup == kBaseline && CanProfile()) {
      progress_.Note("the budget leaves no time to profile the baseline, so no finding is tried");
      LeaveOut({kFindingsLabel, "the budget left no time to profile the baseline"});
    }
    std::erase_if(candidates, [](const Candidate& each) { return each.saved_share < kLeastSavedShare; });
    const tune::Launch& launch = *result_.trials[setup].First(Purpose::kSearch);
    double batch = 1;
    for (const Measurement& each : launch.runs)
      batch = std::max(batch, static_cast<double>(each.run.peak_requests.value_or(0)));
    const auto [moves, not_tried] = SuggestMoves(launch.symptoms, launch.SettingsFor(engine()), batch);
    // A flag that has been changed is not news where it can go no further.
    for (const NotTried& each : not_tried) {
      if (!Sets(setup, each.label.substr(0, each.label.find(' ')))) LeaveOut(each);
    }
    // A trace cannot show a queue, which costs more than anything within a step.
    const auto rest = std::ranges::find_if(
        moves, [](const Candidate& each) { return each.reason != Describe(engines::Symptom::kQueueing); });
    candidates.insert(candidates.begin(), moves.begin(), rest);
    candidates.insert(candidates.end(), rest, moves.end());
    const auto lossy = std::ranges::stable_partition(candidates, std::logical_not(), &Candidate::lossy);
    if (options_.allow_lossy) return candidates;
    for (const Candidate& each : lossy)
      LeaveOut({Describe(each.change), "it can cost accuracy, and --allow-lossy tries it"});
    candidates.erase(lossy.begin(), lossy.end());
    return candidates;
  }

  bool CanProfile() const {
    const tune::Launch* of_baseline = result_.trials[kBaseline].First(Purpose::kProfile);
    return plan().profiles && (of_baseline == nullptr || of_baseline->status == Status::kOk);
  }

  // Null where it has none and can get none.
  const tune::Launch* ProfileOf(int setup, double keep_launches) {
    const tune::Launch* profile = result_.trials[setup].First(Purpose::kProfile);
    if (profile == nullptr && CanProfile() && LaunchesLeft() >= 1 + keep_launches) {
      // Steps compare only at the same batch size.
      profile = &Obtain(setup, {.purpose = Purpose::kProfile}, {.points = {result_.trials[kBaseline].BestLoad()}});
      if (profile->status != Status::kOk)
        result_.warnings.push_back({"profile_failed", "no profile: " + profile->problem});
    }
    return profile != nullptr && profile->status == Status::kOk ? profile : nullptr;
  }

  void ProfileBoth() {
    try {
      for (const int setup : {kBaseline, result_.conclusion.best}) {
        const tune::Launch* profile = ProfileOf(setup, setup == kBaseline ? 1 : 0);
        if (profile == nullptr) break;
        result_.profiles.push_back(folder_->PathOf(profile->number) / profile->profile);
      }
    } catch (const OutOfTime&) {
      progress_.Note("the budget ran out during a profile");
    }
    if (result_.profiles.size() == 2) return;
    result_.profiles.clear();
    if (CanProfile() && std::ranges::count(result_.warnings, "profile_failed", &Warning::code) == 0) {
      result_.warnings.push_back({"profile_skipped",
                                  "the budget left no time for the traces that would explain the gain. A larger "
                                  "--budget with the same --output-dir takes them."});
    }
  }

  // From the folder, or else from the server.
  const tune::Launch& Obtain(int setup, tune::Launch launch, Errand errand) {
    Trial& trial = result_.trials[setup];
    launch.command = trial.command;
    errand.command = secret_trials_[setup].command;
    errand.change = secret_trials_[setup].last.change;
    errand.baseline = result_.trials[kBaseline].First(Purpose::kSearch);
    errand.baseline_context = baseline_context_;
    if (std::optional<tune::Launch> stored = folder_->Take(launch)) {
      launch = std::move(*stored);
      resumed_seconds_ += launch.seconds;
    } else {
      const tune::Launch asked = launch;
      Make(trial, errand, launch);
      const auto baseline_failed = [&] {
        return setup == kBaseline && launch.purpose != Purpose::kProfile && launch.status != Status::kOk;
      };
      // One that has worked before gets a second chance.
      if (baseline_failed() && errand.baseline != nullptr) Make(trial, errand, launch = asked);
      if (baseline_failed()) RequireWorkingBaseline(launch, folder_->PathOf(launch.number));
      if (errand.baseline == nullptr) baseline_context_ = launch.context;
      folder_->Store(launch);
    }
    if (launch.purpose != Purpose::kProfile && launch.status == Status::kOk) {
      ++measured_;
      measured_seconds_ += launch.seconds - (errand.baseline == nullptr ? launch.accuracy_seconds : 0);
    }
    return trial.launches.emplace_back(std::move(launch));
  }

  void Make(const Trial& trial, Errand errand, tune::Launch& launch) {
    // Half a launch's time may do for a pair's, which has fewer loads.
    if (SecondsLeft() <= 0 || LaunchesLeft() < 0.5) throw OutOfTime();
    const os::Stopwatch launching;
    launcher_.AwaitFreeMachine(errand.command, !std::exchange(has_launched_, true));
    errand.folder = folder_->Begin(launch);
    progress_.Note(fmt::format("launch {} ({}, {} left): {}", launch.number, EnumName(launch.purpose),
                               FormatLongDuration(Scaled(kSecond, SecondsLeft())), trial.Describe()));
    launch.purpose == Purpose::kProfile ? launcher_.Profile(errand, launch) : launcher_.Measure(errand, launch);
    launch.seconds = launching.Seconds();
    if (launch.status != Status::kOk) {
      progress_.Note(fmt::format("  {}: {}", Replaced(EnumName(launch.status), "_", " "), launch.problem));
    } else if (const Measurement* best = launch.best()) {
      const std::string load = bench::Describe(best->point());
      progress_.Note(fmt::format("  {}{}", objective_.Format(best->value), load.empty() ? "" : " at " + load));
    }
  }

  // Of the launches that the answer rests on.
  void AddWarnings() {
    const Purpose purpose = result_.improved() ? Purpose::kConfirm : Purpose::kSearch;
    for (const Trial* trial : {&result_.chosen(), &std::as_const(result_.trials[kBaseline])}) {
      for (const tune::Launch& launch : trial->launches) {
        for (const Warning& warning : launch.warnings) {
          // Only stored launches of the first version have the warning prefix_cache.
          const bool is_idle = warning.code == "prefix_cache" ||
                               (warning.code == "few_samples" && !objective_.field().starts_with("p99"));
          if (launch.purpose == purpose && !is_idle) WarnOnce(result_.warnings, warning);
        }
      }
    }
    const std::vector<const Measurement*> runs =
        result_.chosen().Bests(purpose, result_.improved() ? plan().command : std::vector<std::string>());
    double good = 0, sent = 0;
    for (const Measurement* each : runs) {
      good += each->run.slo_attainment.value_or(0) * each->requests();
      sent += each->requests();
    }
    if (objective_.is_goodput() && good < kLeastAttainment * sent) {
      WarnOnce(
          result_.warnings,
          {"low_attainment", fmt::format("only {} of the requests met the limits at the chosen line's best load. For "
                                         "more, send less or widen --goodput.",
                                         FormatShare(good / sent))});
    }
    const tune::Launch* first = result_.trials[kBaseline].First(Purpose::kSearch);
    const std::int64_t right = first == nullptr ? 0 : std::ranges::count(first->answers, '1');
    if (result_.improved() && !first->answers.empty() && right < kFewestRightAnswers) {
      WarnOnce(result_.warnings, {"weak_accuracy_check",
                                  fmt::format("the baseline got {} of {} questions right, too few to show a loss of "
                                              "accuracy. Give more --num-questions, or easier ones with --data-path.",
                                              right, first->answers.size())});
    }
  }

  const TuneOptions& options_;
  Progress& progress_;
  const os::Stopwatch since_;
  const Objective objective_;
  const server::Server server_;  // It is never asked: it knows the engine and the keys.
  Launcher launcher_;
  Result result_;
  std::vector<Trial> secret_trials_;  // As result_.trials, with keys and without launches.
  std::optional<Folder> folder_;
  double resumed_seconds_ = 0, measured_seconds_ = 0;
  int measured_ = 0, baseline_context_ = 0;
  bool has_launched_ = false, checking_ = false;
};

}  // namespace

Plan PlanSearch(const TuneOptions& options, const Helpers& helpers, Progress& progress) {
  return ServerLab(options, helpers, progress).plan();
}

Result RunSearch(const TuneOptions& options, const Helpers& helpers, Progress& progress) {
  const TuneOptions resumed = WithStoredDefaults(options);
  return ServerLab(resumed, helpers, progress).Run();
}

}  // namespace stepscope::tune
