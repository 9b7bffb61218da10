// history_bench FOLDER: records eight simulated days of one server there, a reading of every figure each second.
#include <cmath>
#include <ctime>
#include <iostream>
#include <random>
#include <vector>

#include "base/core/error.h"
#include "monitor/history/writer.h"

namespace stepscope::history {
namespace {

void Record(const char* folder) {
  constexpr std::int64_t kDay = 86'400, kRowsOfWrite = 600, kBetweenIncidents = 7200;
  constexpr std::array<double, kFigureCount> kTypical = {4000, 30'000, 12,   0.1, 0.6,  0.01, 0.04, 90,
                                                         3,    0.5,    0.01, 0.6, 7e10, 6,    0.02, 0.3};
  const std::int64_t end = std::time(nullptr) / kRowsOfWrite * kRowsOfWrite;
  Writer writer(folder);
  Run run{.host = "simulated", .engine = "SGLang", .start_ns = (end - 8 * kDay) * kSecond};
  std::mt19937 random(1);
  std::uniform_real_distribution<double> noise(0.9, 1.1);
  std::vector<Row> rows;
  for (std::int64_t second = end - 8 * kDay + 1; second <= end; ++second) {
    Row& row = rows.emplace_back(Row{second});
    const double load = 1 + 0.4 * std::sin(2 * M_PI * Share(second % kDay, kDay));
    for (int figure = 0; figure < kFigureCount; ++figure) row.figures[figure] = kTypical[figure] * load * noise(random);
    if (second % kRowsOfWrite != 0) continue;
    run.last_ns = second * kSecond;
    const Incident incident{.number = static_cast<int>(second / kBetweenIncidents),
                            .code = "stalled",
                            .severity = "error",
                            .title = "The engine has stalled",
                            .evidence = "Simulated.",
                            .start_ns = run.last_ns - 100 * kSecond,
                            .end_ns = run.last_ns - 65 * kSecond};
    writer.Write(run, rows, std::span(&incident, second % kBetweenIncidents == 0 ? 1 : 0));
    rows.clear();
  }
}

}  // namespace
}  // namespace stepscope::history

int main(int count, char** words) try {
  if (count != 2) throw stepscope::InputError("give one folder.");
  stepscope::history::Record(words[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
