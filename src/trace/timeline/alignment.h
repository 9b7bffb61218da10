#pragma once

#include <cstdint>
#include <vector>

#include "knowledge/catalog/category.h"
#include "trace/model/trace.h"

namespace stepscope::timeline {

// A kernel as far as alignment tells them apart. Equal numbers are equal names or labels.
struct Token {
  model::NameId name = model::NameId::kNone;
  model::NameId label = model::NameId::kNone;
  catalog::Category category = catalog::Category::kOther;
};

// GEMM and attention kernels change their names with the batch size, so a shared category is a match too.
// In rising order, and each one's number is what it adds to a match's score.
enum class Likeness : std::uint8_t { kNone, kCategory, kLabel, kName };
Likeness Compare(const Token& a, const Token& b);

// For each token of `sequence`, its place in `reference` or kNoRow. Order is kept, and the reference may run on
// before and after at no cost. Takes a byte and a few nanoseconds for each pair of tokens.
std::vector<model::Row> Align(const std::vector<Token>& sequence, const std::vector<Token>& reference);

}  // namespace stepscope::timeline
