#include "trace/timeline/alignment.h"

#include <algorithm>

namespace stepscope::timeline {

Likeness Compare(const Token& a, const Token& b) {
  using catalog::Category;
  if (a.name == b.name) return Likeness::kName;
  if (a.label == b.label) return Likeness::kLabel;
  const bool vague = a.category == Category::kElementwise || a.category == Category::kMemory ||
                     a.category == Category::kOther || a.category == Category::kSampling;
  return a.category == b.category && !vague ? Likeness::kCategory : Likeness::kNone;
}

std::vector<model::Row> Align(const std::vector<Token>& sequence, const std::vector<Token>& reference) {
  enum Move : std::uint8_t { kMatch, kSkipOwn, kSkipReference };
  const std::size_t width = reference.size() + 1;
  std::vector<Move> moves((sequence.size() + 1) * width, kSkipOwn);
  std::vector<int> above(width, 0);
  std::vector<int> score(width, 0);
  for (std::size_t i = 1; i <= sequence.size(); ++i) {
    score[0] = above[0] - 1;
    for (std::size_t j = 1; j < width; ++j) {
      // On a tie the later token is skipped, so a GEMM is matched rather than the reduction that follows it.
      Move move = above[j] >= score[j - 1] ? kSkipOwn : kSkipReference;
      int best = std::max(above[j], score[j - 1]) - 1;
      const Likeness likeness = Compare(sequence[i - 1], reference[j - 1]);
      if (const int matched = above[j - 1] + 1 + static_cast<int>(likeness);
          likeness != Likeness::kNone && matched > best) {
        best = matched;
        move = kMatch;
      }
      score[j] = best;
      moves[i * width + j] = move;
    }
    above.swap(score);
  }

  std::vector<model::Row> places(sequence.size(), model::kNoRow);
  std::size_t j = std::max_element(above.begin(), above.end()) - above.begin();
  for (std::size_t i = sequence.size(); i > 0;) {
    const Move move = moves[i * width + j];
    if (move != kSkipReference) --i;
    if (move != kSkipOwn) --j;
    if (move == kMatch) places[i] = static_cast<model::Row>(j);
  }
  return places;
}

}  // namespace stepscope::timeline
