// The bodies that the simulated engine is sent (variants 0-2), and URLs (3).
#include <algorithm>

#include "base/url.hpp"
#include "replay/serve/server_requests.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace reprise {
namespace {

// The text is a URL and an endpoint's path, with a bar between them.
void check_url(std::string_view text) {
  const std::size_t bar = std::min(text.find('|'), text.size());
  const Url url = parse_url(text.substr(0, bar), text.substr(std::min(bar + 1, text.size())));
  require(url.target.starts_with('/'), "a target is a path");
  require(
      std::ranges::none_of(url.target + url.authority, [](unsigned char c) { return c <= ' '; }),
      "a URL cannot break a request's head");
}

}  // namespace

void fuzz(unsigned variant, std::string_view text) {
  if (variant % 4 == 3) return check_url(text);
  static RequestReader reader;
  try {
    if (variant % 4 == 2) {
      reader.tokens(std::string{text});
    } else {
      const Generation generation = reader.generation(std::string{text}, variant % 4 == 0);
      require(!generation.prompt.empty(), "a prompt is never empty");
      generation.keys(kDefaultBlockSize);
    }
  } catch (const Refusal& refusal) {
    error_body(refusal);
  }
}

}  // namespace reprise
