#pragma once

#include <string>
#include <string_view>

namespace reprise {

// Where requests go. Only `authorization` and a query may hold a secret.
struct Url {
  bool tls = false;
  std::string host;  // An IPv6 address has no brackets here.
  std::string port;
  std::string authority;      // For the Host header.
  std::string base_path;      // What precedes /v1, without a final slash.
  std::string target;         // Path and query of the endpoint.
  std::string query;          // As typed with the URL, with its "?".
  std::string authorization;  // "Basic ..." if the URL had a user name.

  std::string root() const;      // Scheme, authority and base path: /v1/models goes after it.
  std::string endpoint() const;  // Scheme, authority and path, safe to print.
};

// Takes a URL as people type it: with or without a scheme, a base path, /v1 or the endpoint's
// own path. Throws InputError.
Url parse_url(std::string_view typed, std::string_view endpoint_path);

}  // namespace reprise
