#pragma once

#include <filesystem>

namespace stepscope::os {

// Where this user's wrappers can be found: $STEPSCOPE_RUNTIME_DIR, else /tmp/stepscope-UID. The place is fixed because
// a service and a login shell seldom agree on TMPDIR or XDG_RUNTIME_DIR.
std::filesystem::path RuntimeFolder();

// Whether it is a folder, not a link, that is this user's and that no other can write to.
bool IsPrivateFolder(const std::filesystem::path& folder);

// Makes it if need be. Throws EnvironmentError where it is not private.
void MakePrivateFolder(const std::filesystem::path& folder);

}  // namespace stepscope::os
