#include "trace/passes/micro_batches.h"

#include <algorithm>
#include <map>

namespace stepscope::passes {
namespace {

// Unless a token lookup starts it, a shorter period is more likely a pattern of layers within one model.
constexpr std::size_t kMinLayersBetweenRestarts = 8;
// Without an upload of inputs, this many different kernels must agree on where the passes start.
constexpr std::size_t kMinRestartKernels = 3;
constexpr std::size_t kMinAlternatingBlocks = 6;
// The model's head ran twice if its first launches recur within this distance.
constexpr Row kHeadLaunches = 3, kMaxLaunchesBetweenHeads = 32;

// A place is the stretch before a mixer, and has that mixer's number.
struct Places {
  std::vector<std::size_t> numbers;
  std::vector<Row> positions;  // The kernel's first launch in each.
};

// Returns whether the places divide the layers into equal passes. Only an upload may show passes that the run cuts.
bool DividesEvenly(const std::vector<std::size_t>& places, std::size_t layers, bool is_upload) {
  if (places.size() < 2) return false;
  const std::size_t period = places[1] - places[0], rest = layers - places.back();
  for (std::size_t i = 1; i < places.size(); ++i) {
    if (places[i] - places[i - 1] != period) return false;
  }
  const bool fits = is_upload ? places[0] < period && rest <= period : places[0] == 0 && rest == period;
  return fits && period > 1 && (rest == period || places.size() > 2 || places[0] > 0);
}

// Returns the order of a block's collectives and expert kernels. A run of expert kernels is one kNoRow.
std::vector<Row> ExchangesOf(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits, Range block) {
  std::vector<Row> order;
  for (Row at = block.begin; at < block.end; ++at) {
    const KernelTraits& kernel = traits[launches[at]];
    if (kernel.collective) order.push_back(launches[at]);
    if (kernel.experts && (order.empty() || order.back() != kNoRow)) order.push_back(kNoRow);
  }
  return order;
}

// Overlapped micro-batches both exchange tokens with the experts, but each does so while the other computes. Their
// blocks therefore alternate between two orders of the same exchange kernels, whereas a model's own layers have one
// order. Returns the first of the blocks that alternate up to the end of the pass, or the number of blocks.
std::size_t FirstInterleavedBlock(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits,
                                  const std::vector<Range>& blocks) {
  const auto exchanges = [&](Row kernel) { return kernel != kNoRow && traits[kernel].expert_exchange; };
  const std::size_t count = blocks.size();
  if (count < kMinAlternatingBlocks ||
      std::none_of(&launches[blocks[0].begin], &launches[blocks.back().end - 1], exchanges))
    return count;
  std::vector<std::vector<Row>> orders;
  orders.reserve(count);
  for (const Range block : blocks) orders.push_back(ExchangesOf(launches, traits, block));
  const auto has_exchange = [&](const std::vector<Row>& order) { return std::ranges::any_of(order, exchanges); };
  const auto first = static_cast<std::size_t>(std::ranges::find_if(orders, has_exchange) - orders.begin());
  std::size_t alternating = 0;
  for (std::size_t i = first; i + 2 < count; ++i) {
    const bool shared = std::ranges::any_of(
        orders[i], [&](Row kernel) { return exchanges(kernel) && std::ranges::count(orders[i + 1], kernel) > 0; });
    if (shared && orders[i] != orders[i + 1] && orders[i] == orders[i + 2]) ++alternating;
  }
  // The first and last blocks fill and drain the pipeline, so they need not fit.
  if (alternating + 2 < kMinAlternatingBlocks || alternating * 2 < count - first) return count;
  return (count - first) % 2 == 0 || first == 0 ? first : first - 1;
}

bool HeadRunsTwice(const std::vector<Row>& launches, Row head) {
  if (head + 2 * kHeadLaunches > launches.size()) return false;
  const auto first = launches.begin() + head, second = first + kHeadLaunches;
  const auto end = launches.begin() + std::min<std::ptrdiff_t>(std::ssize(launches), head + kMaxLaunchesBetweenHeads);
  return std::search(second, end, first, second) != end;
}

}  // namespace

std::vector<Row> FindRestarts(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits,
                              const std::vector<Range>& mixers, Range run) {
  std::vector<Row> ends(mixers.size(), kNoRow);
  if (mixers.size() < 4) return ends;
  std::vector<Places> of_kernel(traits.size());
  std::map<Row, std::size_t> layers_with_mixer;
  for (std::size_t i = 0; i < mixers.size(); ++i) {
    ++layers_with_mixer[launches[mixers[i].begin]];
    for (Row at = i == 0 ? run.begin : mixers[i - 1].end; at < mixers[i].begin; ++at) {
      Places& places = of_kernel[launches[at]];
      if (!places.numbers.empty() && places.numbers.back() == i) continue;
      places.numbers.push_back(i);
      places.positions.push_back(at);
    }
  }
  std::map<std::vector<std::size_t>, std::size_t> votes;
  std::vector<Row> candidates;
  for (Row kernel = 0; kernel < of_kernel.size(); ++kernel) {
    if (!DividesEvenly(of_kernel[kernel].numbers, mixers.size(), traits[kernel].upload)) continue;
    candidates.push_back(kernel);
    ++votes[of_kernel[kernel].numbers];
  }
  // A kernel that always comes with a mixer of its own belongs to a kind of layer in a hybrid model.
  const auto has_own_mixer = [&](std::size_t i, std::size_t places) {
    return layers_with_mixer[launches[mixers[i].begin]] <= places;
  };
  for (const Row kernel : candidates) {
    const std::vector<std::size_t>& numbers = of_kernel[kernel].numbers;
    const std::vector<Row>& positions = of_kernel[kernel].positions;
    if (numbers[1] - numbers[0] < kMinLayersBetweenRestarts && !traits[kernel].embedding) continue;
    const bool agreed = votes[numbers] >= kMinRestartKernels && !has_own_mixer(numbers[1], numbers.size()) &&
                        !has_own_mixer(numbers[1] - 1, numbers.size());
    if (!agreed && !traits[kernel].upload) continue;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (numbers[i] > 0) ends[numbers[i] - 1] = positions[i];
    }
    break;
  }
  return ends;
}

Pass PassOfBlocks(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits,
                  std::vector<Range> blocks) {
  Pass pass;
  std::size_t first = FirstInterleavedBlock(launches, traits, blocks);
  if (first < blocks.size()) {
    pass.micro_batches = 2;
    // An engine that keeps the micro-batches apart up to the head also split the dense layers before the experts.
    if (first % 2 == 0 && HeadRunsTwice(launches, blocks.back().end)) first = 0;
  }
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (i < first || (i - first) % 2 == 0) pass.layers.emplace_back();
    for (Row at = blocks[i].begin; at < blocks[i].end; ++at) pass.layers.back().positions.push_back(at);
  }
  pass.blocks = std::move(blocks);
  return pass;
}

}  // namespace stepscope::passes
