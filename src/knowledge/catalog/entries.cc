#include "knowledge/catalog/entries.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"
#include "knowledge/engines/setup_traits.h"

namespace stepscope::catalog {
namespace {

// These limits on a sequence keep matching linear in the number of launches.
constexpr int kMaxRepeats = 64;
constexpr std::size_t kMaxSteps = 16;

Matcher ReadPatterns(const TableReader& table) {
  return {.name = table.Expression("name", Pattern::Case::kIgnored),
          .except = table.Expression("except", Pattern::Case::kIgnored),
          .arguments = table.Expression("arguments", Pattern::Case::kIgnored),
          .inner_operator = table.Expression("operator", Pattern::Case::kIgnored),
          .context = table.Expression("context", Pattern::Case::kIgnored)};
}

Matcher RequireCondition(const TableReader& table, Matcher matcher) {
  if (matcher.categories.none() && matcher.name.empty() && matcher.inner_operator.empty() && matcher.context.empty()) {
    table.Fail("name", "is missing: without `name`, `operator` or `context` the entry would match every kernel");
  }
  return matcher;
}

std::vector<Provider> ReadProviders(const TableReader& family) {
  std::vector<Provider> providers;
  for (const TableReader& table : family.Tables("providers")) {
    Provider& provider = providers.emplace_back();
    table.Read({{"engine", provider.engine},
                {"how", provider.how},
                {"vendor", provider.vendor},
                {"flags", provider.change.flags},
                {"env", provider.change.env},
                {"remove", provider.change.remove},
                {"setting", provider.setting},
                {"needs", provider.needs},
                {"models", provider.models},
                {"compute", provider.compute},
                {"small_batches_only", provider.small_batches_only},
                {"most_tokens", provider.max_tokens},
                {"limit", provider.limit}});
    table.RequiredText("engine");
    table.RequiredText("how");
    if (provider.setting.empty() && !provider.change.empty()) provider.setting = FusionSetting(family.Text("id"));
    const std::string& vendor = provider.vendor;
    if (!vendor.empty() && vendor != "nvidia" && vendor != "amd") table.Fail("vendor", "must be nvidia or amd");
  }
  return providers;
}

GpuEntry ReadGpu(const TableReader& table) {
  table.AllowOnly({"name", "source", "checked", "match", "compute", "sm_count", "memory_gib", "memory_tb_per_s",
                   "cache_mib", "tflops"});
  GpuEntry entry = {.gpu = {.name = table.RequiredText("name"),
                            .source = table.Text("source"),
                            .memory_tb_per_s = table.PositiveNumber("memory_tb_per_s"),
                            .cache_bytes = static_cast<std::int64_t>(table.PositiveNumber("cache_mib") * (1 << 20))},
                    .device_name = table.Expression("match", Pattern::Case::kIgnored),
                    .compute = table.Text("compute"),
                    .sm_count = static_cast<int>(table.PositiveNumber("sm_count")),
                    .memory_gib = table.PositiveNumber("memory_gib"),
                    .from_user = table.file().from_user};
  if (entry.gpu.source.empty()) entry.gpu.source = table.file().path;
  const std::string checked = table.Text("checked");
  if (!checked.empty() && checked != "all" && checked != "compute") table.Fail("checked", "must be all or compute");
  if (!entry.from_user && checked != "all")
    entry.gpu.source += checked.empty() ? "; not checked against a second table" : "; the bandwidth is not checked";
  if (entry.gpu.memory_tb_per_s == 0) table.Fail("memory_tb_per_s", "is missing");
  if (entry.device_name.empty() && entry.compute.empty())
    table.Fail("match", "is missing: give it, or `compute` and `sm_count`");
  for (const TableReader& rates : table.Tables("tflops")) {
    rates.AllowOnly({"fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8", "fp4"});
    for (const std::string& type : rates.Keys()) entry.gpu.tflops[type] = rates.PositiveNumber(type);
  }
  return entry;
}

Signature ReadOperator(const TableReader& table) {
  Signature signature{.layout = table.Choice<Layout>("layout", table.RequiredText("layout"))};
  if (IsGemm(signature.layout)) {
    table.Read({{"layout", signature.layout}, {"activations", signature.activations}, {"weights", signature.weights}});
    if (signature.activations == signature.weights) table.Fail("weights", "must differ from `activations`");
  } else if (signature.layout == Layout::kDenseAttention) {
    table.Read({{"layout", signature.layout}, {"is_causal", signature.is_causal}});
    if (!table.Has("is_causal")) table.Fail("is_causal", "is missing: give that argument's position, counting from 0");
  } else {
    table.AllowOnly({"layout"});
  }
  return signature;
}

CollectiveRule ReadCollective(const TableReader& table) {
  table.AllowOnly({"name", "type"});
  CollectiveRule rule{table.Expression("name", Pattern::Case::kIgnored),
                      table.Choice<CollectiveType>("type", table.RequiredText("type")), table.file().from_user};
  if (rule.name.empty()) table.Fail("name", "is missing");
  return rule;
}

template <typename Family>
void AddUnlessReplaced(Family family, std::vector<Family>& families) {
  if (std::ranges::count(families, family.id, &Family::id) == 0) families.push_back(std::move(family));
}

class EntryReader {
 public:
  EntryReader() {
    for (std::size_t at = 0; at < kCategoryCount; ++at) {
      entries_.tags[std::string(EnumName(static_cast<Category>(at)))].matchers.emplace_back().categories.set(at);
    }
  }

  void Read(const TableReader& root) {
    root.AllowOnly({"alias", "kernel", "role", "fusion", "overlap", "gpu", "operator", "collective"});
    for (const TableReader& table : root.Tables("alias")) {
      table.AllowOnly({"name", "except", "arguments", "operator", "context", "means"});
      entries_.aliases.push_back({RequireCondition(table, ReadPatterns(table)), table.RequiredText("means")});
    }
    for (const TableReader& table : root.Tables("kernel")) {
      table.AllowOnly({"name", "except", "arguments", "operator", "context", "category"});
      entries_.rules.push_back({RequireCondition(table, ReadPatterns(table)),
                                table.Choice<Category>("category", table.RequiredText("category"))});
    }
    for (const TableReader& tags : root.Tables("role")) {
      for (const std::string& name : tags.Keys()) ReadTag(tags, name, name);
    }
    for (const TableReader& table : root.Tables("fusion")) AddUnlessReplaced(ReadFusion(table), entries_.fusions);
    for (const TableReader& table : root.Tables("overlap")) AddUnlessReplaced(ReadOverlap(table), entries_.overlaps);
    for (const TableReader& table : root.Tables("gpu")) entries_.gpus.push_back(ReadGpu(table));
    if (root.Has("operator")) {
      const TableReader operators = root.Table("operator");
      for (const std::string& name : operators.Keys())
        entries_.operators.try_emplace(name, ReadOperator(operators.Table(name)));
    }
    for (const TableReader& table : root.Tables("collective")) entries_.collectives.push_back(ReadCollective(table));
  }

  // A file may use tags that a later file defines, so references are checked last.
  Entries Finish() {
    for (const auto& [tag, place] : references_) {
      if (entries_.tags.contains(tag)) continue;
      throw InputError(
          Printable(fmt::format("{}: `{}` is neither a category nor a tag; define it under [role]", place, tag)));
    }
    return std::move(entries_);
  }

 private:
  void ReadTag(const TableReader& parent, std::string_view key, const std::string& name) {
    for (const TableReader& table : parent.Tables(key)) {
      table.AllowOnly({"category", "name", "except", "arguments", "operator", "context"});
      Matcher matcher = ReadPatterns(table);
      for (const std::string& category : table.Texts("category")) {
        matcher.categories.set(static_cast<std::size_t>(table.Choice<Category>("category", category)));
      }
      entries_.tags[name].matchers.push_back(RequireCondition(table, std::move(matcher)));
    }
  }

  TagChoice ReadChoice(const TableReader& table, std::string_view key, std::string_view text) {
    TagChoice choice;
    if (text.empty()) return choice;
    for (const std::string_view tag : Split(text, '|')) {
      choice.emplace_back(Trim(tag));
      if (!entries_.tags.contains(choice.back())) references_.emplace_back(choice.back(), table.Place(key));
    }
    return choice;
  }

  TagChoice ReadChoice(const TableReader& table, std::string_view key) {
    return ReadChoice(table, key, table.Text(key));
  }

  std::vector<TagChoice> ReadChoices(const TableReader& table, std::string_view key) {
    std::vector<TagChoice> choices;
    for (const std::string& text : table.Texts(key)) choices.push_back(ReadChoice(table, key, text));
    return choices;
  }

  // Reads a form whose sequence is written like "copy? plain_norm|add_norm elementwise+".
  SplitForm ReadForm(const TableReader& table) {
    table.AllowOnly({"sequence", "after", "before"});
    SplitForm form = {.after = ReadChoice(table, "after"), .before = ReadChoice(table, "before")};
    const std::string sequence = table.RequiredText("sequence");
    int required = 0;
    for (std::string_view word : Split(sequence, ' ')) {
      if (word.empty()) continue;
      SequenceStep step;
      if (word.ends_with('?') || word.ends_with('*')) step.min_count = 0;
      if (word.ends_with('+') || word.ends_with('*')) step.max_count = kMaxRepeats;
      if (step.min_count != 1 || step.max_count != 1) word.remove_suffix(1);
      if (word.empty()) table.Fail("sequence", "has a ?, + or * that follows no tag");
      step.tags = ReadChoice(table, "sequence", word);
      required += step.min_count;
      form.steps.push_back(std::move(step));
    }
    if (required < 2 || form.steps.size() > kMaxSteps) {
      table.Fail("sequence",
                 fmt::format("must have two steps that are not optional, and at most {} in all", kMaxSteps));
    }
    return form;
  }

  FusionFamily ReadFusion(const TableReader& table) {
    table.AllowOnly({"id", "title", "split", "engines", "fused", "merges_gemms", "absorbs_all", "providers"});
    FusionFamily family = {.id = table.RequiredText("id"),
                           .title = table.RequiredText("title"),
                           .engines = table.Texts("engines"),
                           .merges_gemms = table.Flag("merges_gemms"),
                           .absorbs_all = table.Flag("absorbs_all"),
                           .providers = ReadProviders(table)};
    for (const TableReader& form : table.Tables("split")) family.split.push_back(ReadForm(form));
    // A sequence cannot name a tag that contains a space, so this name cannot collide.
    const std::string fused_tag = "fused " + family.id;
    if (!entries_.tags.contains(fused_tag)) ReadTag(table, "fused", fused_tag);
    if (entries_.tags.contains(fused_tag)) family.fused = {fused_tag};
    return family;
  }

  OverlapFamily ReadOverlap(const TableReader& table) {
    table.AllowOnly({"id", "title", "signs", "engines", "providers"});
    OverlapFamily family = {.id = table.RequiredText("id"),
                            .title = table.RequiredText("title"),
                            .providers = ReadProviders(table),
                            .engines = table.Texts("engines")};
    for (const TableReader& sign : table.Tables("signs")) {
      sign.AllowOnly({"kernel", "near", "beside", "overlaps_predecessor"});
      family.signs.push_back({.kernel = ReadChoice(sign, "kernel"),
                              .near = ReadChoices(sign, "near"),
                              .beside = ReadChoices(sign, "beside"),
                              .overlaps_predecessor = sign.Flag("overlaps_predecessor")});
      const OverlapSign& added = family.signs.back();
      if (added.kernel.empty() && !added.overlaps_predecessor) sign.Fail("kernel", "is missing");
    }
    return family;
  }

  Entries entries_;
  // Each tag that is not defined yet, and where it is used.
  std::vector<std::pair<std::string, std::string>> references_;
};

}  // namespace

Entries ReadEntries(const std::vector<TomlFile>& files) {
  EntryReader reader;
  for (const TomlFile& file : files) TableReader::Parse(file, [&](const TableReader& root) { reader.Read(root); });
  return reader.Finish();
}

}  // namespace stepscope::catalog
