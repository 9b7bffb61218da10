// Parses the options of `docker run` and similar commands, which say how to reach the server and which files it sees.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "serving/server/shell_words.h"

namespace stepscope::server {

// Returns the position of "run" in `docker run` or `podman container run`, or the end if no container is started.
Words::const_iterator FindContainerRun(const Words& words);

class ContainerRun {
 public:
  struct Option {
    std::string name, value;   // For example "-p" and "80:80", however they were joined.
    std::size_t value_at = 0;  // The index of the word that ends with the value.
  };
  struct Address {
    std::string host;  // Empty means every address of this machine.
    int port = 0;
  };

  // Returns nothing if the command starts no container.
  static std::optional<ContainerRun> Parse(const Words& words);

  // These return the indices of "run" and of the image in the command.
  std::size_t run() const { return run_; }
  std::size_t image() const { return image_; }
  // Returns every use of an option with one of these names.
  std::vector<Option> Options(const Words& names) const;

  bool uses_host_network() const;
  // Returns the address at which this machine reaches a TCP port of the container, if the command fixes one. With
  // `or_only_one`, it falls back on the only port that the command publishes.
  std::optional<Address> Published(int inner_port, bool or_only_one) const;
  // Returns this machine's path for a file in a mounted folder.
  std::optional<std::filesystem::path> HostPath(const std::filesystem::path& inner) const;

 private:
  std::size_t run_ = 0, image_ = 0;
  std::vector<Option> options_;
};

}  // namespace stepscope::server
