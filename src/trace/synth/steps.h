// Imitates each engine's loop around the model: markers, input preparation, graphs, sampling and waiting.
#pragma once

#include <string>
#include <vector>

#include "trace/synth/program.h"

namespace stepscope::synth {

int TokensOf(const Options& options, const Step& step);

Program BuildStep(const Options& options, int rank, int step, bool named);

struct Capture {
  int size = 0;  // It counts requests, except in vLLM, where it counts tokens.
  std::string mode;
  int step = 0;  // The first step that replays the graph.
};
std::vector<Capture> CapturesOf(const Options& options);
Program BuildCapture(const Options& options, int rank, const Capture& capture);

}  // namespace stepscope::synth
