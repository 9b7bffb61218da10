// The commands of the CUPTI double. START and END are times as Line::Time reads them; kinds are CUPTI's numbers.
//
// Work:
//   kernel DEVICE START END [NAME]          without a name, the pointer is null
//   copy DEVICE START END KIND BYTES        kind 10, between GPUs, has a record of its own
//   memset DEVICE START END KIND BYTES | sync START END TYPE
//   node GRAPH kernel|library-kernel GRID NAME | node GRAPH child GRAPH | node GRAPH type NUMBER
//   instantiate GRAPH | destroy GRAPH       its executable lives on
//   launch GRAPH [DEVICE], then its work, then `end`
//   steps COUNT        decode steps in real time, 100 a second: a replay, a sampling kernel, a copy and a wait
//   flood COUNT NAMES NAME-BYTES STREAMS [INLINE]
//                      kernels as fast as they are taken; prints the CPU nanoseconds spent making them. With INLINE
//                      1 this thread delivers the buffers, in place of the worker
// Faults:
//   fail FUNCTION RESULT | version NUMBER | padding BYTES | ids graph|executable | stall 1|0 | drop COUNT | hoard COUNT
//   unknown KIND | unfinished | unload | foreign-buffer | fatal | at-exit COMMAND | kineto start old|new | kineto stop
// Questions:
//   flush | enabled | referee PATH-OF-THE-REAL-CUPTI | refereed
#include <dlfcn.h>

#include <functional>
#include <optional>
#include <vector>

#include "tests/standin/cuda/double.h"
#include "tests/standin/cuda/graph.h"

namespace stepscope::standin {
namespace {

struct Script {
  std::map<std::int64_t, CUgraph_st> graphs;
  bool records_carry_executable_id = true;
  std::uint32_t launched_id = 0;
  std::optional<GraphTrace> replay;  // Gathers a launch's work while whole graphs are traced.
  std::map<std::string, const char*> names;
  std::deque<std::string> name_slots;  // `unload` hands these out again, as a reloaded module's names may be.
  std::uint64_t flood_time = 0;
  std::string at_exit;

  CUgraph Graph(std::int64_t number) {
    graphs[number].number = static_cast<unsigned>(number);
    return &graphs[number];
  }
  const char* Name(const std::string& text) {
    const auto [name, is_new] = names.try_emplace(text);
    if (is_new) {
      if (name_slots.size() < names.size()) name_slots.emplace_back();
      name->second = (name_slots[names.size() - 1] = text).c_str();
    }
    return text.empty() ? nullptr : name->second;
  }
};
Script& script = *new Script;

template <typename Change>
auto Locked(Change change) {
  const std::lock_guard lock(TheDouble().mutex);
  TheDouble().changed.notify_all();
  return change(TheDouble());
}

// cupti_activity.h: while graphs are traced whole, their kernels, copies and memsets give no records.
template <typename Record>
void Work(CUpti_ActivityKind kind, Line& line, const std::function<void(Record&)>& fill) {
  Record record{};
  record.kind = kind;
  record.deviceId = line.Number();
  record.start = Stamp(line.Time());
  record.end = Stamp(line.Time());
  record.graphId = script.launched_id;
  fill(record);
  if (!script.replay) return Emit(&record, sizeof record);
  GraphTrace& replay = *script.replay;
  if (replay.start == 0 || record.start < replay.start) replay.start = record.start;
  if (record.end > replay.end) replay.end = record.end;
}

void Copy(Line& line) {
  Line ahead = line;
  for (int word = 0; word < 3; ++word) ahead.Word();
  const auto fill = [&](auto& copy) {
    copy.copyKind = line.Number();
    copy.bytes = line.Number();
  };
  if (ahead.Number() == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
    return Work<PeerMemcpy>(CUPTI_ACTIVITY_KIND_MEMCPY2, line, fill);
  Work<Memcpy>(CUPTI_ACTIVITY_KIND_MEMCPY, line, fill);
}

void Sync(Line& line) {
  Synchronization record{.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION};
  record.start = Stamp(line.Time());
  record.end = Stamp(line.Time());
  record.type = static_cast<CUpti_ActivitySynchronizationType>(line.Number());
  Emit(&record, sizeof record);
}

void AddNode(Line& line) {
  CUgraphNode_st& node = script.Graph(line.Number())->nodes.emplace_back();
  const std::string what = line.Word();
  if (what == "child") {
    node = {.type = CU_GRAPH_NODE_TYPE_GRAPH, .child = script.Graph(line.Number())};
  } else if (what == "type") {
    node.type = static_cast<CUgraphNodeType>(line.Number());
  } else {
    node.grid = line.Number();
    node.name = line.Rest();
    node.from_library = what == "library-kernel";
  }
}

void Announce(CUpti_CallbackId event, CUgraph graph) {
  CUpti_GraphData data{.graph = graph, .graphExec = reinterpret_cast<CUgraphExec>(graph)};
  const CUpti_ResourceData resource{.resourceDescriptor = &data};
  Notify(CUPTI_CB_DOMAIN_RESOURCE, event, &resource);
}

// CUPTI's guide: graph tracing must be on before a graph is instantiated.
void Instantiate(Line& line) {
  CUgraph graph = script.Graph(line.Number());
  graph->traced_whole = Locked([](Double& cupti) { return cupti.traces_whole_graphs; });
  graph->in_callback = [] { return in_callback; };
  Announce(CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED, graph);
  graph->in_use = true;
}

void Destroy(Line& line) { Announce(CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING, script.Graph(line.Number())); }

void Launch(Line& line) {
  CUgraph graph = script.Graph(line.Number());
  script.launched_id = graph->number * 2 + (script.records_carry_executable_id ? 1 : 0);
  if (!graph->traced_whole) return;
  script.replay = {.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE};
  script.replay->deviceId = line.Number();
  script.replay->graphId = script.launched_id;
}

void EndLaunch(Line&) {
  if (script.replay) Emit(&*script.replay, sizeof(GraphTrace));
  script.replay.reset();
  script.launched_id = 0;
}

void Steps(Line& line) {
  const std::string gemm = "nvjet_tst_128x8_64x12_4x1_v_bz_TNT";
  const std::string norm = "_ZN4vllm15rms_norm_kernelIN3c108BFloat16EEEvPT_PKS3_S6_fii";
  if (!script.graphs.contains(1000)) {
    for (const std::string& name : {gemm, norm}) StandinCommand(("node 1000 kernel 8 " + name).c_str());
    StandinCommand("instantiate 1000");
    StandinCommand("destroy 1000");
  }
  for (std::int64_t left = line.Number(); left > 0; --left) {
    const std::int64_t start = ClockNs();
    usleep(10'000);
    const auto span = [&](int from_us, int to_us) {
      return " @" + std::to_string(start + from_us * 1000L) + " @" + std::to_string(start + to_us * 1000L) + " ";
    };
    for (const std::string& command :
         {std::string("launch 1000"), "kernel 0" + span(0, 6000) + gemm, "kernel 0" + span(6000, 7000) + norm,
          std::string("end"), "kernel 0" + span(7100, 7600) + "_ZN10flashinfer8sampling22SamplingFromProbKernelEPfPi",
          "copy 0" + span(7600, 7610) + "2 256", "sync" + span(100, 7620) + "3"}) {
      StandinCommand(command.c_str());
    }
  }
}

// Each stream's records come in runs of 64, as from a device buffer, so with several they are out of order.
void Flood(Line& line) {
  const std::int64_t cpu_before = ClockNs(CLOCK_THREAD_CPUTIME_ID);
  const std::int64_t count = line.Number();
  std::vector<const char*> names(line.Number());
  const std::size_t name_bytes = line.Number();
  const std::int64_t streams = line.Number();
  const bool delivers = line.Number() != 0;
  std::int64_t delivering_ns = 0;
  for (std::size_t i = 0; i < names.size(); ++i)
    names[i] = script.Name(std::string(name_bytes, 'k') + std::to_string(i));

  if (script.flood_time == 0) script.flood_time = ScriptOrigin();
  Kernel record{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t run = i / 64;
    record.start = script.flood_time + ((run / streams * 64 + i % 64) * streams + run % streams) * 3000;
    record.end = record.start + 2000;
    record.name = names[i * 7919 % names.size()];
    Emit(&record, sizeof record);
    if (delivers && i % 512 == 511) {
      delivering_ns -= ClockNs(CLOCK_THREAD_CPUTIME_ID);
      Drain(false);
      delivering_ns += ClockNs(CLOCK_THREAD_CPUTIME_ID);
    }
  }
  script.flood_time += (count + 64 * streams) * 3000;
  Say(std::to_string(ClockNs(CLOCK_THREAD_CPUTIME_ID) - cpu_before - delivering_ns));
}

void Hoard(Line& line) {
  for (std::int64_t left = line.Number(); left > 0; --left) {
    Buffer buffer;
    Locked([&](Double& cupti) { cupti.requested(&buffer.bytes, &buffer.size, &buffer.used); });
  }
}

// On the stack, so that freeing or reusing it cannot go unnoticed.
void ForeignBuffer(Line&) {
  Kernel record{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
  record.end = (record.start = ScriptOrigin()) + 1000;
  Deliver({reinterpret_cast<std::uint8_t*>(&record), sizeof record, sizeof record});
}

// cupti_callbacks.h: CUPTI has finalised itself by the time it reports this.
void Fatal(Line&) {
  Locked([](Double& cupti) {
    cupti.enabled.clear();
    cupti.shut_down = true;
  });
#if CUPTI_API_VERSION >= 22
  CUpti_StateData state{};
  state.notification = {CUPTI_ERROR_HARDWARE, "the device was lost"};
  Notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
#endif
}

void Referee(Line& line) {
  void* real = dlopen(line.Rest().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (real == nullptr) Forbid(dlerror());
  TheDouble().referee =
      reinterpret_cast<decltype(&cuptiActivityGetNextRecord)>(dlsym(real, "cuptiActivityGetNextRecord"));
}

void SayEnabled(Line&) {
  Locked([](Double& cupti) {
    std::string text = cupti.subscriber != nullptr ? "subscribed" : "free";
    for (const int kind : cupti.enabled) text += " " + std::to_string(kind);
    Say(text);
  });
}

const auto& commands = *new std::map<std::string, void (*)(Line&)>{
    {"kernel",
     [](Line& line) {
       Work<Kernel>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, line, [&](Kernel& k) { k.name = script.Name(line.Rest()); });
     }},
    {"memset",
     [](Line& line) {
       Work<Memset>(CUPTI_ACTIVITY_KIND_MEMSET, line, [&](Memset& fill) {
         fill.memoryKind = line.Number();
         fill.bytes = line.Number();
       });
     }},
    {"copy", Copy},
    {"sync", Sync},
    {"node", AddNode},
    {"instantiate", Instantiate},
    {"destroy", Destroy},
    {"launch", Launch},
    {"end", EndLaunch},
    {"steps", Steps},
    {"flood", Flood},
    {"fail",
     [](Line& line) {
       const std::string function = line.Word();
       Locked([&](Double& cupti) { cupti.failures[function] = static_cast<CUptiResult>(line.Number()); });
     }},
    {"version", [](Line& line) { Locked([&](Double& cupti) { cupti.version = line.Number(); }); }},
    {"padding", [](Line& line) { TheDouble().padding = line.Number(); }},
    {"ids", [](Line& line) { script.records_carry_executable_id = line.Word() == "executable"; }},
    {"stall", [](Line& line) { Locked([&](Double& cupti) { cupti.flush_stalls = line.Number() != 0; }); }},
    {"drop", [](Line& line) { Locked([&](Double& cupti) { cupti.dropped += line.Number(); }); }},
    {"hoard", Hoard},
    {"unknown",
     [](Line& line) {
       const std::int64_t record[3] = {line.Number(), -1, -1};
       Emit(record, sizeof record, true);
     }},
    {"unfinished", [](Line&) { Locked([](Double& cupti) { cupti.current.unfinished = true; }); }},
    {"unload",
     [](Line&) {
       Drain(true);
       script.names.clear();
     }},
    {"foreign-buffer", ForeignBuffer},
    {"fatal", Fatal},
    {"at-exit",
     [](Line& line) {
       script.at_exit = line.Rest();
       std::atexit([] {
         StandinCommand(script.at_exit.c_str());
         Drain(true);
       });
     }},
    {"kineto", PlayKineto},
    {"flush", [](Line&) { Drain(true); }},
    {"enabled", SayEnabled},
    {"referee", Referee},
    {"refereed", [](Line&) { Say(std::to_string(TheDouble().refereed)); }},
};

}  // namespace
}  // namespace stepscope::standin

bool StandinCommand(const char* text) {
  using namespace stepscope::standin;
  Line line(text);
  const auto command = commands.find(line.Word());
  if (command != commands.end()) command->second(line);
  return command != commands.end();
}
