#pragma once

#include <string_view>
#include <vector>

namespace stepscope {

// A file from the project's resources/ folder, compiled into the program.
struct Resource {
  std::string_view path;  // Relative to resources/.
  std::string_view content;
};

// In order of path. Defined in a file that cmake/Embed.cmake writes.
const std::vector<Resource>& AllResources();

std::vector<Resource> FindResources(std::string_view prefix, std::string_view suffix = {});

// Throws std::logic_error where there is none: that is our bug, not the user's.
std::string_view ResourceContent(std::string_view path);

}  // namespace stepscope
