// A second injected library, which saves CUPTI's buffers as they come, for use as fixtures.
//
// In $STEPSCOPE_RECORD_DIR it writes N.bin for each buffer, and index.txt with the lines
//   record BUFFER OFFSET KIND [KERNEL-NAME] | instantiated GRAPH-ID EXECUTABLE-ID | replayed ID
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "monitor/inject/cupti_library.h"
#include "monitor/snapshot/system.h"

namespace {

namespace cupti = stepscope::inject::cupti;

constexpr std::size_t kRecordedBufferBytes = 1 << 20;

struct Recorder {
  cupti::Functions call = stepscope::inject::LoadCupti("").call;
  std::string folder = std::getenv("STEPSCOPE_RECORD_DIR");
  std::FILE* index = std::fopen((folder + "/index.txt").c_str(), "w");
  std::atomic<int> buffers = 0;
}* recorder;

void LendBuffer(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  *buffer = new std::uint8_t[*size = kRecordedBufferBytes];
  *max_records = 0;
}

void SaveBuffer(void*, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t size) {
  const int number = recorder->buffers++;
  stepscope::snapshot::ReplaceFile(recorder->folder + "/" + std::to_string(number) + ".bin",
                                   {reinterpret_cast<char*>(buffer), size});
  for (cupti::Record* record = nullptr; recorder->call.get_next_record(buffer, size, &record) == cupti::kSuccess;) {
    const bool is_kernel = record->kind == cupti::Kind::kConcurrentKernel;
    const char* name = is_kernel ? reinterpret_cast<cupti::KernelRecord*>(record)->name : nullptr;
    std::fprintf(recorder->index, "record %d %td %u %s\n", number, reinterpret_cast<std::uint8_t*>(record) - buffer,
                 static_cast<unsigned>(record->kind), name != nullptr ? name : "");
    if (record->kind == cupti::Kind::kGraphTrace) {
      std::fprintf(recorder->index, "replayed %u\n", reinterpret_cast<cupti::GraphTraceRecord*>(record)->graph);
    }
  }
  delete[] buffer;
}

void SaveGraphIds(void*, std::uint32_t, std::uint32_t, const void* data) {
  const auto& graph = *static_cast<const cupti::GraphData*>(static_cast<const cupti::ResourceData*>(data)->descriptor);
  const cupti::Functions& call = recorder->call;
  std::uint32_t graph_id = 0;
  std::uint32_t executable_id = 0;
  if (call.get_graph_id != nullptr) call.get_graph_id(graph.graph, &graph_id);
  if (call.get_graph_executable_id != nullptr) call.get_graph_executable_id(graph.executable, &executable_id);
  std::fprintf(recorder->index, "instantiated %u %u\n", graph_id, executable_id);
}

}  // namespace

extern "C" int InitializeInjection() {
  if (recorder != nullptr) return 1;
  recorder = new Recorder;
  const cupti::Functions& call = recorder->call;
  void* subscriber = nullptr;
  if (call.subscribe == nullptr || call.subscribe(&subscriber, SaveGraphIds, nullptr) != cupti::kSuccess) return 1;
  call.enable_callback(1, subscriber, cupti::kResourceDomain, cupti::kGraphInstantiated);
  call.register_callbacks(LendBuffer, SaveBuffer);
  using enum cupti::Kind;
  for (const cupti::Kind kind : {kConcurrentKernel, kMemcpy, kPeerMemcpy, kMemset, kSynchronization, kGraphTrace}) {
    call.enable(kind);
  }
  std::atexit([] { recorder->call.flush_all(cupti::kFlushForced); });
  return 1;
}
