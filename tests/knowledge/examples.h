#pragma once

#include <toml++/toml.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/fusion/fusion.h"
#include "base/core/text.h"
#include "tests/support/paths.h"

namespace stepscope::test {

inline const catalog::Catalog& BuiltIn() {
  static const catalog::Catalog built_in = catalog::Catalog::Load();
  return built_in;
}

inline const toml::table& ExampleKernels() {
  static const toml::table kernels = toml::parse_file(SourcePath("tests/knowledge/kernels.toml").string());
  return kernels;
}

// "key", "key@Module" or "key#operator", with a key of kernels.toml. The facts refer to the word's text.
inline catalog::KernelFacts Example(std::string_view word) {
  const std::size_t mark = word.find_first_of("@#");
  for (const auto& [category, names] : ExampleKernels()) {
    const toml::node* name = names.as_table()->get(word.substr(0, mark));
    if (name == nullptr) continue;
    catalog::KernelFacts facts = {.name = name->as_string()->get()};
    facts.is_transfer = facts.name.starts_with("Mem");
    if (mark != word.npos) (word[mark] == '@' ? facts.module : facts.inner_operator) = word.substr(mark + 1);
    return facts;
  }
  throw std::logic_error("no example kernel " + std::string(word));
}

struct Runs {
  std::vector<catalog::KernelFacts> uses;
  std::vector<std::vector<fusion::Launch>> runs;
  std::string engine;
};

inline std::vector<fusion::Row> FindFusions(const catalog::Catalog& catalog, const Runs& all) {
  fusion::Input input{.engine = all.engine};
  input.uses.reserve(all.uses.size());
  for (const catalog::KernelFacts& facts : all.uses) input.uses.push_back({facts});
  for (const auto& run : all.runs) {
    for (const fusion::Launch& launch : run) {
      ++input.uses.at(launch.use).launches;
      input.uses[launch.use].total += launch.duration;
    }
  }
  fusion::FusionFinder finder(catalog, std::move(input));
  for (const auto& run : all.runs) finder.Add(run);
  return finder.Rows();
}

// One run, in which each word is a use of its own. Launches without a duration take 5 us.
inline Runs OneRun(std::string_view words, const std::vector<Nanos>& durations = {}) {
  Runs input = {.runs = {{}}, .engine = "sglang"};
  for (const std::string_view word : Split(words, ' ')) {
    if (word.empty()) continue;
    const auto use = static_cast<std::uint32_t>(input.uses.size());
    input.uses.push_back(Example(word));
    input.runs[0].push_back({use, use < durations.size() ? durations[use] : 5000});
  }
  return input;
}

inline const fusion::Row* FindRow(const std::vector<fusion::Row>& rows, std::string_view family, bool fused = false) {
  for (const fusion::Row& row : rows) {
    if (row.family == family && row.fused == fused) return &row;
  }
  return nullptr;
}

}  // namespace stepscope::test
