#include "analysis/fusion/chain_finder.h"

#include <algorithm>
#include <utility>

namespace stepscope::fusion {
namespace {

// At most this many device copies may lie between two kernels of a chain.
constexpr std::size_t kMaxCopiesBetween = 3;
// This limits backtracking, so that no sequence in a user's catalogue can make matching slow.
constexpr int kMaxTriesPerStart = 512;
constexpr std::size_t kMaxUnknownLength = 32;

}  // namespace

// Matches one form at one position of a run. It is greedy, and backtracks.
class ChainFinder::Search {
 public:
  Search(const Form& form, const UseSet& copies, std::span<const Launch> run, const std::vector<char>& claimed,
         std::size_t begin)
      : form_(form), copies_(copies), run_(run), claimed_(claimed), begin_(begin) {}

  // Returns the position after the chain, or 0 if the form does not match.
  std::size_t FindEnd() { return IsPreceded() ? Continue(0, 0, begin_) : 0; }

 private:
  bool IsPreceded() const {
    if (form_.after == nullptr) return true;
    for (std::size_t at = begin_; at > 0 && begin_ - at <= kMaxCopiesBetween; --at) {
      if ((*form_.after)[run_[at - 1].use]) return true;
      if (!copies_[run_[at - 1].use]) break;
    }
    return false;
  }

  // Returns the next launch of `uses` at or after `from`, skipping only copies, or the run's size if there is none.
  std::size_t FindNext(const UseSet& uses, std::size_t from, bool must_be_free) const {
    for (std::size_t at = from; at < run_.size() && at - from <= kMaxCopiesBetween; ++at) {
      if (must_be_free && claimed_[at]) break;
      if (uses[run_[at].use]) return at;
      if (!copies_[run_[at].use] || at == begin_) break;
    }
    return run_.size();
  }

  std::size_t Continue(std::size_t step_index, int repeats, std::size_t at) {
    if (++tries_ > kMaxTriesPerStart) return 0;
    if (step_index == form_.steps.size()) {
      return form_.before == nullptr || FindNext(*form_.before, at, false) < run_.size() ? at : 0;
    }
    const Step& step = form_.steps[step_index];
    if (repeats < step.max_repeats) {
      const std::size_t next = FindNext(*step.uses, at, true);
      const std::size_t end = next < run_.size() ? Continue(step_index, repeats + 1, next + 1) : 0;
      if (end != 0) return end;
    }
    return repeats >= step.min_repeats ? Continue(step_index + 1, 0, at) : 0;
  }

  const Form& form_;
  const UseSet& copies_;
  std::span<const Launch> run_;
  const std::vector<char>& claimed_;
  std::size_t begin_;
  int tries_ = 0;
};

ChainFinder::ChainFinder(const catalog::Catalog& catalog, const std::vector<catalog::Kernel>& kernels,
                         std::string_view engine, UseSet is_small)
    : catalog_(catalog),
      kernels_(kernels),
      is_small_(std::move(is_small)),
      copies_(UsesMatching({"copy"})),
      matrix_work_(UsesMatching({"matrix_work"})),
      forms_begun_by_(kernels.size()) {
  const UseSet& never_chained = *UsesMatching({"matrix_work", "communication", "host_transfer"});
  for (std::size_t use = 0; use < kernels.size(); ++use) {
    if (never_chained[use]) is_small_[use] = 0;
  }
  for (const catalog::FusionFamily& family : catalog.entries().fusions) {
    if (!catalog::AppliesTo(family, engine)) continue;
    for (const catalog::SplitForm& split : family.split) AddForm(family, split);
  }
}

const ChainFinder::UseSet* ChainFinder::UsesMatching(const catalog::TagChoice& tags) {
  if (tags.empty()) return nullptr;
  const auto [entry, is_new] = matching_uses_.try_emplace(tags, kernels_.size(), 0);
  UseSet& uses = entry->second;
  if (!is_new) return &uses;
  for (const std::string& name : tags) {
    const UseSet* single = tags.size() > 1 ? UsesMatching({name}) : nullptr;
    for (std::size_t use = 0; use < uses.size(); ++use) {
      if (single != nullptr ? (*single)[use] != 0 : catalog_.HasTag(kernels_[use], tags)) uses[use] = 1;
    }
  }
  return &uses;
}

void ChainFinder::AddForm(const catalog::FusionFamily& family, const catalog::SplitForm& split) {
  Form form = {.family = &family};
  for (const catalog::SequenceStep& step : split.steps) {
    const UseSet* uses = UsesMatching(step.tags);
    if (step.min_count > 0 && std::find(uses->begin(), uses->end(), 1) == uses->end()) return;
    form.steps.push_back({uses, step.min_count, step.max_count});
  }
  form.after = UsesMatching(split.after);
  form.before = UsesMatching(split.before);
  for (std::size_t use = 0; use < kernels_.size(); ++use) {
    const auto first =
        std::ranges::find_if(form.steps, [&](const Step& step) { return (*step.uses)[use] || step.min_repeats > 0; });
    if (first != form.steps.end() && (*first->uses)[use]) forms_begun_by_[use].push_back(forms_.size());
  }
  forms_.push_back(std::move(form));
}

std::vector<Chain> ChainFinder::Find(std::span<const Launch> run) const {
  std::vector<std::vector<std::uint32_t>> starts(forms_.size());
  for (std::size_t at = 0; at < run.size(); ++at) {
    for (const std::uint32_t form : forms_begun_by_[run[at].use]) starts[form].push_back(at);
  }
  std::vector<Chain> chains;
  std::vector<char> claimed(run.size(), 0);
  for (std::size_t form = 0; form < forms_.size(); ++form) {
    for (const std::size_t begin : starts[form]) {
      if (claimed[begin]) continue;
      const std::size_t end = Search(forms_[form], *copies_, run, claimed, begin).FindEnd();
      if (end == 0) continue;
      std::fill_n(&claimed[begin], end - begin, 1);
      chains.push_back({begin, end, forms_[form].family});
    }
  }
  AddUnknownChains(run, claimed, chains);
  return chains;
}

void ChainFinder::AddUnknownChains(std::span<const Launch> run, const std::vector<char>& claimed,
                                   std::vector<Chain>& chains) const {
  for (std::size_t begin = 0; begin < run.size();) {
    std::size_t end = begin;
    std::size_t kernels = 0;
    for (; end < run.size() && end - begin < kMaxUnknownLength && !claimed[end] && is_small_[run[end].use]; ++end) {
      if (!(*copies_)[run[end].use]) ++kernels;
    }
    if (kernels >= 2) chains.push_back({begin, end, nullptr});
    begin = std::max(end, begin + 1);
  }
}

}  // namespace stepscope::fusion
