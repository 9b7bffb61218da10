// Writes bars and flame nodes as flat lists of integers that index shared tables. resources/web/detail.js reads them.
#include <algorithm>
#include <map>

#include "base/core/json.h"
#include "base/core/text.h"
#include "report/html/views.h"

namespace stepscope::html {
namespace {

constexpr std::size_t kMaxTotalBars = 260'000;
constexpr std::size_t kMaxTotalFlameNodes = 40'000;
constexpr std::size_t kMaxNameLength = 600;
constexpr std::size_t kShownRankWeight = 4;  // The shown rank may have this many times the bars of another.
// Not all of the text shrinks with the bars, so each attempt aims a little lower than the excess requires.
constexpr double kShrinkMargin = 0.85;
constexpr double kMinScale = 1e-4;  // Below this scale, hardly any bars are left to drop.

using Numbers = std::vector<std::int64_t>;

std::string_view KindName(timeline::FrameKind kind) {
  switch (kind) {
    case timeline::FrameKind::kShared:
      return "shared";
    case timeline::FrameKind::kOwn:
      return "own";
    case timeline::FrameKind::kModule:
      return "module";
    case timeline::FrameKind::kOperator:
      return "operator";
    case timeline::FrameKind::kHidden:
      break;
  }
  return "hidden";
}

Json PoolJson(const model::NamePool& pool) {
  Json names = Json::array();
  for (std::size_t i = 0; i < pool.size(); ++i) names.push_back(pool[static_cast<NameId>(i)]);
  return names;
}

// Stores distinct rows of equal length in one flat list.
class FlatTable {
 public:
  std::int64_t Add(const Numbers& row) {
    const auto [entry, is_new] = rows_.try_emplace(row, rows_.size());
    if (is_new) flat_.insert(flat_.end(), row.begin(), row.end());
    return entry->second;
  }
  const Numbers& flat() const { return flat_; }

 private:
  std::map<Numbers, std::int64_t> rows_;
  Numbers flat_;
};

class DetailWriter {
 public:
  Json TrackJson(const Detail& detail, const Track& track, std::size_t max_bars) {
    Excerpt excerpt = *track.excerpt;
    ReduceBars(excerpt, max_bars);
    return {{"trace", track.trace},
            {"step", detail.stepless ? Json() : Json(excerpt.step)},
            {"aligned", track.aligned},
            {"start", excerpt.start - track.zero},
            {"end", excerpt.end - track.zero},
            {"from", excerpt.from - track.zero},
            {"to", excerpt.to - track.zero},
            {"period_ns", excerpt.period},
            {"dropped", excerpt.dropped},
            {"lanes", JsonArray(excerpt.lanes, [&](const Lane& lane) { return LaneJson(detail, lane, track.zero); })}};
  }

  // Each node is its parent or -1, its name, its category or -1, and its time.
  Numbers Flame(const Detail& detail, std::vector<FlameNode> nodes, std::size_t limit) {
    PruneFlame(nodes, limit);
    Numbers flat;
    for (const FlameNode& node : nodes) {
      flat.insert(flat.end(), {node.parent == kNoRow ? -1 : std::int64_t{node.parent}, Name(detail, node.name),
                               node.category ? Term(EnumName(*node.category)) : -1, node.total});
    }
    return flat;
  }

  void AddTables(Json& json) const {
    json["names"] = PoolJson(names_);
    json["terms"] = PoolJson(terms_);
    json["origins"] = origins_.flat();
    json["stacks"] = stacks_.flat();
  }

 private:
  struct Seen {
    model::PerName<std::int64_t> names;
    std::map<Row, std::int64_t> origins, stacks;
  };

  // Enum names are kept apart from the trace's names, so that their numbers stay short.
  std::int64_t Term(std::string_view name) { return static_cast<std::int64_t>(terms_.Intern(name)); }

  std::int64_t Name(std::string_view text) {
    return static_cast<std::int64_t>(names_.Intern(Shorten(ValidUtf8(text), kMaxNameLength)));
  }

  std::int64_t Name(const Detail& detail, NameId id) {
    return seen_[&detail].names.Get(id, [&] { return Name(detail.tree.Text(id)); });
  }

  // Each node is its parent or -1, its name, its kind of frame, its dimensions and its types.
  std::int64_t Stack(const Detail& detail, Row row) {
    if (row == kNoRow) return -1;
    auto& known = seen_[&detail].stacks;
    if (const auto found = known.find(row); found != known.end()) return found->second;
    const timeline::CallTree::Node& node = detail.tree[row];
    const bool is_frame = node.kind == timeline::FrameKind::kOwn || node.kind == timeline::FrameKind::kShared;
    return known[row] = stacks_.Add(
               {Stack(detail, node.parent),
                is_frame ? Name(timeline::Location(detail.tree.Text(node.name))) : Name(detail, node.name),
                Term(KindName(node.kind)), Name(detail, node.inputs.dims), Name(detail, node.inputs.types)});
  }

  std::int64_t OriginRow(const Detail& detail, Row row) {
    auto& known = seen_[&detail].origins;
    if (const auto found = known.find(row); found != known.end()) return found->second;
    const Origin& origin = detail.origins[row];
    return known[row] =
               origins_.Add({Name(detail, origin.name), Name(detail, origin.label), Name(detail, origin.operator_name),
                             Name(detail, origin.module), Name(detail, origin.location), Stack(detail, origin.stack),
                             Term(EnumName(origin.category)), Term(EnumName(origin.attribution)), origin.in_graph,
                             origin.shapes_apply});
  }

  // Each bar is its start minus the previous start, its duration and `what`. A stream's bar adds `count`, `queued` and
  // `in_step`.
  Json LaneJson(const Detail& detail, const Lane& lane, Nanos zero) {
    Numbers flat;
    Nanos previous = zero;
    for (const Bar& bar : lane.bars) {
      flat.insert(flat.end(), {bar.start - previous, bar.duration});
      previous = bar.start;
      if (lane.kind == LaneKind::kStream) {
        flat.insert(flat.end(), {OriginRow(detail, bar.what), bar.count, bar.queued, bar.in_step});
      } else {
        const auto name = static_cast<NameId>(bar.what);
        flat.push_back(lane.kind == LaneKind::kIdle ? Term(detail.tree.Text(name)) : Name(detail, name));
      }
    }
    return {{"kind", EnumName(lane.kind)}, {"title", Name(lane.title)}, {"bars", flat}};
  }

  model::NamePool names_, terms_;
  FlatTable origins_, stacks_;
  std::map<const Detail*, Seen> seen_;
};

// Returns the largest limit for another rank's track that keeps all tracks together within `bars`.
std::size_t BarsOfOneTrack(const std::vector<View>& views, std::size_t bars) {
  for (std::size_t limit = kMaxBars;; limit = limit * 9 / 10) {
    std::size_t sum = 0;
    for (const View& view : views) {
      for (const Track& track : view.tracks)
        sum += std::min(track.excerpt->size(), &track == view.tracks.data() ? limit * kShownRankWeight : limit);
    }
    if (sum <= bars) return limit;
  }
}

// `scale` starts at 1, and is lowered each time the result is too large.
Json ScaledDetail(const std::vector<PageTrace>& traces, const std::vector<View>& views,
                  const std::vector<std::size_t>& with_flames, double scale) {
  DetailWriter writer;
  const std::size_t max_bars = BarsOfOneTrack(views, static_cast<std::size_t>(kMaxTotalBars * scale));
  Json json;
  json["views"] = JsonArray(views, [&](const View& view) {
    const auto track_json = [&](const Track& track) {
      return writer.TrackJson(*traces[track.trace].detail, track,
                              &track == view.tracks.data() ? max_bars * kShownRankWeight : max_bars);
    };
    return Json{{"kind", view.kind},
                {"stage", EnumName(view.tracks[0].excerpt->stage)},
                {"stage_period_ns", view.tracks[0].excerpt->stage_period},
                {"other_ranks", view.other_ranks},
                {"tracks", JsonArray(view.tracks, track_json)}};
  });

  std::size_t graphs = 1;
  for (const std::size_t trace : with_flames) graphs += 2 * traces[trace].detail->flames.size();
  const auto max_nodes = static_cast<std::size_t>(kMaxTotalFlameNodes * scale) / graphs;
  Json& flames = json["flames"] = Json::array();
  for (const std::size_t trace : with_flames) {
    const Detail& detail = *traces[trace].detail;
    for (const StageFlames& stage : detail.flames) {
      flames.push_back({{"trace", trace},
                        {"stage", EnumName(stage.stage)},
                        {"module", writer.Flame(detail, stage.by_module, max_nodes)},
                        {"stack", writer.Flame(detail, stage.by_stack, max_nodes)}});
    }
  }
  json["categories"] = EnumNames<catalog::Category>();
  writer.AddTables(json);
  return json;
}

}  // namespace

Json DetailJson(const std::vector<PageTrace>& traces, const std::vector<View>& views,
                const std::vector<std::size_t>& with_flames, std::size_t bytes) {
  // Names and stacks take room too, and how much is known only after they are written.
  for (double scale = 1;;) {
    Json json = ScaledDetail(traces, views, with_flames, scale);
    const std::size_t size = EmbeddedJson(json).size();
    if (size <= bytes || scale < kMinScale) return json;
    scale *= kShrinkMargin * Share(static_cast<std::int64_t>(bytes), static_cast<std::int64_t>(size));
  }
}

}  // namespace stepscope::html
