#include "monitor/observer/activity.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <set>
#include <string>
#include <string_view>

#include "base/os/kernel_files.h"

namespace stepscope::observer {
namespace {

constexpr std::uint32_t kEstablishedState = 1;

// Reads a T from the start of the bytes. Fields that lie beyond them, such as those that an old kernel lacks, stay 0.
template <typename T>
T StructAt(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

// Skips `length` bytes and the padding that netlink adds to reach a multiple of four.
std::string_view After(std::string_view bytes, std::size_t length) {
  return bytes.substr(std::min((length + 3) / 4 * 4, bytes.size()));
}

// Returns the local ports of this process's sockets, in network byte order.
std::set<std::uint16_t> OwnPorts() {
  std::set<std::uint16_t> ports;
  for (const int descriptor : os::ListIds("/proc/self/fd")) {
    sockaddr_in6 address{};  // Both families keep the port in the same place.
    socklen_t size = sizeof address;
    const bool named = getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0;
    if (named && (address.sin6_family == AF_INET || address.sin6_family == AF_INET6)) ports.insert(address.sin6_port);
  }
  return ports;
}

void AddConnection(std::string_view attributes, std::vector<Connection>& out) {
  for (auto header = StructAt<rtattr>(attributes); header.rta_len >= sizeof header;
       header = StructAt<rtattr>(attributes = After(attributes, header.rta_len))) {
    if (header.rta_type != INET_DIAG_INFO) continue;
    const auto info = StructAt<tcp_info>(After(attributes.substr(0, header.rta_len), sizeof header));
    const bool client_was_last = info.tcpi_bytes_acked == 0 || info.tcpi_last_data_recv < info.tcpi_last_data_sent;
    out.push_back({info.tcpi_bytes_received > 0 && client_was_last,
                   std::min(info.tcpi_last_data_recv, info.tcpi_last_data_sent) * kMillisecond});
  }
}

void ReadFamily(int kernel, std::uint8_t family, std::uint16_t port, std::vector<Connection>& out) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 filter;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0};
  request.filter.sdiag_family = family;
  request.filter.sdiag_protocol = IPPROTO_TCP;
  request.filter.idiag_ext = 1 << (INET_DIAG_INFO - 1);
  request.filter.idiag_states = 1 << kEstablishedState;
  request.filter.id.idiag_sport = port;
  std::set<std::uint16_t> ours = OwnPorts();
  if (send(kernel, &request, sizeof request, 0) < 0) return;
  ours.merge(OwnPorts());  // Another thread may have connected meanwhile.
  std::string buffer(32 << 10, '\0');
  for (ssize_t count = 0; (count = recv(kernel, buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
    std::string_view rest(buffer.data(), static_cast<std::size_t>(count));
    for (auto header = StructAt<nlmsghdr>(rest); header.nlmsg_len >= sizeof header;
         header = StructAt<nlmsghdr>(rest = After(rest, header.nlmsg_len))) {
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return;  // This is the end of the list, or an error.
      const std::string_view body = After(rest.substr(0, header.nlmsg_len), sizeof header);
      const auto entry = StructAt<inet_diag_msg>(body);
      if (entry.id.idiag_sport == port && !ours.contains(entry.id.idiag_dport))
        AddConnection(After(body, sizeof entry), out);
    }
  }
}

}  // namespace

std::vector<Connection> ReadConnections(int port) {
  std::vector<Connection> connections;
  const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) return connections;
  for (const int family : {AF_INET, AF_INET6})
    ReadFamily(kernel, static_cast<std::uint8_t>(family), htons(static_cast<std::uint16_t>(port)), connections);
  close(kernel);
  return connections;
}

}  // namespace stepscope::observer
