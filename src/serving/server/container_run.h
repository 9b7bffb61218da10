// The options of `docker run` and its like, which say how the server inside is reached and what it can see.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "serving/server/shell_words.h"

namespace stepscope::server {

// The place of "run" in `docker run` or `podman container run`; the end where the words start no container.
Words::const_iterator FindContainerRun(const Words& words);

class ContainerRun {
 public:
  struct Option {
    std::string name, value;   // "-p" and "80:80", however they were joined.
    std::size_t value_at = 0;  // The index of the word that ends with the value.
  };
  struct Address {
    std::string host;  // Empty for all of this machine's.
    int port = 0;
  };

  // Nothing where the words start no container.
  static std::optional<ContainerRun> In(const Words& words);

  // Indices into the words.
  std::size_t run() const { return run_; }
  std::size_t image() const { return image_; }
  // Every use of the option with one of these names.
  std::vector<Option> Options(const Words& names) const;

  bool uses_host_network() const;
  // Where this machine reaches a TCP port of the container. Nothing where the line fixes no such place. With
  // `or_only_one`, the only port that the line publishes stands in for one that it does not.
  std::optional<Address> Published(int inner_port, bool or_only_one) const;
  // This machine's name for a file in a mounted folder.
  std::optional<std::filesystem::path> HostPath(const std::filesystem::path& inner) const;

 private:
  std::size_t run_ = 0, image_ = 0;
  std::vector<Option> options_;
};

}  // namespace stepscope::server
