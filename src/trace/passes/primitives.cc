#include "trace/passes/primitives.h"

// Reads a model whose operations are built from generic kernels. One such kernel has several jobs: the same sum serves
// a norm and a softmax, and the same GEMM serves a projection and attention. Jobs therefore go to launches rather than
// to kernels, according to what runs between one GEMM and the next:
// - A reduction and then a root are a norm.
// - An exponential and then a reduction are a softmax. Before a norm or at the end, it is the sampler's. Otherwise it
//   is attention, together with the GEMMs on both sides.
// - An exponential without a reduction is an activation.
namespace stepscope::passes {
namespace {

// What the launches between two GEMMs compute.
struct Stretch {
  Row exponential = kNoRow;  // The position of the first.
  bool softmax = false, norm = false, feed_forward = false;
  bool selects = false;  // A top-k or the like, as in a router or a sampler.
};

class Composer {
 public:
  Composer(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits) : out_{launches, traits} {
    out_.traits.push_back(WithJob({}, Job::kNorm));
    out_.traits.push_back(WithJob({}, Job::kActivation));
    out_.traits.push_back(WithJob({}, Job::kMixer));
    out_.traits.push_back({.category = catalog::Category::kSampling, .sampling = true});
  }

  std::optional<Composed> Compose() && {
    const auto size = static_cast<Row>(out_.launches.size());
    bool attended = false;
    // From attention to the next activation, a softmax is a router's or that of cross-attention, and adds no layer.
    bool in_layer = false;
    for (Row begin = 0, end = 0; begin < size; begin = ++end) {
      while (end < size && At(end).category != catalog::Category::kGemm) ++end;
      const Stretch stretch = ReadAndMarkNorms({begin, end});
      in_layer = in_layer && !stretch.feed_forward;
      if (stretch.exponential == kNoRow || begin == 0) continue;
      const bool before_gemm = !stretch.norm && end < size;
      if (!stretch.softmax) {
        if (!before_gemm) continue;
        Mark(stretch.exponential, kActivationPart);
        in_layer = false;
      } else if (!before_gemm) {
        if (!in_layer) Mark(stretch.exponential, kSamplingPart);
      } else if (!in_layer && !stretch.selects) {
        for (Row at = begin - 1; at <= end; ++at) {
          if (!At(at).copy_or_quantize) Mark(at, kAttentionPart);
        }
        attended = in_layer = true;
      }
    }
    if (!attended) return std::nullopt;
    return std::move(out_);
  }

 private:
  // The traits that the constructor appends, in order.
  enum Part : std::uint8_t { kNormPart, kActivationPart, kAttentionPart, kSamplingPart, kParts };

  const KernelTraits& At(Row position) const { return out_.traits[out_.launches[position]]; }
  void Mark(Row position, Part part) { out_.launches[position] = static_cast<Row>(out_.traits.size() - kParts + part); }

  Stretch ReadAndMarkNorms(Range range) {
    Stretch stretch;
    Row reduction = kNoRow;
    for (Row at = range.begin; at < range.end; ++at) {
      const KernelTraits& kernel = At(at);
      if (kernel.exponential && stretch.exponential == kNoRow) stretch.exponential = at;
      if (kernel.reduction) reduction = at;
      stretch.softmax |= kernel.reduction && stretch.exponential != kNoRow;
      stretch.norm |= kernel.norm;
      stretch.feed_forward |= kernel.feed_forward;
      stretch.selects |= kernel.experts || (kernel.sampling && !kernel.exponential);
      if (kernel.root && reduction != kNoRow) {
        Mark(reduction, kNormPart);
        reduction = kNoRow;
        stretch.norm = true;
      }
    }
    return stretch;
  }

  Composed out_;
};

}  // namespace

std::optional<Composed> ComposePrimitives(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits) {
  return Composer(launches, traits).Compose();
}

}  // namespace stepscope::passes
