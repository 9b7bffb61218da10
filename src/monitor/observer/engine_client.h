#pragma once

#include <atomic>
#include <string>

#include "monitor/observer/probes.h"

namespace stepscope::observer {

// Gives the probes their access to the real engine. It must outlive what it returns, which any thread may call.
class EngineClient {
 public:
  EngineClient(const EngineAddresses& addresses, int pid) : addresses_(addresses), pid_(pid) {}

  Fetch MakeFetch(std::string api_key = "");
  SystemView MakeSystemView();

 private:
  std::string WithActualPort(const std::string& url);

  const EngineAddresses& addresses_;
  const int pid_;
  std::atomic<int> port_ = 0;  // This is 0 until the engine has been seen on one of two default ports.
};

}  // namespace stepscope::observer
