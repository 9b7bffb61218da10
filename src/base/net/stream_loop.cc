#include "base/net/stream_loop.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>

#include "base/core/error.h"
#include "base/net/transfer.h"

namespace stepscope::net {
namespace {

using LoopClock = std::chrono::steady_clock;
constexpr std::size_t kMaxErrorBodyBytes = 1 << 16;

struct OpenStream {
  OpenStream(Request request, std::unique_ptr<StreamHandler> to)
      : transfer(std::move(request)), handler(std::move(to)) {}

  Transfer transfer;
  std::unique_ptr<StreamHandler> handler;
  int status = 0;
  bool is_complete = false;
  std::string error_body;
};

std::size_t DeliverBytes(char* data, std::size_t, std::size_t size, void* context) {
  auto& stream = *static_cast<OpenStream*>(context);
  if (stream.status == 0) stream.status = stream.transfer.Status();
  if (stream.status == 200) {
    stream.is_complete = !stream.handler->OnBytes({data, size});
    if (stream.is_complete) return 0;
  } else if (stream.error_body.size() < kMaxErrorBodyBytes) {
    stream.error_body.append(data, size);
  }
  return size;
}

// The typical soft limit of 1,024 descriptors is too low for a heavy load.
void AllowManyDescriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

struct StreamLoop::State {
  static int WatchSocket(CURL*, curl_socket_t socket, int what, void* context, void*) {
    const int epoll = static_cast<State*>(context)->epoll;
    epoll_event event{
        .events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) | ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
        .data = {.fd = socket}};
    if (what == CURL_POLL_REMOVE) {
      epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
    } else if (epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event) != 0) {
      epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
    }
    return 0;
  }

  static int SetTimer(CURLM*, long milliseconds, void* context) {
    auto& timer = static_cast<State*>(context)->timer;
    timer.reset();
    if (milliseconds >= 0) timer = LoopClock::now() + std::chrono::milliseconds(milliseconds);
    return 0;
  }

  void HandleEvent(curl_socket_t socket, int flags) {
    int running = 0;
    curl_multi_socket_action(multi, socket, flags, &running);
    if (static_cast<std::size_t>(running) == streams.size()) return;
    int queued = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi, &queued)) {
      const auto node = streams.extract(message->easy_handle);
      OpenStream& stream = *node.mapped();
      Response response = stream.transfer.Outcome(stream.is_complete ? CURLE_OK : message->data.result);
      response.body = std::move(stream.error_body);
      stream.handler->OnEnd(response);
      curl_multi_remove_handle(multi, stream.transfer.handle());
    }
  }

  CURLM* multi = nullptr;
  int epoll = -1;
  std::optional<LoopClock::time_point> timer;
  std::unordered_map<CURL*, std::unique_ptr<OpenStream>> streams;
};

StreamLoop::StreamLoop() : state_(std::make_unique<State>()) {
  InitialiseCurl();
  AllowManyDescriptors();
  state_->epoll = epoll_create1(EPOLL_CLOEXEC);
  if (state_->epoll < 0) throw EnvironmentError(std::string("cannot make an event loop: ") + std::strerror(errno));
  state_->multi = curl_multi_init();
  curl_multi_setopt(state_->multi, CURLMOPT_SOCKETFUNCTION, State::WatchSocket);
  curl_multi_setopt(state_->multi, CURLMOPT_SOCKETDATA, state_.get());
  curl_multi_setopt(state_->multi, CURLMOPT_TIMERFUNCTION, State::SetTimer);
  curl_multi_setopt(state_->multi, CURLMOPT_TIMERDATA, state_.get());
}

StreamLoop::~StreamLoop() {
  for (const auto& [handle, stream] : state_->streams) curl_multi_remove_handle(state_->multi, handle);
  state_->streams.clear();
  curl_multi_cleanup(state_->multi);
  close(state_->epoll);
}

void StreamLoop::Add(Request request, std::unique_ptr<StreamHandler> handler) {
  auto stream = std::make_unique<OpenStream>(std::move(request), std::move(handler));
  CURL* handle = stream->transfer.handle();
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, DeliverBytes);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, stream.get());
  // SGLang's client also opens a connection for each request, so our latencies are comparable with its own. It also
  // means that libcurl never sends a request twice.
  curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, 1L);
  curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, 1L);
  state_->streams.emplace(handle, std::move(stream));
  curl_multi_add_handle(state_->multi, handle);
}

bool StreamLoop::Poll(std::chrono::milliseconds timeout) {
  using std::chrono::milliseconds;
  if (state_->timer) {
    timeout = std::min(timeout, std::chrono::ceil<milliseconds>(*state_->timer - LoopClock::now()));
  }
  epoll_event events[256];
  const int count = epoll_wait(state_->epoll, events, std::size(events), std::max<int>(timeout.count(), 0));
  for (int i = 0; i < count; ++i) {
    const bool readable = (events[i].events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0;
    const bool writable = (events[i].events & EPOLLOUT) != 0;
    state_->HandleEvent(events[i].data.fd, (readable ? CURL_CSELECT_IN : 0) | (writable ? CURL_CSELECT_OUT : 0));
  }
  if (state_->timer && *state_->timer <= LoopClock::now()) {
    state_->timer.reset();
    state_->HandleEvent(CURL_SOCKET_TIMEOUT, 0);
  }
  return count > 0;
}

std::size_t StreamLoop::open_streams() const { return state_->streams.size(); }

}  // namespace stepscope::net
