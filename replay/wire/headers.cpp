#include "replay/wire/headers.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace reprise {
namespace {

std::string field_name(std::string_view header) {
  return lower_case(header.substr(0, header.find(':')));
}

std::string_view field_value(std::string_view header) {
  return trimmed(header.substr(header.find(':') + 1));
}

bool has_field_like(const std::vector<std::string>& headers, std::string_view header) {
  return std::ranges::any_of(
      headers, [&](const std::string& other) { return field_name(other) == field_name(header); });
}

}  // namespace

Access access_to(const Url& url, const Api& api, Access access) {
  std::vector<std::string> implied;
  for (const auto& header : access.headers) {
    const std::string_view value = field_value(header);
    if (!api.key_header.empty() && field_name(header) == "authorization" &&
        value.starts_with("Bearer ")) {
      implied.push_back(std::string{api.key_header}.append(": ").append(value.substr(7)));
    }
  }
  if (!api.header.empty()) implied.emplace_back(api.header);
  if (!url.authorization.empty()) implied.push_back("Authorization: " + url.authorization);
  for (const auto& header : implied) {
    if (!has_field_like(access.headers, header)) access.headers.push_back(header);
  }
  return access;
}

RequestHead::RequestHead(const Url& url, const Api& api, const Access& access)
    : given_{access_to(url, api, access).headers},
      fixed_{"POST " + url.target + " HTTP/1.1\r\n"},
      secrets_{access_to(url, api, access), url.target} {
  const std::vector<std::string> ours{"Host: " + url.authority, "Content-Type: application/json",
                                      "Accept: text/event-stream", "Accept-Encoding: identity",
                                      std::string{"User-Agent: reprise/"} + REPRISE_VERSION};
  for (const auto& header : ours) {
    if (!has_field_like(given_, header)) fixed_.append(header).append("\r\n");
  }
  for (const auto& header : given_) fixed_.append(header).append("\r\n");
}

std::string RequestHead::text(std::string_view own_headers, std::size_t body_bytes) const {
  std::string head = fixed_;
  while (!own_headers.empty()) {
    const std::size_t size = std::min(own_headers.find('\n'), own_headers.size() - 1) + 1;
    if (!has_field_like(given_, own_headers.substr(0, size))) head += own_headers.substr(0, size);
    own_headers.remove_prefix(size);
  }
  return head + "Content-Length: " + std::to_string(body_bytes) + "\r\n\r\n";
}

}  // namespace reprise
