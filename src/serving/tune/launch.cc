#include "serving/tune/launch.h"

#include <algorithm>

namespace stepscope::tune {
namespace {

constexpr const char* kLaunchSchema = "stepscope.tune_launch/1";

template <typename Enum>
Enum EnumOf(const Json& name) {
  const std::optional<Enum> value = ParseEnum<Enum>(name.get<std::string>());
  if (!value) throw Json::other_error::create(0, "a name is not known: " + name.get<std::string>(), &name);
  return *value;
}

bool IsPlausible(const Launch& launch) {
  const auto is_whole = [](const Measurement& each) {
    return each.run.requests() > 0 && each.value >= 0 && each.merit >= 0;
  };
  const bool needs_runs = launch.status == Status::kOk && launch.purpose != Purpose::kProfile;
  return !launch.command.empty() && launch.seconds >= 0 && launch.seconds < 1e9 &&
         !(needs_runs && launch.runs.empty()) && std::ranges::all_of(launch.runs, is_whole);
}

}  // namespace

const Measurement* Launch::best() const {
  const auto found = std::ranges::max_element(
      runs, {}, [](const Measurement& run) { return std::pair(!run.missed_rate(), run.merit); });
  return found == runs.end() ? nullptr : &*found;
}

const Measurement* Launch::At(bench::Point point) const {
  const auto found = std::ranges::find(runs, point, &Measurement::point);
  return found == runs.end() ? nullptr : &*found;
}

Settings Launch::SettingsFor(const engines::Engine& its_engine) const {
  server::Words words = script_words;
  words.insert(words.end(), words.empty() ? command.begin() : std::ranges::find_if(command, server::LooksLikeFlag),
               command.end());
  return {its_engine, words, info, logged, context};
}

Json ToJson(const Launch& launch) {
  const auto run_json = [](const Measurement& run) {
    return Json{{"value", run.value}, {"merit", run.merit}, {"fields", run.fields}};
  };
  const auto advice_json = [](const Candidate& each) {
    return Json{{"flags", each.change.flags},
                {"env", each.change.env},
                {"remove", each.change.remove},
                {"title", each.reason},
                {"saved_share", OrNull(each.saved_share)},
                {"lossy", each.lossy}};
  };
  return {{"schema", kLaunchSchema},
          {"number", launch.number},
          {"command", launch.command},
          {"rival", launch.rival},
          {"purpose", EnumName(launch.purpose)},
          {"status", EnumName(launch.status)},
          {"problem", launch.problem},
          {"seconds", launch.seconds},
          {"start_seconds", launch.start_seconds},
          {"accuracy_seconds", launch.accuracy_seconds},
          {"engine", launch.engine},
          {"gpus", launch.gpus},
          {"context", launch.context},
          {"logged", launch.logged},
          {"script_words", launch.script_words},
          {"symptoms", JsonArray(launch.symptoms, EnumName<engines::Symptom>)},
          {"warnings", stepscope::ToJson(launch.warnings)},
          {"checked", launch.checked},
          {"answers", launch.answers},
          {"profile", launch.profile},
          {"advice", JsonArray(launch.advice, advice_json)},
          {"runs", JsonArray(launch.runs, run_json)},
          {"server_info", launch.info}};
}

Launch LaunchFromJson(const Json& json) {
  Launch launch{.number = json.at("number"),
                .command = json.at("command"),
                .rival = json.at("rival"),
                .purpose = EnumOf<Purpose>(json.at("purpose")),
                .status = EnumOf<Status>(json.at("status")),
                .problem = json.at("problem"),
                .seconds = json.at("seconds"),
                .start_seconds = json.at("start_seconds"),
                .accuracy_seconds = json.at("accuracy_seconds"),
                .engine = json.at("engine"),
                .gpus = json.at("gpus"),
                .context = json.value("context", 0),
                .info = json.at("server_info"),
                .logged = json.value("logged", LoggedValues()),
                .script_words = json.value("script_words", server::Words()),
                .checked = json.at("checked"),
                .answers = json.at("answers"),
                .profile = json.at("profile")};
  for (const Json& run : json.at("runs")) {
    Measurement& measured = launch.runs.emplace_back(run.at("fields"));
    measured.value = run.at("value");
    measured.merit = run.at("merit");
  }
  if (json.at("schema") != kLaunchSchema || !IsPlausible(launch))
    throw Json::other_error::create(0, "it is no record of a launch", &json);
  for (const Json& name : json.at("symptoms")) launch.symptoms.insert(EnumOf<engines::Symptom>(name));
  for (const Json& warning : json.at("warnings"))
    launch.warnings.push_back({warning.at("code"), warning.at("message")});
  for (const Json& each : json.at("advice")) {
    launch.advice.push_back({{each.at("flags"), each.at("env"), each.at("remove")},
                             Source::kFinding,
                             each.at("title"),
                             NumberAt(each, "saved_share"),
                             each.at("lossy")});
  }
  return launch;
}

}  // namespace stepscope::tune
