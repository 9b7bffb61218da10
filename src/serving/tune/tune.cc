#include "serving/tune/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/core/text.h"
#include "base/os/clock.h"
#include "serving/profile/folders.h"
#include "serving/tune/advice.h"
#include "serving/tune/folder.h"
#include "serving/tune/launcher.h"
#include "serving/tune/loads.h"
#include "serving/tune/plan.h"
#include "serving/tune/suggestions.h"

namespace stepscope::tune {
namespace {

// A finding that predicts a smaller saving than this is not worth a launch.
constexpr double kMinSavedShare = 0.02;

// A plan needs no address, so a container that publishes no port gets a placeholder until RunToEnd() refuses it.
server::Connection ConnectionForPlan(const TuneOptions& options) {
  const server::LaunchCommand parsed(options.command, engines::FindEngine(options.connection.engine));
  if (!parsed.takes_more_flags()) {
    throw InputError(
        "flags cannot be added inside `sh -c`. Give the server's own command, or put the script in a file that passes "
        "\"$@\" on to the server.");
  }
  server::Connection connection = options.connection;
  if (connection.url.empty() && parsed.Url().empty() && parsed.InnerPort() > 0) connection.url = "localhost";
  return server::ConnectionTo(options.command, connection);
}

// Runs the search's trials on real servers, and stores each launch. A search is resumed by running it again from the
// start: stored launches are replayed instead of repeated, so it makes the same decisions and then continues.
class ServerTrialRunner : public TrialRunner {
 public:
  ServerTrialRunner(const TuneOptions& options, const Dependencies& dependencies, Progress& progress)
      : options_(options),
        progress_(progress),
        objective_(options.objective, options.bench.summary_options),
        server_(ConnectionForPlan(options), progress, options.command),
        launcher_(options, objective_, dependencies, progress, [this] { return SecondsLeft(); }),
        result_{MakePlan(options, launcher_.searches_load(), server_)},
        unredacted_trials_{{options.command}} {
    result_.trials = {Redacted(unredacted_trials_[0], server_.redactor())};
    result_.warnings = result_.plan.warnings;
  }

  const Plan& plan() const { return result_.plan; }

  Result RunToEnd() {
    if (options_.connection.url.empty() && server_.launch_command()->Url().empty())
      throw InputError(server_.launch_command()->ExplainMissingUrl());
    const std::filesystem::path place = profile::PathMap(options_.path_maps).OutputFolder(options_.output_dir);
    folder_.emplace(options_.output_dir.empty() ? profile::MakeRunFolder(place) : place,
                    IdentityOf(options_, plan(), server_.redactor()));
    result_.folder = folder_->path();
    const auto stored = static_cast<std::int64_t>(folder_->stored());
    progress_.Note(stored > 0 ? fmt::format("resuming the search in {}, after {}", result_.folder.string(),
                                            FormatCount(stored, "launch"))
                              : "saving the search in " + result_.folder.string());
    try {
      CheckStoredBaseline();
      result_.summary = Search(*this);
      if (result_.improved()) ProfileBoth();
    } catch (const Cancelled& cause) {
      throw Cancelled(cause, fmt::format("interrupted. To resume, run the same command with --output-dir {}.",
                                         ShellQuote(result_.folder.string())));
    }
    result_.launches = folder_->launches();
    result_.duration = options_.budget - Scaled(kSecond, SecondsLeft());
    AddEvidenceWarnings(result_);
    return result_;
  }

  LaunchOutcome Run(const LaunchRequest& request) override {
    const Trial &trial = result_.trials[request.trial], &reference = result_.trials[request.reference];
    const int start = (trial.launches.empty() ? reference : trial).BestLoad().concurrency;
    LaunchTask task{.reference = request.trial == kBaseline ? nullptr : reference.First(Purpose::kSearch),
                    .first_concurrency = start > 0 ? start : kFirstConcurrency,
                    .check_from = request.check_from};
    // Both sides of a pair run at both sides' best loads, so that a lucky choice of load does not count as a gain.
    const std::set<bench::Point> best_loads = {trial.BestLoad(), reference.BestLoad()};
    if (request.purpose != Purpose::kSearch) task.points.assign(best_loads.begin(), best_loads.end());
    const Launch& launch = ReplayOrLaunch(request.trial, KeyOf(request), task);
    const bool usable = launch.status == Status::kOk && launch.best() != nullptr;
    return {usable, usable ? launch.best()->score : 0, launch.checked};
  }

  bool IsStored(const LaunchRequest& request) const override { return folder_->Find(KeyOf(request)) != nullptr; }

  std::vector<Proposal> Propose(int trial) override {
    std::vector<Proposal> proposals;
    const bool from_user = !plan().trials.empty();
    for (const Candidate& candidate :
         from_user ? ParseCandidates(options_.vary, options_.tries, engine()) : Suggest(trial)) {
      const std::string setting_names = SettingNames(candidate.change, engine());
      if (from_user && HasChanged(trial, setting_names)) continue;
      const Launch& launch = *result_.trials[trial].First(Purpose::kSearch);
      Trial unredacted;
      try {
        unredacted = BuildOn(unredacted_trials_[trial], candidate, launch.SettingsFor(engine()), launch.script_words);
      } catch (const InputError& error) {
        RecordNotTried({server_.redactor().WithoutKeys(Describe(candidate.change)), error.what()});
        continue;
      }
      unredacted.base = trial;
      const auto number = static_cast<int>(std::ranges::find(unredacted_trials_, unredacted.command, &Trial::command) -
                                           unredacted_trials_.begin());
      if (number == std::ssize(unredacted_trials_)) {
        result_.trials.push_back(Redacted(unredacted, server_.redactor()));
        unredacted_trials_.push_back(std::move(unredacted));
      }
      if (number != trial && std::ranges::count(proposals, number, &Proposal::trial) == 0)
        proposals.push_back({number, Describe(candidate.change), setting_names});
    }
    return proposals;
  }

  double LaunchesLeft() const override {
    return measured_ == 0 ? INFINITY : SecondsLeft() * measured_ / measured_seconds_;
  }

 private:
  double SecondsLeft() const {
    constexpr double kDay = 86'400;
    return checking_ ? kDay : requests::Seconds(options_.budget) - resumed_seconds_ - since_.Seconds();
  }

  // Returns a launch with just the fields by which the folder finds a stored one.
  Launch KeyOf(const LaunchRequest& request) const {
    return {
        .command = result_.trials[request.trial].command,
        .reference = request.purpose == Purpose::kSearch ? server::Words() : result_.trials[request.reference].command,
        .purpose = request.purpose};
  }

  void RecordNotTried(NotTried change) {
    if (change.reason.ends_with('.')) change.reason.pop_back();
    if (std::ranges::count(result_.left_out, change.label, &NotTried::label) == 0)
      result_.left_out.push_back(std::move(change));
  }

  // Launches the baseline to check that the engine is the one that the stored launches measured. This time does not
  // count against the budget.
  void CheckStoredBaseline() {
    const Launch* stored = folder_->Find(KeyOf({}));
    if (stored == nullptr) return;
    progress_.Note("launching the baseline, to check that the engine and the load are still the same");
    const os::Stopwatch checking;
    checking_ = has_launched_ = true;
    launcher_.AwaitFreeMachine(options_.command, /*is_first=*/true);
    Launch launch = KeyOf({});
    const LaunchTask task{
        .command = options_.command, .folder = folder_->CreateCheckFolder(), .points = {stored->runs.front().point()}};
    launcher_.Measure(task, launch);
    RequireWorkingBaseline(launch, task.folder);
    RequireSameBaseline(*stored, launch, folder_->path());
    baseline_context_ = launch.context;
    checking_ = false;
    resumed_seconds_ -= checking.Seconds();
  }

  static void RequireWorkingBaseline(const Launch& launch, const std::filesystem::path& folder) {
    if (launch.status == Status::kOk) return;
    throw EnvironmentError(
        fmt::format("the baseline failed: {}\nIts log is {}", launch.problem, (folder / "server.log").string()));
  }

  // A launch script may hide the engine until the baseline has been launched.
  const engines::Engine& engine() const {
    const Launch* first = result_.trials[kBaseline].First(Purpose::kSearch);
    const engines::Engine* found = first == nullptr ? nullptr : engines::FindEngine(first->engine);
    return found == nullptr ? *plan().engine : *found;
  }

  bool HasChanged(int trial, const std::string& setting_names) const {
    return trial != kBaseline && (unredacted_trials_[trial].setting_names == setting_names ||
                                  HasChanged(unredacted_trials_[trial].base, setting_names));
  }

  // Returns the changes that the trial's findings and symptoms suggest. Lossy changes come last, so that the search
  // prefers a gain that costs no accuracy.
  std::vector<Candidate> Suggest(int trial) {
    std::vector<Candidate> candidates;
    if (const Launch* profile = ProfileOf(trial, kLaunchesToConfirm + 1)) {
      candidates = profile->advice;
    } else if (trial == kBaseline && CanProfile()) {
      progress_.Note("the budget leaves no time to profile the baseline, so no finding about its steps is tried");
      RecordNotTried({"the findings of a profile", "the budget left no time to profile the baseline"});
    }
    std::erase_if(candidates, [](const Candidate& each) { return each.saved_share < kMinSavedShare; });
    const Launch& launch = *result_.trials[trial].First(Purpose::kSearch);
    double batch = 1;
    for (const Measurement& each : launch.runs)
      batch = std::max(batch, static_cast<double>(each.run.peak_requests.value_or(0)));
    const auto [suggested, not_tried] = SuggestChanges(launch.symptoms, launch.SettingsFor(engine()), batch);
    // A flag that the search has already changed is not reported just because it has reached its limit.
    for (const NotTried& each : not_tried) {
      if (!HasChanged(trial, each.label.substr(0, each.label.find(' ')))) RecordNotTried(each);
    }
    candidates = OrderCandidates(launch.advice, std::move(candidates), suggested, engine());
    const auto lossy = std::ranges::stable_partition(candidates, std::logical_not(), &Candidate::lossy);
    if (options_.allow_lossy) return candidates;
    for (const Candidate& each : lossy)
      RecordNotTried({Describe(each.change), "it can reduce accuracy. Pass --allow-lossy to try it"});
    candidates.erase(lossy.begin(), lossy.end());
    return candidates;
  }

  bool CanProfile() const {
    const Launch* of_baseline = result_.trials[kBaseline].First(Purpose::kProfile);
    return plan().profiles && (of_baseline == nullptr || of_baseline->status == Status::kOk);
  }

  // Returns the trial's profile, and takes one if the budget then still allows `keep_launches`. Returns null otherwise.
  const Launch* ProfileOf(int trial, double keep_launches) {
    const Launch* profile = result_.trials[trial].First(Purpose::kProfile);
    if (profile == nullptr && CanProfile() && LaunchesLeft() >= 1 + keep_launches) {
      // Steps can be compared only at the same batch size, so every profile uses the baseline's load.
      profile =
          &ReplayOrLaunch(trial, {.purpose = Purpose::kProfile}, {.points = {result_.trials[kBaseline].BestLoad()}});
      if (profile->status != Status::kOk)
        result_.warnings.push_back({"profile_failed", "no profile: " + profile->problem});
    }
    return profile != nullptr && profile->status == Status::kOk ? profile : nullptr;
  }

  void ProfileBoth() {
    try {
      for (const int trial : {kBaseline, result_.summary.best}) {
        const Launch* profile = ProfileOf(trial, trial == kBaseline ? 1 : 0);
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
                                  "the budget left no time for the profiles that would explain the gain. To take "
                                  "them, run again with a larger --budget and the same --output-dir."});
    }
  }

  const Launch& ReplayOrLaunch(int trial, Launch launch, LaunchTask task) {
    Trial& owner = result_.trials[trial];
    launch.command = owner.command;
    task.command = unredacted_trials_[trial].command;
    task.change = unredacted_trials_[trial].last.change;
    task.baseline = result_.trials[kBaseline].First(Purpose::kSearch);
    task.baseline_context = baseline_context_;
    if (std::optional<Launch> stored = folder_->Extract(launch)) {
      launch = std::move(*stored);
      resumed_seconds_ += launch.seconds;
    } else {
      const Launch asked = launch;
      LaunchServer(owner, task, launch);
      const auto baseline_failed = [&] {
        return trial == kBaseline && launch.purpose != Purpose::kProfile && launch.status != Status::kOk;
      };
      // A baseline that has worked before is retried once.
      if (baseline_failed() && task.baseline != nullptr) LaunchServer(owner, task, launch = asked);
      if (baseline_failed()) RequireWorkingBaseline(launch, folder_->PathOf(launch.number));
      if (task.baseline == nullptr) baseline_context_ = launch.context;
      folder_->Store(launch);
    }
    if (launch.purpose != Purpose::kProfile && launch.status == Status::kOk) {
      ++measured_;
      measured_seconds_ += launch.seconds - (task.baseline == nullptr ? launch.accuracy_seconds : 0);
    }
    return owner.launches.emplace_back(std::move(launch));
  }

  void LaunchServer(const Trial& trial, LaunchTask task, Launch& launch) {
    // A launch in a pair runs fewer loads, so half of the mean launch time may be enough.
    if (SecondsLeft() <= 0 || LaunchesLeft() < 0.5) throw OutOfTime();
    const os::Stopwatch launching;
    launcher_.AwaitFreeMachine(task.command, !std::exchange(has_launched_, true));
    task.folder = folder_->CreateLaunchFolder(launch);
    progress_.Note(fmt::format("launch {} ({}, {} left): {}", launch.number, EnumName(launch.purpose),
                               FormatLongDuration(Scaled(kSecond, SecondsLeft())), trial.Describe()));
    launch.purpose == Purpose::kProfile ? launcher_.Profile(task, launch) : launcher_.Measure(task, launch);
    launch.seconds = launching.Seconds();
    if (launch.status != Status::kOk) {
      progress_.Note(fmt::format("  {}: {}", Replaced(EnumName(launch.status), "_", " "), launch.problem));
    } else if (const Measurement* best = launch.best()) {
      const std::string load = bench::Describe(best->point());
      progress_.Note(fmt::format("  {}{}", objective_.Format(best->value), load.empty() ? "" : " at " + load));
    }
  }

  const TuneOptions& options_;
  Progress& progress_;
  const os::Stopwatch since_;
  const Objective objective_;
  const server::Server server_;  // Never contacted. It supplies the engine and the redactor.
  Launcher launcher_;
  Result result_;
  std::vector<Trial> unredacted_trials_;  // The same as result_.trials, but with API keys and without launches.
  std::optional<SearchFolder> folder_;
  double resumed_seconds_ = 0, measured_seconds_ = 0;
  int measured_ = 0, baseline_context_ = 0;
  bool has_launched_ = false, checking_ = false;
};

}  // namespace

Plan PlanSearch(const TuneOptions& options, const Dependencies& dependencies, Progress& progress) {
  return ServerTrialRunner(options, dependencies, progress).plan();
}

Result RunSearch(const TuneOptions& options, const Dependencies& dependencies, Progress& progress) {
  const TuneOptions resumed = WithStoredDefaults(options);
  return ServerTrialRunner(resumed, dependencies, progress).RunToEnd();
}

}  // namespace stepscope::tune
