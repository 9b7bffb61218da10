#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::observer {

// Writes the last /signals document to `chosen`. If that is empty, it makes a new file in the runtime folder, which
// keeps the newest twenty. Returns the path, or throws EnvironmentError.
std::filesystem::path SaveLastState(std::string_view document, const std::string& chosen);

// Returns the saved states in the runtime folder, oldest first.
std::vector<std::filesystem::path> SavedStates();

}  // namespace stepscope::observer
