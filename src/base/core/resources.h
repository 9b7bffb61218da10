#pragma once

#include <string_view>
#include <vector>

namespace stepscope {

// A file from the project's resources/ folder, compiled into the program.
struct Resource {
  std::string_view path;  // Relative to resources/.
  std::string_view content;
};

// Returns them sorted by path. cmake/Embed.cmake generates the definition.
const std::vector<Resource>& AllResources();

std::vector<Resource> FindResources(std::string_view prefix, std::string_view suffix = {});

// Throws std::logic_error if there is no such resource, because that is our bug and not the user's.
std::string_view ResourceContent(std::string_view path);

}  // namespace stepscope
