#include "monitor/history/reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/secrets/redactor.h"
#include "monitor/history/folder.h"

namespace stepscope::history {
namespace {

[[noreturn]] void FailForNoHistory(const std::filesystem::path& path) {
  throw InputError(
      fmt::format("{} holds no history. Name the --history-dir in which `stepscope run` recorded one.", path.string()));
}

std::filesystem::path DatabaseAt(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::path file = std::filesystem::is_directory(path, ignored) ? path / kDatabaseName : path;
  if (!std::filesystem::is_regular_file(file, ignored)) FailForNoHistory(path);
  return file;
}

}  // namespace

Reader::Reader(const std::filesystem::path& path)
    : file_(DatabaseAt(path)),
      folder_(absolute(file_).lexically_normal().parent_path()),
      database_(file_, file_, sqlite::Database::Use::kReadShared) {
  if (IsNew(database_, file_)) FailForNoHistory(path);
}

std::vector<Run> Reader::Runs(Nanos from, Nanos to) {
  std::vector<Run> runs;
  sqlite::Statement row(database_, "SELECT * FROM runs WHERE last_ns >= ? AND start_ns <= ? ORDER BY start_ns");
  const auto text = [&](int column) { return std::string(row.Text(column)); };
  for (row.With(from, to); row.Next();)
    runs.push_back({row.Integer(0), text(1), text(2), secrets::Redactor().WithoutKeys(row.Text(3)), row.Integer(4),
                    row.Integer(5), text(6)});
  return runs;
}

std::vector<Incident> Reader::Incidents(Nanos from, Nanos to) {
  std::vector<Incident> incidents;
  sqlite::Statement row(database_,
                        "SELECT incidents.* FROM incidents JOIN runs ON id = run WHERE coalesce(end_ns, last_ns) >= ? "
                        "AND incidents.start_ns <= ? ORDER BY incidents.start_ns");
  const auto text = [&](int column) { return std::string(row.Text(column)); };
  for (row.With(from, to); row.Next();) {
    incidents.push_back({row.Integer(0), static_cast<int>(row.Integer(1)), text(2), text(3), text(4),
                         secrets::Redactor().Text(row.Text(5)), text(6), row.Integer(7), row.Integer(8),
                         std::filesystem::path(text(9)).filename()});
  }
  return incidents;
}

FigureRows Reader::Figures(Nanos from, Nanos to, int max_steps) {
  constexpr std::array<std::int64_t, 16> kSteps = {1,   2,   5,    10,   20,   30,     60,     120,
                                                   300, 600, 1200, 1800, 3600, 10'800, 21'600, 86'400};
  const std::int64_t first = from / kSecond, last = to / kSecond;
  const std::int64_t finest =
      database_.Number(fmt::format("SELECT 10 FROM older WHERE second BETWEEN {} AND {} LIMIT 1", first, last));
  FigureRows figures{
      from, to, *std::lower_bound(kSteps.begin(), kSteps.end() - 1, std::max(finest, (last - first) / max_steps + 1))};
  sqlite::Statement row(database_, fmt::format("SELECT run, second / ?1 * ?1, {} FROM (SELECT * FROM older UNION ALL "
                                               "SELECT * FROM recent) WHERE second BETWEEN ?2 AND ?3 GROUP BY 2, 1",
                                               Aggregates()));
  for (row.With(figures.step_s, first, last); row.Next();) {
    Row& read = figures.rows[row.Integer(0)].emplace_back(Row{row.Integer(1)});
    for (int figure = 0; figure < kFigureCount; ++figure) {
      if (!row.IsNull(2 + figure)) read.figures[figure] = row.Real(2 + figure);
    }
  }
  return figures;
}

}  // namespace stepscope::history
