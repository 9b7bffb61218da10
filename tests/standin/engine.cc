// A process that plays an engine on a GPU. Each argument is a command; with none, each line of standard input is.
//
//   stepscope run -- standin_engine "cuda 13" init "steps 500"
//
//   cuda MAJOR     load the stand-in driver and that CUPTI double, privately, as PyTorch loads the real ones
//   driver MAJOR   load the driver alone
//   rocm           load the rocprofiler-sdk double
//   load PATH      load any library privately
//   init           start the runtime, which loads the injected library
//   title TEXT     change the process title, as engines do for their ranks
//   say TEXT | sleep MS | exit STATUS | raise SIGNAL
//   fork COMMAND   run the command in a forked child, which then exits normally; wait for it
//   file-limit N   let no file grow past N bytes, which is how a full disk looks to a writer; -1 lifts the limit
//
// cuda/script.cc and rocm/sdk.cc list the commands that make records and faults.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <vector>

#include "tests/standin/line.h"

namespace stepscope::standin {
namespace {

class Engine {
 public:
  explicit Engine(char* title) : title_(title), title_size_(std::strlen(title)) {
    std::string program(4096, '\0');
    program.resize(std::max<ssize_t>(readlink("/proc/self/exe", program.data(), program.size()), 0));
    doubles_ = program.substr(0, program.rfind("/bin/")) + "/lib/standin/";
  }

  void Run(const std::string& text) {
    Line line(text);
    const std::string command = line.Word();
    if (command == "cuda" || command == "driver") {
      const std::string major = line.Word();
      Load(doubles_ + "cuda" + major + "/libcuda.so.1");
      if (command == "cuda") Load(doubles_ + "cuda" + major + "/libcupti.so." + major);
    } else if (command == "rocm") {
      Load(doubles_ + "rocm/librocprofiler-sdk.so.1");
    } else if (command == "load") {
      Load(line.Rest());
    } else if (command == "init" && driver_ != nullptr) {
      reinterpret_cast<int (*)(unsigned)>(dlsym(driver_, "cuInit"))(0);
    } else if (command == "title") {
      std::strncpy(title_, line.Rest().c_str(), title_size_);
    } else if (command == "say") {
      Say(line.Rest());
    } else if (command == "sleep") {
      usleep(static_cast<useconds_t>(line.Number() * 1000));
    } else if (command == "exit") {
      std::exit(static_cast<int>(line.Number()));
    } else if (command == "raise") {
      std::raise(static_cast<int>(line.Number()));
    } else if (command == "fork") {
      Fork(line.Rest());
    } else if (command == "file-limit") {
      const rlimit limit{static_cast<rlim_t>(line.Number()), RLIM_INFINITY};
      setrlimit(RLIMIT_FSIZE, &limit);
    } else if (!command.empty() && (command_ == nullptr || !command_(text.c_str()))) {
      Forbid("unknown command: " + text);
    }
  }

 private:
  void Load(const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) Forbid(dlerror());
    if (void* command = dlsym(library, "StandinCommand")) command_ = reinterpret_cast<decltype(command_)>(command);
    if (dlsym(library, "cuInit") != nullptr) driver_ = library;
  }

  void Fork(const std::string& command) {
    const pid_t child = fork();
    if (child == 0) {
      close(STDIN_FILENO);  // So that leaving does not move the parent's place in the script.
      Run(command);
      std::exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    Say("child " + std::to_string(status));
  }

  char* title_;
  std::size_t title_size_;
  std::string doubles_;
  void* driver_ = nullptr;
  decltype(&StandinCommand) command_ = nullptr;
};

}  // namespace
}  // namespace stepscope::standin

// GCC 12's ASan misreads a loaded library's thread-local block that lies 16 bytes into a page, as if it had an old
// glibc's header, and its leak check then crashes.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "intercept_tls_get_addr=0"; }

int main(int count, char** arguments) {
  stepscope::standin::Engine engine(arguments[0]);
  for (const std::string& command : std::vector<std::string>(arguments + 1, arguments + count)) engine.Run(command);
  for (std::string line; count == 1 && std::getline(std::cin, line);) engine.Run(line);
}
