#include "serving/tune/result.h"

#include <algorithm>
#include <map>

#include "base/core/statistics.h"

namespace stepscope::tune {

const Launch* Trial::fault() const {
  const auto found = std::ranges::find_if(
      launches, [](const Launch& each) { return each.status != Status::kOk && each.purpose != Purpose::kProfile; });
  return found == launches.end() ? nullptr : &*found;
}

const Launch* Trial::First(Purpose purpose) const {
  const auto found = std::ranges::find(launches, purpose, &Launch::purpose);
  return found == launches.end() ? nullptr : &*found;
}

std::vector<const Measurement*> Trial::Bests(Purpose purpose, const std::vector<std::string>& rival) const {
  std::vector<const Measurement*> bests;
  for (const Launch& launch : launches) {
    if (launch.purpose == purpose && launch.rival == rival && launch.status != Status::kFailed &&
        launch.best() != nullptr)
      bests.push_back(launch.best());
  }
  return bests;
}

bench::Point Trial::BestLoad() const {
  std::map<bench::Point, std::vector<double>> merits;
  for (const Launch& launch : launches) {
    for (const Measurement& run : launch.runs) {
      if (launch.purpose == Purpose::kSearch && run.missed_rate() == launch.best()->missed_rate())
        merits[run.point()].push_back(run.merit);
    }
  }
  return merits.empty()
             ? bench::Point()
             : std::ranges::max_element(merits, {}, [](const auto& entry) { return Mean(entry.second); })->first;
}

}  // namespace stepscope::tune
