#include <algorithm>
#include <set>

#include "knowledge/catalog/label.h"
#include "trace/timeline/alignment.h"
#include "trace/timeline/mapping.h"

namespace stepscope::timeline {
namespace {

// In pairs of tokens. Past these, what is left is mapped by name.
constexpr std::size_t kLargestAlignment = 64 << 20;
constexpr std::size_t kAlignmentBudget = std::size_t{1} << 30;

// How much more a pass of the step's own stage, and of its own size, is worth than the launches that it shares.
constexpr double kSameStageWeight = 1.2;
constexpr double kSameSizeWeight = 1.1;
// Another model's trace also aligns, after a fashion. Most kernels must match, and some by more than category.
constexpr double kLeastShareMatched = 0.6;
constexpr double kLeastShareMatchedClosely = 0.2;

struct TokenPass {
  Mapper::Pass origin;
  std::vector<Token> tokens;
  std::set<model::NameId> names;
};

// Prefers a pass of the same stage and size, then the one that shares most launches.
const TokenPass* ClosestPass(const std::vector<TokenPass>& passes, const std::vector<Token>& tokens, const Step& step) {
  const TokenPass* best = nullptr;
  double best_score = 0;
  for (const TokenPass& pass : passes) {
    const auto shared =
        std::count_if(tokens.begin(), tokens.end(), [&](auto& t) { return pass.names.contains(t.name); });
    const Reference::Pass& known = *pass.origin.pass;
    const double score = static_cast<double>(std::min(shared, std::ssize(pass.tokens))) *
                         (known.stage == step.load.stage ? kSameStageWeight : 1) *
                         (known.size == step.load.tokens ? kSameSizeWeight : 1);
    if (score > best_score) {
      best = &pass;
      best_score = score;
    }
  }
  return best;
}

bool IsConvincing(const std::vector<Token>& tokens, const TokenPass& pass, const std::vector<Row>& places) {
  std::int64_t matched = 0;
  std::int64_t closely = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (places[i] == kNoRow) continue;
    ++matched;
    if (Compare(tokens[i], pass.tokens[places[i]]) >= Likeness::kLabel) ++closely;
  }
  return Share(matched, std::ssize(tokens)) >= kLeastShareMatched &&
         Share(closely, std::ssize(tokens)) >= kLeastShareMatchedClosely;
}

// One launch in the reference can be two here: a split-K GEMM and its reduction, or attention and its merge.
void JoinFollowers(const std::vector<Token>& tokens, const TokenPass& pass, std::vector<Row>& places) {
  for (std::size_t i = tokens.size() - 1; i > 0; --i) {
    if (places[i] != kNoRow || places[i - 1] == kNoRow) continue;
    if (Compare(tokens[i], pass.tokens[places[i - 1]]) == Likeness::kCategory) places[i] = places[i - 1];
  }
}

TokenPass Tokenise(const Mapper::Pass& pass, model::NamePool& numbers) {
  static const Reference::Kernel kUnnamed{"unnamed", "unnamed"};
  TokenPass tokenised{pass};
  for (const Reference::Launch& launch : pass.pass->launches) {
    const Reference::Kernel& kernel = launch.kernel == kNoRow ? kUnnamed : pass.reference->kernels[launch.kernel];
    tokenised.tokens.push_back({numbers.Intern(kernel.name), numbers.Intern(kernel.label), kernel.category});
    tokenised.names.insert(tokenised.tokens.back().name);
  }
  return tokenised;
}

// Aligns each distinct sequence of kernels once, while the budget lasts.
class Aligner {
 public:
  // Each token's place in the pass, or kNoRow. Empty where they do not align.
  const std::vector<Row>& Places(std::vector<Row> kernels, const std::vector<Token>& tokens, const TokenPass& pass) {
    const auto [entry, fresh] = known_.try_emplace({&pass, std::move(kernels)});
    const std::size_t cost = tokens.size() * pass.tokens.size();
    if (!fresh || cost > kLargestAlignment) return entry->second;
    spent_ += cost;
    if (spent_ > kAlignmentBudget) return entry->second;
    if (std::vector<Row> places = Align(tokens, pass.tokens); IsConvincing(tokens, pass, places)) {
      JoinFollowers(tokens, pass, places);
      entry->second = std::move(places);
    }
    return entry->second;
  }

 private:
  std::map<std::pair<const TokenPass*, std::vector<Row>>, std::vector<Row>> known_;
  std::size_t spent_ = 0;
};

}  // namespace

void Mapper::MapByAlignment() {
  model::NamePool numbers;
  std::vector<TokenPass> passes;
  passes.reserve(named_.size());
  for (const Pass& pass : named_) passes.push_back(Tokenise(pass, numbers));
  std::vector<Token> own;
  own.reserve(timeline_.kernels.size());
  for (const Kernel& kernel : timeline_.kernels) {
    own.push_back({numbers.Intern(kernel.name), numbers.Intern(catalog::KernelLabel(kernel.name)), kernel.category});
  }

  Aligner aligner;
  for (const Step& step : timeline_.steps) {
    if (std::none_of(step.events.begin(), step.events.end(), [&](Row row) { return NeedsSource(row); })) continue;
    // Events that have a source take part too: they hold the others in place.
    const std::vector<Row> events = InLaunchOrder(timeline_, step);
    std::vector<Row> kernels;
    std::vector<Token> tokens;
    for (const Row row : events) {
      kernels.push_back(timeline_.work[row].kernel);
      tokens.push_back(own[kernels.back()]);
    }
    const TokenPass* pass = ClosestPass(passes, tokens, step);
    if (pass == nullptr) continue;
    const std::vector<Row>& places = aligner.Places(std::move(kernels), tokens, *pass);

    const auto& [reference, known] = pass->origin;
    const bool same_stage = known->stage.value_or(step.load.stage) == step.load.stage;
    const bool shapes_apply = same_stage && known->size && known->size == step.load.tokens;
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i] == kNoRow || !NeedsSource(events[i])) continue;
      Row stack = Import(*reference, known->launches[places[i]].stack);
      // Another kernel in another stage comes from the same module, but by another path and operator.
      const bool other_path = !same_stage && tokens[i].category != catalog::Category::kGemm &&
                              Compare(tokens[i], pass->tokens[places[i]]) == Likeness::kCategory;
      if (other_path) stack = timeline_.tree.Innermost(stack, Role::kModule);
      Assign(events[i], stack, timeline_.sources.OfStack(timeline_.tree, stack), Attribution::kAlignment, shapes_apply);
    }
  }
}

}  // namespace stepscope::timeline
