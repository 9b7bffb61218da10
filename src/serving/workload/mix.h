// A mixture of lengths, as --mix gives it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "serving/workload/options.h"

namespace stepscope::workload {

// Parses SHARE:IN:OUT,... The shares are fractions or percentages that add up to the whole, or else whole numbers that
// give a ratio. The result's shares add up to 1. Throws InputError.
Mix ParseMix(std::string_view text);

// Returns a value for --mix that is the same for every spelling and order of one mixture.
std::string FormatMix(Mix mix);
// Describes the lengths of random prompts, as in "90% with 32 tokens in and 8 out, 10% with 1200 in and 4 out".
std::string DescribeLengths(const DatasetOptions& options);

// Divides the prompts among the parts. Each count is less than one away from its exact share.
std::vector<int> CountPrompts(const Mix& mix, int prompts);

}  // namespace stepscope::workload
