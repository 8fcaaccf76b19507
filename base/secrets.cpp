#include "base/secrets.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>

#include "base/base64.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace reprise {

Secrets::Secrets(const Access& access, std::string_view url) {
  const auto add = [&](const std::string& secret) {
    // Anything shorter is found in ordinary words and numbers.
    if (secret.size() < 5) return;
    const std::string quoted = json_string(secret);
    secrets_.insert(secrets_.end(), {secret, quoted.substr(1, quoted.size() - 2)});
  };
  std::ranges::for_each(access.secrets, add);
  for (const std::string& header : access.headers) {
    const std::string_view value = trimmed(std::string_view{header}.substr(header.find(':') + 1));
    for (const std::string& word : split(replaced(value, ";", " "), ' ')) {
      if (word != "Bearer" && word != "Basic") add(word);
      if (word.find('=') != std::string::npos) add(word.substr(word.find('=') + 1));  // A cookie.
    }
    if (!value.starts_with("Basic ")) continue;
    const std::string credentials = from_base64(value.substr(6)).value_or("");
    add(credentials.substr(credentials.find(':') + 1));
  }
  if (const std::size_t mark = url.find('?'); mark != std::string::npos) {
    for (const auto& pair : split(url.substr(mark + 1), '&')) add(pair.substr(pair.find('=') + 1));
  }
  std::ranges::sort(secrets_, std::greater{}, &std::string::size);
}

std::string Secrets::masked(std::string text) const {
  // JSON has many spellings of one character, such as \/ and \u003d. This leaves one.
  if (!secrets_.empty() && text.find('\\') != std::string::npos) {
    if (const Json json = try_parse_json(text); !json.is_discarded()) text = to_text(json);
  }
  for (const std::string& secret : secrets_) {
    text = replaced(text, secret, "***");
    for (std::size_t size = secret.size() - 1; text.ends_with("...") && size > 2; --size) {
      if (!text.ends_with(secret.substr(0, size) + "...")) continue;
      text.replace(text.size() - size - 3, size, "***");
      break;
    }
  }
  return text;
}

std::string refusal_text(const Fetched& answer) {
  if (answer.status == 0) return printable(answer.error);
  const std::string words{answer.ok() ? "not the answer expected" : trimmed(answer.body)};
  return printable("HTTP " + std::to_string(answer.status) + ": " + words, 300);
}

}  // namespace reprise
