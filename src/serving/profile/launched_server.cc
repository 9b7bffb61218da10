#include "serving/profile/launched_server.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/core/text.h"

namespace stepscope::profile {
namespace {

// A dying server drops its connections before it exits. One that has logged a fatal error may first dump its stacks.
constexpr double kExitWaitS = 1;
constexpr double kFatalExitWaitS = 10;
constexpr std::size_t kTailLines = 15;

// Only the user may read the log, because an engine may log its requests.
std::ofstream OpenPrivately(const std::filesystem::path& path) {
  std::ofstream file(path);
  chmod(path.c_str(), S_IRUSR | S_IWUSR);
  return file;
}

}  // namespace

LaunchedServer::LaunchedServer(const os::Command& command, std::chrono::milliseconds grace,
                               const std::filesystem::path& log, secrets::Redactor redactor, os::StopOrder order)
    : command_(command),
      grace_(grace),
      order_(order),
      log_path_(log),
      redactor_(std::move(redactor)),
      port_checker_(command.words) {
  Start();
}

void LaunchedServer::Start() {
  child_.emplace(command_, grace_, order_);
  log_ = OpenPrivately(log_path_);
  reader_ = console::ConsoleReader(redactor_, [this](std::string_view line) { log_ << line; });
  stopped_ = has_exited_ = false;
  copier_ = std::thread([this] { CopyOutput(); });
}

void LaunchedServer::CopyOutput() {
  for (pollfd output{.fd = child_->output(), .events = POLLIN};;) {
    // A process that could not be killed keeps the pipe open.
    const bool was_stopped = stopped_;
    if (poll(&output, 1, 100) <= 0) {
      if (was_stopped) break;
      continue;
    }
    char buffer[1 << 16];
    const ssize_t count = read(output.fd, buffer, sizeof buffer);
    if (count <= 0) break;
    const std::lock_guard lock(mutex_);
    reader_.Feed(console::Stream::kStderr, {buffer, static_cast<std::size_t>(count)}, Now());
    log_.flush();
  }
  const std::lock_guard lock(mutex_);
  reader_.Finish(Now());
  log_.flush();
}

server::Server::Watch LaunchedServer::Watch() {
  const auto last_line = [this] {
    const std::lock_guard lock(mutex_);
    return Shorten(Trim(reader_.LastLines(1)), 200);
  };
  return {.has_ended = [this] { return Ending().has_value(); }, .last_output = last_line};
}

void LaunchedServer::WaitUntilReady(server::Server& server, std::vector<std::string> optional_flags) {
  for (;;) {
    try {
      server.WaitUntilReady();
      break;
    } catch (const EnvironmentError&) {
      // Another program on the port would explain a refused key or a failure to bind.
      RequireOwnPort(server.address());
      const std::vector<std::string> refused = TakeRefused(optional_flags);
      if (refused.empty()) throw;
      server.progress().Note(fmt::format("this release refuses {}, which we had added; launching it again without that",
                                         Join(refused, " and ")));
      for (const std::string& flag : refused) std::erase(command_.words, flag);
      Start();
    }
  }
  RequireOwnPort(server.address());
}

std::vector<std::string> LaunchedServer::TakeRefused(std::vector<std::string>& flags) {
  if (flags.empty() || !Ending()) return {};
  has_exited_ = true;
  if (!Stop()) return {};  // Its output is whole only now.
  const std::string last = reader_.LastLines(kTailLines);
  // A usage message names every flag, whichever was wrong.
  const auto is_named = [&](const std::string& flag) {
    return std::ranges::any_of(Split(last, '\n'), [&](std::string_view line) {
      return (Contains(line, "error") || Contains(line, "Error")) && Contains(line, flag);
    });
  };
  std::vector<std::string> refused;
  std::ranges::copy_if(flags, std::back_inserter(refused), is_named);
  std::erase_if(flags, is_named);
  return refused;
}

void LaunchedServer::RequireOwnPort(const net::Url& address) {
  if (!stopped_) port_checker_.Check(address, child_->Processes());
}

bool LaunchedServer::HasLoggedFatalError() {
  const std::lock_guard lock(mutex_);
  const auto cause = reader_.RootCause();
  return cause && cause->role != console::ErrorRole::kOrdinary;
}

std::string LaunchedServer::RootCause() {
  const std::lock_guard lock(mutex_);
  reader_.Finish(Now());
  const auto cause = reader_.RootCause();
  return cause ? console::Describe(*cause, kTailLines) : "";
}

bool LaunchedServer::Stop() {
  if (stopped_) return all_gone_;
  all_gone_ = child_->Stop();
  stopped_ = true;
  copier_.join();
  return all_gone_;
}

std::string LaunchedServer::StopAfter(const Error& error) {
  // In these cases neither the server's exit nor its log explains the failure.
  if ((stopped_ && !has_exited_) || dynamic_cast<const PortConflictError*>(&error) != nullptr) {
    Stop();
    return error.what();
  }
  const os::Stopwatch waiting;
  while (!Ending() && waiting.Seconds() < (HasLoggedFatalError() ? kFatalExitWaitS : kExitWaitS))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const std::optional<std::string> ending = Ending();
  // Read the log of a living server first, because our SIGTERM makes it log errors that explain nothing.
  std::string cause = ending ? "" : RootCause();
  Stop();
  if (!ending) return error.what() + (cause.empty() ? "" : "\nIts log says:\n" + cause);
  cause = RootCause();
  if (!cause.empty()) return fmt::format("the server {}. The root cause, from its log:\n{}", *ending, cause);
  const std::string last(Trim(reader_.LastLines(kTailLines)));
  return fmt::format("the server {}{}", *ending,
                     last.empty() ? " and printed nothing. Try its command alone." : ". Its last lines:\n" + last);
}

}  // namespace stepscope::profile
