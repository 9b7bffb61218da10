// Fuzzes the readers of a launch command's words and flags, of its configuration file, and of --mix.
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/core/error.h"
#include "base/core/text.h"
#include "serving/server/config_file.h"
#include "serving/server/flags.h"
#include "tests/serving/mix_properties.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepscope;
  const std::string text(data, data + size);
  server::Words words = server::ShellWords(text);
  try {
    for (const std::string& word : server::FlagsOfConfig(text, {.negated_switches = true})) words.push_back(word);
  } catch (const InputError&) {
    words.emplace_back("--unread");
  }
  const std::vector<server::FlagUse> uses = server::FlagsIn(words);
  for (const server::FlagUse& use : uses) server::FlagNumber(server::ValueOfFlag(uses, {use.flag()}).value_or(""));
  if (const std::string line = server::ShellLine(words); Printable(line) != line) std::abort();
  if (!test::BrokenMixProperty(text).empty()) std::abort();
  return 0;
}
