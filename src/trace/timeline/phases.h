#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trace/timeline/build.h"

// The phases of BuildTimeline(), in the order in which they run. Each fills some members of the timeline, and the
// source file named beside it explains the method. Thresholds whose comments give no reason are heuristics.
namespace stepscope::timeline {

// A step on the host's clock, before GPU events are assigned to it.
struct HostStep {
  Nanos prepare_start = 0;  // Launches from this time on belong to the step. It is never after `start`.
  Nanos start = 0, end = 0;
  engines::Load load;
};

// The launch time of a GPU event that was queued before the first recorded launch, or that is part of loading.
inline constexpr Nanos kBeforeRecording = INT64_MIN;

// gaps.cc: Returns the kernel and graph launches that have no GPU event, other than those made during graph capture.
std::vector<Row> FindLostLaunches(const Timeline& timeline);
// gaps.cc: Fills `clock_skew`, `gaps` and `syncs`.
void FindGaps(Timeline& timeline);
// recognise.cc: Sets `engine` and `engine_evidence`.
void RecogniseEngine(Timeline& timeline, const Hints& hints);
// host_steps.cc: Returns the steps that the host's ranges show, sorted and disjoint. Sets `step_source` and
// `step_caveat`.
std::vector<HostStep> FindHostSteps(Timeline& timeline);
// device_steps.cc: Returns when each of trace.gpu was launched. An event whose launch is missing gets the time of the
// previous event on its stream.
std::vector<Nanos> LaunchTimes(const model::Trace& trace);
// start_up.cc: Finds the loading that precedes `host_steps`, and keeps its events out of all steps by setting their
// launch times to kBeforeRecording.
void SetLoadingApart(Timeline& timeline, const std::vector<HostStep>& host_steps, std::vector<Nanos>& launch_times);
// device_steps.cc: Returns the steps that begin with the kernel that the user named. Sets `step_source`.
std::vector<HostStep> StepsFromKernel(Timeline& timeline, std::string_view name,
                                      const std::vector<Nanos>& launch_times);
// device_steps.cc: Infers steps from GPU events, for a trace whose host shows none. Sets `step_source`.
std::vector<HostStep> FindDeviceSteps(Timeline& timeline, const catalog::Catalog& catalog,
                                      const std::vector<Nanos>& launch_times);
// pass_steps.cc: Returns the steps that the forward passes in the kernel sequence make.
std::vector<HostStep> StepsFromPasses(Timeline& timeline, const catalog::Catalog& catalog,
                                      const std::vector<Nanos>& launch_times);
// device_steps.cc: Returns, for each of trace.calls, whether it replays a graph of the whole model.
std::vector<bool> WholeModelReplays(const Timeline& timeline);
// steps.cc: Fills `steps` with their loads and events, and sets `step` in each of `work`.
void BuildSteps(Timeline& timeline, const catalog::Catalog& catalog, std::vector<HostStep> host_steps,
                const std::vector<Nanos>& launch_times);
// infer_stages.cc: Sets each step's `replay`, and the stage of each step whose stage the host does not show.
void InferStages(Timeline& timeline, const catalog::Catalog& catalog, std::optional<Stage> hint);
// periods.cc: Adjusts each step's `start`, and sets its period and its idle times.
void MeasurePeriods(Timeline& timeline);
// start_up.cc: Sets `warms_up` in the first steps, and completes `start_up`.
void FindWarmUp(Timeline& timeline);
// host_work.cc: If the model ran on the CPU, fills `host_work`, `kernels` and each step's `busy` from the operators.
void FindHostWork(Timeline& timeline, const catalog::Catalog& catalog);
// mapping.cc: Finds sources in other traces for the events that have none of their own.
void MapSources(Timeline& timeline, const std::vector<const Reference*>& references);
// roles.cc: Fills `traits` and `roles`.
void AssignRoles(Timeline& timeline, const catalog::Catalog& catalog);
// roles.cc: Returns the role that a kernel's module implies, or kNone.
llm::Role RoleBySource(const Timeline& timeline, Row kernel, Row source, const catalog::Catalog& catalog);
// warnings.cc: Fills `warnings` with what the file lacks and which of its times are unreliable.
void AddWarnings(Timeline& timeline);

// Returns what each kernel's name and category say about its job.
std::vector<passes::KernelTraits> TraitsOfKernels(const Timeline& timeline, const catalog::Catalog& catalog);

}  // namespace stepscope::timeline
