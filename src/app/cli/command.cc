#include "app/cli/command.h"

#include <algorithm>

namespace stepscope::cli {
namespace {

std::vector<Command>& Registry() {
  static std::vector<Command> commands;
  return commands;
}

}  // namespace

bool Register(Command command) {
  auto& commands = Registry();
  const auto later = [&](const Command& other) { return other.order > command.order; };
  const auto place = std::find_if(commands.begin(), commands.end(), later);
  commands.insert(place, std::move(command));
  return true;
}

const std::vector<Command>& Commands() { return Registry(); }

}  // namespace stepscope::cli
