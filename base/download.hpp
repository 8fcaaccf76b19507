// One large GET into a file, with progress and retries.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "base/files.hpp"

namespace reprise {

struct Download {
  int status = 0;  // 0: no complete answer, and `error` says why.
  std::string error;
  bool broke_off = false;  // The server was reached, and then the connection failed.
  std::optional<std::chrono::seconds> retry_after;
  // By lower-case name. Of a header that comes again after a redirect, the first counts.
  std::map<std::string, std::string> headers;

  std::string outcome() const;  // "HTTP 503", or the error.
};

// When to try a download again: at most 5 times, after waits of at most 5 minutes in all.
class Backoff {
 public:
  // None: `last` is final.
  std::optional<std::chrono::seconds> wait_after(const Download& last);

 private:
  int retries_ = 0;
  std::chrono::seconds waited_{};
};

// Follows redirects, and sends `token`, if any, to the scheme, host and port of `url` only.
// `label` names the file in the progress line. Throws RunError if `to` cannot be written.
Download download(const std::string& url, const std::string& token, const Path& to,
                  const std::string& label);

}  // namespace reprise
