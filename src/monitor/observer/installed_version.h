#pragma once

#include <string>
#include <vector>

namespace stepscope::observer {

// The version of a Python package in the environment of the program that a command runs, by the name of its metadata
// folder. Nothing is run. Empty where it is not known.
std::string InstalledVersion(const std::vector<std::string>& command, const std::string& package);

}  // namespace stepscope::observer
