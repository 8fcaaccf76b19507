// A server that a study starts. It is stopped however this program ends, even by SIGKILL.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace reprise {

struct ServerCommand {
  std::vector<std::string> arguments;            // No shell reads them.
  std::map<std::string, std::string> variables;  // Added to our own environment.
  Path folder;                                   // Where it runs.
};

class ServerProcess {
 public:
  // Runs it in a process group of its own, and appends its output to `log`. Throws RunError.
  ServerProcess(const ServerCommand& command, const Path& log);
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  // Sends the group SIGTERM, and SIGKILL if it is still there after 30 s. Waits for its end.
  ~ServerProcess();

  // Absent while it runs. As a shell gives it: 127 if it could not start, 128 + a fatal signal.
  std::optional<int> exit_status();

 private:
  pid_t keeper_ = -1;
  int lifeline_ = -1;
  std::optional<int> status_;
};

// One that is free on the loopback interface just now. Throws RunError.
int free_port();

}  // namespace reprise
