// One blocking HTTP exchange, for everything but the load itself.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"

namespace reprise {

// What every request to a server carries. Headers hold secrets: never print or save them.
struct Access {
  std::vector<std::string> headers;  // "Name: value"
  std::string ca_file;               // Empty: the system's certificates.
  bool insecure = false;             // Skip certificate checks.
  std::vector<std::string> secrets;  // Of the body, which a server's message may echo.
};

struct Fetch {
  std::string url;
  Access access;
  std::optional<std::string> json_body;  // Makes it a POST.
  Duration timeout = std::chrono::seconds{10};
};

struct Fetched {
  int status = 0;  // 0: no complete answer, and `error` says why.
  std::string body;
  std::string error;

  bool ok() const { return status / 100 == 2; }
};

// Never throws, uses no proxy and follows no redirect. Bodies are limited to 256 MB.
// A thread's calls reuse its connection.
Fetched fetch(const Fetch& request);

}  // namespace reprise
