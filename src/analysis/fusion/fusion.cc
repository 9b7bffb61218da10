#include "analysis/fusion/fusion.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "analysis/fusion/chain_finder.h"

namespace stepscope::fusion {
namespace {

// Up to about this mean duration, starting a kernel costs about as much as its work.
constexpr Nanos kSmallKernel = 20 * kMicrosecond;
constexpr std::int64_t kLeastUnknownOccurrences = 4;

struct Tally {
  std::int64_t count = 0;
  Nanos total = 0;
  Nanos saving = 0;
  Nanos longest_kernels = 0;  // The sum of each occurrence's longest, without copies, collectives and matrix work.
};

// One exact sequence of uses, as a chain of one family or of none.
using Variant = std::pair<const catalog::FusionFamily*, std::vector<std::uint32_t>>;

// Steps repeat, so chains are found once for each distinct order of kernels.
struct SameOrder {
  std::size_t operator()(std::span<const Launch> run) const {
    std::size_t hash = run.size();
    for (const Launch& launch : run) hash = (hash ^ launch.use) * 0x100000001b3U;
    return hash;
  }
  bool operator()(std::span<const Launch> left, std::span<const Launch> right) const {
    return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                      [](const Launch& one, const Launch& other) { return one.use == other.use; });
  }
};

// Collects the variants of one row.
class RowBuilder {
 public:
  void Add(const std::vector<std::uint32_t>& uses, const Tally& tally) {
    if (tally.count > commonest_) {
      commonest_ = tally.count;
      row_.uses = uses;
    }
    all_uses_.insert(uses.begin(), uses.end());
    row_.occurrences += tally.count;
    row_.total += tally.total;
    row_.saving += tally.saving;
    longest_kernels_ += tally.longest_kernels;
  }

  Row Finish(const catalog::FusionFamily* family, bool fused, const Input& input) {
    row_.all_uses.assign(all_uses_.begin(), all_uses_.end());
    row_.fused = fused;
    if (family == nullptr) {
      row_.title = "Small kernels in a row (no known family)";
      row_.advice = "No fused form is known; it would take a new kernel.";
      return std::move(row_);
    }
    row_.family = family->id;
    row_.title = family->title;
    if (fused) {
      row_.advice = "Already fused.";
    } else {
      Advise(family->providers, input);
    }
    return std::move(row_);
  }

 private:
  // A norm or a RoPE that is not a small kernel has thousands of tokens, whatever the step is called.
  void Advise(std::vector<catalog::Provider> providers, const Input& input) {
    const bool provides_some = catalog::EngineProvides(providers, input.engine, input.vendor);
    if (longest_kernels_ / row_.occurrences > kSmallKernel) {
      std::erase_if(providers, [](const catalog::Provider& provider) { return provider.small_batches_only; });
    }
    row_.engine_provides = catalog::EngineProvides(providers, input.engine, input.vendor);
    row_.advice = provides_some && !row_.engine_provides
                      ? "The engine fuses these only in small batches, and these batches are large."
                      : catalog::ProviderAdvice(providers, input.engine, input.vendor);
  }

  Row row_;
  std::set<std::uint32_t> all_uses_;
  std::int64_t commonest_ = 0;
  Nanos longest_kernels_ = 0;
};

// The fused kernel takes at least as long as the longest kernel that it replaces. Matrix work still has to be done,
// and a collective's time may be waiting for other ranks, so neither is ever counted as saved.
void AddOccurrence(std::span<const Launch> chain, bool merges_gemms, const ChainFinder& finder,
                   const std::vector<catalog::Kernel>& kernels, Tally& tally) {
  Nanos total = 0;
  Nanos staying = 0;
  Nanos longest_host = 0;  // Of those that stay and can take the others in.
  Nanos longest_other = 0;
  Nanos longest_copy = 0;
  for (const Launch& launch : chain) {
    total += launch.duration;
    const bool is_collective = kernels[launch.use].category == catalog::Category::kCommunication;
    if (is_collective || (finder.matrix_work()[launch.use] && !merges_gemms)) {
      staying += launch.duration;
      // A GEMM in the middle may only happen to run between the kernels to be joined.
      const bool is_at_an_end = &launch == &chain.front() || &launch == &chain.back();
      if (is_collective || is_at_an_end) longest_host = std::max(longest_host, launch.duration);
    } else {
      Nanos& longest = finder.copies()[launch.use] ? longest_copy : longest_other;
      longest = std::max(longest, launch.duration);
    }
  }
  if (longest_other > longest_host) staying += longest_other;
  ++tally.count;
  tally.total += total;
  tally.longest_kernels += longest_other;
  tally.saving += total - (staying > 0 ? staying : longest_copy);
}

std::map<Variant, Tally> TallyChains(const ChainFinder& finder, const std::vector<catalog::Kernel>& kernels,
                                     const Input& input) {
  std::unordered_map<std::span<const Launch>, std::vector<const Launch*>, SameOrder, SameOrder> runs_by_order;
  for (const std::vector<Launch>& run : input.runs) runs_by_order[run].push_back(run.data());
  std::map<Variant, Tally> tallies;
  Variant variant;
  for (const auto& [order, runs] : runs_by_order) {
    for (const Chain& chain : finder.Find(order)) {
      variant.first = chain.family;
      variant.second.clear();
      for (std::size_t at = chain.begin; at < chain.end; ++at) variant.second.push_back(order[at].use);
      Tally& tally = tallies[variant];
      const bool merges_gemms = chain.family != nullptr && chain.family->merges_gemms;
      for (const Launch* run : runs)
        AddOccurrence({run + chain.begin, run + chain.end}, merges_gemms, finder, kernels, tally);
    }
  }
  return tallies;
}

std::vector<Row> SplitRows(const std::map<Variant, Tally>& tallies, const Input& input) {
  // A family has one row. Unknown chains have one for each sequence of names, whichever modules launched them.
  std::map<std::pair<const catalog::FusionFamily*, std::vector<std::string_view>>, RowBuilder> builders;
  for (const auto& [variant, tally] : tallies) {
    std::vector<std::string_view> names;
    if (variant.first == nullptr) {
      for (const std::uint32_t use : variant.second) names.push_back(input.uses[use].name);
    }
    builders[{variant.first, std::move(names)}].Add(variant.second, tally);
  }
  std::vector<Row> rows;
  for (auto& [key, builder] : builders) {
    Row row = builder.Finish(key.first, false, input);
    if (key.first != nullptr || row.occurrences >= kLeastUnknownOccurrences) rows.push_back(std::move(row));
  }
  return rows;
}

void AddFusedRows(const catalog::Catalog& catalog, const std::vector<catalog::Kernel>& kernels,
                  std::vector<Tally> by_use, const Input& input, std::vector<Row>& rows) {
  for (const catalog::FusionFamily& family : catalog.entries().fusions) {
    if (family.fused.empty()) continue;
    const catalog::Role& role = catalog.entries().roles.at(family.fused.front());
    RowBuilder builder;
    bool found = false;
    for (std::uint32_t use = 0; use < kernels.size(); ++use) {
      if (by_use[use].count == 0 || !role.Matches(kernels[use])) continue;
      builder.Add({use}, std::exchange(by_use[use], {}));
      found = true;
    }
    if (found) rows.push_back(builder.Finish(&family, true, input));
  }
}

}  // namespace

std::vector<Row> FindFusions(const catalog::Catalog& catalog, const Input& input) {
  std::vector<Tally> by_use(input.uses.size());
  for (const std::vector<Launch>& run : input.runs) {
    for (const Launch& launch : run) {
      Tally& tally = by_use.at(launch.use);
      ++tally.count;
      tally.total += launch.duration;
    }
  }
  std::vector<catalog::Kernel> kernels(input.uses.size());
  ChainFinder::UseSet is_small(input.uses.size());
  for (std::size_t use = 0; use < input.uses.size(); ++use) {
    if (by_use[use].count == 0) continue;
    kernels[use] = catalog.Describe(input.uses[use]);
    is_small[use] = static_cast<char>(by_use[use].total / by_use[use].count <= kSmallKernel);
  }
  const ChainFinder finder(catalog, kernels, input.engine, std::move(is_small));
  std::vector<Row> rows = SplitRows(TallyChains(finder, kernels, input), input);
  AddFusedRows(catalog, kernels, std::move(by_use), input, rows);
  std::stable_sort(rows.begin(), rows.end(), [](const Row& left, const Row& right) {
    return std::tie(left.fused, right.saving, right.total) < std::tie(right.fused, left.saving, left.total);
  });
  return rows;
}

}  // namespace stepscope::fusion
