#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"

namespace stepscope::top {

// The series of a /signals document, by name.
class SignalsIndex {
 public:
  struct FrameSum {
    std::string name, label, category;
    double value = 0, samples = 0;
  };

  explicit SignalsIndex(const Json& signals);

  std::vector<const Json*> Named(const std::string& name) const;
  // Added up over the series of that name whose tag `tag` is `value`; over all of them where `tag` is null.
  std::optional<double> Stat(const std::string& name, const char* stat, const char* tag = nullptr,
                             std::string_view value = {}) const;
  // A profile's frames, added up in the same way.
  std::vector<FrameSum> Frames(const std::string& name, const char* tag = nullptr, std::string_view value = {}) const;

 private:
  std::multimap<std::string, const Json*> series_;
};

}  // namespace stepscope::top
