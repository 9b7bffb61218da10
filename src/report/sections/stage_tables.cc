#include "report/sections/stage_tables.h"

#include <fmt/core.h>

#include <set>

#include "base/core/text.h"
#include "report/sections/head.h"

namespace stepscope::sections {
namespace {

using kernels::StageTables;

// A kernel that has this share of its time at one site is listed as belonging to that site.
constexpr double kOneUseShare = 0.95;
// A use with less than this share of its kernel's time gets no line of its own.
constexpr double kMinUseShare = 0.1;
// The sum of a kernel's durations is shown if it exceeds its own time by this factor.
constexpr double kNotablyLongerSum = 1.02;
constexpr std::string_view kUseLabel = "  of which";

// Limits how much a report lists, unless --min-share is 0.
struct ListLimits {
  std::size_t uses, dependent_kernels, chain;
};
ListLimits LimitsOf(const TriageOptions& options) { return options.brief ? ListLimits{2, 1, 3} : ListLimits{3, 3, 6}; }
// A brief report has this many kernel rows for each fusion row.
constexpr std::size_t kKernelRowsPerChain = 3;

// A row names its largest site or module only if that has at least half of the row's time.
bool DescribesRow(const kernels::KernelRow& row, const std::string kernels::Site::*field) {
  Nanos own = 0;
  for (const kernels::Site& site : row.sites) own += site.*field == row.sites[0].*field ? site.own : 0;
  return !row.sites.empty() && 2 * own >= row.own;
}

// Tables show only a site's last folder, file and line. JSON has the whole path and the function.
std::string LargestSite(const kernels::KernelRow& row) {
  if (!DescribesRow(row, &kernels::Site::location)) return {};
  const std::string& location = row.sites[0].location;
  const std::size_t line = location.find(".py:");
  return line == location.npos ? location
                               : std::string(timeline::ModuleTail(location.substr(0, location.find(' ', line))));
}

std::string LargestModule(const kernels::KernelRow& row) {
  return DescribesRow(row, &kernels::Site::module) ? std::string(timeline::ModuleTail(row.sites[0].module)) : "";
}

Json SumIfLonger(const kernels::KernelRow& row) {
  return row.total > Scaled(row.own, kNotablyLongerSum) ? Json(row.total) : Json();
}

// Returns the roles that have a notable share of the kernel's time.
Json DescribeRoles(const kernels::KernelRow& row) {
  std::vector<std::string> names;
  for (const kernels::RoleUse& use : row.roles) {
    if (Share(use.own, row.own) >= 1 - kOneUseShare) names.emplace_back(EnumName(use.role));
  }
  return OrNull(Join(names, ", "));
}

const Columns<kernels::RoleUse> kRoleColumns("roles",
                                             {
                                                 {"role", "Role", kWord, [](auto& r) { return r.role; }},
                                                 {"own_ns", "Time", kTime, [](auto& r) { return r.own; }},
                                                 {"launches", "Launches", kCount, [](auto& r) { return r.launches; }},
                                             });

const Columns<kernels::Site, kernels::KernelRow> kSiteColumns(
    "sites", {
                 {"location", "Site", kName, [](auto& r) { return OrNull(r.location); }},
                 {"module", "Module", kName, [](auto& r) { return OrNull(r.module); }},
                 {"share", "Share", kShare, [](auto& r, auto& kernel) { return Share(r.own, kernel.own); }, kEverywhere,
                  "own_ns"},
                 {"operator", "Operator", kName, [](auto& r) { return OrNull(r.operator_name); }},
                 {"launches", "Launches", kCount, [](auto& r) { return r.launches; }, kEverywhere, "share"},
                 {"total_ns", [](auto& r) { return r.total; }},
                 {"own_ns", "Time", kTime, [](auto& r) { return r.own; }},
             });

const Columns<kernels::KernelRow, StageTables> kKernelColumns(
    "kernels",
    {
        {"name", [](auto& r) { return r.name; }},
        {"label", "Kernel", kName, [](auto& r) { return r.label; }},
        {"category", "Category", kKeyed, [](auto& r) { return r.label == kUseLabel ? "" : EnumName(r.category); }},
        {"role", "Role", kWord, [](auto& r) { return DescribeRoles(r); }, kShown | kUnlessEmpty},
        {"launches", "Launches", kCount, [](auto& r) { return r.launches; }, kEverywhere, "share"},
        {"own_ns", "Time", kTime, [](auto& r) { return r.own; }},
        {"total_ns", [](auto& r) { return r.total; }},
        {"sum", "With waits", kTime, [](auto& r) { return SumIfLonger(r); }, kShown | kUnlessEmpty},
        {"share", "Share", kShare, [](auto& r, auto& stage) { return Share(r.own, stage.own); }},
        {"mean_ns", "Mean", kTime, [](auto& r) { return Share(r.own, r.launches); }, kPage},
        {"operator", "Operator", kName, [](auto& r) { return OrNull(r.operator_name); }, kEverywhere | kUnlessEmpty},
        {"module", "Module", kName, [](auto& r) { return OrNull(LargestModule(r)); }, kShown | kUnlessEmpty},
        {"site", "Site", kName, [](auto& r) { return OrNull(LargestSite(r)); }, kShown | kUnlessEmpty},
        {"roles", [](auto& r) { return kRoleColumns.ToJson(r.roles); }},
        {"sites", [](auto& r, auto&, auto reader) { return kSiteColumns.ToJson(r.sites, r, reader); }},
    });

std::string FamilyAndAdvice(const kernels::OverlapRow& row) {
  return row.advice.text.empty() ? row.title : row.title + ". " + row.advice.text;
}

const Columns<kernels::OverlapRow, StageTables> kOverlapColumns(
    "overlap",
    {
        {"kernel", [](auto& r) { return r.kernel; }},
        {"label", "Kernel", kName, [](auto& r) { return r.label; }},
        {"category", [](auto& r) { return r.category; }},
        {"verdict", "Verdict", kWord, [](auto& r) { return r.status; }},
        {"exclusive_ns", "Alone", kTime, [](auto& r) { return r.exclusive; }},
        {"hidden_ns", "Hidden", kTime, [](auto& r) { return r.hidden; }},
        {"share", "", kShare, [](auto& r, auto& stage) { return Share(r.exclusive + r.hidden, stage.own); }, kPage},
        {"same_stream_ns", [](auto& r) { return r.same_stream; }},
        {"dependency_risk", "Risk", kWord, [](auto& r) { return r.risk; }},
        {"beside", "Beside", kName, [](auto& r) { return OrNull(r.beside); }, kEverywhere | kUnlessEmpty},
        {"family", [](auto& r) { return OrNull(r.family); }},
        {"title", [](auto& r) { return OrNull(r.title); }},
        {"action", [](auto& r) { return OrNull(r.advice.text); }},
        {"advice", "Family", kProse, [](auto& r) { return OrNull(FamilyAndAdvice(r)); }, kShown | kUnlessEmpty},
    });

struct FusionContext {
  Nanos whole = 0;
  std::size_t longest_chain = SIZE_MAX;
};

Json FusedForm(const kernels::FusionRow& row) {
  return row.fused || row.family.empty() ? Json() : OrNull(row.advice.text);
}

const Columns<kernels::FusionRow, FusionContext> kFusionColumns(
    "fusion",
    {
        {"family", [](auto& r) { return OrNull(r.family); }},
        {"title", [](auto& r) { return r.title; }},
        {"family_title", "Family", kProse, [](auto& r) { return r.family.empty() ? "No known family" : r.title; },
         kShown},
        {"state", "State", kWord, [](auto& r) { return r.fused ? "fused" : "split"; }},
        {"kernels", [](auto& r) { return r.kernels; }},
        {"labels", [](auto& r) { return r.labels; }},
        {"occurrences", "Count", kCount, [](auto& r) { return r.occurrences; }},
        {"total_ns", "Time", kTime, [](auto& r) { return r.total; }},
        {"share", "", kShare, [](auto& r, auto& in) { return Share(r.total, in.whole); }, kPage},
        {"saving_ns", [](auto& r) { return r.saving; }},
        {"saving", "Saving", kTime, [](auto& r) { return r.fused ? Json() : Json(r.saving); }, kShown | kUnlessEmpty},
        {"chain", "Kernels", kProse, [](auto& r, auto& in) { return DescribeChain(r, in.longest_chain); }, kShown},
        {"location", [](auto& r) { return OrNull(r.location); }},
        {"action", [](auto& r) { return OrNull(r.advice.text); }},
        {"fused_form", "Fused form", kProse, [](auto& r) { return FusedForm(r); }, kShown | kUnlessEmpty},
    });

const Columns<timeline::HostTime, StageTables> kOperatorColumns(
    "operators", {
                     {"name", "Operator or function", kName, [](auto& r) { return r.location; }},
                     {"calls", "Calls", kCount, [](auto& r) { return r.calls; }, kEverywhere, "total_ns"},
                     {"self_ns", "Self time", kTime, [](auto& r) { return r.self; }},
                     {"total_ns", "With callees", kTime, [](auto& r) { return r.total; }},
                     {"share", "Share", kShare, [](auto& r, auto& stage) { return Share(r.self, stage.total); },
                      kEverywhere, "self_ns"},
                 });

std::vector<kernels::KernelRow> ListedKernels(const StageTables& stage, const TriageOptions& options) {
  return kKernelColumns.SelectByShare(stage.kernels, stage, options.min_share, options.kernel_limit.value_or(0));
}

std::vector<kernels::OverlapRow> ListedOverlap(const StageTables& stage, const TriageOptions& options) {
  return kOverlapColumns.SelectByShare(stage.overlap, stage, options.min_share, options.overlap_limit.value_or(0));
}

std::vector<timeline::HostTime> ListedOperators(const StageTables& stage, const TriageOptions& options) {
  return kOperatorColumns.SelectByShare(stage.operators, stage, options.min_share, options.kernel_limit.value_or(0));
}

template <typename Row>
void AppendRest(render::Document& document, const std::vector<Row>& all, const std::vector<Row>& listed,
                Nanos Row::*time, Nanos whole, const char* noun) {
  if (listed.size() == all.size()) return;
  Nanos rest = whole;
  for (const Row& row : listed) rest -= row.*time;
  AppendParagraph(document, fmt::format("Not listed: {}, {}.", FormatCount(std::ssize(all) - std::ssize(listed), noun),
                                        FormatShare(Share(rest, whole))));
}

// Returns a line for each site or else for each role, because one GEMM kernel can serve projections of very different
// cost.
std::vector<kernels::KernelRow> UsesOf(const kernels::KernelRow& row) {
  std::vector<kernels::KernelRow> by_site, by_role;
  Nanos at_sites = 0;
  for (const kernels::Site& site : row.sites) {
    at_sites += site.own;
    by_site.push_back({.launches = site.launches,
                       .total = site.total,
                       .own = site.own,
                       .operator_name = site.operator_name,
                       .sites = {site}});
    if (site.role != llm::Role::kNone) by_site.back().roles = {{.role = site.role, .own = site.own}};
  }
  for (const kernels::RoleUse& use : row.roles)
    by_role.push_back({.launches = use.launches, .total = use.total, .own = use.own, .roles = {use}});
  const auto is_split = [&](const std::vector<kernels::KernelRow>& uses) {
    return !uses.empty() && row.own > 0 && Share(uses[0].own, row.own) < kOneUseShare;
  };
  if (is_split(by_site) && (Share(at_sites, row.own) >= kOneUseShare || !is_split(by_role))) return by_site;
  return is_split(by_role) ? by_role : std::vector<kernels::KernelRow>{};
}

void AppendKernels(render::Document& document, const StageTables& stage, const TriageOptions& options) {
  const std::vector<kernels::KernelRow> rows = ListedKernels(stage, options);
  std::vector<kernels::KernelRow> lines;
  for (const kernels::KernelRow& row : rows) {
    lines.push_back(row);
    std::vector<kernels::KernelRow> uses = UsesOf(row);
    if (!uses.empty() && !uses[0].sites.empty()) lines.back().sites.clear();
    if (!uses.empty() && !uses[0].roles.empty() && row.roles.size() > 1) lines.back().roles.clear();
    for (std::size_t i = 0; i < uses.size(); ++i) {
      if (options.min_share > 0 && (i == LimitsOf(options).uses || Share(uses[i].own, row.own) < kMinUseShare)) break;
      lines.push_back(std::move(uses[i]));
      lines.back().label = kUseLabel;
    }
  }
  document.emplace_back(
      render::Heading{3, stage.steps > 1 ? fmt::format("Kernels (total over {} steps)", stage.steps) : "Kernels"});
  AppendTable(document, kKernelColumns.ToTable(lines, stage));
  AppendRest(document, stage.kernels, rows, &kernels::KernelRow::own, stage.own, "smaller kernel");
}

void AppendOverlap(render::Document& document, const StageTables& stage, const TriageOptions& options) {
  // It is no surprise that a model's large kernels depend on each other, so only a few of them are listed.
  std::size_t dependent =
      options.min_share == 0 || options.overlap_limit ? SIZE_MAX : LimitsOf(options).dependent_kernels;
  std::set<std::string> advised;
  std::vector<kernels::OverlapRow> rows;
  for (kernels::OverlapRow& row : ListedOverlap(stage, options)) {
    if (row.status == kernels::OverlapStatus::kDependent && dependent == 0) break;
    if (row.status == kernels::OverlapStatus::kDependent) --dependent;
    const bool advise = row.status == kernels::OverlapStatus::kHeadroom && !row.advice.text.empty() &&
                        advised.insert(row.family).second;
    if (!advise) row.advice = {};
    rows.push_back(std::move(row));
  }
  Nanos hidden = 0;
  Nanos dependent_time = 0;
  for (const kernels::OverlapRow& row : stage.overlap) {
    hidden += row.hidden;
    if (row.status == kernels::OverlapStatus::kDependent) dependent_time += row.exclusive;
  }
  document.emplace_back(render::Heading{3, "Overlap"});
  AppendParagraph(
      document,
      fmt::format("{} of GPU time overlaps with another stream. {} runs alone and probably depends on its neighbours.",
                  FormatShare(Share(hidden, stage.own)), FormatShare(Share(dependent_time, stage.own))));
  AppendTable(document, kOverlapColumns.ToTable(rows, stage));
}

void AppendFusion(render::Document& document, const StageTables& stage, const TriageOptions& options) {
  const FusionContext context{stage.own, LimitsOf(options).chain};
  const std::size_t limit =
      options.brief ? std::max<std::size_t>(1, options.kernel_limit.value_or(0) / kKernelRowsPerChain) : 0;
  const std::vector<kernels::FusionRow> rows =
      kFusionColumns.SelectByShare(stage.fusion, context, options.min_share, limit);
  document.emplace_back(render::Heading{3, "Fusion"});
  if (rows.empty()) AppendParagraph(document, "No chain of kernels worth fusing was found.");
  AppendTable(document, kFusionColumns.ToTable(rows, context));
}

void AppendOperators(render::Document& document, const StageTables& stage, bool frames, const TriageOptions& options) {
  const std::vector<timeline::HostTime> rows = ListedOperators(stage, options);
  render::Table table = kOperatorColumns.ToTable(rows, stage);
  table.columns[0].title = frames ? "Function" : "Operator";
  AppendParagraph(
      document,
      rows.empty()
          ? "The trace has no GPU events, and no operators or Python frames to list instead."
          : fmt::format("The trace has no GPU events, so this table lists {} by their self time on all host threads.",
                        frames ? "Python functions" : "operators"));
  AppendTable(document, std::move(table));
  AppendRest(document, stage.operators, rows, &timeline::HostTime::self, stage.total, "smaller row");
}

}  // namespace

void AppendStageTables(render::Document& document, const kernels::Result& trace, const kernels::StageTables& stage,
                       const TriageOptions& options) {
  if (trace.events == 0) return AppendOperators(document, stage, trace.operators_are_frames, options);
  AppendKernels(document, stage, options);
  if (!options.brief || !options.beside_servers || options.overlap_limit) AppendOverlap(document, stage, options);
  AppendFusion(document, stage, options);
}

Json StageTablesJson(const StageTables& stage, const TriageOptions& options, JsonFor reader) {
  const FusionContext context{stage.own};
  return {{"speculative_steps", stage.speculative_steps},
          {"outside_steps", stage.outside_steps},
          {"total_ns", stage.operators.empty() ? stage.total : 0},
          {"own_ns", stage.own},
          {"busy_ns", stage.busy},
          {"categories", CategoriesJson(stage.categories)},
          {"roles", RolesJson(stage.roles)},
          {"kernels", kKernelColumns.ToJson(ListedKernels(stage, options), stage, reader)},
          {"overlap", kOverlapColumns.ToJson(ListedOverlap(stage, options), stage, reader)},
          {"fusion", kFusionColumns.ToJson(kFusionColumns.SelectByShare(stage.fusion, context, options.min_share),
                                           context, reader)},
          {"operators", kOperatorColumns.ToJson(ListedOperators(stage, options), stage, reader)}};
}

}  // namespace stepscope::sections
