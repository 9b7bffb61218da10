#include "diagnosis/logs/fact_reader.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/text.h"
#include "diagnosis/deployment/limits.h"
#include "diagnosis/deployment/main_settings.h"
#include "knowledge/engines/startup_traits.h"

namespace stepscope::logs {
namespace {

using deployment::Server;
using testing::ElementsAre;
using testing::Pair;

struct StartLine {
  int second = 0;  // 0 for a line without a time.
  std::string process, body;
};

FactReader ReadFacts(const std::vector<StartLine>& lines) {
  FactReader reader;
  for (const StartLine& line : lines) {
    EXPECT_FALSE(reader.BeginsNewStart(line.body)) << line.body;
    reader.Add(line.body, line.process, line.second * kSecond);
  }
  return reader;
}

// These three give a description as text, so that one comparison shows all of it.
std::string LimitsText(const deployment::Limits& limits) {
  return DumpJson(Json::array({OrNull(limits.max_running), OrNull(limits.kv_tokens), OrNull(limits.prefill_tokens),
                               OrNull(limits.context), OrNull(limits.max_graph_batch), limits.schedulers}),
                  -1);
}

std::string MillisecondsText(const Server& server) {
  std::string text = server.startup.total ? std::to_string(*server.startup.total / kMillisecond) : "unknown";
  for (const auto& [part, time] : server.startup.parts) text += ' ' + part + '=' + std::to_string(time / kMillisecond);
  return text;
}

std::string MebibytesText(const Server& server) {
  std::vector<std::string> parts;
  parts.reserve(server.memory.size());
  for (const auto& [part, bytes] : server.memory) parts.push_back(part + '=' + std::to_string(bytes >> 20));
  return Join(parts, " ");
}

const std::string kSglangArguments =
    "server_args=ServerArgs(model_path='org/m', kv_cache_dtype='auto', tp_size=2, dp_size=1, "
    "speculative_algorithm='EAGLE', speculative_num_draft_tokens=4, disaggregation_mode='null')";

TEST(FactReader, AddsADraftModelToItsTargetAndTakesTheSlowestRank) {
  const Server server =
      ReadFacts(
          {
              {1, "", kSglangArguments},
              {10, "TP0", "Load weight begin. avail mem=80.00 GB"},
              {10, "TP1", "Load weight begin. avail mem=80.00 GB"},
              {20, "TP0", "Load weight end. elapsed=10.50 s, type=M, avail mem=60.00 GB, mem usage=20.00 GB."},
              {22, "TP1", "Load weight end. elapsed=12.25 s, type=M, avail mem=59.00 GB, mem usage=21.00 GB."},
              {23, "TP0", "Mamba Cache is allocated. conv_state size: 0.25GB, ssm_state size: 1.00GB "},
              {23, "TP0",
               "KV Cache is allocated. dtype: torch.float8_e5m2, #tokens: 9, K size: 8.00 GB, V size: 4.00 GB"},
              {24, "TP0", "Capture target verify CUDA graph begin. backend=full, avail mem=46.00 GB"},
              {25, "TP0", "Running FlashInfer autotune with cache: /c"},
              {28, "TP0", "FlashInfer autotune completed."},
              {34, "TP0",
               "Capture target verify CUDA graph end. bs=[1, 8, 16], elapsed=10.00 s, mem usage=2.00 GB, avail "
               "mem=44.00 GB."},
              {36, "TP1", "Load weight end. elapsed=1.00 s, type=D, avail mem=42.00 GB, mem usage=1.00 GB."},
              {36, "TP0", "Load weight end. elapsed=1.00 s, type=D, avail mem=43.00 GB, mem usage=1.00 GB."},
              {37, "TP0", "KV Cache is allocated. #tokens: 9, KV size: 1.00 GB"},
              {39, "TP0", "Capture draft cuda graph end. Time elapsed: 2.00 s. avail mem=41.50 GB. mem usage=0.50 GB."},
              {40, "TP0",
               "max_total_num_tokens=9000, chunked_prefill_size=2048, max_prefill_tokens=16384, "
               "max_running_requests=48, context_len=4096, available_gpu_mem=41.00 GB"},
              {41, "", "INFO:     Application startup complete."},
              {45, "", "The server is fired up and ready to roll!"},
              {90, "TP0", "Using configuration from /c/E=8,N=64,device_name=NVIDIA_H100_80GB_HBM3.json for MoE layer."},
              {99, "TP0", "Load weight end. elapsed=9.00 s, type=M, avail mem=1.00 GB, mem usage=9.00 GB."},
          })
          .server();
  EXPECT_EQ(server.engine->id, "sglang");
  EXPECT_EQ(server.model, "org/m");
  EXPECT_EQ(server.role, deployment::ServerRole::kUnified);
  EXPECT_EQ(server.gpu, "NVIDIA H100 80GB HBM3");
  EXPECT_EQ(server.settings.Setting("speculation"), "EAGLE");
  EXPECT_EQ(LimitsText(server.limits), "[48,9000,2048,4096,64,1]");
  EXPECT_EQ(MillisecondsText(server), "44000 weights=13250 graphs=9000 autotune=3000 warmup=4000 not_logged=14750");
  EXPECT_EQ(MebibytesText(server), "weights=21504 kv_cache=13312 state_cache=1280 graphs=2560 free=41984");
  EXPECT_THAT(deployment::MainSettings(server),
              ElementsAre(Pair("tp_size", "2"), Pair("kv_cache_dtype", "float8_e5m2"),
                          Pair("speculative_algorithm", "EAGLE"), Pair("speculative_num_draft_tokens", "4")));
}

TEST(FactReader, ReadsAnOldSglangFromTimesAndFreeMemoryAndGivesACutLogNoTotal) {
  const Server server =
      ReadFacts({{5, "TP0", "Init torch distributed begin."},
                 {6, "TP0", "Load weight begin. avail mem=78.00 GB"},
                 {16, "TP0", "Load weight end. type=M, dtype=torch.float16, avail mem=63.00 GB"},
                 {17, "TP0", "Memory pool end. avail mem=8.00 GB"},
                 {22, "TP0", "Capture cuda graph end. Time elapsed: 4.50 s"},
                 {23, "TP0",
                  "max_total_num_tokens=500, max_prefill_tokens=16384, max_running_requests=2049, context_len=8192"},
                 {25, "", "The server is fired up and ready to roll!"}})
          .server();
  EXPECT_EQ(server.role, std::nullopt);
  EXPECT_EQ(LimitsText(server.limits), "[2049,500,null,8192,null,1]");
  EXPECT_EQ(MillisecondsText(server), "unknown weights=10000 graphs=4500");
  EXPECT_EQ(MebibytesText(server), "weights=15360 kv_cache=56320 free=8192");
}

TEST(FactReader, CountsVllmsNestedTimesOnce) {
  const std::string config =
      "Initializing a V1 LLM engine (v0.30.0) with config: model='org/m', max_seq_len=4096, data_parallel_size=1, "
      "device_config=cuda, compilation_config={'cudagraph_mode': <Mode.FULL: 2>, 'max_cudagraph_capture_size': 256}";
  const Server server =
      ReadFacts(
          {
              {1, "API", " ▄▄ ▄█ █     █     █ ▀▄▀ █  version 0.30.0"},
              {1, "API", "non-default args: {'model': 'org/m', 'data_parallel_size': 2, 'max_num_seqs': 32}"},
              {2, "API", "Chunked prefill is enabled with max_num_batched_tokens=8192."},
              {5, "DP0", config},
              {5, "DP1", config},
              {6, "DP1", "Chunked prefill is enabled with max_num_batched_tokens=2048."},
              {16, "DP0", "Time spent downloading weights for org/m: 10.000000 seconds"},
              {20, "DP0", "Loading weights took 4.00 seconds"},
              {21, "DP0", "Model loading took 15.0 GiB memory and 15.500000 seconds"},
              {41, "DP0", "torch.compile took 18.00 s in total"},
              {44, "DP0", "[eagle_head] torch.compile took 2.00 s in total"},
              {45, "DP0", "Available KV cache memory: 50.0 GiB"},
              {45, "DP0",
               "GPU KV cache size: 1,024,000 tokens, Maximum concurrency for 4,096 tokens per request: 250.00x"},
              {52, "DP0", "Graph capturing finished in 6 secs, took 0.50 GiB"},
              {52, "DP0",
               "Free memory on device (78.0/79.0 GiB) on startup. Actual usage is 15.25 GiB for consumed memory "
               "(weights + non-torch), 2.0 GiB for peak activation, and 0.5 GiB for CUDAGraph memory."},
              {53, "DP0", "init engine (profile, create kv cache, warmup model) took 31.00 s (compilation: 20.00 s)"},
              {56, "API", "Starting vLLM server on http://0.0.0.0:8000"},
          })
          .server();
  EXPECT_EQ(server.version, "0.30.0");
  EXPECT_EQ(LimitsText(server.limits), "[32,1024000,8192,4096,256,2]");
  EXPECT_EQ(MillisecondsText(server),
            "55000 download=10000 weights=5500 compile=20000 graphs=6000 kv_cache_and_warmup=5000 not_logged=8500");
  EXPECT_EQ(MebibytesText(server), "weights=15360 kv_cache=51200 graphs=512 activations=2048 other=256");
}

TEST(FactReader, DoesNotCountOneRanksWaitForAnother) {
  const FactReader reader =
      ReadFacts({{1, "", "vLLM API server version 0.10.0"},
                 {20, "DP0", "Model loading took 1.0 GiB and 10.0 seconds"},
                 {110, "DP1", "Model loading took 1.0 GiB and 100.0 seconds"},
                 {120, "DP0", "init engine (profile, create kv cache, warmup model) took 100.00 seconds"},
                 {121, "", "Starting vLLM API server 0 on http://0.0.0.0:8000"}});
  EXPECT_EQ(MillisecondsText(reader.server()), "120000 weights=100000 kv_cache_and_warmup=11000 not_logged=9000");
}

TEST(FactReader, ReadsVllmsV0EngineAndCorrectsAnImpossibleCacheSize) {
  const Server server =
      ReadFacts(
          {{1, "", "vLLM API server version 0.8.5"},
           {1, "", "args: Namespace(model_tag='m', gpu_memory_utilization=0.9, max_num_seqs=None, block_size=None)"},
           {2, "",
            "Initializing a V0 LLM engine (v0.8.5) with config: model='m', enforce_eager=True,  device_config=cuda, "},
           {8, "",
            "model weights take 12.50GiB; non_torch_memory takes 0.25GiB; PyTorch activation peak memory takes "
            "2.00GiB; the rest of the memory reserved for KV Cache is 56.00GiB."},
           {9, "", "# cuda blocks: 7000, # CPU blocks: 512"},
           {9, "", "Maximum concurrency for 8192 tokens per request: 13.67x"}})
          .server();
  EXPECT_EQ(LimitsText(server.limits), "[null,112000,null,8192,0,1]");
  EXPECT_EQ(MebibytesText(server), "weights=12800 kv_cache=57344 activations=2048 other=256");

  const FactReader hybrid = ReadFacts(
      {{1, "", "GPU KV cache size: 1,000 tokens"}, {1, "", "Maximum concurrency for 8,000 tokens per request: 7.50x"}});
  EXPECT_EQ(hybrid.server().limits.kv_tokens, 60'000);
}

TEST(FactReader, ReadsOldAndNewLlama) {
  const Server old =
      ReadFacts({{0, "", "build: 5000 (abc1234) with cc 12 for x86_64-linux-gnu"},
                 {0, "", "srv    load_model: loading model 'm.gguf'"},
                 {0, "", "llama_model_load_from_file_impl: using device CUDA0 (NVIDIA L4) - 22000 MiB free"},
                 {0, "", "load_tensors:   CPU_Mapped model buffer size =   300.00 MiB"},
                 {0, "", "load_tensors:        CUDA0 model buffer size =  4000.00 MiB"},
                 {0, "", "llama_context: n_ctx         = 8192"},
                 {0, "", "llama_context: n_batch       = 2048"},
                 {0, "", "llama_kv_cache:      CUDA0 KV buffer size =  1024.00 MiB"},
                 {0, "", "srv          init: initializing slots, n_slots = 2"},
                 {0, "", "slot         init: id  0 | task -1 | new slot n_ctx_slot = 4096"},
                 {0, "", "main: server is listening on http://127.0.0.1:8080 - starting the main loop"}})
          .server();
  EXPECT_EQ(old.version + ' ' + old.model + ' ' + old.gpu, "5000 m.gguf NVIDIA L4");
  EXPECT_EQ(LimitsText(old.limits), "[2,8192,2048,4096,null,1]");
  EXPECT_EQ(MillisecondsText(old), "unknown");
  EXPECT_EQ(MebibytesText(old), "weights=4000 kv_cache=1024");

  const Server current =
      ReadFacts({{1, "", "log_info: verbosity = 3 (adjust with the `-lv N` CLI arg)"},
                 {1, "", "  - CPU     : AMD EPYC (24102 MiB, 24102 MiB free)"},
                 {2, "", "srv    load_model: loading model 'm.gguf'"},
                 {7, "", "cmn  common_init_: warming up the model with an empty run - please wait"},
                 {9, "", "srv    load_model: initializing, n_slots = 4, n_ctx_slot = 4096, kv_unified = 'true'"},
                 {9, "", "srv  llama_server: listening on http://127.0.0.1:8080"}})
          .server();
  EXPECT_TRUE(current.on_cpu);
  EXPECT_EQ(LimitsText(current.limits), "[4,4096,null,4096,null,1]");
  EXPECT_EQ(MillisecondsText(current), "8000 weights=5000 warmup=2000 not_logged=1000");
}

TEST(FactReader, ReadsTheOtherEngines) {
  const Server trtllm =
      ReadFacts(
          {{1, "", "[TensorRT-LLM] TensorRT LLM version: 1.2.0"},
           {0, "", "[TensorRT-LLM] TensorRT LLM version: 1.2.0"},
           {2, "RANK 0", "Use 3.00 GB for model weights."},
           {2, "RANK 1", "Use 3.00 GB for model weights."},
           {0, "", "Model init total -- 20.00s"},
           {0, "", "Model init total -- 21.00s"},
           {0, "", "[MemUsageChange] Allocated 0.50 GiB for max tokens in paged KV cache (8224)."},
           {0, "", "[MemUsageChange] Allocated 6.00 GiB for max tokens in paged KV cache (86720)."},
           {30, "", "max_seq_len=4096, max_num_requests=64, max_num_tokens=8192, max_batch_size=64"},
           {31, "", "model='org/m' tokenizer=None tensor_parallel_size=2 enable_attention_dp=True backend='pytorch'"},
           {0, "", "INFO:     Application startup complete."}})
          .server();
  EXPECT_EQ(trtllm.engine->id + ' ' + trtllm.model, "trtllm org/m");
  EXPECT_EQ(LimitsText(trtllm.limits), "[64,86720,8192,4096,null,2]");
  EXPECT_EQ(MillisecondsText(trtllm), "30000 weights=21000 not_logged=9000");
  EXPECT_EQ(MebibytesText(trtllm), "weights=3072 kv_cache=6144");

  const Server tokenspeed =
      ReadFacts({{1, "", "server_args=ServerArgs(model='org/m', max_model_len=4096, enforce_eager=True)"},
                 {2, "", "Load weight begin. avail mem=70.00 GB"},
                 {9, "", "Load weight end. type=M, dtype=torch.bfloat16, avail mem=60.00 GB"},
                 {9, "",
                  "Scheduler config: num_device_pages=9 max_scheduled_tokens=8192 decode_input_tokens=1 "
                  "max_batch_size=80 (global max_num_seqs=160, dp_size=2)"},
                 {11, "", "ts serve ready on http://127.0.0.1:8000"}})
          .server();
  EXPECT_EQ(tokenspeed.engine->id, "tokenspeed");
  EXPECT_EQ(LimitsText(tokenspeed.limits), "[80,null,8192,4096,0,2]");
  EXPECT_EQ(MillisecondsText(tokenspeed), "10000 weights=7000 not_logged=3000");

  const FactReader flashrec =
      ReadFacts({{1, "", "ModelEngine ready: layers=2 hidden=64 tokens=65536 kv_dtype=torch.half"},
                 {2, "", "CUDA graph ready: captured=[50, 800] lm_head=True k=2 expand=False"}});
  EXPECT_EQ(LimitsText(flashrec.server().limits), "[null,65536,null,null,800,1]");
}

TEST(FactReader, TellsANewStartFromARepeatedLine) {
  FactReader sglang = ReadFacts({{1, "", kSglangArguments}, {1, "", kSglangArguments}});
  sglang.Add("Traceback (most recent call last):", "", 0);
  EXPECT_TRUE(sglang.BeginsNewStart(kSglangArguments));

  const std::string engine = "Initializing a V1 LLM engine (v0.9.0) with config: model='m', ";
  FactReader vllm = ReadFacts({{1, "DP0", engine}, {1, "DP1", engine}});
  EXPECT_FALSE(vllm.started());
  EXPECT_TRUE(vllm.BeginsNewStart("vLLM API server version 0.9.0"));
  EXPECT_TRUE(vllm.BeginsNewStart(kSglangArguments));
  vllm.NoteCrash();
  EXPECT_TRUE(vllm.BeginsNewStart(engine));
}

TEST(FactReader, KeepsNoKeyPromptOrTemplate) {
  const std::string line =
      "non-default args: {'model': 'https://me:SECRET1@host/m', 'api_key': ['SECRET2'], 'hf_token': 'SECRET3', "
      "'chat_template': 'SECRET4', 'x': Config(password='SECRET5', steps=[{'system_prompt': 'SECRET6'}], size=2), "
      "'loader': '{\"aws_secret_access_key\": \"SECRET7\"}', 'launch_command': 'serve --api-key SECRET8', "
      "'y': '{% if a %}SECRET9{% endif %}', 'z': <Client api_key='SECRET10'>, 'max_num_batched_tokens': 64}";
  for (std::size_t length = line.size(); length > 20; length -= 3) {
    const Server server = ReadFacts({{1, "", line.substr(0, length)}}).server();
    ASSERT_THAT(server.model + DumpJson(server.settings.values), testing::Not(testing::HasSubstr("SECRET")));
    // A cut line may have lost the setting that gives the server a role.
    EXPECT_EQ(server.role.has_value(), length == line.size());
  }
  EXPECT_EQ(ReadFacts({{1, "", line}}).server().settings.Value("x.size"), "2");
}

TEST(LimitsFromSettings, TakesFlagsAndInfoRoutesAndGuessesNoDefault) {
  const auto limits = [](const char* engine, const char* info) {
    return LimitsText(
        LimitsFromSettings(*engines::FindEngine(engine), deployment::DescribeServer(Json::parse(info)).settings));
  };
  EXPECT_EQ(limits("vllm", "{}"), "[null,null,null,null,null,1]");
  EXPECT_EQ(limits("vllm", R"({"vllm_config": {"scheduler_config": {"max_num_seqs": 8}, "model_config":
      {"enforce_eager": true}, "device_config": {"device": "cpu"}}})"),
            "[8,null,null,null,null,1]");
  EXPECT_EQ(limits("sglang", R"({"max_running_requests": 64, "dp_size": 8, "enable_dp_attention": true,
      "chunked_prefill_size": -1})"),
            "[8,null,null,null,null,8]");
  EXPECT_EQ(limits("sglang", R"({"max_running_requests": 64, "dp_size": 8, "attn_dp_size": 1})"),
            "[64,null,null,null,null,8]");
  EXPECT_EQ(limits("llama", R"({"total_slots": 4, "default_generation_settings": {"n_ctx": 512}})"),
            "[4,null,null,512,null,1]");
}

TEST(StartupTraits, EveryPatternCompiles) {
  for (const engines::Engine& engine : engines::AllEngines()) {
    for (const Pattern& pattern : engine.startup.main_settings) EXPECT_EQ(pattern.Error(), "");
    for (const engines::StartupLine& line : engine.startup.lines)
      EXPECT_EQ(line.pattern.Error() + line.unless.Error() + line.keeps.Error(), "") << line.keyword;
  }
}

}  // namespace
}  // namespace stepscope::logs
