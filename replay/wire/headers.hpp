// The head of a request, and the secrets in it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/secrets.hpp"
#include "base/url.hpp"
#include "replay/wire/api.hpp"

namespace reprise {

// `access` with the headers added that the API and the URL's user name call for: what fetch()
// needs to reach the same server.
Access access_to(const Url& url, const Api& api, Access access);

class RequestHead {
 public:
  RequestHead(const Url& url, const Api& api, const Access& access);

  // `own_headers` are lines that end in CRLF. The user's replace those of the same name.
  std::string text(std::string_view own_headers, std::size_t body_bytes) const;

  // Servers quote the keys that they refuse.
  std::string without_secrets(std::string text) const { return secrets_.masked(std::move(text)); }

 private:
  std::vector<std::string> given_;
  std::string fixed_;
  Secrets secrets_;
};

}  // namespace reprise
