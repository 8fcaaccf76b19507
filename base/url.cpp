#include "base/url.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "base/base64.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

// The URL is not quoted, since it may hold a password.
[[noreturn]] void refuse_url(const std::string& problem) {
  throw InputError{"the server's URL is not valid: " + problem,
                   "Write it like http://localhost:8000 or http://[::1]:8000, with any of @ / ? # "
                   "in a password percent-encoded."};
}

// Empty if the URL has none.
std::string url_part(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  const std::unique_ptr<char, decltype(&curl_free)> owner{text, curl_free};
  return text;
}

std::string with_scheme(std::string text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string::npos || slash == 0 || text[slash - 1] != ':') text.insert(0, "http://");
  const std::size_t host = text.find('/') + 2;
  if (text.compare(host - 2, 2, "//") != 0) refuse_url("its scheme is not followed by //");
  // In user:12/34@host the password would pass for a port and a path, which are printed.
  const std::size_t path = text.find_first_of("/?#", host);
  const std::size_t at = text.find('@', host);
  if (at != std::string::npos && at > path && text[at - 1] != '/' && text.find(':', host) < path) {
    refuse_url("an @ follows its host");
  }
  return text;
}

std::string without_final_slashes(const std::string& path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

// Joins the two so that the segments they share, such as /v1, appear once.
void set_paths(Url& url, const std::string& typed, const std::string& endpoint) {
  std::size_t shared = endpoint.size();
  while (shared > 0 && !typed.ends_with(without_final_slashes(endpoint.substr(0, shared)))) {
    shared = endpoint.rfind('/', shared - 1);
  }
  shared = without_final_slashes(endpoint.substr(0, shared)).size();
  url.base_path = typed.substr(0, typed.size() - shared);
  url.target = url.base_path + endpoint;
  if (url.target.empty()) url.target = "/";
  if (url.base_path.ends_with("/v1")) url.base_path.resize(url.base_path.size() - 3);
}

void set_endpoint(Url& url, CURLU* parsed, std::string_view endpoint) {
  if (std::ranges::any_of(endpoint, [](unsigned char c) { return c <= ' ' || c == 0x7f; })) {
    throw InputError{"the endpoint's path holds a space or a control character",
                     "Write --endpoint like /v1/chat/completions."};
  }
  const std::size_t mark = std::min(endpoint.find('?'), endpoint.size());
  std::string path{endpoint.substr(0, mark)};
  if (!path.empty() && path[0] != '/') path.insert(0, "/");
  set_paths(url, without_final_slashes(url_part(parsed, CURLUPART_PATH)), path);
  url.target += endpoint.substr(mark);
  if (const std::string query = url_part(parsed, CURLUPART_QUERY); !query.empty()) {
    url.target += (mark < endpoint.size() ? "&" : "?") + query;
    url.query = "?" + query;
  }
}

}  // namespace

std::string Url::root() const { return (tls ? "https://" : "http://") + authority + base_path; }

std::string Url::endpoint() const {
  return (tls ? "https://" : "http://") + authority + target.substr(0, target.find('?'));
}

Url parse_url(std::string_view typed, std::string_view endpoint_path) {
  const std::string text = with_scheme(std::string{trimmed(typed)});
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> owner{curl_url(), curl_url_cleanup};
  CURLU* parsed = owner.get();
  if (const CURLUcode code = curl_url_set(parsed, CURLUPART_URL, text.c_str(), 0)) {
    refuse_url(curl_url_strerror(code));
  }
  const std::string scheme = url_part(parsed, CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") refuse_url("it is neither http nor https");

  Url url{.tls = scheme == "https",
          .host = url_part(parsed, CURLUPART_HOST),
          .port = url_part(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT)};
  if (url.port.empty() || url.port == "0") refuse_url("its port is 0");
  url.authority = url.host + (url.port == (url.tls ? "443" : "80") ? "" : ":" + url.port);
  if (url.host.starts_with('[')) url.host = url.host.substr(1, url.host.size() - 2);
  if (const std::string zone = url_part(parsed, CURLUPART_ZONEID); !zone.empty()) {
    url.host += "%" + zone;
  }
  const std::string credentials = url_part(parsed, CURLUPART_USER, CURLU_URLDECODE) + ":" +
                                  url_part(parsed, CURLUPART_PASSWORD, CURLU_URLDECODE);
  if (credentials != ":") url.authorization = "Basic " + to_base64(credentials);
  set_endpoint(url, parsed, endpoint_path);
  return url;
}

}  // namespace reprise
