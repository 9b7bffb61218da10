#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/core/statistics.h"
#include "base/core/units.h"
#include "trace/passes/jobs.h"
#include "trace/passes/micro_batches.h"
#include "trace/passes/primitives.h"

// Finds layers from the order of kernels alone, so it also works inside a graph replay, which has no stacks.
//
// It assumes that every layer of a language model has exactly one token mixer, whatever else differs between layers.
// Searching for a repeating period instead would miscount hybrid models, whose layers differ. The method is:
// - Fold the sequence to its repeating units, and correct the kernels whose names do not fit them (jobs.cc).
// - Group the mixer kernels into one mixer for each layer (FindMixers).
// - Split the mixers into forward passes at sampling kernels and token lookups (FindPassEnds), and wherever
//   the whole sequence starts again (micro_batches.cc).
// - Search backwards from each mixer for the input norm that starts its layer (FindLayerBounds).
// - Reject a pass whose layers do not resemble each other (LayersAreSimilar).
// - Join the blocks of micro-batches that take turns (micro_batches.cc).
// If that finds nothing, it is repeated with generic kernels grouped into operations (primitives.cc).
//
// Thresholds whose comments give no reason are heuristics, chosen with the public traces in view.
namespace stepscope::passes {
namespace {

// Two layers' mixers are separated by at least the output projection of one and the input projection of the next.
constexpr int kMatmulsBetweenMixers = 2;
// A sampling or lookup kernel ends a pass only if it follows at most one layer in `kPassEndRarity`. A lookup that feeds
// no norm may be reading cached state rather than token embeddings, so it must be rarer still.
constexpr std::size_t kPassEndRarity = 2, kStateLookupRarity = 8;
// The final norm is searched for within this multiple of the longest layer tail, plus this many launches.
constexpr Row kFinalNormSearchFactor = 2, kFinalNormSearchLaunches = 16;
constexpr Row kMaxLongestToMedianLayer = 8;
// At least this share of a pass's launches must be of kernels that run in more than one layer.
constexpr double kMinSharedLaunches = 0.5;
// More layers are required when the mixer is guessed than when the catalogue identifies it.
constexpr int kMinLayers = 2, kMinLayersIfGuessed = 4;

class LayerFinder {
 public:
  // `is_mixer` says for each kernel whether this attempt treats it as a mixer.
  LayerFinder(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits,
              const std::vector<bool>& is_mixer)
      : launches_(launches), traits_(traits), is_mixer_(is_mixer) {}

  std::vector<Pass> FindPasses(std::size_t min_layers, int max_blocks) const {
    const std::vector<Range> mixers = FindMixers();
    const std::vector<Row> sampled_ends = FindPassEnds(mixers);
    const std::vector<Row> pass_ends = WithRestarts(mixers, sampled_ends);
    std::vector<Pass> passes;
    Row from = 0;
    for (std::size_t first = 0, last = 0; last < mixers.size(); ++last) {
      if (pass_ends[last] == kNoRow) continue;
      if (last + 1 - first >= min_layers) {
        const auto at = [&](std::size_t index) { return mixers.begin() + static_cast<std::ptrdiff_t>(index); };
        const std::vector<Row> bounds = FindLayerBounds({at(first), at(last + 1)}, {from, pass_ends[last]});
        if (LayersAreSimilar(bounds, max_blocks)) {
          passes.push_back(MakePass(bounds));
          passes.back().continues = first > 0 && sampled_ends[first - 1] == kNoRow;
        }
      }
      first = last + 1;
      from = pass_ends[last];
    }
    return passes;
  }

 private:
  const KernelTraits& At(Row position) const { return traits_[launches_[position]]; }
  Row Size() const { return static_cast<Row>(launches_.size()); }

  // Returns each layer's mixer. A mixer can consist of several kernels with one matmul among them, so a new one starts
  // only after two matmuls. Consecutive matmul kernels count as one, even with copies or quantisation between them.
  // Attention kernels that run before the pass's first matmul only prepare metadata, and are ignored.
  std::vector<Range> FindMixers() const {
    std::vector<Range> mixers;
    int matmuls = 0;
    bool in_matmul = false, after_matmul = false;
    for (Row at = 0; at < Size(); ++at) {
      // Sampling ends the pass, except for a sparse-attention indexer's top-k, which runs inside the mixer.
      after_matmul = At(at).matmul || (after_matmul && !(At(at).sampling && matmuls >= kMatmulsBetweenMixers));
      if (is_mixer_[launches_[at]]) {
        if (!after_matmul) continue;
        if (mixers.empty() || matmuls >= kMatmulsBetweenMixers) mixers.push_back({at, at});
        mixers.back().end = at + 1;
        matmuls = 0;
        in_matmul = false;
      } else if (!At(at).copy_or_quantize || At(at).norm) {
        if (At(at).matmul && !in_matmul) ++matmuls;
        in_matmul = At(at).matmul;
      }
    }
    return mixers;
  }

  // Returns whether a norm follows before any matmul or mixer, as it does after the lookup of token embeddings.
  bool FeedsNorm(Row at) const {
    while (at < Size() && !At(at).norm && !At(at).matmul && !At(at).mixer) ++at;
    return at < Size() && At(at).norm;
  }

  // Returns, for each mixer, the position at which its pass ends, or kNoRow if another layer follows. A pass ends at a
  // sampling or lookup kernel between a feed-forward block and the next mixer. A kernel that appears there in most
  // layers is a router's or indexer's top-k, or a table lookup, and ends nothing.
  std::vector<Row> FindPassEnds(const std::vector<Range>& mixers) const {
    std::vector<Range> tails;
    std::map<Row, std::size_t> tails_with;
    for (std::size_t i = 0; i + 1 < mixers.size(); ++i) {
      Range tail{mixers[i + 1].begin, mixers[i + 1].begin};
      std::set<Row> kernels;
      for (; tail.begin > mixers[i].end && !At(tail.begin - 1).feed_forward; --tail.begin) {
        if (At(tail.begin - 1).sampling || At(tail.begin - 1).embedding) kernels.insert(launches_[tail.begin - 1]);
      }
      for (const Row kernel : kernels) ++tails_with[kernel];
      tails.push_back(tail);
    }
    std::vector<Row> pass_ends(mixers.size(), kNoRow);
    for (std::size_t i = 0; i < tails.size(); ++i) {
      Row first_sampling = kNoRow;
      for (Row at = tails[i].begin; at < tails[i].end && pass_ends[i] == kNoRow; ++at) {
        if (!At(at).sampling && !At(at).embedding) continue;
        const std::size_t occurrences = tails_with[launches_[at]];
        if (At(at).sampling) first_sampling = std::min(first_sampling, at);
        const std::size_t max_occurrences =
            std::max<std::size_t>(1, tails.size() / (FeedsNorm(at) ? kPassEndRarity : kStateLookupRarity));
        const bool ends = At(at).sampling ? occurrences * kPassEndRarity < tails.size()
                                          : first_sampling != kNoRow || occurrences <= max_occurrences;
        if (ends) pass_ends[i] = std::min(first_sampling, at);
      }
    }
    if (!pass_ends.empty()) pass_ends.back() = Size();
    return pass_ends;
  }

  // Adds the ends of passes that no sampling or lookup marks.
  std::vector<Row> WithRestarts(const std::vector<Range>& mixers, std::vector<Row> pass_ends) const {
    Row from = 0;
    for (std::ptrdiff_t first = 0, last = 0; last < std::ssize(mixers); ++last) {
      const Row end = pass_ends[last];
      if (end == kNoRow) continue;
      const std::vector<Row> ends =
          FindRestarts(launches_, traits_, {mixers.begin() + first, mixers.begin() + last + 1}, {from, end});
      std::copy(ends.begin(), ends.end() - 1, pass_ends.begin() + first);
      first = last + 1;
      from = end;
    }
    return pass_ends;
  }

  // Returns the norms that feed a matmul. Of several consecutive norms, only the last is returned.
  std::vector<Row> NormsBeforeMatmuls(Range range) const {
    std::vector<Row> norms;
    Row norm = kNoRow;
    for (Row at = range.begin; at < range.end; ++at) {
      if (At(at).norm) {
        norm = at > range.begin && At(at - 1).square ? at - 1 : at;
      } else if (At(at).matmul && norm != kNoRow) {
        norms.push_back(norm);
        norm = kNoRow;
      }
    }
    return norms;
  }

  // Returns the index in `norms` of the later layer's input norm, which is the first norm after the feed-forward block.
  // Later norms are inside the attention, as in MLA. If no block is recognised, the second norm is used, because the
  // first one precedes the block.
  std::size_t InputNorm(const std::vector<Row>& norms, Range range) const {
    Row at = norms.back();
    while (at > range.begin && !At(at - 1).feed_forward) --at;
    if (at == range.begin) return std::min<std::size_t>(1, norms.size() - 1);
    return std::lower_bound(norms.begin(), norms.end(), at) - norms.begin();
  }

  // Returns the position of the last matmul in the range, or the range's end if it has none.
  Row LastMatmul(Range range) const {
    Row at = range.end;
    while (at > range.begin && !At(at - 1).matmul) --at;
    return at == range.begin ? range.end : at - 1;
  }

  // Returns where the last layer ends, which is normally at the final norm. An early pipeline stage has no final norm,
  // so there the layer extends for as long as its kernels also appear in the tails of the other layers.
  Row EndOfLastLayer(const std::vector<Range>& mixers, const std::vector<Row>& starts, Row limit) const {
    std::set<Row> kernels;
    Row longest = 0;
    for (std::size_t i = 0; i + 1 < mixers.size(); ++i) {
      for (Row at = mixers[i].end; at < starts[i + 1]; ++at) kernels.insert(launches_[at]);
      longest = std::max(longest, starts[i + 1] - mixers[i].end);
    }
    const Row begin = mixers.back().end;
    limit = std::min(limit, begin + kFinalNormSearchFactor * longest + kFinalNormSearchLaunches);
    Row at = begin;
    while (at < limit && !At(at).feed_forward) ++at;
    if (const std::vector<Row> norms = NormsBeforeMatmuls({at, limit}); !norms.empty()) return norms.front();
    at = begin;
    while (at < std::min(limit, begin + longest) && kernels.contains(launches_[at])) ++at;
    return at;
  }

  // Returns each layer's start, followed by the end of the last layer.
  std::vector<Row> FindLayerBounds(const std::vector<Range>& mixers, Range pass) const {
    std::vector<Row> bounds(mixers.size());
    // No feed-forward block precedes the first layer, so its input norm cannot be found in the same way. It gets as
    // many norms before its mixer as a later layer with the same mixer kernel has. That is why the loop runs backwards.
    std::size_t norms_before_mixer = 1;
    for (std::size_t i = mixers.size(); i-- > 0;) {
      const Range before{i == 0 ? pass.begin : mixers[i - 1].end, mixers[i].begin};
      const std::vector<Row> norms = NormsBeforeMatmuls(before);
      if (norms.empty()) {
        bounds[i] = LastMatmul(before);
      } else if (i == 0) {
        bounds[i] = norms[norms.size() - std::min(norms_before_mixer, norms.size())];
      } else {
        const std::size_t chosen = InputNorm(norms, before);
        bounds[i] = norms[chosen];
        if (launches_[mixers[i].begin] == launches_[mixers[0].begin]) norms_before_mixer = norms.size() - chosen;
      }
    }
    const Row end = EndOfLastLayer(mixers, bounds, pass.end);
    bounds.push_back(end);
    return bounds;
  }

  // Returns whether the layers share their kernels and have similar lengths. If the median layer has more than
  // `max_blocks` feed-forward blocks, some mixers were missed, and the result is false.
  bool LayersAreSimilar(const std::vector<Row>& bounds, int max_blocks) const {
    std::vector<std::size_t> layers_with(traits_.size()), last_seen(traits_.size());
    std::vector<Row> lengths;
    std::vector<int> blocks;
    for (std::size_t layer = 1; layer < bounds.size(); ++layer) {
      lengths.push_back(bounds[layer] - bounds[layer - 1]);
      blocks.push_back(0);
      bool after_norm = true;
      for (Row at = bounds[layer - 1]; at < bounds[layer]; ++at) {
        const Row kernel = launches_[at];
        if (std::exchange(last_seen[kernel], layer) != layer) ++layers_with[kernel];
        if (At(at).feed_forward && std::exchange(after_norm, false)) ++blocks.back();
        after_norm |= At(at).norm;
      }
    }
    std::size_t shared = 0;
    for (Row at = bounds.front(); at < bounds.back(); ++at) shared += layers_with[launches_[at]] > 1 ? 1 : 0;
    const Row median = Median(lengths);
    const Row longest = *std::max_element(lengths.begin(), lengths.end());
    const bool even = longest <= kMaxLongestToMedianLayer * median;
    return even && Share(shared, bounds.back() - bounds.front()) >= kMinSharedLaunches && Median(blocks) <= max_blocks;
  }

  Pass MakePass(const std::vector<Row>& bounds) const {
    std::vector<Range> blocks;
    for (std::size_t i = 0; i + 1 < bounds.size(); ++i) blocks.push_back({bounds[i], bounds[i + 1]});
    return PassOfBlocks(launches_, traits_, std::move(blocks));
  }

  const std::vector<Row>& launches_;
  const std::vector<KernelTraits>& traits_;
  const std::vector<bool>& is_mixer_;
};

std::vector<Pass> CutIntoPasses(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits) {
  std::vector<bool> known(traits.size()), guessed(traits.size());
  for (const Row kernel : launches) {
    known[kernel] = traits[kernel].mixer;
    guessed[kernel] = traits[kernel].mixer || traits[kernel].rope_or_kv_write;
  }
  std::vector<Pass> passes = LayerFinder(launches, traits, known).FindPasses(kMinLayers, 1);
  // If neither a name nor a place shows the mixer, RoPE and KV writes stand in for it.
  if (passes.empty()) passes = LayerFinder(launches, traits, guessed).FindPasses(kMinLayersIfGuessed, 1);
  // A gated recurrence has an activation before a norm, which looks like a second feed-forward block.
  if (passes.empty()) passes = LayerFinder(launches, traits, known).FindPasses(kMinLayers, 2);
  return passes;
}

}  // namespace

Structure FindStructure(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits) {
  Structure structure{.inferred = InferJobs(launches, traits)};
  if (!structure.inferred.empty()) structure.passes = CutIntoPasses(launches, WithJobs(traits, structure.inferred));
  if (!structure.passes.empty()) return structure;
  // A job is inferred from a place in a layer, so it means nothing if it leads to no layers.
  structure = {CutIntoPasses(launches, traits)};
  if (!structure.passes.empty()) return structure;
  if (const std::optional<Composed> composed = ComposePrimitives(launches, traits)) {
    std::vector<bool> is_mixer(composed->traits.size());
    for (const Row kernel : composed->launches) is_mixer[kernel] = composed->traits[kernel].mixer;
    structure.passes = LayerFinder(composed->launches, composed->traits, is_mixer).FindPasses(kMinLayersIfGuessed, 1);
    structure.composed = !structure.passes.empty();
  }
  return structure;
}

}  // namespace stepscope::passes
