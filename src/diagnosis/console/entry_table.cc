#include "diagnosis/console/entry_table.h"

#include <algorithm>
#include <tuple>

namespace stepscope::console {
namespace {

// One rank's fault can take NCCL's default timeout of 10 minutes to stop the others.
constexpr Nanos kIncidentWindow = 900 * kSecond;
// An ordinary error explains a death only if it came just before.
constexpr Nanos kCauseWindow = 10 * kSecond;
// An engine shuts down within this time. A connection that broke earlier had another cause.
constexpr Nanos kShutdownWindow = 120 * kSecond;
constexpr std::size_t kMaxProcesses = 32;

Entry AsRootCause(Entry entry) {
  if (entry.role != ErrorRole::kConsequence || !entry.advice.empty()) return entry;
  entry.advice =
      entry.is_death
          ? "The log does not say why it died. Look in dmesg for a kill by the kernel, or for a GPU's fault."
          : "This error only follows from another, which is not in this output. Look at the earlier lines of "
            "both streams and of every node, and in dmesg for a kill by the kernel.";
  return entry;
}

}  // namespace

void EntryTable::Add(Entry entry, const std::string& repeat_key) {
  const bool printed = entry.stream == Stream::kStdout || entry.stream == Stream::kStderr;
  if (printed && entry.error_class) ++errors_by_class_[*entry.error_class];
  const auto found = rows_.find(repeat_key);
  if (found == rows_.end()) {
    if (rows_.size() >= kMaxEntries) Evict();
    entry.id = entry.first_order;
    rows_.emplace(repeat_key, Row{entry, entry.first_ns, entry.first_order});
    return;
  }

  Row& row = found->second;
  Entry& kept = row.entry;
  // Messages may end in a different order than they began, so a repeat may be the earlier one.
  const bool earlier = entry.first_order < kept.first_order;
  if (earlier || entry.first_ns - kept.last_ns > kIncidentWindow) {
    row.onset_ns = entry.first_ns;
    row.onset_order = entry.first_order;
  }
  entry.id = kept.id;
  if (earlier) std::swap(kept, entry);
  kept.count += entry.count;
  kept.last_ns = std::max(kept.last_ns, entry.last_ns);
  kept.last_order = std::max(kept.last_order, entry.last_order);
  if (entry.role == ErrorRole::kFatal && kept.role != ErrorRole::kConsequence) kept.role = ErrorRole::kFatal;
  for (std::string& process : entry.processes) {
    const bool known = std::ranges::count(kept.processes, process) > 0;
    if (!known && kept.processes.size() < kMaxProcesses) kept.processes.push_back(std::move(process));
  }
}

const EntryTable::Row* EntryTable::FindRootCause() const {
  std::vector<const Row*> errors;
  Nanos latest = 0;
  for (const auto& [key, row] : rows_) {
    if (row.entry.level != Level::kError || row.entry.role == ErrorRole::kRequest) continue;
    errors.push_back(&row);
    latest = std::max(latest, row.entry.last_ns);
  }
  std::erase_if(errors, [&](const Row* row) { return latest - row->entry.last_ns > kIncidentWindow; });
  std::ranges::sort(errors, {}, &Row::onset_order);
  const auto first = [&](const auto& wanted) -> const Row* {
    const auto found = std::find_if(errors.begin(), errors.end(), wanted);
    return found == errors.end() ? nullptr : *found;
  };

  const Row* fatal = first([](const Row* row) { return row->entry.role == ErrorRole::kFatal; });
  if (fatal != nullptr && !fatal->entry.is_death) return fatal;
  if (fatal != nullptr) {
    return first([&](const Row* row) {
      return row->entry.role != ErrorRole::kConsequence && fatal->onset_ns - row->onset_ns <= kCauseWindow;
    });
  }
  // A parent may outlive its worker by minutes.
  const Row* death = first([&](const Row* row) {
    return row->entry.role == ErrorRole::kConsequence &&
           (row->entry.is_death || latest - row->entry.last_ns <= kShutdownWindow);
  });
  if (!death) return first([&](const Row* row) { return latest - row->entry.last_ns <= kCauseWindow; });
  // An error that the engine survived for a long time is not what killed it.
  return first([&](const Row* row) { return death->onset_ns - row->onset_ns <= kCauseWindow; });
}

void EntryTable::Evict() {
  const Row* root = FindRootCause();
  const auto priority = [&](const Row& row) {
    return std::tuple(&row == root, row.entry.level == Level::kError,
                      row.entry.role == ErrorRole::kFatal || row.entry.is_death, row.entry.last_order);
  };
  rows_.erase(std::ranges::min_element(rows_, {}, [&](const auto& each) { return priority(each.second); }));
}

std::vector<Entry> EntryTable::Entries() const {
  const Row* root = FindRootCause();
  std::vector<const Row*> rows;
  rows.reserve(rows_.size());
  for (const auto& [key, row] : rows_) rows.push_back(&row);
  const auto place = [&](const Row* row) {
    const Entry& entry = row->entry;
    // A consequence can come first: "terminate called" is printed one line before its reason.
    const bool announces_root =
        root && entry.role == ErrorRole::kConsequence && root->onset_ns - entry.last_ns <= kCauseWindow;
    const bool earlier_trouble = root && entry.last_order < root->onset_order && !announces_root;
    const bool in_incident = entry.level == Level::kError && !earlier_trouble && entry.role != ErrorRole::kRequest;
    return std::tuple(row != root, entry.level != Level::kError, !in_incident,
                      in_incident && entry.role == ErrorRole::kConsequence,
                      in_incident ? row->onset_order : -entry.last_order);
  };
  std::ranges::sort(rows, {}, place);
  std::vector<Entry> entries;
  entries.reserve(rows.size());
  for (const Row* row : rows) entries.push_back(row == root ? AsRootCause(row->entry) : row->entry);
  return entries;
}

std::optional<Entry> EntryTable::RootCause() const {
  const Row* root = FindRootCause();
  return root ? std::optional(AsRootCause(root->entry)) : std::nullopt;
}

bool EntryTable::ReportsDeath(Nanos now) const {
  return std::ranges::any_of(rows_, [now](const auto& row) {
    const Entry& entry = row.second.entry;
    return entry.level == Level::kError && (entry.is_death || entry.role == ErrorRole::kFatal) &&
           now - entry.last_ns <= kIncidentWindow;
  });
}

std::int64_t EntryTable::ErrorCount(ErrorClass error_class) const {
  const auto found = errors_by_class_.find(error_class);
  return found == errors_by_class_.end() ? 0 : found->second;
}

}  // namespace stepscope::console
