#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <list>

#include "base/endpoint/server.h"

namespace stepscope::endpoint {
namespace {

// One such reply is more than the kernel buffers, and two are more than the server keeps.
constexpr std::size_t kLargeReplyBytes = 12 << 20;
constexpr int kWaitSeconds = 60;

struct TestServer {
  explicit TestServer(std::chrono::seconds timeout) : server(listener, {.get = Get}, timeout) {}

  static Reply Get(const Request& request) {
    return {.body = std::string(request.path == "/large" ? kLargeReplyBytes : 1, 'x')};
  }

  const Listener listener = Listen("127.0.0.1", 0);
  const Server server;
};

class TestClient {
 public:
  TestClient(const TestServer& server, std::string_view request) {
    const timeval wait{.tv_sec = kWaitSeconds};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait);
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(server.listener.port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    send(socket_, request.data(), request.size(), MSG_NOSIGNAL);
  }
  ~TestClient() { close(socket_); }
  TestClient(const TestClient&) = delete;
  TestClient& operator=(const TestClient&) = delete;

  // Sends ten bytes a second and reads nothing. Returns whether the server closed the connection.
  bool TrickleUntilClosed() const {
    for (int i = 0; i < 10 * kWaitSeconds; ++i) {
      if (send(socket_, "x", 1, MSG_NOSIGNAL) < 0) return true;
      poll(nullptr, 0, 100);
    }
    return false;
  }

  bool AwaitReply() const {
    char first = 0;
    return recv(socket_, &first, 1, MSG_PEEK) == 1;
  }

  std::string ReadUntilClosed() const {
    std::string bytes;
    char buffer[1 << 16];
    ssize_t count = 0;
    while ((count = recv(socket_, buffer, sizeof buffer, 0)) > 0) bytes.append(buffer, count);
    EXPECT_FALSE(count < 0 && errno == EAGAIN) << "the connection is still open";
    return bytes;
  }

 private:
  const int socket_ = socket(AF_INET, SOCK_STREAM, 0);
};

TEST(EndpointServer, ClosesARequestThatTricklesInWhileNoOtherClientConnects) {
  const TestServer server(std::chrono::seconds(1));
  EXPECT_TRUE(TestClient(server, "GET / HTTP/1.1\r\nCookie: ").TrickleUntilClosed());
}

TEST(EndpointServer, ClosesAClientThatNeverReadsItsReply) {
  const TestServer server(std::chrono::seconds(1));
  EXPECT_TRUE(TestClient(server, "GET /large HTTP/1.0\r\n\r\n").TrickleUntilClosed());
}

TEST(EndpointServer, DropsTheOldestUnreadReplyToMakeRoom) {
  const TestServer server(std::chrono::hours(1));
  const TestClient stalled(server, "GET /large HTTP/1.0\r\n\r\n");
  ASSERT_TRUE(stalled.AwaitReply());
  EXPECT_GT(TestClient(server, "GET /large HTTP/1.0\r\n\r\n").ReadUntilClosed().size(), kLargeReplyBytes);
  EXPECT_LT(stalled.ReadUntilClosed().size(), kLargeReplyBytes);
}

TEST(EndpointServer, IdleClientsDisplaceEachOtherButNotAReplyOrANewClient) {
  const TestServer server(std::chrono::hours(1));
  const TestClient slow(server, "GET /large HTTP/1.0\r\n\r\n");
  ASSERT_TRUE(slow.AwaitReply());
  std::list<TestClient> idle;
  for (int i = 0; i < 100; ++i) idle.emplace_back(server, "");
  EXPECT_TRUE(TestClient(server, "GET / HTTP/1.0\r\n\r\n").ReadUntilClosed().ends_with("\r\n\r\nx"));
  for (; idle.size() > 32; idle.pop_front()) ASSERT_EQ(idle.front().ReadUntilClosed(), "");
  EXPECT_GT(slow.ReadUntilClosed().size(), kLargeReplyBytes);
}

}  // namespace
}  // namespace stepscope::endpoint
