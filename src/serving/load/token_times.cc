#include "serving/load/token_times.h"

#include <algorithm>
#include <utility>

#include "diagnosis/requests/pauses.h"

namespace stepscope::load {
namespace {

using Kind = Chunk::Kind;

// This limit protects memory from an absurd count.
constexpr int kMaxTokensInAChunk = 1 << 16;

// Returns nothing unless the count grows more than once, since a final count does not say when the tokens arrived.
std::vector<int> TokensByRunningCount(const std::vector<Chunk>& chunks) {
  std::vector<int> tokens;
  tokens.reserve(chunks.size());
  int total = 0, growths = 0, uncounted = 0;
  for (const Chunk& chunk : chunks) {
    tokens.push_back(std::max(0, chunk.total - total));
    growths += chunk.total > total ? 1 : 0;
    uncounted += chunk.total < 0 && chunk.kind == Kind::kOutput ? 1 : 0;
    total = std::max(total, chunk.total);
  }
  return growths > 1 && uncounted == 0 ? tokens : std::vector<int>{};
}

// Returns 1 for each chunk that carried tokens. Chunks without output count only as far as the total requires, latest
// first, so that a chunk that only opens the stream is left out.
std::vector<int> FindCarriers(const std::vector<Chunk>& chunks, std::optional<int> total) {
  std::vector<int> tokens(chunks.size());
  std::ranges::transform(chunks, tokens.begin(), [](const Chunk& chunk) { return chunk.kind == Kind::kOutput; });
  const auto with_output = static_cast<int>(std::ranges::count(tokens, 1));
  int wanted = total ? *total - with_output : with_output == 0 ? static_cast<int>(chunks.size()) : 0;
  const auto take = [&](Kind kind) {
    for (std::size_t i = chunks.size(); i-- > 0 && wanted > 0;) {
      if (chunks[i].kind != kind) continue;
      tokens[i] = 1;
      --wanted;
    }
  };
  take(Kind::kEmpty);
  // The last chunk may have carried the one token that is still missing, or all of them.
  if (total && (wanted == 1 || wanted == *total)) take(Kind::kLast);
  if (total && wanted == *total) take(Kind::kCount);
  return tokens;
}

std::vector<int> TokensByTotal(const std::vector<Chunk>& chunks, std::optional<int> total) {
  std::vector<int> tokens = FindCarriers(chunks, total);
  const std::int64_t carriers = std::ranges::count(tokens, 1);
  if (std::ranges::any_of(chunks, [](const Chunk& chunk) { return chunk.listed > 1; })) {
    for (std::size_t i = 0; i < chunks.size(); ++i) tokens[i] = std::max(tokens[i], chunks[i].listed);
    return tokens;
  }
  if (!total || *total == 0 || carriers == 0) return tokens;
  // Engines send the first token alone, but if the total divides evenly, all chunks are assumed to be equal.
  const std::int64_t first = *total % carriers == 0 ? *total / carriers : 1;
  std::int64_t seen = 0, given = 0;
  for (int& count : tokens) {
    if (count == 0) continue;
    const std::int64_t so_far = first + (*total - first) * seen++ / std::max<std::int64_t>(1, carriers - 1);
    count = static_cast<int>(so_far - std::exchange(given, so_far));
  }
  return tokens;
}

}  // namespace

bool TimeTokens(const std::vector<Chunk>& chunks, Record& record) {
  std::vector<int> tokens = TokensByRunningCount(chunks);
  if (tokens.empty()) tokens = TokensByTotal(chunks, record.output_tokens);
  std::optional<Nanos> last;
  std::vector<requests::Pause> gaps;
  gaps.reserve(chunks.size());
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    if (tokens[i] == 0) continue;
    if (last) {
      const Nanos gap = chunks[i].time - *last;
      record.itls.insert(record.itls.end(), std::min(tokens[i], kMaxTokensInAChunk), gap / tokens[i]);
      gaps.push_back({*last, gap});
    } else {
      record.ttft = chunks[i].time;
      record.first_tokens = tokens[i];
    }
    last = chunks[i].time;
  }
  requests::KeepPauses(std::move(gaps), record);
  return last.has_value();
}

}  // namespace stepscope::load
