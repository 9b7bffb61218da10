// The reader on a synthetic trace in memory, beside inflating alone. Rates are in bytes of JSON per second of CPU.
#include <benchmark/benchmark.h>

#include "base/io/byte_source.h"
#include "base/io/gzip.h"
#include "trace/kineto/reader.h"
#include "trace/synth/kineto.h"

namespace stepscope {
namespace {

std::string MakeTrace(bool one_line) {
  const synth::Options options{.one_line = one_line, .steps = synth::Steps(8, 8)};
  return synth::KinetoJson(options, 0, synth::Record(options, 0, {}));
}

const std::string& Pretty() {
  static const std::string kText = MakeTrace(false);
  return kText;
}

void Measure(benchmark::State& state, const std::string& bytes, int threads = 1) {
  kineto::ReadStatistics statistics;
  while (state.KeepRunning())
    benchmark::DoNotOptimize(kineto::ReadTraceBytes(bytes, {.threads = threads}, &statistics));
  state.SetBytesProcessed(state.iterations() * statistics.text_bytes);
  state.counters["slow_share"] = Share(statistics.slow_events, statistics.events);
}

void InflateOnly(benchmark::State& state) {
  const std::string bytes = io::Gzip(Pretty());
  std::string chunk(model::ReadOptions{}.chunk_bytes, '\0');
  while (state.KeepRunning()) {
    io::SourceState source_state;
    const auto source = io::Decode(io::OpenBytes(bytes, source_state), source_state);
    while (source->Read(chunk.data(), chunk.size()) == chunk.size()) benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * std::ssize(Pretty()));
}

void ReadGzipped(benchmark::State& state) { Measure(state, io::Gzip(Pretty()), static_cast<int>(state.range())); }
void ReadPlain(benchmark::State& state) { Measure(state, Pretty()); }
void ReadOneLine(benchmark::State& state) { Measure(state, MakeTrace(true)); }

// A stray quote in one name of a thousand.
void ReadDamaged(benchmark::State& state) {
  std::string text = Pretty();
  constexpr std::string_view kKey = R"(", "name": ")";
  int seen = 0;
  for (std::size_t at = 0; (at = text.find(kKey, at + 1)) != text.npos;) {
    if (++seen % 1000 == 0) text[at + kKey.size()] = '"';
  }
  Measure(state, text);
}

BENCHMARK(InflateOnly)->Unit(benchmark::kMillisecond);
BENCHMARK(ReadGzipped)->ArgName("threads")->Arg(1)->Arg(2)->MeasureProcessCPUTime()->Unit(benchmark::kMillisecond);
BENCHMARK(ReadPlain)->Unit(benchmark::kMillisecond);
BENCHMARK(ReadOneLine)->Unit(benchmark::kMillisecond);
BENCHMARK(ReadDamaged)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace stepscope
