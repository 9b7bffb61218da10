#include "base/core/resources.h"

#include <stdexcept>
#include <string>

namespace stepscope {

std::vector<Resource> FindResources(std::string_view prefix, std::string_view suffix) {
  std::vector<Resource> found;
  for (const Resource& resource : AllResources()) {
    if (resource.path.starts_with(prefix) && resource.path.ends_with(suffix)) found.push_back(resource);
  }
  return found;
}

std::string_view ResourceContent(std::string_view path) {
  for (const Resource& resource : AllResources()) {
    if (resource.path == path) return resource.content;
  }
  throw std::logic_error("no embedded resource " + std::string(path));
}

}  // namespace stepscope
