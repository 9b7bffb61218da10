// Generates the log of a simulated SGLang that serves a model shaped like Qwen3-8B on one H100.
//
// Each user holds a conversation that grows with every turn, and pauses between turns. The scheduler admits requests in
// order while the KV cache has room for them, prefills one before it decodes again, and evicts the conversation that
// was used least recently. A step's time is linear in the tokens that it computes and reads. Every figure in the log
// follows from that, so they agree with each other. For 15 minutes all conversations fit in the cache. Then more users
// come, and each conversation is evicted before its next turn.
#pragma once

#include <cstdint>
#include <string>

namespace stepscope::synth {

// The same arguments give the same bytes on any machine. The first line begins "# stepscope_synthetic".
std::string ServerLog(std::uint64_t seed, double slower_percent);

}  // namespace stepscope::synth
