// A keeper process stands between us and the server. It holds one end of a pipe, and stops the
// server's group when the other end closes, which the kernel does for us if we are killed.
#include "replay/studies/sweep/server_process.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.hpp"

namespace reprise {
namespace {

constexpr int kKeeperTickMs = 20;
constexpr int kTicksBeforeKill = 30'000 / kKeeperTickMs;
constexpr int kCannotStart = 127;

int shell_status(int raw) { return WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw); }

RunError system_failure(const std::string& what) {
  return {"cannot " + what + ": " + std::strerror(errno),
          "Check the limits and the output folder."};
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> lines;
  for (char** line = environ; *line != nullptr; ++line) {
    if (!variables.contains({*line, std::strcspn(*line, "=")})) lines.emplace_back(*line);
  }
  for (const auto& [name, value] : variables)
    lines.push_back(std::string{name}.append("=").append(value));
  return lines;
}

void handle_stop_signals(sighandler_t handler) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) std::signal(number, handler);
}

// These two run after a fork of a program with threads, so they must not allocate.
[[noreturn]] void become_server(char* const* arguments, char** variables, const char* folder) {
  setpgid(0, 0);
  handle_stop_signals(SIG_DFL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  environ = variables;
  if (chdir(folder) == 0) execvp(arguments[0], arguments);
  for (const char* text : {"cannot run ", static_cast<const char*>(arguments[0]), ": ",
                           strerrordesc_np(errno), "\n"}) {
    if (write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
  }
  _exit(kCannotStart);
}

// The lifeline is its standard input.
[[noreturn]] void keep_server(pid_t server) {
  setpgid(server, server);
  int status = -1;
  const auto reap = [&] {
    int raw = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &raw, WNOHANG)) > 0;) {
      if (ended == server) status = shell_status(raw);
    }
  };
  for (pollfd lifeline{STDIN_FILENO, POLLIN, 0};
       status < 0 && poll(&lifeline, 1, kKeeperTickMs) <= 0;)
    reap();
  kill(-server, SIGTERM);
  for (int tick = 0; tick < 2 * kTicksBeforeKill && kill(-server, 0) == 0; ++tick) {
    if (tick == kTicksBeforeKill) kill(-server, SIGKILL);
    poll(nullptr, 0, kKeeperTickMs);
    reap();
  }
  _exit(status);
}

}  // namespace

ServerProcess::ServerProcess(const ServerCommand& command, const Path& log) {
  std::vector<std::string> words = command.arguments;
  std::vector<std::string> lines = environment_with(command.variables);
  const std::vector<char*> arguments = c_strings(words);
  std::vector<char*> variables = c_strings(lines);
  const int output = open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (output < 0) throw system_failure("write " + log.string());
  std::fflush(nullptr);  // Or the child holds a copy of what is not yet printed.
  int ends[2] = {-1, -1};
  if (pipe2(ends, O_CLOEXEC) == 0) keeper_ = fork();
  if (keeper_ == 0) {
    setsid();
    handle_stop_signals(SIG_IGN);
    prctl(PR_SET_CHILD_SUBREAPER, 1);  // Else the server's orphans could linger as zombies.
    dup2(ends[0], STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    const pid_t server = fork();
    if (server == 0) become_server(arguments.data(), variables.data(), command.folder.c_str());
    if (server < 0) _exit(kCannotStart);
    keep_server(server);
  }
  const int reason = errno;
  close(output);
  close(ends[0]);
  lifeline_ = ends[1];
  if (keeper_ > 0) return;
  close(lifeline_);
  errno = reason;
  throw system_failure("start a process");
}

ServerProcess::~ServerProcess() {
  close(lifeline_);
  while (!status_ && waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<int> ServerProcess::exit_status() {
  int raw = 0;
  if (!status_ && waitpid(keeper_, &raw, WNOHANG) == keeper_) status_ = shell_status(raw);
  return status_;
}

int free_port() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool found = bind(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0;
  close(probe);
  if (!found) throw system_failure("find a free port");
  return ntohs(address.sin_port);
}

}  // namespace reprise
