#include "trace/passes/placement.h"

#include <algorithm>
#include <map>

// A layer is a norm, the projections into its mixer, the mixer, those out of it, a norm, and a feed-forward block. A
// GEMM that could be either of two things keeps no role.
namespace stepscope::passes {
namespace {

using catalog::Category;
using llm::Role;

// The lookup of the tokens is at most so many launches before the first layer; an earlier one is of other data.
constexpr Row kEmbeddingReach = 16;

// A GEMM with the kernels that complete it.
struct Gemm {
  std::vector<Row> positions;
  Row stream = 0;
  bool after_activation = false;  // One ran on its stream since the GEMM before, and no part of the experts did.
  bool taken = false;

  Row at() const { return positions.front(); }
};

class Placer {
 public:
  Placer(const std::vector<Row>& launches, const std::vector<Row>& streams, const std::vector<Traits>& traits)
      : launches_(launches), streams_(streams), traits_(traits) {
    roles_.reserve(launches.size());
    for (const Row kernel : launches) roles_.push_back(RoleByKind(traits[kernel]));
  }

  std::vector<Role> Place() {
    Row from = 0;
    for (const Pass& pass : PassesBySequence(launches_, traits_)) {
      std::vector<Range> layers;
      for (const Slice& layer : pass.layers) {
        if (!layer.positions.empty()) layers.push_back({layer.positions.front(), layer.positions.back() + 1});
      }
      if (layers.empty()) continue;
      PlaceBetweenPasses({from, layers.front().begin});
      for (const Range layer : layers) PlaceLayer(layer);
      from = layers.back().end;
    }
    PlaceBetweenPasses({from, Size()});
    return std::move(roles_);
  }

 private:
  const Traits& At(Row position) const { return traits_[launches_[position]]; }
  Row Size() const { return static_cast<Row>(launches_.size()); }

  // The end where there is none.
  Row First(Range range, bool Traits::*trait) const {
    while (range.begin < range.end && !(At(range.begin).*trait)) ++range.begin;
    return std::min(range.begin, range.end);
  }
  // kNoRow where there is none.
  Row Last(Range range, bool Traits::*trait) const {
    while (range.end > range.begin && !(At(range.end - 1).*trait)) --range.end;
    return range.end > range.begin ? range.end - 1 : kNoRow;
  }

  std::vector<Gemm> GemmsIn(Range range) const {
    struct Stream {
      std::size_t last = SIZE_MAX;
      bool activated = false, experts = false;
    };
    std::map<Row, Stream> streams;
    std::vector<Gemm> gemms;
    for (Row at = range.begin; at < range.end; ++at) {
      if (!At(at).product && !At(at).feed_forward) continue;
      Stream& stream = streams[streams_[at]];
      if (At(at).category != Category::kGemm) {
        (At(at).experts ? stream.experts : stream.activated) = true;
      } else if (At(at).completes_gemm) {
        if (stream.last != SIZE_MAX && !stream.experts) gemms[stream.last].positions.push_back(at);
      } else {
        gemms.push_back({{at}, streams_[at], stream.last != SIZE_MAX && stream.activated && !stream.experts});
        stream = {gemms.size() - 1};
      }
    }
    return gemms;
  }

  void Give(Gemm& gemm, Role role) {
    for (const Row at : gemm.positions) roles_[at] = role;
    gemm.taken = true;
  }

  void GiveGemms(Range range, Role role) {
    for (Gemm& gemm : GemmsIn(range)) Give(gemm, role);
  }

  // A top-k or a softmax inside a layer is not the sampler's.
  void GiveSampling(Range range, Role role) {
    for (Row at = range.begin; at < range.end; ++at) {
      if (At(at).sampling) roles_[at] = role;
    }
  }

  // A draft's pass that no sampler ends can lie in the next layer's range. Its head is before the lookup of tokens.
  Row PastLastHead(Range range) const {
    const Row lookup = Last(range, &Traits::embedding);
    if (lookup == kNoRow) return range.begin;
    const Row product = First({lookup, range.end}, &Traits::product);
    return product < range.end && First({lookup, product}, &Traits::norm) < product ? lookup : range.begin;
  }

  void PlaceLayer(Range layer) {
    const Row last_mixer = Last(layer, &Traits::mixer);
    if (last_mixer == kNoRow) {
      // The mixer is a kernel that the catalogue does not know, so only the feed-forward block can be told.
      GiveSampling(layer, Role::kNone);
      const Row norm = Last({layer.begin, First(layer, &Traits::feed_forward)}, &Traits::norm);
      if (norm != kNoRow && norm > First(layer, &Traits::product)) PlaceFeedForward({norm, layer.end});
      return;
    }
    GiveGemms({PastLastHead({layer.begin, last_mixer}), last_mixer}, Role::kQkv);
    GiveSampling({layer.begin, last_mixer}, Role::kAttention);
    // A recurrence has a norm of its own before its projection.
    const Range rest{First({last_mixer, layer.end}, &Traits::product), layer.end};
    Row end = std::min(First(rest, &Traits::norm), First(rest, &Traits::collective));
    if (const Row block = First(rest, &Traits::feed_forward); block < end) {
      // No norm that we know parts the two blocks.
      const std::vector<Gemm> gemms = GemmsIn({rest.begin, block});
      if (gemms.size() != 2) return GiveSampling(rest, Role::kNone);
      end = gemms[1].at();
    }
    GiveGemms({rest.begin, end}, Role::kAttentionOutput);
    PlaceFeedForward({end, layer.end});
  }

  void PlaceFeedForward(Range block) {
    std::vector<Gemm> gemms = GemmsIn(block);
    if (First(block, &Traits::experts) < block.end) return PlaceExperts(block, gemms);
    GiveSampling(block, Role::kNone);
    // Gate and up are one GEMM or two, and the activation may be fused into them.
    const bool routed = First(block, &Traits::sampling) < block.end;
    if (routed || gemms.size() < 2 || gemms.size() > 3) return;
    for (Gemm& gemm : gemms) Give(gemm, &gemm == &gemms.back() ? Role::kDown : Role::kGateUp);
  }

  void PlaceExperts(Range block, std::vector<Gemm>& gemms) {
    const Row routing = std::min(First(block, &Traits::experts), First(block, &Traits::sampling));
    GiveSampling(block, Role::kRouter);
    // Two GEMMs around an activation are an MLP: a shared expert, unless the routed ones have no kernel of their own.
    std::vector<std::pair<Gemm*, Gemm*>> mlps;
    std::map<Row, Gemm*> before;
    for (Gemm& gemm : gemms) {
      Gemm* first = std::exchange(before[gemm.stream], &gemm);
      if (gemm.after_activation && first != nullptr && (mlps.empty() || mlps.back().second != first))
        mlps.emplace_back(first, &gemm);
    }
    const bool experts_named = First(block, &Traits::expert_gemm) < block.end;
    for (const auto& [first, second] : mlps) {
      const Role role = experts_named || second->at() < routing              ? Role::kSharedExperts
                        : mlps.size() == 1 || mlps[0].second->at() < routing ? Role::kExperts
                                                                             : Role::kNone;
      Give(*first, role);
      Give(*second, role);
    }
    if (First(block, &Traits::router_gemm) < block.end) return;
    // The router is the GEMM that the choice of experts waits for.
    const bool lone = std::ranges::count(gemms, false, &Gemm::taken) == 1;
    const auto router = std::find_if(gemms.rbegin(), gemms.rend(), [&](const Gemm& gemm) {
      return !gemm.taken && gemm.at() < routing && (lone || gemm.stream == streams_[routing]);
    });
    if (router != gemms.rend()) Give(*router, Role::kRouter);
  }

  // A layer that no other like it follows, as a draft model's. Empty where there is none.
  Range LoneLayer(Range range) const {
    const Row mixer = First({First(range, &Traits::product), range.end}, &Traits::mixer);
    const Row projection = Last({range.begin, mixer}, &Traits::product);
    if (mixer == range.end || projection == kNoRow) return {};
    const Row begin = Last({range.begin, projection}, &Traits::norm);
    const Row block = First({First({mixer, range.end}, &Traits::product), range.end}, &Traits::feed_forward);
    const Row end = First({block, range.end}, &Traits::norm);
    const bool one_mixer = GemmsIn({mixer, Last({mixer, end}, &Traits::mixer)}).size() <= 1;
    const bool follows_head = begin != kNoRow && First({begin, mixer}, &Traits::sampling) < mixer;
    return begin != kNoRow && end < range.end && one_mixer && !follows_head ? Range{begin, end} : Range{};
  }

  // It begins at the step's start or at a pass's end, and ends at the step's end or at a pass's start.
  void PlaceBetweenPasses(Range range) {
    for (;;) {
      const Range layer = LoneLayer(range);
      const Range outside{range.begin, layer.end > 0 ? layer.begin : range.end};
      const Row sampled = outside.begin > 0 ? PlaceHead(outside) : 0;
      if (outside.end < Size()) PlaceEmbedding({sampled, outside.end});
      if (layer.end == 0) return;
      PlaceLayer(layer);
      range.begin = layer.end;
    }
  }

  // Returns where the head and its sampling end.
  Row PlaceHead(Range range) {
    const Row sampling = First({First(range, &Traits::product), range.end}, &Traits::sampling);
    std::vector<Gemm> gemms = GemmsIn({range.begin, sampling});
    const bool sampled = sampling < range.end;
    // Logits of many positions are made in chunks.
    const auto like_first = [&](const Gemm& gemm) { return launches_[gemm.at()] == launches_[gemms[0].at()]; };
    const bool is_head = sampled ? std::ranges::all_of(gemms, like_first) : gemms.size() == 1 && range.end == Size();
    if (gemms.empty() || !is_head) return range.begin;
    for (Gemm& gemm : gemms) Give(gemm, Role::kLmHead);
    if (!sampled) return range.end;
    const Row next =
        std::min(First({sampling, range.end}, &Traits::product), First({sampling, range.end}, &Traits::norm));
    const Row end = Last({sampling, std::max(next, sampling + 1)}, &Traits::sampling) + 1;
    for (Row at = gemms.back().positions.back() + 1; at < end; ++at) {
      if (!At(at).collective) roles_[at] = Role::kSampling;
    }
    return end;
  }

  void PlaceEmbedding(Range range) {
    const Row lookup = Last(range, &Traits::embedding);
    if (lookup != kNoRow && range.end - lookup <= kEmbeddingReach && !At(lookup).norm)
      roles_[lookup] = Role::kEmbedding;
  }

  const std::vector<Row>& launches_;
  const std::vector<Row>& streams_;
  const std::vector<Traits>& traits_;
  std::vector<Role> roles_;
};

}  // namespace

Role RoleByKind(const Traits& kernel) {
  switch (kernel.category) {
    case Category::kGemm:
      return kernel.router_gemm ? Role::kRouter : Role::kNone;
    case Category::kGraph:
    case Category::kOther:
      return Role::kNone;
    case Category::kAttention:
      return Role::kAttention;
    case Category::kLinearAttention:
      return Role::kLinearAttention;
    case Category::kMoe:
      return kernel.routing ? Role::kRouter : Role::kExperts;
    case Category::kCommunication:
      return Role::kCommunication;
    case Category::kSampling:
      return Role::kSampling;
    default:
      return Role::kGlue;
  }
}

std::vector<Role> RolesByPlace(const std::vector<Row>& launches, const std::vector<Row>& streams,
                               const std::vector<Traits>& traits) {
  return Placer(launches, streams, traits).Place();
}

}  // namespace stepscope::passes
