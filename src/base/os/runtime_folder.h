#pragma once

#include <filesystem>

namespace stepscope::os {

// Returns the folder where this user's `run` processes register: $STEPSCOPE_RUNTIME_DIR, or else /tmp/stepscope-UID.
// The path is fixed because a service and a login shell seldom agree on TMPDIR or XDG_RUNTIME_DIR.
std::filesystem::path RuntimeFolder();

// Returns whether the path is a real folder that this user owns and that no other user can write to.
bool IsPrivateFolder(const std::filesystem::path& folder);

// Creates the folder if necessary. Throws EnvironmentError if it is not private.
void MakePrivateFolder(const std::filesystem::path& folder);

}  // namespace stepscope::os
