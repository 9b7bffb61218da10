#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/warning.h"
#include "diagnosis/servers/evidence.h"

namespace stepscope::logs {

// The servers of one log. Starts in one container are one server if their settings are the same.
class ServerList {
 public:
  static constexpr std::size_t kMaxServers = 32;
  static constexpr std::size_t kMaxRequests = 150'000;  // Of all servers together, which bounds the memory.

  struct Entry {
    servers::Evidence evidence;
    std::string container;
    bool has_all_settings = false;  // It became ready, so it logged all that it would.
    bool in_use = false;            // A start is still being read into it.
    std::int64_t dropped_requests = 0;
  };

  // Returns the entry for a start, and makes `server` its description. If there are too many, the one that was used
  // longest ago is dropped.
  Entry& Open(std::string_view container, deployment::Server server, bool has_all_settings);
  // If there are too many requests, drops the earliest of the server that has most.
  void LimitRequests();
  // Returns the servers in the order of their latest starts, with names that begin with `name`.
  std::vector<servers::Evidence> Take(const std::string& name, Warnings& warnings);

 private:
  std::list<Entry> entries_;
  std::int64_t dropped_ = 0;
};

}  // namespace stepscope::logs
