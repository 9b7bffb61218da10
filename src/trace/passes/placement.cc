#include <algorithm>
#include <array>
#include <map>

#include "trace/passes/passes.h"
#include "trace/passes/primitives.h"

// Gives each launch a role. Most kernels get theirs from their category. One GEMM kernel serves many projections, so a
// GEMM's role comes from its position instead. Every layer is assumed to have this order:
//
//   norm, input projections, mixer, output projection, norm or collective, feed-forward block
//
// The LM head, the sampler, the embedding and single-layer draft models lie between the passes that FindStructure()
// finds. A GEMM whose position fits two roles gets none, because a wrong role would give a wrong floor.
namespace stepscope::passes {
namespace {

using catalog::Category;
using llm::Role;

// The token lookup is at most this many launches before the first layer. An earlier lookup reads other data.
constexpr Row kMaxLaunchesAfterEmbedding = 16;

// Returns the role that a kernel has in any position. An ordinary GEMM has none.
Role RoleByCategory(const KernelTraits& kernel) {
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

// A GEMM, together with any split-K reduction or adapter kernels that complete it.
struct Gemm {
  std::vector<Row> positions;
  Row stream = 0;
  bool after_activation = false;  // Since the previous GEMM, its stream ran an activation and no MoE kernel.
  bool has_role = false;

  Row at() const { return positions.front(); }
};

class RoleAssigner {
 public:
  RoleAssigner(const std::vector<Row>& launches, const std::vector<Row>& streams,
               const std::vector<KernelTraits>& traits)
      : launches_(launches), streams_(streams), traits_(traits) {
    roles_.reserve(launches.size());
    for (const Row kernel : launches) roles_.push_back(RoleByCategory(traits[kernel]));
  }

  std::vector<Role> AssignAll(const std::vector<Pass>& passes) {
    Row from = 0;
    for (const Pass& pass : passes) {
      const Range whole{pass.blocks.front().begin, pass.blocks.back().end};
      LabelBetweenPasses({from, whole.begin});
      micro_batches_ = pass.micro_batches;
      // A micro-batch's experts may run in the other one's block.
      experts_elsewhere_ = micro_batches_ > 1 && First(whole, &KernelTraits::expert_gemm) < whole.end;
      for (const Range block : pass.blocks) LabelLayer(block);
      from = whole.end;
    }
    LabelBetweenPasses({from, Size()});
    return std::move(roles_);
  }

 private:
  const KernelTraits& At(Row position) const { return traits_[launches_[position]]; }
  Row Size() const { return static_cast<Row>(launches_.size()); }

  // Returns the position of the first launch with the trait, or the range's end.
  Row First(Range range, bool KernelTraits::*trait) const {
    while (range.begin < range.end && !(At(range.begin).*trait)) ++range.begin;
    return std::min(range.begin, range.end);
  }
  // Returns the position of the last launch with the trait, or kNoRow.
  Row Last(Range range, bool KernelTraits::*trait) const {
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
      if (!At(at).matmul && !At(at).feed_forward) continue;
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

  void SetRole(Gemm& gemm, Role role) {
    for (const Row at : gemm.positions) roles_[at] = role;
    gemm.has_role = true;
  }

  void SetRoleOfGemms(Range range, Role role) {
    for (Gemm& gemm : GemmsIn(range)) SetRole(gemm, role);
  }

  // Relabels the sampling kernels in the range. A top-k or softmax inside a layer does not belong to the sampler.
  void SetRoleOfSampling(Range range, Role role) {
    for (Row at = range.begin; at < range.end; ++at) {
      if (At(at).sampling) roles_[at] = role;
    }
  }

  // If no sampler ends a draft pass, that pass's LM head falls inside the next layer's range, before the token lookup.
  // Returns the position of that lookup, so that the head is not labelled as QKV, or else the range's start.
  Row SkipDraftHead(Range range) const {
    const Row lookup = Last(range, &KernelTraits::embedding);
    if (lookup == kNoRow) return range.begin;
    const Row matmul = First({lookup, range.end}, &KernelTraits::matmul);
    return matmul < range.end && First({lookup, matmul}, &KernelTraits::norm) < matmul ? lookup : range.begin;
  }

  void LabelLayer(Range layer) {
    const Row last_mixer = Last(layer, &KernelTraits::mixer);
    if (last_mixer == kNoRow) {
      // The catalogue does not know the mixer, so only the feed-forward block can be identified.
      SetRoleOfSampling(layer, Role::kNone);
      const Row norm = Last({layer.begin, First(layer, &KernelTraits::feed_forward)}, &KernelTraits::norm);
      if (norm != kNoRow && norm > First(layer, &KernelTraits::matmul)) LabelFeedForward({norm, layer.end});
      return;
    }
    SetRoleOfGemms({SkipDraftHead({layer.begin, last_mixer}), last_mixer}, Role::kQkv);
    SetRoleOfSampling({layer.begin, last_mixer}, Role::kAttention);
    // The search starts at the next matmul, because a recurrence has a norm of its own before its output projection.
    const Range rest{First({last_mixer, layer.end}, &KernelTraits::matmul), layer.end};
    Row end = std::min(First(rest, &KernelTraits::norm), First(rest, &KernelTraits::collective));
    if (const Row block = First(rest, &KernelTraits::feed_forward); block < end) {
      // No known norm separates attention from the feed-forward block. Only the simple case is labelled, in which there
      // are exactly two GEMMs: the output projection and the block's first.
      const std::vector<Gemm> gemms = GemmsIn({rest.begin, block});
      if (gemms.size() != 2) return SetRoleOfSampling(rest, Role::kNone);
      end = gemms[1].at();
    }
    SetRoleOfGemms({rest.begin, end}, Role::kAttentionOutput);
    LabelFeedForward({end, layer.end});
  }

  void LabelFeedForward(Range block) {
    std::vector<Gemm> gemms = GemmsIn(block);
    if (First(block, &KernelTraits::experts) < block.end || First(block, &KernelTraits::expert_exchange) < block.end)
      return LabelExperts(block, gemms);
    SetRoleOfSampling(block, Role::kNone);
    // A dense block has two GEMMs, or three if gate and up are separate. The activation may be fused into them. A top-k
    // suggests experts that the catalogue does not know.
    const bool routed = First(block, &KernelTraits::sampling) < block.end;
    if (routed || gemms.size() < 2 || gemms.size() > 3) return;
    for (Gemm& gemm : gemms) SetRole(gemm, &gemm == &gemms.back() ? Role::kDown : Role::kGateUp);
  }

  // Returns the nearest launch in a direction (1 or -1) that is not a copy or quantisation, or kNoRow.
  Row Neighbour(Row at, int direction, Range block) const {
    while (direction < 0 ? at > block.begin : at + 1 < block.end) {
      at = direction < 0 ? at - 1 : at + 1;
      if (!At(at).copy_or_quantize) return at;
    }
    return kNoRow;
  }

  bool NeighbourIsUnknown(Row at, int direction, Range block) const {
    const Row neighbour = Neighbour(at, direction, block);
    return neighbour != kNoRow && At(neighbour).unknown;
  }

  // Returns whether an activation lies between the GEMM and an unknown kernel, which must be the MLP's other GEMM.
  bool IsHalfOfMlp(const Gemm& gemm, Range block) const {
    return std::ranges::any_of(std::array{-1, 1}, [&](int direction) {
      const Row at = Neighbour(direction < 0 ? gemm.at() : gemm.positions.back(), direction, block);
      return at != kNoRow && At(at).feed_forward && !At(at).experts && NeighbourIsUnknown(at, direction, block);
    });
  }

  void LabelExperts(Range block, std::vector<Gemm>& gemms) {
    Row routing = std::min(First(block, &KernelTraits::experts), First(block, &KernelTraits::sampling));
    if (routing == block.end) routing = First(block, &KernelTraits::expert_exchange);
    SetRoleOfSampling(block, Role::kRouter);
    // Two GEMMs around an activation on one stream form an MLP. It is a shared expert if the routed experts have GEMM
    // kernels of their own, or if it runs before the routing. Otherwise it is a routed expert, unless several MLPs
    // follow the routing and none precedes it, in which case any of them could be the shared one.
    std::vector<std::pair<Gemm*, Gemm*>> mlps;
    std::map<Row, Gemm*> before;
    for (Gemm& gemm : gemms) {
      Gemm* first = std::exchange(before[gemm.stream], &gemm);
      if (gemm.after_activation && first != nullptr && (mlps.empty() || mlps.back().second != first))
        mlps.emplace_back(first, &gemm);
    }
    const bool has_expert_gemm = experts_elsewhere_ || First(block, &KernelTraits::expert_gemm) < block.end;
    const bool has_router_gemm = First(block, &KernelTraits::router_gemm) < block.end;
    for (const auto& [first, second] : mlps) {
      const Role role = has_expert_gemm || second->at() < routing            ? Role::kSharedExperts
                        : mlps.size() == 1 || mlps[0].second->at() < routing ? Role::kExperts
                                                                             : Role::kNone;
      SetRole(*first, role);
      // The block needs a router. If no GEMM is left for that, an unknown kernel was the MLP's second GEMM.
      const bool is_router = gemms.size() == 2 && !has_router_gemm && second->at() < routing &&
                             NeighbourIsUnknown(second->at(), -1, block);
      if (!is_router) SetRole(*second, role);
    }
    for (Gemm& gemm : gemms) {
      if (!gemm.has_role && has_expert_gemm && IsHalfOfMlp(gemm, block)) SetRole(gemm, Role::kSharedExperts);
    }
    if (has_router_gemm) return;
    // The router is the last unlabelled GEMM before the routing, on the same stream unless it is the only one left.
    const bool only_one_left = std::ranges::count(gemms, false, &Gemm::has_role) == 1;
    const auto router = std::find_if(gemms.rbegin(), gemms.rend(), [&](const Gemm& gemm) {
      return !gemm.has_role && gemm.at() < routing && (only_one_left || gemm.stream == streams_[routing]);
    });
    if (router != gemms.rend()) SetRole(*router, Role::kRouter);
  }

  // Returns the first single layer in the range, such as a draft model's, which FindStructure() does not report. It
  // runs from the norm before an input projection to the norm after a feed-forward block, and must have one mixer and
  // no sampling before that mixer. Returns an empty range if there is none.
  Range FindSingleLayer(Range range) const {
    const Row mixer = First({First(range, &KernelTraits::matmul), range.end}, &KernelTraits::mixer);
    const Row projection = Last({range.begin, mixer}, &KernelTraits::matmul);
    if (mixer == range.end || projection == kNoRow) return {};
    const Row begin = Last({range.begin, projection}, &KernelTraits::norm);
    const Row block = First({First({mixer, range.end}, &KernelTraits::matmul), range.end}, &KernelTraits::feed_forward);
    const Row end = First({block, range.end}, &KernelTraits::norm);
    const bool one_mixer = GemmsIn({mixer, Last({mixer, end}, &KernelTraits::mixer)}).size() <= 1;
    const bool follows_head = begin != kNoRow && First({begin, mixer}, &KernelTraits::sampling) < mixer;
    return begin != kNoRow && end < range.end && one_mixer && !follows_head ? Range{begin, end} : Range{};
  }

  // Labels a range outside all passes. An LM head can follow each pass or single layer, and an embedding can precede
  // it.
  void LabelBetweenPasses(Range range) {
    for (;;) {
      const Range layer = FindSingleLayer(range);
      const Range outside{range.begin, layer.end > 0 ? layer.begin : range.end};
      const Row sampled = outside.begin > 0 ? LabelHead(outside) : 0;
      if (outside.end < Size()) LabelEmbedding({sampled, outside.end});
      if (layer.end == 0) return;
      LabelLayer(layer);
      range.begin = layer.end;
    }
  }

  // Labels the LM head and the sampling after it, and returns where they end. Without a sampler, only one GEMM for
  // each micro-batch at the end of the step is accepted as the head.
  Row LabelHead(Range range) {
    const Row sampling = First({First(range, &KernelTraits::matmul), range.end}, &KernelTraits::sampling);
    std::vector<Gemm> gemms = GemmsIn({range.begin, sampling});
    const bool sampled = sampling < range.end;
    // The logits for many positions are computed in chunks, each with the same kernel.
    const auto same_as_first = [&](const Gemm& gemm) { return launches_[gemm.at()] == launches_[gemms[0].at()]; };
    const bool is_head = std::ranges::all_of(gemms, same_as_first) &&
                         (sampled || (std::ssize(gemms) <= micro_batches_ && range.end == Size()));
    if (gemms.empty() || !is_head) return range.begin;
    for (Gemm& gemm : gemms) SetRole(gemm, Role::kLmHead);
    if (!sampled) return range.end;
    const Row next = std::min(First({sampling, range.end}, &KernelTraits::matmul),
                              First({sampling, range.end}, &KernelTraits::norm));
    const Row end = Last({sampling, std::max(next, sampling + 1)}, &KernelTraits::sampling) + 1;
    for (Row at = gemms.back().positions.back() + 1; at < end; ++at) {
      if (!At(at).collective) roles_[at] = Role::kSampling;
    }
    return end;
  }

  void LabelEmbedding(Range range) {
    const Row lookup = Last(range, &KernelTraits::embedding);
    if (lookup != kNoRow && range.end - lookup <= kMaxLaunchesAfterEmbedding && !At(lookup).norm)
      roles_[lookup] = Role::kEmbedding;
  }

  const std::vector<Row>& launches_;
  const std::vector<Row>& streams_;
  const std::vector<KernelTraits>& traits_;
  std::vector<Role> roles_;
  int micro_batches_ = 1;  // Of the latest pass.
  bool experts_elsewhere_ = false;
};

}  // namespace

std::vector<Role> RolesByPosition(const std::vector<Row>& launches, const std::vector<Row>& streams,
                                  const std::vector<KernelTraits>& traits, const Structure& structure) {
  if (const auto composed = structure.composed ? ComposePrimitives(launches, traits) : std::nullopt)
    return RoleAssigner(composed->launches, streams, composed->traits).AssignAll(structure.passes);
  if (structure.inferred.empty()) return RoleAssigner(launches, streams, traits).AssignAll(structure.passes);
  const std::vector<KernelTraits> corrected = WithJobs(traits, structure.inferred);
  std::vector<Role> roles = RoleAssigner(launches, streams, corrected).AssignAll(structure.passes);
  // A mixer could be attention or a recurrence. It counts as attention only in a model with RoPE or a KV cache and no
  // known recurrence.
  const auto runs = [&](auto test) {
    return std::ranges::any_of(launches, [&](Row row) { return test(traits[row]); });
  };
  const bool attends = runs([](const KernelTraits& kernel) { return kernel.rope_or_kv_write; }) &&
                       !runs([](const KernelTraits& kernel) { return kernel.category == Category::kLinearAttention; });
  for (const auto& [kernel, job, ambiguous] : structure.inferred) {
    if (!ambiguous && (job != Job::kMixer || attends)) continue;
    const Role role = RoleByCategory(traits[kernel]) == Role::kGlue ? Role::kGlue : Role::kNone;
    for (std::size_t at = 0; at < launches.size(); ++at) {
      if (launches[at] == kernel) roles[at] = role;
    }
  }
  return roles;
}

}  // namespace stepscope::passes
