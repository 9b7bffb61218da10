#include "serving/handover/lease_server.h"

#include <fmt/format.h>
#include <poll.h>

#include <cstring>
#include <vector>

#include "base/core/error.h"
#include "serving/handover/protocol.h"

namespace stepscope::handover {

LeaseServer::LeaseServer(int engine_pid, int engine_port, Switch change, const std::filesystem::path& folder,
                         const char* ending)
    : change_(std::move(change)), path_(folder / fmt::format("{}-{}{}", engine_pid, engine_port, ending)) {
  os::MakePrivateFolder(folder);
  unlink(path_.c_str());
  listener_ = OpenSocket(path_, bind);
  if (listener_ < 0) {
    throw EnvironmentError(fmt::format("cannot listen on {}: {}. Set STEPSCOPE_RUNTIME_DIR to another folder.",
                                       path_.string(), strerror(errno)));
  }
  listen(listener_, 8);
  thread_ = std::thread([this] { Serve(); });
}

LeaseServer::~LeaseServer() {
  unlink(path_.c_str());
  shutdown(listener_, SHUT_RDWR);  // Wakes the thread.
  thread_.join();
  close(listener_);
}

void LeaseServer::Serve() {
  std::vector<pollfd> sockets = {{listener_, POLLIN}};
  std::string answer;
  while ((sockets[0].revents & POLLHUP) == 0) {
    if (poll(sockets.data(), sockets.size(), -1) <= 0) continue;
    // Clients send nothing, so a readable socket means that its client has disconnected.
    for (std::size_t i = sockets.size() - 1; i > 0; --i) {
      if (sockets[i].revents == 0) continue;
      if (sockets.size() == 2) change_(false);
      close(sockets[i].fd);
      sockets.erase(sockets.begin() + static_cast<std::ptrdiff_t>(i));
    }
    const int holder = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (holder < 0) continue;
    if (sockets.size() == 1) answer = change_(true) + "\n";
    send(holder, answer.data(), answer.size(), MSG_NOSIGNAL);
    sockets.push_back({holder, POLLIN});
  }
  for (std::size_t i = 1; i < sockets.size(); ++i) close(sockets[i].fd);
}

}  // namespace stepscope::handover
