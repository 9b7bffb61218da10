#include "analysis/fusion/fusion.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

namespace stepscope::fusion {
namespace {

// Up to about this mean duration, starting a kernel costs about as much as its work.
constexpr Nanos kSmallKernel = 20 * kMicrosecond;
constexpr std::int64_t kMinUnknownOccurrences = 4;

// Merges the variants of a chain into one row.
class RowBuilder {
 public:
  void Add(const std::vector<std::uint32_t>& uses, const Tally& tally) {
    if (tally.count > highest_count_) {
      highest_count_ = tally.count;
      row_.uses = uses;
    }
    all_uses_.insert(uses.begin(), uses.end());
    row_.occurrences += tally.count;
    row_.total += tally.total;
    for (std::size_t i = 0; i < tally.savings.size(); ++i) {
      row_.saving += tally.savings[i];
      row_.saving_by_use[uses[i]] += tally.savings[i];
    }
    longest_kernels_ += tally.longest_kernels;
  }

  Row Finish(const catalog::FusionFamily* family, bool fused) {
    row_.all_uses.assign(all_uses_.begin(), all_uses_.end());
    row_.fused = fused;
    row_.definition = family;
    row_.family = family != nullptr ? family->id : "";
    row_.title = family != nullptr ? family->title : "Small kernels in a row (no known family)";
    row_.large_batch = longest_kernels_ / row_.occurrences > kSmallKernel;
    return std::move(row_);
  }

 private:
  Row row_;
  std::set<std::uint32_t> all_uses_;
  std::int64_t highest_count_ = 0;
  Nanos longest_kernels_ = 0;
};

// The fused kernel takes at least as long as the longest kernel that it replaces. Matrix work still has to be done,
// and a collective's time may be waiting for other ranks, so neither is ever counted as saved.
void AddOccurrence(std::span<const Launch> chain, const catalog::FusionFamily* family, const ChainFinder& finder,
                   const std::vector<catalog::Kernel>& kernels, Tally& tally) {
  const bool merges_gemms = family != nullptr && family->merges_gemms;
  const bool absorbs_all = family != nullptr && family->absorbs_all;
  tally.savings.resize(chain.size());
  bool any_stays = false;
  Nanos longest_absorber = 0;  // The longest kernel that stays and could absorb the others.
  std::pair<Nanos, std::size_t> longest_other, longest_copy;
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const auto [use, duration] = chain[i];
    tally.total += duration;
    const bool is_collective = kernels[use].category == catalog::Category::kCommunication;
    const bool is_at_an_end = i == 0 || i + 1 == chain.size();
    if (is_collective || (absorbs_all ? is_at_an_end : finder.matrix_work()[use] && !merges_gemms)) {
      any_stays = true;
      // A GEMM in the middle may be unrelated to the kernels around it, so it cannot absorb them.
      if (is_collective || is_at_an_end) longest_absorber = std::max(longest_absorber, duration);
    } else {
      tally.savings[i] += duration;
      auto& longest = finder.copies()[use] ? longest_copy : longest_other;
      longest = std::max(longest, {duration, i});
    }
  }
  if (longest_other.first > longest_absorber && !absorbs_all) {
    tally.savings[longest_other.second] -= longest_other.first;
  } else if (!any_stays) {
    tally.savings[longest_copy.second] -= longest_copy.first;
  }
  ++tally.count;
  tally.longest_kernels += longest_other.first;
}

std::vector<Row> SplitRows(const std::map<Variant, Tally>& tallies, const Input& input) {
  // A family has one row. Unknown chains have one for each sequence of names, whichever modules launched them.
  std::map<std::pair<const catalog::FusionFamily*, std::vector<std::string_view>>, RowBuilder> builders;
  for (const auto& [variant, tally] : tallies) {
    std::vector<std::string_view> names;
    if (variant.first == nullptr) {
      for (const std::uint32_t use : variant.second) names.push_back(input.uses[use].facts.name);
    }
    builders[{variant.first, std::move(names)}].Add(variant.second, tally);
  }
  std::vector<Row> rows;
  for (auto& [key, builder] : builders) {
    Row row = builder.Finish(key.first, false);
    if (key.first != nullptr || row.occurrences >= kMinUnknownOccurrences) rows.push_back(std::move(row));
  }
  return rows;
}

void AddFusedRows(const catalog::Catalog& catalog, const std::vector<catalog::Kernel>& kernels, const Input& input,
                  std::vector<Row>& rows) {
  std::vector<bool> listed(kernels.size());
  for (const catalog::FusionFamily& family : catalog.entries().fusions) {
    if (family.fused.empty()) continue;
    const catalog::Tag& tag = catalog.entries().tags.at(family.fused.front());
    RowBuilder builder;
    bool found = false;
    for (std::uint32_t use = 0; use < kernels.size(); ++use) {
      if (listed[use] || input.uses[use].launches == 0 || !tag.Matches(kernels[use])) continue;
      builder.Add({use}, {input.uses[use].launches, input.uses[use].total});
      listed[use] = true;
      found = true;
    }
    if (found) rows.push_back(builder.Finish(&family, true));
  }
}

std::vector<catalog::Kernel> DescribeUses(const catalog::Catalog& catalog, const std::vector<Use>& uses) {
  std::vector<catalog::Kernel> kernels;
  kernels.reserve(uses.size());
  for (const Use& use : uses) kernels.push_back(catalog.Describe(use.facts));
  return kernels;
}

ChainFinder::UseSet SmallUses(const std::vector<Use>& uses) {
  ChainFinder::UseSet small;
  small.reserve(uses.size());
  for (const Use& use : uses)
    small.push_back(static_cast<char>(use.launches > 0 && use.total / use.launches <= kSmallKernel));
  return small;
}

}  // namespace

FusionFinder::FusionFinder(const catalog::Catalog& catalog, Input input)
    : catalog_(catalog),
      input_(std::move(input)),
      kernels_(DescribeUses(catalog, input_.uses)),
      finder_(catalog, kernels_, input_.engine, SmallUses(input_.uses)) {}

void FusionFinder::Add(std::span<const Launch> run) {
  std::u32string order(run.size(), 0);
  std::ranges::transform(run, order.begin(), &Launch::use);
  const auto [entry, fresh] = chains_by_order_.try_emplace(std::move(order));
  auto& [uses, chains] = *entry;
  if (fresh) {
    for (const Chain& chain : finder_.Find(run)) {
      chains.emplace_back(chain, &tallies_[{chain.family, {uses.data() + chain.begin, uses.data() + chain.end}}]);
    }
  }
  for (const auto& [chain, tally] : chains) {
    AddOccurrence(run.subspan(chain.begin, chain.end - chain.begin), chain.family, finder_, kernels_, *tally);
  }
}

std::vector<Row> FusionFinder::Rows() const {
  std::vector<Row> rows = SplitRows(tallies_, input_);
  AddFusedRows(catalog_, kernels_, input_, rows);
  std::ranges::stable_sort(rows, [](const Row& left, const Row& right) {
    return std::tie(left.fused, right.saving, right.total) < std::tie(right.fused, left.saving, left.total);
  });
  return rows;
}

}  // namespace stepscope::fusion
