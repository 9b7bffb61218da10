#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff.h"
#include "report/sections/columns.h"

// The tables of diff. Their context says whether there are enough steps for verdicts.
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

inline bool IsJudged(const diff::StageChange& stage) { return stage.period.verdict != diff::Verdict::kTooFewSteps; }
// The period, and its busy and idle parts.
std::vector<TimeChange> TimeChanges(const diff::StageChange& stage);
// "new", "launches 4 to 8"; empty where it is launched as before.
std::string NoteOnKernel(const diff::KernelChange& row);
// Null where there was no time before.
Json GrowthOf(const diff::Both<Nanos>& time);
std::string_view VerdictName(const diff::Change& change, bool compared);

}  // namespace stepscope::sections
