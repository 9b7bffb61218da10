#pragma once

#include <dlfcn.h>

#include <string>

namespace stepscope::inject {

// Fills a table of functions from a loaded library.
class Symbols {
 public:
  // A null handle has no symbols here, although dlsym would take it to mean the whole process.
  explicit Symbols(void* handle) : handle_(handle) {}

  template <typename Function>
  void Optional(const char* name, Function*& function) const {
    function = handle_ != nullptr ? reinterpret_cast<Function*>(dlsym(handle_, name)) : nullptr;
  }
  template <typename Function>
  void Required(const char* name, Function*& function) {
    Optional(name, function);
    if (function == nullptr && missing_.empty()) missing_ = name;
  }
  // Returns the first required symbol that was not found.
  const std::string& missing() const { return missing_; }

 private:
  void* handle_;
  std::string missing_;
};

}  // namespace stepscope::inject
