// A program lists what one rank's host does in one step, in order. It has durations, but no start times yet.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "trace/synth/options.h"
#include "trace/synth/topology.h"

namespace stepscope::synth {

enum class SpanKind { kFrame, kModule, kOperator, kRange };

struct Collective {
  std::string name;  // Empty for an engine's own kernel, which tells the profiler nothing.
  std::int64_t elements_in = 0, elements_out = 0;
  Group group;
  std::vector<int> members;  // The ranks that take part: the whole group, or a sender and a receiver.
};

struct Kernel {
  std::string name;
  Nanos duration = 0;           // For a collective, this is only the transfer.
  bool by_driver = false;       // It is launched through the driver API, as cuBLAS and Triton kernels are.
  std::int64_t copy_bytes = 0;  // Above 0 for a copy.
  std::shared_ptr<const Collective> collective;
};

enum class Action {
  kEnter,        // Opens a span on the host.
  kLeave,        // Closes the innermost.
  kWork,         // The host is busy.
  kCall,         // A runtime call that puts nothing on the device.
  kLaunch,       // Launches `kernel`.
  kCapture,      // Launches `kernel` into a graph that is being captured.
  kReplay,       // Launches the nodes that follow.
  kNode,         // `kernel` is a node of the latest replay.
  kFork,         // The side stream waits for the main one.
  kJoin,         // The main stream waits for the side one.
  kDrain,        // The host waits for the main stream.
  kAwaitEarlier  // The host waits for the previous step.
};

struct Instruction {
  Action action = Action::kWork;
  SpanKind span = SpanKind::kFrame;
  bool side_stream = false;
  bool in_forward = false;
  Nanos duration = 0;
  std::string name;
  std::string detail;  // An operator's shapes as JSON members, or what tells a module from others of its class.
  Kernel kernel;
};
using Program = std::vector<Instruction>;

// This is SplitMix64. The standard distributions will not do, since they differ between libraries.
std::uint64_t Mix(std::uint64_t value);

// One input of an operator.
struct Tensor {
  std::vector<std::int64_t> dims;
  const char* type = "c10::BFloat16";
};

// Builds a program, and applies the noise and the faults that change kernels.
class ProgramBuilder {
 public:
  enum class Mode { kEager, kReplay, kCapture };

  // Closes its spans when it goes out of scope.
  class [[nodiscard]] Scope {
   public:
    Scope(ProgramBuilder& builder, std::size_t depth) : builder_(builder), depth_(depth) {}
    Scope(const Scope&) = delete;
    ~Scope() { builder_.LeaveTo(depth_); }

   private:
    ProgramBuilder& builder_;
    std::size_t depth_;
  };

  // Without `named`, the program has only what its timing needs.
  ProgramBuilder(const Options& options, int rank, int step, bool named);

  // Empty names are skipped.
  Scope Frames(std::initializer_list<std::string> names);
  Scope Range(const std::string& name);
  // An `attribute` that starts with "/" names the same instance wherever it is called from.
  Scope Module(const std::string& class_name, const std::string& attribute, const std::string& forward_frame);
  Scope Operator(const std::string& name, const std::vector<Tensor>& inputs);

  void Work(Nanos duration);
  void Call(const std::string& name);
  void Append(Action action);
  void Launch(Kernel kernel);
  // Adds an operator that launches one kernel.
  void Run(const std::string& name, const std::vector<Tensor>& inputs, Kernel kernel);
  // Plants this rank's and step's host stalls that belong in `layer`, where -1 means outside the model.
  void AddHostStalls();

  Program Finish() { return std::move(program_); }

  const Options& options;
  const RankCoordinates place;
  const int step;
  Mode mode = Mode::kEager;
  int layer = -1;
  bool side_stream = false;
  bool in_forward = false;

 private:
  struct Open {
    SpanKind kind;
    std::string name;
    std::string path;  // The path of the innermost module.
    bool recorded;
  };

  void Enter(SpanKind kind, const std::string& name, std::string detail);
  void LeaveTo(std::size_t depth);
  bool Matches(const Regression& regression, const Kernel& kernel) const;
  double Jitter();

  const bool named_;
  std::uint64_t random_;
  double step_factor_ = 1;
  std::vector<Open> open_;
  Program program_;
};

inline bool Selects(int chosen, int index) { return chosen == kEvery || chosen == index; }

}  // namespace stepscope::synth
