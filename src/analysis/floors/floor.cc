#include "analysis/floors/floor.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/floors/agreement.h"
#include "base/core/text.h"
#include "knowledge/llm/weights.h"

namespace stepscope::floors {
namespace {

using llm::Role;

// This is longer than any step, and far from overflowing Nanos.
constexpr double kMaxFloor = 1e17;

std::optional<double> PeakRate(const catalog::Gpu& gpu, const std::vector<std::string>& arithmetic) {
  for (const std::string& type : arithmetic) {
    const auto rate = gpu.tflops.find(type == "mxfp4" && gpu.tflops.contains("fp4") ? "fp8" : type);
    if (rate != gpu.tflops.end()) return rate->second;
  }
  return std::nullopt;
}

std::vector<steps::BudgetPart> SplitStepAboveFloor(const StageFloor& floor, const steps::Budget& budget) {
  if (!floor.strict.time()) return {};
  const auto of_step = [&](Nanos time) { return Scaled(time, Share(floor.step, budget.total())); };
  const Nanos matrix = steps::MatrixTime(budget.categories);
  const Nanos even = EvenRoutingFits(floor) ? std::min(*floor.even->time(), of_step(matrix)) : 0;
  const steps::BudgetPart tops[] = {
      {"floor", *floor.strict.time()},           {"routing", even},
      {"above_floor", of_step(matrix)},          {"other_kernels", of_step(budget.compute())},
      {"communication", of_step(budget.busy())}, {"idle", floor.step}};
  std::vector<steps::BudgetPart> ladder;
  Nanos reached = 0;
  for (const auto& [name, top] : tops) {
    if (top > reached) ladder.push_back({name, top - std::exchange(reached, top)});
  }
  return ladder;
}

// Returns the config key of a size that the role needs and the config lacks, or an empty string.
std::string_view MissingKey(const llm::Config& config, Role role) {
  if (role == Role::kLmHead) return config.vocabulary == 0 ? "vocab_size" : "";
  if (role == Role::kGateUp || role == Role::kDown) return config.intermediate == 0 ? "intermediate_size" : "";
  if (role == Role::kExperts && config.experts_per_token == 0) return "num_experts_per_tok";
  if (role == Role::kExperts)
    return config.expert_intermediate == 0 && config.intermediate == 0 ? "moe_intermediate_size" : "";
  const bool attends = role == Role::kQkv || role == Role::kAttention || role == Role::kAttentionOutput;
  return attends && config.heads == 0 ? "num_attention_heads" : "";
}

class StageMeasurer {
 public:
  StageMeasurer(const llm::Config& config, const Sharding& sharding, const Evidence& evidence,
                const steps::StageSummary& stage)
      : config_(config),
        sharding_(sharding),
        evidence_(evidence),
        stage_(stage),
        tables_(*std::ranges::find(evidence.tables.stages, stage.stage, &kernels::StageTables::stage)) {}

  StageFloor Measure() {
    const llm::StepSize& size = sized_.size;
    floor_ = {.stage = stage_.stage,
              .step = stage_.representative.period,
              .unplaced = stage_.representative.own[Role::kNone],
              .batch = size.batch,
              .tokens = size.tokens,
              .size = sized_.text,
              .is_complete = size.tokens.has_value(),
              .has_exact_lengths = sized_.has_exact_lengths};
    if (size.decodes.count > 0) floor_.context = size.decodes.lengths / size.decodes.count;
    std::map<Role, llm::PartCost> costs = CostOfStep(config_, sharding_.shard, size, CacheFormat());
    MergeFusedSharedExperts(costs);
    for (const auto& [role, name] : kNamesOf<Role>) {
      if (const auto cost = costs.find(role); cost != costs.end()) {
        AddPart(role, cost->second);
      } else if (role != Role::kNone && stage_.representative.own[role] > 0) {
        floor_.parts.push_back({role, stage_.representative.own[role], ToBound({})});
      }
    }
    floor_.strict = ToBound(strict_);
    if (costs.contains(Role::kExperts) && size.tokens) floor_.even = ToBound(even_);
    if (size.tokens && sharding_.shard.dense > 1 && sharding_.shard.batches == 1 && sharding_.is_certain)
      floor_.sent_bytes = AllReduceBytes(config_, sharding_.shard, *size.tokens);
    floor_.is_certain = config_.is_known && sharding_.is_certain && size.tokens && !stage_.speculative &&
                        evidence_.layers.count && evidence_.layers.reason.empty() && evidence_.steps.has_steps() &&
                        floor_.lengths_mismatch.empty();
    if (config_.weights && !config_.weights->is_whole) floor_.is_complete = floor_.is_certain = false;
    floor_.ladder = SplitStepAboveFloor(floor_, stage_.budget);
    AddNotes();
    return std::move(floor_);
  }

  // Returns a clause that says why the step cannot be of this model, or an empty string.
  const std::string& mismatch() const { return mismatch_; }
  // Returns the floor including the parts that were left out because they ran faster than their floor.
  std::optional<Nanos> whole_floor() const { return ToBound(whole_).time(); }

 private:
  Bound ToBound(const llm::Demand& demand) const {
    return BoundOf(demand, sized_.size.tokens.has_value(), evidence_.roofline.gpu);
  }

  llm::Format CacheFormat() {
    const std::string asked = evidence_.settings.Setting("kv_cache_type");
    if (const std::optional<llm::Format> format = llm::FormatNamed(asked)) return *format;
    const passes::Width width = WorkOfRole(tables_, Role::kAttention).width;
    if (width == passes::Width::kNarrower) return config_.quantization.cache().value_or(*llm::FormatNamed("fp8"));
    floor_.cache_is_assumed = asked.empty() && width == passes::Width::kNotKnown;
    return width == passes::Width::k16Bits ? config_.plain : config_.quantization.cache().value_or(config_.plain);
  }

  // An engine may run the shared expert as one more of the routed ones.
  void MergeFusedSharedExperts(std::map<Role, llm::PartCost>& costs) {
    const auto shared = costs.find(Role::kSharedExperts);
    if (shared == costs.end() || shared->second.unknown != llm::Unknown::kNothing ||
        stage_.representative.own[Role::kSharedExperts] > 0 || stage_.representative.own[Role::kExperts] == 0)
      return;
    costs[Role::kExperts].strict += shared->second.strict;
    costs[Role::kExperts].even += shared->second.even;
    costs.erase(shared);
    floor_.notes.emplace_back("The shared experts have no kernels of their own, so they count with the routed ones.");
  }

  void AddPart(Role role, const llm::PartCost& cost) {
    Part& part = floor_.parts.emplace_back(Part{role, stage_.representative.own[role]});
    if (cost.unknown != llm::Unknown::kNothing) {
      floor_.is_complete = false;
      unknown_[{cost.unknown, DescribeUnknown(cost.unknown, role)}].emplace_back(EnumName(role));
      lacks_lengths_ |= cost.unknown == llm::Unknown::kLengths;
      return;
    }
    part.format = std::ranges::max_element(cost.formats, {}, [](const auto& entry) { return entry.second; })->first;
    for (const auto& [format, bytes] : cost.formats) part.bytes_in_16_bits += format == config_.plain.name ? bytes : 0;
    if (!IsMixer(role) && part.bytes_in_16_bits == cost.strict.bytes &&
        WorkOfRole(tables_, role).width == passes::Width::kNarrower) {
      mismatch_ =
          fmt::format("it has {} in {}, and the trace runs quantised kernels there", Describe(role), part.format);
    }
    const Bound strict = ToBound(cost.strict);
    if (!IsMixer(role)) whole_ += cost.strict;
    if (part.own > 0 && strict.time() > part.own) {
      const std::string excess = fmt::format("{} takes {}, less than the {} that its bytes and FLOP need",
                                             EnumName(role), FormatDuration(part.own), FormatDuration(*strict.time()));
      if (IsMixer(role) && sized_.is_from_flags) {
        floor_.lengths_mismatch =
            fmt::format("In a {} step, {}. Check --batch and --context, because the floor depends on them.",
                        EnumName(stage_.stage), excess);
      } else {
        floor_.is_complete = false;
        floor_.notes.push_back(fmt::format("Left out: {}. {}", excess, WhyFaster(part, strict)));
        return;
      }
    }
    part.strict = strict;
    if (role == Role::kExperts && sized_.size.tokens) part.even = ToBound(cost.even);
    strict_ += cost.strict;
    even_ += cost.even;
  }

  // Says how a part can have run faster than its floor.
  std::string WhyFaster(const Part& part, const Bound& bound) const {
    if (IsMixer(part.role)) return "Requests may share a prefix, or the KV cache may use fewer bits.";
    const std::optional<catalog::Gpu>& gpu = evidence_.roofline.gpu;
    const bool by_bytes = bound.by_flops <= part.own;
    // Bytes per nanosecond are gigabytes per second.
    if (by_bytes && HasGivenBandwidth(gpu))
      return fmt::format("That is {:.0f} GB/s, so check --bandwidth.", bound.bytes / static_cast<double>(part.own));
    if (by_bytes && gpu && bound.bytes <= static_cast<double>(gpu->cache_bytes))
      return "Its weights may stay in the GPU's cache, or be read while the kernel before it runs.";
    return "Some of its work may overlap other kernels or be counted under another role, or the config may be wrong.";
  }

  std::string DescribeUnknown(llm::Unknown unknown, Role role) const {
    for (const llm::UnreadKey& key : config_.unread) {
      if (unknown == llm::Unknown::kArchitecture && std::ranges::count(key.roles, role) > 0)
        return fmt::format("the config's {} may change their size, and is not understood", Printable(key.name));
    }
    if (unknown == llm::Unknown::kChunks) return "what chunked attention reads depends on each request's exact length";
    if (const std::string_view key = MissingKey(config_, role); unknown == llm::Unknown::kArchitecture && !key.empty())
      return fmt::format("the config has no {}", key);
    if (unknown == llm::Unknown::kQuantization && config_.weights && !config_.asked_quantization.empty())
      return fmt::format("their format after the server's quantisation ({}) is not known", config_.asked_quantization);
    if (unknown == llm::Unknown::kQuantization)
      return fmt::format("the format of the config's quantisation ({}) is not known", config_.quantization.method());
    if (unknown == llm::Unknown::kArchitecture)
      return fmt::format("the formulas for a model of type {} are not known",
                         config_.type.empty() ? "(none)" : config_.type);
    if (!sized_.is_decode) return "the prompts' lengths are not known. Capture with the engine's step markers";
    return sized_.size.batch ? "the requests' lengths are not known. Pass --context, or --benchmark"
                             : "the batch is not known. Pass --batch and --context";
  }

  void AddNotes() {
    for (const auto& [reason, roles] : unknown_)
      floor_.notes.push_back(fmt::format("Left out: {}, since {}.", Join(roles, ", "), reason.second));
    for (const llm::UnreadKey& key : config_.unread) {
      if (!key.roles.empty()) continue;
      floor_.is_complete = floor_.is_certain = false;
      floor_.notes.push_back(fmt::format(
          "The config's {} is not understood. If it changes a size, the floor may be too high.", Printable(key.name)));
    }
    if (!sized_.size.tokens) {
      floor_.notes.push_back(fmt::format("The step's token count is not known, so this floor counts only bytes.{}",
                                         !sized_.is_decode ? " Step markers or recorded shapes would give it."
                                         : lacks_lengths_  ? ""
                                                           : " Pass --batch."));
    }
    const Part* attention = floor_.Find(Role::kAttention);
    if (floor_.cache_is_assumed && attention != nullptr && attention->strict) {
      floor_.notes.push_back(fmt::format("The KV cache is assumed to be {}, since no server_args.json gives its type.",
                                         attention->format));
    }
    if (const Part* experts = floor_.Find(Role::kExperts);
        experts != nullptr && experts->even && experts->own > 0 && experts->even->time() > experts->own) {
      floor_.notes.push_back(fmt::format("The experts take less time than even routing would, so routing is uneven{}.",
                                         sized_.is_from_flags ? " or the batch is smaller" : ""));
    }
    if (IsOtherGeneration(config_, evidence_.tables.architecture)) {
      floor_.is_certain = false;
      floor_.notes.push_back(
          fmt::format("The trace runs {}, and the config is of type {}. Check that it is the served model's.",
                      Printable(evidence_.tables.architecture), Printable(config_.type)));
    }
    if (!floor_.lengths_mismatch.empty()) floor_.notes.push_back(floor_.lengths_mismatch);
    if (stage_.speculative)
      floor_.notes.emplace_back("The floor leaves out the draft model, but the measured times include it.");
    if (!evidence_.layers.count)
      floor_.notes.emplace_back("No layers were found, so the config was not checked against the trace.");
  }

  const llm::Config& config_;
  const Sharding& sharding_;
  const Evidence& evidence_;
  const steps::StageSummary& stage_;
  const kernels::StageTables& tables_;
  const SizedStep sized_ = FindStepSize(stage_, evidence_);
  StageFloor floor_;
  llm::Demand strict_, even_, whole_;
  // The roles that were left out, by reason.
  std::map<std::pair<llm::Unknown, std::string>, std::vector<std::string>> unknown_;
  bool lacks_lengths_ = false;
  std::string mismatch_;
};

}  // namespace

Bound BoundOf(const llm::Demand& demand, bool has_tokens, const std::optional<catalog::Gpu>& gpu) {
  // One terabyte or teraflop per second is 1,000 per nanosecond.
  const auto nanos = [](double count_over_rate) { return std::llround(std::min(count_over_rate / 1e3, kMaxFloor)); };
  Bound bound{demand.bytes, has_tokens ? std::optional(demand.total_flops()) : std::nullopt};
  if (!gpu) return bound;
  bound.by_bytes = nanos(demand.bytes / gpu->memory_tb_per_s);
  if (!has_tokens) return bound;
  double time = 0;
  for (const auto& [arithmetic, flops] : demand.flops) {
    const std::optional<double> rate = PeakRate(*gpu, arithmetic);
    if (!rate) return bound;
    time += flops / *rate;
  }
  bound.by_flops = nanos(time);
  return bound;
}

void ApplySettings(const deployment::ServerSettings& settings, llm::Config& config) {
  if (const std::string method = settings.Setting("quantization");
      !method.empty() && config.quantization.method().empty())
    config.quantization = llm::Quantization(Json{{"quant_method", method}});
  config.asked_quantization = settings.Setting("quantization");
  if (const auto type = llm::FormatNamed(settings.Setting("dtype")); type && type->bytes >= 2) config.plain = *type;
  if (const auto type = llm::FormatNamed(settings.Setting("state_type"))) config.state = type;
}

const Part* StageFloor::Find(Role role) const {
  const auto found = std::ranges::find(parts, role, &Part::role);
  return found == parts.end() ? nullptr : &*found;
}

static double WeightsOnHalfTheRanks(const llm::Config& config, llm::Shard shard) {
  for (double* ranks : {&shard.attention, &shard.dense, &shard.experts}) *ranks = std::max(1.0, *ranks / 2);
  return WeightBytes(config, shard);
}

Result FindFloors(llm::Config config, const Evidence& evidence) {
  ApplySettings(evidence.settings, config);
  const Sharding sharding = FindSharding(config, evidence);
  Result result{config.path, sharding.text};
  if (config.weights) result.weights = config.weights->description;
  const auto refuse = [&](const std::string& mismatch) {
    return Result{.config = config.path,
                  .reason = fmt::format("{} does not fit the trace, so there is no floor: {}. Pass the served "
                                        "model's config with --model-config.",
                                        config.path, mismatch),
                  .is_mismatch = true};
  };
  if (!sharding.conflict.empty()) return {.config = config.path, .reason = sharding.conflict, .is_mismatch = true};
  if (const std::string mismatch = FindMismatch(config, sharding.shard, evidence); !mismatch.empty())
    return refuse(mismatch);
  if (!sharding.is_known) {
    return {.config = config.path,
            .reason =
                "The trace has collectives, and nothing says how many ranks share the model. Pass all ranks' "
                "traces, or give the layout, as in --parallel tp=8."};
  }
  result.weights_on_half_the_ranks = WeightsOnHalfTheRanks(config, sharding.shard);
  for (const steps::StageSummary& stage : evidence.steps.stages) {
    if (stage.period == 0) continue;
    StageMeasurer measurer(config, sharding, evidence, stage);
    const StageFloor& floor = result.stages.emplace_back(measurer.Measure());
    if (!measurer.mismatch().empty()) return refuse(measurer.mismatch());
    const std::optional<Nanos> minimum = std::max(measurer.whole_floor(), floor.strict.time());
    if (minimum <= floor.step) continue;
    // If the file holds only a part of the step, its short time does not disprove the config.
    if (evidence.layers.reason.empty() || !evidence.layers.count) {
      if (const auto& gpu = evidence.roofline.gpu; gpu && HasGivenBandwidth(gpu)) {
        return {.config = config.path,
                .reason = fmt::format("There is no floor, because at {:.0f} GB/s a step of {} would take at least {}, "
                                      "and one in the trace takes {}. Check --bandwidth, and then --model-config.",
                                      gpu->memory_tb_per_s * 1e3, config.path, FormatDuration(*minimum),
                                      FormatDuration(floor.step)),
                .is_mismatch = true};
      }
      return refuse(fmt::format("a step of it{} would take at least {}, and one in the trace takes {}",
                                floor.size.empty() ? "" : " with " + floor.size, FormatDuration(*minimum),
                                FormatDuration(floor.step)));
    }
    result.stages.pop_back();
    result.reason = "The file lacks some of the step's kernels. Capture again.";
  }
  if (!evidence.roofline.gpu) {
    const auto computes = [](const steps::StageSummary& stage) { return stage.budget.compute() > 0; };
    result.reason = evidence.steps.on_host && std::ranges::any_of(evidence.steps.stages, computes)
                        ? "The model ran on a CPU, whose peak rates are not known, so only bytes and FLOP are given."
                        : "The GPU's peak rates are not known, so only bytes and FLOP are given. Pass its memory "
                          "bandwidth with --bandwidth, or add the GPU with --catalog.";
  }
  return result;
}

}  // namespace stepscope::floors
