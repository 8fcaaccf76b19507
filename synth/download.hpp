// One large GET into a file, with progress.
#pragma once

#include <map>
#include <string>

#include "base/files.hpp"

namespace reprise {

struct Download {
  int status = 0;  // 0: no complete answer, and `error` says why.
  std::string error;
  // By lower-case name. Of a header that comes again after a redirect, the first counts.
  std::map<std::string, std::string> headers;
};

// Follows redirects, and sends `token`, if any, to the scheme, host and port of `url` only.
// `label` names the file in the progress line. Throws RunError if `to` cannot be written.
Download download(const std::string& url, const std::string& token, const Path& to,
                  const std::string& label);

}  // namespace reprise
