#include "replay/wire/headers.hpp"

#include <algorithm>
#include <functional>

#include "base/base64.hpp"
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

std::vector<std::string> secrets_in(const std::vector<std::string>& headers, const Url& url,
                                    std::vector<std::string> secrets) {
  for (const auto& header : headers) {
    const std::string_view value = field_value(header);
    for (std::string& word : split(value, ' ')) {
      if (word != "Bearer" && word != "Basic") secrets.push_back(std::move(word));
    }
    if (!value.starts_with("Basic ")) continue;
    const std::string credentials = from_base64(value.substr(6)).value_or("");
    secrets.push_back(credentials.substr(credentials.find(':') + 1));
  }
  if (const std::size_t mark = url.target.find('?'); mark != std::string::npos) {
    for (const auto& pair : split(url.target.substr(mark + 1), '&')) {
      secrets.push_back(pair.substr(pair.find('=') + 1));
    }
  }
  // Anything shorter is found in ordinary words and numbers.
  std::erase_if(secrets, [](const std::string& secret) { return secret.size() < 5; });
  std::ranges::sort(secrets, std::greater{}, &std::string::size);
  return secrets;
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
      secrets_{secrets_in(given_, url, access.secrets)} {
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

std::string RequestHead::without_secrets(std::string message) const {
  constexpr std::string_view kMask = "***";
  for (const auto& secret : secrets_) {
    for (std::size_t at = message.find(secret); at != std::string::npos;
         at = message.find(secret, at + kMask.size())) {
      message.replace(at, secret.size(), kMask);
    }
    // A long message is cut, perhaps inside a secret.
    for (std::size_t size = secret.size() - 1; message.ends_with("...") && size > 2; --size) {
      if (!message.ends_with(secret.substr(0, size) + "...")) continue;
      message.replace(message.size() - size - 3, size, kMask);
      break;
    }
  }
  return message;
}

}  // namespace reprise
