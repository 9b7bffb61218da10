#include "diagnosis/console/entry_table.h"

#include <algorithm>
#include <tuple>

namespace stepscope::console {
namespace {

// One rank's fault can take NCCL's default timeout of 10 minutes to fell the others.
constexpr Nanos kIncident = 900 * kSecond;
// An ordinary error explains a death only if it came just before.
constexpr Nanos kJustBefore = 10 * kSecond;
// How long an engine takes to go down. A broken connection from before that had another reason.
constexpr Nanos kDying = 120 * kSecond;
constexpr std::size_t kMostProcesses = 32;

Entry AsRootCause(Entry entry) {
  if (entry.role == Role::kConsequence && entry.is_death && entry.advice.empty())
    entry.advice = "The log does not say why it died. Look in dmesg for a kill by the kernel, or for a GPU's fault.";
  return entry;
}

}  // namespace

void EntryTable::Add(Entry entry, const std::string& fold_key) {
  const bool printed = entry.stream == Stream::kStdout || entry.stream == Stream::kStderr;
  if (printed && entry.error_class) ++errors_by_class_[*entry.error_class];
  const auto found = rows_.find(fold_key);
  if (found == rows_.end()) {
    if (rows_.size() >= kMostEntries) Evict();
    Row row{.onset_ns = entry.first_ns, .onset_order = entry.first_order};
    entry.id = entry.first_order;
    row.entry = std::move(entry);
    rows_.emplace(fold_key, std::move(row));
    return;
  }

  Row& row = found->second;
  Entry& kept = row.entry;
  // Messages end in another order than they begin, so a repeat may be the earlier one.
  const bool earlier = entry.first_order < kept.first_order;
  if (earlier || entry.first_ns - kept.last_ns > kIncident) {
    row.onset_ns = entry.first_ns;
    row.onset_order = entry.first_order;
  }
  entry.id = kept.id;
  if (earlier) std::swap(kept, entry);
  kept.count += entry.count;
  kept.last_ns = std::max(kept.last_ns, entry.last_ns);
  kept.last_order = std::max(kept.last_order, entry.last_order);
  if (entry.role == Role::kFatal && kept.role != Role::kConsequence) kept.role = Role::kFatal;
  for (std::string& process : entry.processes) {
    const bool known = std::find(kept.processes.begin(), kept.processes.end(), process) != kept.processes.end();
    if (!known && kept.processes.size() < kMostProcesses) kept.processes.push_back(std::move(process));
  }
}

const EntryTable::Row* EntryTable::RootRow() const {
  std::vector<const Row*> errors;
  Nanos latest = 0;
  for (const auto& [key, row] : rows_) {
    if (row.entry.level != Level::kError || row.entry.role == Role::kRequest) continue;
    errors.push_back(&row);
    latest = std::max(latest, row.entry.last_ns);
  }
  std::erase_if(errors, [&](const Row* row) { return latest - row->entry.last_ns > kIncident; });
  std::sort(errors.begin(), errors.end(), [](const Row* a, const Row* b) { return a->onset_order < b->onset_order; });
  const auto first = [&](const auto& wanted) -> const Row* {
    const auto found = std::find_if(errors.begin(), errors.end(), wanted);
    return found == errors.end() ? nullptr : *found;
  };

  const Row* fatal = first([](const Row* row) { return row->entry.role == Role::kFatal; });
  if (fatal != nullptr && !fatal->entry.is_death) return fatal;
  if (fatal != nullptr) {
    return first([&](const Row* row) {
      return row->entry.role != Role::kConsequence && fatal->onset_ns - row->onset_ns <= kJustBefore;
    });
  }
  // A parent may outlive its worker by minutes.
  const Row* death = first([&](const Row* row) {
    return row->entry.role == Role::kConsequence && (row->entry.is_death || latest - row->entry.last_ns <= kDying);
  });
  if (!death) return first([&](const Row* row) { return latest - row->entry.last_ns <= kJustBefore; });
  // An error that the engine had long lived with is not what killed it.
  return first([&](const Row* row) { return death->onset_ns - row->onset_ns <= kJustBefore; });
}

void EntryTable::Evict() {
  const Row* root = RootRow();
  const auto worth = [&](const Row& row) {
    return std::tuple(&row == root, row.entry.level == Level::kError,
                      row.entry.role == Role::kFatal || row.entry.is_death, row.entry.last_order);
  };
  rows_.erase(std::min_element(rows_.begin(), rows_.end(),
                               [&](const auto& a, const auto& b) { return worth(a.second) < worth(b.second); }));
}

std::vector<Entry> EntryTable::Entries() const {
  const Row* root = RootRow();
  std::vector<const Row*> rows;
  rows.reserve(rows_.size());
  for (const auto& [key, row] : rows_) rows.push_back(&row);
  const auto place = [&](const Row* row) {
    const Entry& entry = row->entry;
    // "terminate called" is printed a line before its reason.
    const bool heralds = root && entry.role == Role::kConsequence && root->onset_ns - entry.last_ns <= kJustBefore;
    const bool earlier_trouble = root && entry.last_order < root->onset_order && !heralds;
    const bool in_incident = entry.level == Level::kError && !earlier_trouble && entry.role != Role::kRequest;
    return std::tuple(row != root, entry.level != Level::kError, !in_incident,
                      in_incident && entry.role == Role::kConsequence,
                      in_incident ? row->onset_order : -entry.last_order);
  };
  std::sort(rows.begin(), rows.end(), [&](const Row* a, const Row* b) { return place(a) < place(b); });
  std::vector<Entry> entries;
  entries.reserve(rows.size());
  for (const Row* row : rows) entries.push_back(row == root ? AsRootCause(row->entry) : row->entry);
  return entries;
}

std::optional<Entry> EntryTable::RootCause() const {
  const Row* root = RootRow();
  return root ? std::optional(AsRootCause(root->entry)) : std::nullopt;
}

bool EntryTable::TellsOfDeath(Nanos now) const {
  return std::ranges::any_of(rows_, [now](const auto& row) {
    const Entry& entry = row.second.entry;
    return entry.level == Level::kError && (entry.is_death || entry.role == Role::kFatal) &&
           now - entry.last_ns <= kIncident;
  });
}

std::int64_t EntryTable::ErrorCount(ErrorClass error_class) const {
  const auto found = errors_by_class_.find(error_class);
  return found == errors_by_class_.end() ? 0 : found->second;
}

}  // namespace stepscope::console
