#include <algorithm>
#include <set>

#include "knowledge/catalog/label.h"
#include "trace/timeline/mapping.h"

// Maps a step's kernels to those of a reference pass by sequence alignment, as in the Needleman-Wunsch algorithm. It
// assumes that both ran the same model, so that they launch similar kernels in the same order. The reference may have
// another batch size or stage. GEMM and attention kernels change their names with the batch size, so kernels also match
// by label or by category, for a lower score.
namespace stepscope::timeline {
namespace {

// Limits on the cells of one alignment and of all together. A cell costs a byte and a few nanoseconds. Steps beyond
// these limits are mapped by name.
constexpr std::size_t kMaxCellsPerAlignment = 64 << 20;
constexpr std::size_t kMaxCellsInTotal = std::size_t{1} << 30;

// A reference pass's score is multiplied by these if it has the step's stage or size.
constexpr double kSameStageWeight = 1.2;
constexpr double kSameSizeWeight = 1.1;
// Another model's trace also aligns to some degree. So most kernels must match, and some by more than their category.
constexpr double kMinShareMatched = 0.6;
constexpr double kMinShareMatchedClosely = 0.2;

// A kernel as the alignment sees it.
struct Token {
  model::NameId name = model::NameId::kNone, label = model::NameId::kNone;
  catalog::Category category = catalog::Category::kOther;
};

// A match scores one more than its enumerator's value, and skipping a token costs one.
enum class Similarity : std::uint8_t { kNone, kCategory, kLabel, kName };

Similarity Compare(const Token& a, const Token& b) {
  using catalog::Category;
  if (a.name == b.name) return Similarity::kName;
  if (a.label == b.label) return Similarity::kLabel;
  const bool too_broad = a.category == Category::kElementwise || a.category == Category::kMemory ||
                         a.category == Category::kOther || a.category == Category::kSampling;
  return a.category == b.category && !too_broad ? Similarity::kCategory : Similarity::kNone;
}

// Returns each token's position in `reference`, or kNoRow. Unmatched reference tokens at either end cost nothing.
std::vector<Row> Align(const std::vector<Token>& sequence, const std::vector<Token>& reference) {
  enum Move : std::uint8_t { kMatch, kSkipOwn, kSkipReference };
  const std::size_t width = reference.size() + 1;
  std::vector<Move> moves((sequence.size() + 1) * width, kSkipOwn);
  std::vector<int> above(width, 0);
  std::vector<int> score(width, 0);
  for (std::size_t i = 1; i <= sequence.size(); ++i) {
    score[0] = above[0] - 1;
    for (std::size_t j = 1; j < width; ++j) {
      // On a tie the later token is skipped, so that a GEMM is matched rather than the reduction after it.
      Move move = above[j] >= score[j - 1] ? kSkipOwn : kSkipReference;
      int best = std::max(above[j], score[j - 1]) - 1;
      const Similarity similarity = Compare(sequence[i - 1], reference[j - 1]);
      if (const int matched = above[j - 1] + 1 + static_cast<int>(similarity);
          similarity != Similarity::kNone && matched > best) {
        best = matched;
        move = kMatch;
      }
      score[j] = best;
      moves[i * width + j] = move;
    }
    above.swap(score);
  }

  std::vector<Row> positions(sequence.size(), kNoRow);
  std::size_t j = std::max_element(above.begin(), above.end()) - above.begin();
  for (std::size_t i = sequence.size(); i > 0;) {
    const Move move = moves[i * width + j];
    if (move != kSkipReference) --i;
    if (move != kSkipOwn) --j;
    if (move == kMatch) positions[i] = static_cast<Row>(j);
  }
  return positions;
}

struct TokenPass {
  Mapper::Pass origin;
  std::vector<Token> tokens;
  std::set<model::NameId> names;
};

// Returns the pass that shares the most launches with the step, favouring its stage and size. Null if none shares any.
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

// Returns each token's position in the pass, or an empty list if too few tokens match.
std::vector<Row> AlignToPass(const std::vector<Token>& tokens, const TokenPass& pass) {
  std::vector<Row> positions = Align(tokens, pass.tokens);
  std::int64_t matched = 0, closely = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (positions[i] == kNoRow) continue;
    ++matched;
    if (Compare(tokens[i], pass.tokens[positions[i]]) >= Similarity::kLabel) ++closely;
  }
  if (Share(matched, std::ssize(tokens)) < kMinShareMatched) return {};
  if (Share(closely, std::ssize(tokens)) < kMinShareMatchedClosely) return {};
  // One reference launch can be two in the step, such as a split-K GEMM and its reduction, or attention and its merge.
  for (std::size_t i = tokens.size() - 1; i > 0; --i) {
    if (positions[i] != kNoRow || positions[i - 1] == kNoRow) continue;
    if (Compare(tokens[i], pass.tokens[positions[i - 1]]) == Similarity::kCategory) positions[i] = positions[i - 1];
  }
  return positions;
}

TokenPass Tokenise(const Mapper::Pass& pass, model::NamePool& names) {
  static const Reference::Kernel kUnnamed{"unnamed", "unnamed"};
  TokenPass tokenised{pass};
  for (const Reference::Launch& launch : pass.pass->launches) {
    const Reference::Kernel& kernel = launch.kernel == kNoRow ? kUnnamed : pass.reference->kernels[launch.kernel];
    tokenised.tokens.push_back({names.Intern(kernel.name), names.Intern(kernel.label), kernel.category});
    tokenised.names.insert(tokenised.tokens.back().name);
  }
  return tokenised;
}

}  // namespace

void Mapper::MapByAlignment() {
  model::NamePool names;
  std::vector<TokenPass> passes;
  passes.reserve(named_.size());
  for (const Pass& pass : named_) passes.push_back(Tokenise(pass, names));
  std::vector<Token> own;
  own.reserve(timeline_.kernels.size());
  for (const Kernel& kernel : timeline_.kernels) {
    own.push_back({names.Intern(kernel.name), names.Intern(catalog::KernelLabel(kernel.name)), kernel.category});
  }

  // Each distinct sequence of kernels is aligned once. The result is empty if it does not align or is over the limits.
  std::map<std::pair<const TokenPass*, std::vector<Row>>, std::vector<Row>> alignments;
  std::size_t total_cells = 0;
  for (const Step& step : timeline_.steps) {
    if (std::none_of(step.events.begin(), step.events.end(), [&](Row row) { return NeedsSource(row); })) continue;
    // Events that already have a source take part too, because they anchor the others.
    const std::vector<Row> events = InLaunchOrder(timeline_, step);
    std::vector<Row> kernels;
    std::vector<Token> tokens;
    for (const Row row : events) {
      kernels.push_back(timeline_.work[row].kernel);
      tokens.push_back(own[kernels.back()]);
    }
    const TokenPass* pass = ClosestPass(passes, tokens, step);
    if (pass == nullptr) continue;
    const auto [entry, is_new] = alignments.try_emplace({pass, std::move(kernels)});
    std::vector<Row>& positions = entry->second;
    if (const std::size_t cells = tokens.size() * pass->tokens.size(); is_new && cells <= kMaxCellsPerAlignment) {
      total_cells += cells;
      if (total_cells <= kMaxCellsInTotal) positions = AlignToPass(tokens, *pass);
    }

    const auto& [reference, known] = pass->origin;
    const bool same_stage = known->stage.value_or(step.load.stage) == step.load.stage;
    const bool shapes_apply = same_stage && known->size && known->size == step.load.tokens;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] == kNoRow || !NeedsSource(events[i])) continue;
      Row stack = Import(*reference, known->launches[positions[i]].stack);
      // In another stage, a kernel that matches only by category comes from the same module but from another operator.
      const bool other_path = !same_stage && tokens[i].category != catalog::Category::kGemm &&
                              Compare(tokens[i], pass->tokens[positions[i]]) == Similarity::kCategory;
      if (other_path) stack = timeline_.tree.Innermost(stack, FrameKind::kModule);
      Assign(events[i], stack, timeline_.sources.OfStack(timeline_.tree, stack), Attribution::kAlignment, shapes_apply);
    }
  }
}

}  // namespace stepscope::timeline
