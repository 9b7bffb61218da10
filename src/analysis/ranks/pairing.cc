#include "analysis/ranks/pairing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "base/core/statistics.h"

namespace stepscope::ranks {
namespace {

// Times on two ranks count as equal within kEndSlack. The shorter launch's duration divided by kTransferDivisor is the
// least that partners overlap, which rules out a neighbour that only touches, and the most that "together" allows.
constexpr Nanos kEndSlack = 5 * kMicrosecond, kTransferDivisor = 4;
// Two ends belong to different collectives if they are this many durations apart, plus kFarApart.
constexpr Nanos kFarApartDurations = 2, kFarApart = kMillisecond;
// An offset may be this far from the expected one, not counting drift.
constexpr Nanos kOffsetSlack = 200 * kMicrosecond;
// Series are matched by order only if their lengths in time agree to within one part in this many.
constexpr Nanos kLengthDivisor = 10;
// Agreement that is closer than this is luck, and earns no more credit.
constexpr Nanos kTimeResolution = 250;
// Clocks drift apart by at most one part in this many.
constexpr Nanos kDriftDivisor = 2'000;
// The offset is the mean over this many first pairs. After that it moves only as far as drift can explain.
constexpr Nanos kAveragedPairs = 8;
constexpr std::size_t kAnchors = 5;
constexpr std::ptrdiff_t kMaxStride = 512;

// The tail of any series fits the head of any other. So without a known offset, a match needs kMinPairs, and it must
// either be near the expected offset or cover one in kPairedDivisor of the shorter series.
constexpr std::size_t kMinPairs = 3, kPairedDivisor = 4;
// A match needs this share of the possible pairs. The lower share is enough between known partners.
constexpr double kMinPairedShare = 0.8, kPartnersShare = 0.5;
// A file that lacks many events gives few pairs. Those are accepted if each agrees to a hundredth of the spacing.
constexpr double kSparseShare = 0.4, kSparseBitsPerPair = 7;
constexpr std::size_t kMinSparsePairs = 4;
// If steps are too regular to tell apart, clocks are more likely to be near each other than far apart. These weights
// favour the offset that is nearer to the expected one, and a tie goes to it too.
constexpr double kNearerWeight = 1.02, kFartherWeight = 0.98, kTieBits = 1e-9;

// Scattered ends give a clock's offset as the median of this many pairs, and none is taken from fewer than
// kMinLagPairs.
constexpr std::ptrdiff_t kOffsetWindow = 65, kMinLagPairs = 16;

struct Anchor {
  std::ptrdiff_t a = 0, b = 0;
};

struct Attempt {
  Match match;
  Nanos offset = 0;
  // Sums, over the pairs, the log of how much closer their ends are than neighbouring collectives are.
  double bits = 0;
};

class SeriesMatcher {
 public:
  SeriesMatcher(const Series& a, const Series& b, const Prior& prior)
      : a_(a), b_(b), prior_(prior), expected_(prior.offset.value_or(0)), spacing_(Length(a) / std::ssize(a) + 1) {}

  std::optional<Match> Run() const {
    const auto overlap = [&](const Launch& a, const Launch& b) { return Coincide(a, b, b.end - a.end - expected_, 0); };
    if (std::ranges::equal(a_, b_, overlap)) return FillBetweenPairs({});
    Attempt best = BestAttempt();
    const std::size_t pairs = best.match.pairs.size();
    const std::size_t shorter = std::min(a_.size(), b_.size());
    const double share = Share(std::ssize(best.match.pairs), static_cast<std::int64_t>(best.match.possible));
    const bool enough =
        pairs > 0 && (prior_.offset || (pairs >= std::min(kMinPairs, shorter) &&
                                        (pairs * kPairedDivisor >= shorter || NearExpected(best.offset))));
    if (enough && share >= kMinPairedShare) return FillBetweenPairs(best.match);
    if (prior_.same_group && SameSequence()) {
      Match match = FillBetweenPairs({.possible = shorter, .by_order = true});
      if (match.pairs.size() == shorter) return match;
    }
    if (enough && share >= kPartnersShare && prior_.same_group) return FillBetweenPairs(best.match);
    const bool precise = pairs >= kMinSparsePairs && best.bits >= kSparseBitsPerPair * static_cast<double>(pairs);
    if (enough && share >= kSparseShare && precise) return best.match;
    return std::nullopt;
  }

 private:
  static Nanos Length(const Series& series) { return series.back().end - series.front().end; }
  Nanos OffsetAt(Anchor at) const { return b_[at.b].end - a_[at.a].end; }
  bool InRange(Anchor at) const { return at.a >= 0 && at.b >= 0 && at.a < std::ssize(a_) && at.b < std::ssize(b_); }
  bool NearExpected(Nanos offset) const {
    return std::abs(offset - expected_) <= kOffsetSlack + Length(a_) / kDriftDivisor;
  }
  // `residual` is how much later `b` ends than `a`, once the clocks are aligned. Independent groups that run in step
  // overlap by chance, so ranks that may not be partners must also end together wherever partners would.
  bool Coincide(const Launch& a, const Launch& b, Nanos residual, Nanos drift) const {
    const Nanos part = std::min(a.duration, b.duration) / kTransferDivisor;
    const Nanos reach = a.ends_together && !prior_.same_group ? part : (residual > 0 ? b.duration : a.duration) - part;
    return a.kind == b.kind && std::abs(residual) <= reach + kEndSlack + drift;
  }
  bool SameSequence() const {
    return a_.size() == b_.size() && std::abs(Length(a_) - Length(b_)) <= Length(a_) / kLengthDivisor &&
           (!prior_.offset || CountInStep() * kPairedDivisor >= a_.size());
  }
  // Counts the launches that are nearer to the other series' launch of the same number than to its neighbours.
  std::size_t CountInStep() const {
    std::size_t count = 0;
    for (std::ptrdiff_t i = 0; i < std::ssize(a_); ++i) count += std::abs(OffsetAt({i, i}) - expected_) <= spacing_ / 2;
    return count;
  }

  // Quickly estimates Attempt::bits from a few ends on either side of the anchor.
  int Resemblance(Anchor at) const {
    const auto width = [](Nanos time) { return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(time))); };
    int bits = 0;
    for (std::ptrdiff_t stride = 1; stride <= kMaxStride; stride *= 2) {
      for (const Anchor other : {Anchor{at.a - stride, at.b - stride}, Anchor{at.a + stride, at.b + stride}}) {
        if (!InRange(other) || a_[other.a].kind != b_[other.b].kind) continue;
        bits += std::max(0, width(spacing_) - width(std::abs(OffsetAt(other) - OffsetAt(at)) + kTimeResolution));
      }
    }
    return bits;
  }

  std::vector<Anchor> Candidates() const {
    std::vector<Anchor> anchors = {{0, 0}, {std::ssize(a_) - 1, std::ssize(b_) - 1}};
    for (std::size_t part = 0; part < kAnchors; ++part) {
      const auto b = static_cast<std::ptrdiff_t>((b_.size() - 1) * part / (kAnchors - 1));
      Anchor nearest{-1, b}, most_similar{-1, b};
      int best_bits = -1;
      for (Anchor at{0, b}; at.a < std::ssize(a_); ++at.a) {
        if (a_[at.a].kind != b_[b].kind) continue;
        const auto nearer = [&](Anchor other) {
          return other.a < 0 || std::abs(OffsetAt(at) - expected_) < std::abs(OffsetAt(other) - expected_);
        };
        if (nearer(nearest)) nearest = at;
        const int bits = prior_.offset ? -1 : Resemblance(at);
        if (bits > best_bits || (bits == best_bits && nearer(most_similar))) most_similar = at;
        best_bits = std::max(best_bits, bits);
      }
      anchors.insert(anchors.end(), {nearest, most_similar});
    }
    std::erase_if(anchors, [&](Anchor at) {
      return !InRange(at) || a_[at.a].kind != b_[at.b].kind || (prior_.offset && !NearExpected(OffsetAt(at)));
    });
    return anchors;
  }

  // Pairs the launches beyond the anchor. `direction` is 1 or -1.
  void Follow(Anchor at, int direction, Attempt& attempt) const {
    Nanos offset = OffsetAt(at), last = a_[at.a].end, count = 1;
    const auto error = [&](Anchor other) { return InRange(other) ? std::abs(OffsetAt(other) - offset) : INT64_MAX; };
    for (at = {at.a + direction, at.b + direction}; InRange(at);) {
      const Launch &a = a_[at.a], &b = b_[at.b];
      const Nanos residual = OffsetAt(at) - offset;
      const Nanos drift = std::abs(a.end - last) / kDriftDivisor;
      const auto better = [&](Anchor other) {
        return error(other) < std::abs(residual) && a_[other.a].kind == b_[other.b].kind;
      };
      if (!Coincide(a, b, residual, drift) || better({at.a + direction, at.b}) || better({at.a, at.b + direction})) {
        (residual * direction > 0 ? at.a : at.b) += direction;
        continue;
      }
      attempt.match.pairs.emplace_back(at.a, at.b);
      attempt.bits += std::log2(1 + Share(spacing_, std::abs(residual) + kTimeResolution));
      const Nanos limit = ++count <= kAveragedPairs ? std::max(drift, std::abs(residual) / count) : drift;
      offset += std::clamp(residual, -limit, limit);
      last = a.end;
      at = {at.a + direction, at.b + direction};
    }
  }

  Attempt TryAnchor(Anchor at) const {
    Attempt attempt{.offset = OffsetAt(at)};
    auto& pairs = attempt.match.pairs;
    Follow(at, -1, attempt);
    std::reverse(pairs.begin(), pairs.end());
    pairs.emplace_back(at.a, at.b);
    Follow(at, 1, attempt);
    const auto within = [](const Series& series, const Series& other, Nanos shift) {
      return static_cast<std::size_t>(std::count_if(series.begin(), series.end(), [&](const Launch& one) {
        return one.end + shift >= other.front().end && one.end + shift <= other.back().end;
      }));
    };
    attempt.match.possible =
        std::max(pairs.size(), std::min(within(a_, b_, attempt.offset), within(b_, a_, -attempt.offset)));
    return attempt;
  }

  Attempt BestAttempt() const {
    Attempt best;
    for (const Anchor at : Candidates()) {
      const std::pair<std::size_t, std::size_t> pair(at.a, at.b);
      const bool complete = best.match.pairs.size() == best.match.possible;
      if (complete && std::binary_search(best.match.pairs.begin(), best.match.pairs.end(), pair)) continue;
      Attempt attempt = TryAnchor(at);
      const bool nearer = std::abs(attempt.offset - expected_) < std::abs(best.offset - expected_);
      const bool better =
          nearer ? attempt.bits * kNearerWeight >= best.bits : attempt.bits * kFartherWeight >= best.bits + kTieBits;
      if (best.match.pairs.empty() || better) best = std::move(attempt);
    }
    return best;
  }

  // Also pairs the launches between two pairs if both series have the same number and kinds there, even though their
  // times disagree. It does not if they are far from overlapping, since each file then lacks the other's collectives.
  Match FillBetweenPairs(const Match& match) const {
    Match filled{.by_order = match.by_order};
    std::optional<Nanos> offset;
    const auto same = [&](const Launch& a, const Launch& b) {
      return a.kind == b.kind && (!offset || std::abs(b.end - a.end - *offset) <=
                                                 kFarApartDurations * std::max(a.duration, b.duration) + kFarApart);
    };
    std::ptrdiff_t a = 0, b = 0;
    const auto fill_until = [&](std::ptrdiff_t end_a, std::ptrdiff_t end_b) {
      if (std::equal(a_.begin() + a, a_.begin() + end_a, b_.begin() + b, b_.begin() + end_b, same)) {
        while (a < end_a) filled.pairs.emplace_back(a++, b++);
      }
      a = end_a + 1;
      b = end_b + 1;
    };
    for (const auto& pair : match.pairs) {
      offset = b_[pair.second].end - a_[pair.first].end;
      fill_until(static_cast<std::ptrdiff_t>(pair.first), static_cast<std::ptrdiff_t>(pair.second));
      filled.pairs.push_back(pair);
    }
    fill_until(std::ssize(a_), std::ssize(b_));
    filled.possible = std::max(match.possible, filled.pairs.size());
    return filled;
  }

  const Series& a_;
  const Series& b_;
  const Prior& prior_;
  const Nanos expected_;
  const Nanos spacing_;
};

}  // namespace

std::optional<Match> MatchSeries(const Series& a, const Series& b, const Prior& prior) {
  return SeriesMatcher(a, b, prior).Run();
}

std::vector<Nanos> EndLags(const Series& a, const Series& b, const Match& match) {
  const std::ptrdiff_t count = std::ssize(match.pairs);
  if (match.by_order || count < kMinLagPairs) return {};
  std::vector<Nanos> differences, jumps;
  for (const auto& [i, j] : match.pairs) {
    const Nanos difference = b[j].end - a[i].end;
    if (!differences.empty()) jumps.push_back(std::abs(difference - differences.back()));
    differences.push_back(difference);
  }
  // The change from one pair to the next shows how the ends scatter, whatever the clocks' offset and drift.
  const auto quartile = jumps.begin() + std::ssize(jumps) * 3 / 4;
  std::ranges::nth_element(jumps, quartile);
  if (*quartile <= kEndSlack) return {};
  const Nanos scatter = Median(std::move(jumps));

  const auto offset_from = [&](std::ptrdiff_t first, std::ptrdiff_t size) -> Nanos {
    return Median(std::vector<Nanos>(differences.begin() + first, differences.begin() + first + size));
  };
  // Ranks on one host share a clock. An offset that is lost in the scatter would only add an error.
  const std::ptrdiff_t half = count / 2;
  const bool one_clock = std::max(std::abs(offset_from(0, half)), std::abs(offset_from(half, half))) <= scatter / 2;
  const std::ptrdiff_t window = std::min(count, kOffsetWindow);
  std::vector<Nanos> lags(differences.size());
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    if (a[match.pairs[i].first].ends_together) continue;
    const auto first = std::clamp<std::ptrdiff_t>(i - window / 2, 0, count - window);
    lags[i] = differences[i] - (one_clock ? 0 : offset_from(first, window));
  }
  return lags;
}

}  // namespace stepscope::ranks
