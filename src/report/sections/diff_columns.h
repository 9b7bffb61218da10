#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/diff/diff.h"
#include "report/sections/columns.h"

// The tables of diff. Their context says whether there are enough steps to show verdicts.
namespace stepscope::sections {

struct TimeChange {
  const char* title;
  diff::Change time;
};

extern const Columns<diff::Change, bool> kChangeColumns;
extern const Columns<TimeChange, bool> kTimeChangeColumns;
extern const Columns<diff::LoadChange, bool> kLoadChangeColumns;
extern const Columns<diff::CategoryChange, bool> kCategoryChangeColumns;
extern const Columns<diff::RoleChange, bool> kRoleChangeColumns;
extern const Columns<diff::KernelChange, bool> kKernelChangeColumns;
extern const Columns<diff::OperatorChange, bool> kOperatorChangeColumns;
extern const Columns<diff::RankChange, bool> kRankChangeColumns;
extern const Columns<results::SettingChange> kArgumentColumns;

inline bool HasVerdicts(const diff::StageChange& stage) { return stage.period.verdict != diff::Verdict::kTooFewSteps; }
// Returns the period, and its busy and idle parts.
std::vector<TimeChange> TimeChanges(const diff::StageChange& stage);
// Returns a text such as "new" or "launches 4 to 8", which is empty if the kernel is launched as before.
std::string NoteOnKernel(const diff::KernelChange& row);
// Returns null if the time before was 0.
Json GrowthOf(const diff::Both<Nanos>& time);
std::string_view VerdictName(const diff::Change& change, bool compared);

// Appends the section on the server's arguments, unless neither side has them. `source` names what a side may lack.
void AppendArgumentChanges(render::Document& document, int level, diff::Both<bool> known,
                           const std::vector<results::SettingChange>& changes, std::string_view source);

}  // namespace stepscope::sections
