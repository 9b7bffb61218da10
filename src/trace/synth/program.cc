#include "trace/synth/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/core/text.h"

namespace stepscope::synth {
namespace {

// Entering or leaving a span takes this long, so that no two spans share a boundary.
constexpr Nanos kSpanEdge = 60;
// On ROCm the cost of dispatching a graph's node shows inside its duration.
constexpr Nanos kMinRocmNodeTime = 4'300;

}  // namespace

std::uint64_t Mix(std::uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

ProgramBuilder::ProgramBuilder(const Options& options, int rank, int step, bool named)
    : options(options),
      place(CoordinatesOf(options, rank)),
      step(step),
      named_(named),
      random_(Mix(options.seed) + step) {
  // All ranks share a step's noise; otherwise each step would have a straggler of its own.
  step_factor_ = Jitter();
  random_ = Mix(random_ + rank);
  for (const Straggler& straggler : options.stragglers) step_factor_ *= straggler.rank == rank ? straggler.factor : 1;
  for (const Slow& slow : options.slow_steps) step_factor_ *= slow.index == step ? slow.factor : 1;
}

double ProgramBuilder::Jitter() {
  random_ = Mix(random_);
  return 1 + options.noise * (static_cast<double>(random_ >> 11) * 0x1p-52 - 1);
}

void ProgramBuilder::Enter(SpanKind kind, const std::string& name, std::string detail) {
  if (name.empty()) return;
  std::string path = open_.empty() ? "" : open_.back().path;
  if (kind == SpanKind::kModule) {
    path = detail.starts_with('/') ? detail : path + "." + detail;
    detail = path;
  }
  const bool recorded = mode != Mode::kReplay;
  open_.push_back({kind, name, std::move(path), recorded});
  if (!recorded) return;
  if (named_) program_.push_back({.action = Action::kEnter, .span = kind, .name = name, .detail = std::move(detail)});
  Work(kSpanEdge);
}

void ProgramBuilder::LeaveTo(std::size_t depth) {
  for (; open_.size() > depth; open_.pop_back()) {
    if (!open_.back().recorded) continue;
    Work(kSpanEdge);
    if (named_) program_.push_back({.action = Action::kLeave});
    Work(kSpanEdge);
  }
}

ProgramBuilder::Scope ProgramBuilder::Frames(std::initializer_list<std::string> names) {
  const std::size_t depth = open_.size();
  for (const std::string& name : names) Enter(SpanKind::kFrame, name, {});
  return {*this, depth};
}

ProgramBuilder::Scope ProgramBuilder::Range(const std::string& name) {
  const std::size_t depth = open_.size();
  Enter(SpanKind::kRange, name, {});
  return {*this, depth};
}

ProgramBuilder::Scope ProgramBuilder::Module(const std::string& class_name, const std::string& attribute,
                                             const std::string& forward_frame) {
  const std::size_t depth = open_.size();
  Enter(SpanKind::kModule, class_name, attribute);
  Enter(SpanKind::kFrame, "torch/nn/modules/module.py(1779): _call_impl", {});
  Enter(SpanKind::kFrame, forward_frame, {});
  return {*this, depth};
}

ProgramBuilder::Scope ProgramBuilder::Operator(const std::string& name, const std::vector<Tensor>& inputs) {
  const std::size_t depth = open_.size();
  std::string shapes;
  if (named_ && options.shapes && mode != Mode::kReplay) {
    std::vector<std::string> types, dims;
    for (const Tensor& input : inputs) {
      types.push_back(fmt::format("\"{}\"", input.type));
      dims.push_back(fmt::format("[{}]", fmt::join(input.dims, ", ")));
    }
    shapes = fmt::format(R"("Input type": [{}], "Input Dims": [{}], )", Join(types, ", "), Join(dims, ", "));
  }
  Enter(SpanKind::kOperator, name, std::move(shapes));
  return {*this, depth};
}

void ProgramBuilder::Work(Nanos duration) {
  if (mode == Mode::kReplay) return;
  if (program_.empty()) program_.emplace_back();
  // Every instruction ends with host time, which keeps programs short.
  program_.back().duration += duration;
}

void ProgramBuilder::Call(const std::string& name) {
  if (mode != Mode::kReplay) program_.push_back({.action = Action::kCall, .name = name});
}

void ProgramBuilder::Append(Action action) { program_.push_back({.action = action}); }

bool ProgramBuilder::Matches(const Regression& regression, const Kernel& kernel) const {
  for (std::size_t depth = open_.size(); depth-- > 0;) {
    const Open& span = open_[depth];
    const bool is_module = span.kind == SpanKind::kModule;
    if ((is_module || span.kind == SpanKind::kOperator) && Contains(span.name, regression.match)) return true;
    if (is_module) break;
  }
  return Contains(kernel.name, regression.match);
}

void ProgramBuilder::Launch(Kernel kernel) {
  double factor = Jitter();
  if (!kernel.collective) {
    factor *= step_factor_;
    for (const Slow& slow : options.slow_layers) factor *= slow.index == layer ? slow.factor : 1;
  }
  for (const Regression& regression : options.regressions) {
    if (!Matches(regression, kernel)) continue;
    factor *= regression.factor;
    if (!regression.new_name.empty()) kernel.name = regression.new_name;
  }
  kernel.duration = std::max<Nanos>(1, std::llround(static_cast<double>(kernel.duration) * factor));
  if (mode == Mode::kReplay && options.vendor == Vendor::kRocm) {
    kernel.duration = std::max(kernel.duration, kMinRocmNodeTime);
  }
  if (!named_) std::string().swap(kernel.name);
  const Action action = mode == Mode::kEager    ? Action::kLaunch
                        : mode == Mode::kReplay ? Action::kNode
                                                : Action::kCapture;
  program_.push_back(
      {.action = action, .side_stream = side_stream, .in_forward = in_forward, .kernel = std::move(kernel)});
}

void ProgramBuilder::Run(const std::string& name, const std::vector<Tensor>& inputs, Kernel kernel) {
  Work(options.host_per_launch);
  const Scope op = Operator(name, inputs);
  Launch(std::move(kernel));
}

void ProgramBuilder::AddHostStalls() {
  if (mode != Mode::kEager) return;
  for (const HostStall& stall : options.host_stalls) {
    if (!Selects(stall.rank, place.rank) || !Selects(stall.step, step) || stall.layer != layer) continue;
    const Scope frame = Frames({stall.function});
    Work(stall.duration);
  }
}

}  // namespace stepscope::synth
