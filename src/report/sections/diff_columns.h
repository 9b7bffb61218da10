#pragma once

#include <string>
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
extern const Columns<diff::ArgumentChange> kArgumentColumns;

inline bool HasVerdicts(const diff::StageChange& stage) { return stage.period.verdict != diff::Verdict::kTooFewSteps; }
// Returns the period, and its busy and idle parts.
std::vector<TimeChange> TimeChanges(const diff::StageChange& stage);
// Returns a text such as "new" or "launches 4 to 8", which is empty if the kernel is launched as before.
std::string NoteOnKernel(const diff::KernelChange& row);
// Returns null if the time before was 0.
Json GrowthOf(const diff::Both<Nanos>& time);
std::string_view VerdictName(const diff::Change& change, bool compared);

}  // namespace stepscope::sections
