#include "analysis/steps/budget.h"

#include <algorithm>
#include <array>

#include "trace/timeline/host_work.h"

namespace stepscope::steps {
namespace {

using catalog::Category;

struct Piece {
  Nanos start = 0, end = 0;
  Category category = Category::kOther;
  llm::Role role = llm::Role::kNone;
};

// Divides one step's period among the work that runs in it. Work is sorted into three tiers: matrix work, other kernels
// and collectives. Each tier gets only the time that no earlier tier has covered.
class PeriodSplitter {
 public:
  PeriodSplitter(Nanos from, Nanos to) : from_(from), to_(to) {}

  void Add(Nanos start, Nanos end, Category category, llm::Role role = llm::Role::kNone) {
    const Piece piece{std::max(start, from_), std::min(end, to_), category, role};
    const std::size_t tier = IsMatrixWork(category) ? 0 : category != Category::kCommunication ? 1 : 2;
    if (piece.start < piece.end) tiers_[tier].push_back(piece);
  }

  // Adds each piece's time to the budget, and returns the sum.
  Nanos ChargeTo(Budget& budget) {
    std::vector<Piece> covered;  // These are in order and do not overlap.
    Nanos charged = 0;
    for (std::vector<Piece>& tier : tiers_) {
      std::ranges::stable_sort(tier, {}, &Piece::start);
      std::vector<Piece> merged;
      merged.reserve(covered.size() + tier.size());
      auto next = covered.begin();
      Nanos until = from_;
      for (const Piece& piece : tier) {
        for (Nanos at = std::max(piece.start, until); at < piece.end; until = at) {
          if (next != covered.end() && next->start <= at) {
            at = std::max(at, next->end);
            merged.push_back(*next++);
            continue;
          }
          const Nanos end = next == covered.end() ? piece.end : std::min(piece.end, next->start);
          budget[piece.category] += end - at;
          if (piece.category == Category::kGemm) budget.gemms[piece.role] += end - at;
          charged += end - at;
          merged.push_back({at, end});
          at = end;
        }
      }
      merged.insert(merged.end(), next, covered.end());
      covered = std::move(merged);
    }
    return charged;
  }

 private:
  Nanos from_, to_;
  std::array<std::vector<Piece>, 3> tiers_;
};

// Returns pointers to all the parts of a budget, which may be const.
template <typename AnyBudget>
auto PartsOf(AnyBudget& budget) {
  std::vector<decltype(&budget.wait)> times;
  for (auto& time : budget.categories) times.push_back(&time);
  auto& idle = budget.idle;
  times.insert(times.end(), {&budget.transfer, &budget.wait, &idle.host, &idle.sync, &idle.launch, &idle.unrecorded});
  return times;
}

}  // namespace

Nanos MatrixTime(const timeline::CategoryTimes& times) {
  Nanos sum = 0;
  for (const auto& [category, name] : kNamesOf<Category>)
    sum += IsMatrixWork(category) ? times[static_cast<std::size_t>(category)] : 0;
  return sum;
}

Nanos Budget::total() const {
  Nanos sum = 0;
  for (const Nanos* time : PartsOf(*this)) sum += *time;
  return sum;
}

std::vector<BudgetPart> Budget::AllParts() const {
  constexpr std::string_view kBeyondCategories[] = {"transfer", "wait", "host", "sync", "launch", "unrecorded"};
  std::vector<BudgetPart> parts;
  for (const Nanos* time : PartsOf(*this)) {
    const std::size_t at = parts.size();
    parts.push_back(
        {at < categories.size() ? EnumName(static_cast<Category>(at)) : kBeyondCategories[at - categories.size()],
         *time});
  }
  return parts;
}

std::vector<BudgetPart> Budget::Parts() const {
  std::vector<BudgetPart> parts = AllParts();
  std::erase_if(parts, [](const BudgetPart& part) { return part.time == 0; });
  std::ranges::stable_sort(parts, std::greater(), &BudgetPart::time);
  return parts;
}

Budget MakeBudget(const timeline::Timeline& timeline, const timeline::StagePeriod& stage) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  Budget budget;
  model::Row first = 0;  // The events before this one have ended.
  for (const model::Row number : stage.typical) {
    const timeline::Step& step = timeline.steps[number];
    PeriodSplitter splitter(step.period_start, step.end);
    // Another step's events count too, if they run in this period.
    while (first < gpu.size() && gpu[first].end() <= step.period_start) ++first;
    for (model::Row row = first; row < gpu.size() && gpu[row].start < step.end; ++row) {
      splitter.Add(gpu[row].end() - timeline.OwnTime(row), gpu[row].end(), timeline.KernelOf(row).category,
                   timeline.roles[row]);
    }
    for (const timeline::HostWork& work : HostWorkOf(timeline, step)) {
      splitter.Add(work.start, work.end, timeline.kernels[work.kernel].category);
    }
    const timeline::Idle idle = IdleIn(timeline, step.period_start, step.end);
    budget.idle += idle;
    (timeline.host_work.empty() ? budget.idle.unrecorded : budget.idle.host) +=
        step.period() - splitter.ChargeTo(budget) - idle.total();
  }
  const std::vector<Nanos*> times = PartsOf(budget);
  for (Nanos* time : times) *time = stage.PerStep(*time);
  for (const auto& [role, name] : kNamesOf<llm::Role>) budget.gemms[role] = stage.PerStep(budget.gemms[role]);
  const Nanos rounding = stage.period - budget.total();
  *std::ranges::max(times, {}, [](const Nanos* time) { return *time; }) += rounding;
  return budget;
}

}  // namespace stepscope::steps
