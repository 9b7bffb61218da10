#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/core/statistics.h"
#include "trace/passes/passes.h"

// Every layer of a language model mixes tokens once, whatever else differs between layers. So the mixers are counted,
// and each layer's start is sought backwards from its mixer. A period of the sequence would miscount hybrid models.
namespace stepscope::passes {
namespace {

// Between two mixers lie the projection out of one and that into the next.
constexpr int kProductsBetweenMixers = 2;
// A kernel ends a pass only if at most one in this many layers is followed by it. An embedding that feeds no norm may
// be a look-up of cached state, and must be rarer.
constexpr std::size_t kPassEndRarity = 2, kLookUpRarity = 8;
// The final norm is sought this far past the last mixer: so many times the longest end of a layer, and so many
// launches.
constexpr Row kFinalNormReachFactor = 2, kFinalNormReachLaunches = 16;
// The longest layer has at most this many times the usual launches.
constexpr Row kMostUnevenness = 8;
// At least one in this many launches is of a kernel that another layer runs too.
constexpr std::size_t kSharedDivisor = 2;
// Signs weaker than a known mixer need more layers to convince.
constexpr int kFewestLayers = 2, kFewestOnWeakSigns = 4;

class Cutter {
 public:
  // `anchors` says for each kernel whether it is taken for a mixer.
  Cutter(const std::vector<Row>& launches, const std::vector<Traits>& traits, const std::vector<bool>& anchors)
      : launches_(launches), traits_(traits), anchors_(anchors) {}

  std::vector<Pass> Passes(std::size_t fewest_layers, int most_blocks) const {
    const std::vector<Range> mixers = Mixers();
    const std::vector<Row> breaks = Breaks(mixers);
    std::vector<Pass> passes;
    Row from = 0;
    for (std::size_t first = 0, last = 0; last < mixers.size(); ++last) {
      if (breaks[last] == kNoRow) continue;
      if (last + 1 - first >= fewest_layers) {
        const auto at = [&](std::size_t index) { return mixers.begin() + static_cast<std::ptrdiff_t>(index); };
        const std::vector<Row> bounds = Bounds({at(first), at(last + 1)}, {from, breaks[last]});
        if (Repeats(bounds, most_blocks)) passes.push_back(Sliced(bounds));
      }
      first = last + 1;
      from = breaks[last];
    }
    return passes;
  }

 private:
  const Traits& At(Row position) const { return traits_[launches_[position]]; }
  Row Size() const { return static_cast<Row>(launches_.size()); }

  // One mixer may be many kernels with a product among them, but two lie between mixers: out and in again. Attention's
  // kernels before any product of their pass only prepare its metadata.
  std::vector<Range> Mixers() const {
    std::vector<Range> mixers;
    int products = 0;
    bool in_product = false, projected = false;
    for (Row at = 0; at < Size(); ++at) {
      // An indexer's top-k lies inside a mixer, before two products have passed.
      projected = At(at).product || (projected && !(At(at).sampling && products >= kProductsBetweenMixers));
      if (anchors_[launches_[at]]) {
        if (!projected) continue;
        if (mixers.empty() || products >= kProductsBetweenMixers) mixers.push_back({at, at});
        mixers.back().end = at + 1;
        products = 0;
        in_product = false;
      } else if (!At(at).helper || At(at).norm) {
        if (At(at).product && !in_product) ++products;
        in_product = At(at).product;
      }
    }
    return mixers;
  }

  // As a pass's embedding does, unlike a look-up of cached state.
  bool FeedsNorm(Row at) const {
    while (at < Size() && !At(at).norm && !At(at).product && !At(at).mixer) ++at;
    return at < Size() && At(at).norm;
  }

  // For each mixer, where its pass ends, or kNoRow if another layer follows. Sampling or an embedding ends a pass,
  // unless it is a router's or an indexer's top-k or a table look-up, which most layers have.
  std::vector<Row> Breaks(const std::vector<Range>& mixers) const {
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
    std::vector<Row> breaks(mixers.size(), kNoRow);
    for (std::size_t i = 0; i < tails.size(); ++i) {
      Row sampled = kNoRow;
      for (Row at = tails[i].begin; at < tails[i].end && breaks[i] == kNoRow; ++at) {
        if (!At(at).sampling && !At(at).embedding) continue;
        const std::size_t seen = tails_with[launches_[at]];
        if (At(at).sampling) sampled = std::min(sampled, at);
        const std::size_t rare =
            std::max<std::size_t>(1, tails.size() / (FeedsNorm(at) ? kPassEndRarity : kLookUpRarity));
        const bool ends = At(at).sampling ? seen * kPassEndRarity < tails.size() : sampled != kNoRow || seen <= rare;
        if (ends) breaks[i] = std::min(sampled, at);
      }
    }
    if (!breaks.empty()) breaks.back() = Size();
    return breaks;
  }

  // The norms that feed a product: of several in a row, the last.
  std::vector<Row> FeedingNorms(Range range) const {
    std::vector<Row> norms;
    Row norm = kNoRow;
    for (Row at = range.begin; at < range.end; ++at) {
      if (At(at).norm) {
        norm = at > range.begin && At(at - 1).norm_lead ? at - 1 : at;
      } else if (At(at).product && norm != kNoRow) {
        norms.push_back(norm);
        norm = kNoRow;
      }
    }
    return norms;
  }

  // Which of the norms between two mixers is the later layer's input norm: the first after the feed-forward block.
  // Those after it are inside the attention, as in MLA.
  std::size_t InputNorm(const std::vector<Row>& norms, Range range) const {
    Row at = norms.back();
    while (at > range.begin && !At(at - 1).feed_forward) --at;
    if (at == range.begin) return std::min<std::size_t>(1, norms.size() - 1);
    return std::lower_bound(norms.begin(), norms.end(), at) - norms.begin();
  }

  // Where no norm is recognised: the projection before the mixer.
  Row LastProduct(Range range) const {
    Row at = range.end;
    while (at > range.begin && !At(at - 1).product) --at;
    return at == range.begin ? range.end : at - 1;
  }

  // The final norm; else, as on an early pipeline stage, as far as the kernels are those that end other layers.
  Row EndOfLast(const std::vector<Range>& mixers, const std::vector<Row>& starts, Row limit) const {
    std::set<Row> kernels;
    Row longest = 0;
    for (std::size_t i = 0; i + 1 < mixers.size(); ++i) {
      for (Row at = mixers[i].end; at < starts[i + 1]; ++at) kernels.insert(launches_[at]);
      longest = std::max(longest, starts[i + 1] - mixers[i].end);
    }
    const Row begin = mixers.back().end;
    limit = std::min(limit, begin + kFinalNormReachFactor * longest + kFinalNormReachLaunches);
    Row at = begin;
    while (at < limit && !At(at).feed_forward) ++at;
    if (const std::vector<Row> norms = FeedingNorms({at, limit}); !norms.empty()) return norms.front();
    at = begin;
    while (at < std::min(limit, begin + longest) && kernels.contains(launches_[at])) ++at;
    return at;
  }

  // Each layer's start, and the last one's end.
  std::vector<Row> Bounds(const std::vector<Range>& mixers, Range pass) const {
    std::vector<Row> bounds(mixers.size());
    // The first layer has no block before it, so it takes as many norms before its mixer as its like does.
    std::size_t depth = 1;
    for (std::size_t i = mixers.size(); i-- > 0;) {
      const Range before{i == 0 ? pass.begin : mixers[i - 1].end, mixers[i].begin};
      const std::vector<Row> norms = FeedingNorms(before);
      if (norms.empty()) {
        bounds[i] = LastProduct(before);
      } else if (i == 0) {
        bounds[i] = norms[norms.size() - std::min(depth, norms.size())];
      } else {
        const std::size_t chosen = InputNorm(norms, before);
        bounds[i] = norms[chosen];
        if (launches_[mixers[i].begin] == launches_[mixers[0].begin]) depth = norms.size() - chosen;
      }
    }
    const Row end = EndOfLast(mixers, bounds, pass.end);
    bounds.push_back(end);
    return bounds;
  }

  // Layers share their kernels and are of like length. With several feed-forward blocks in each, mixers were missed.
  bool Repeats(const std::vector<Row>& bounds, int most_blocks) const {
    std::vector<std::size_t> layers_with(traits_.size()), last_seen(traits_.size());
    std::vector<Row> lengths;
    std::vector<int> blocks;
    for (std::size_t layer = 1; layer < bounds.size(); ++layer) {
      lengths.push_back(bounds[layer] - bounds[layer - 1]);
      blocks.push_back(0);
      bool normed = true;
      for (Row at = bounds[layer - 1]; at < bounds[layer]; ++at) {
        const Row kernel = launches_[at];
        if (std::exchange(last_seen[kernel], layer) != layer) ++layers_with[kernel];
        if (At(at).feed_forward && std::exchange(normed, false)) ++blocks.back();
        normed |= At(at).norm;
      }
    }
    std::size_t shared = 0;
    for (Row at = bounds.front(); at < bounds.back(); ++at) shared += layers_with[launches_[at]] > 1 ? 1 : 0;
    const Row usual = Median(lengths);
    const Row longest = *std::max_element(lengths.begin(), lengths.end());
    const bool even = longest <= kMostUnevenness * usual;
    return even && shared * kSharedDivisor >= bounds.back() - bounds.front() && Median(blocks) <= most_blocks;
  }

  static Pass Sliced(const std::vector<Row>& bounds) {
    Pass pass{Method::kSequence};
    for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
      std::vector<Row>& positions = pass.layers.emplace_back().positions;
      positions.resize(bounds[i + 1] - bounds[i]);
      std::iota(positions.begin(), positions.end(), bounds[i]);
    }
    return pass;
  }

  const std::vector<Row>& launches_;
  const std::vector<Traits>& traits_;
  const std::vector<bool>& anchors_;
};

// The first unknown kernel that comes again and again, after a norm and a product, and before any feed-forward block.
Row UnknownMixer(const std::vector<Row>& launches, const std::vector<Traits>& traits) {
  std::vector<int> fitting(traits.size());
  bool normed = false, projected = false;
  for (const Row launch : launches) {
    const Traits& kernel = traits[launch];
    if (kernel.unknown && projected && ++fitting[launch] == kFewestOnWeakSigns) return launch;
    normed = (normed || kernel.norm) && !kernel.feed_forward;
    projected = normed && (projected || kernel.product);
  }
  return kNoRow;
}

}  // namespace

std::vector<Pass> PassesBySequence(const std::vector<Row>& launches, const std::vector<Traits>& traits) {
  std::vector<bool> anchors(traits.size());
  const Cutter cutter(launches, traits, anchors);
  for (const Row launch : launches) anchors[launch] = traits[launch].mixer;
  std::vector<Pass> passes = cutter.Passes(kFewestLayers, 1);
  if (!passes.empty()) return passes;

  // The catalogue may not know the mixer, or one of a hybrid's.
  const std::vector<bool> mixers = anchors;
  for (const Row launch : launches) anchors[launch] = mixers[launch] || traits[launch].near_mixer;
  passes = cutter.Passes(kFewestOnWeakSigns, 1);
  if (!passes.empty()) return passes;
  if (const Row unknown = UnknownMixer(launches, traits); unknown != kNoRow) {
    anchors[unknown] = true;
    passes = cutter.Passes(kFewestOnWeakSigns, 1);
    if (!passes.empty()) return passes;
  }
  // An activation before a norm, as in a gated recurrence, looks like a second block.
  anchors = mixers;
  return cutter.Passes(kFewestLayers, 2);
}

}  // namespace stepscope::passes
