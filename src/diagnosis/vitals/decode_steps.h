#pragma once

#include "diagnosis/deployment/server.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::vitals {

// Sets `decode_only` and `steps` of a sample from metrics, by comparing it with the sample before it. It also raises
// `running` to `busiest_running`, which may be more recent.
//
// The server only decoded if it took in no prompt, and its KV cache grew by no more than its output explains. The last
// test is needed because some engines count a prompt only when its last chunk is done. If also the same requests ran
// throughout, then each step gave each of them one token, or `accept_length` tokens, and that gives the step's time. A
// caller whose samples lack `accept_length` must drop `steps` for a server that speculates.
void InferDecodeSteps(const Sample& previous, const deployment::Limits& limits, Sample& sample);

}  // namespace stepscope::vitals
