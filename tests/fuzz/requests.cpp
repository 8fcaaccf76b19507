// The bodies that the simulated engine is sent (variants 0-2), URLs (3), and a connection through
// the recording proxy (4 and above).
#include <algorithm>

#include "base/url.hpp"
#include "replay/record/recording.hpp"
#include "replay/record/relay.hpp"
#include "replay/serve/server_requests.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "traces/read.hpp"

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

// The text is the client's bytes and the server's, with a bar between them.
void check_proxy(std::string_view text, std::size_t piece) {
  const std::size_t bar = std::min(text.find('|'), text.size());
  std::string journal;
  {
    Recording recording{{}, [&journal](std::string_view lines) {
                          journal += lines;
                          return "";
                        }};
    const OpenTap open = [&](const HttpHead& head, Time now) { return recording.tap(head, now); };
    const Url url = parse_url("upstream.test", "");
    Relay relay{url, open};
    std::string sent;
    for (std::size_t at = 0; at < bar; at += piece) {
      if (relay.from_client(text.substr(at, std::min(piece, bar - at)), {}, sent)) break;
    }
    require(sent.empty() || sent.substr(sent.find(' ')).starts_with(" /"), "a target is a path");
    for (std::size_t at = bar + 1; at < text.size(); at += piece) {
      relay.from_upstream(text.substr(at, piece), {});
    }
    relay.close({});
  }
  if (journal.find("\"prompt\"") == std::string::npos) return;
  const ReadReport report = read_traces({scratch_file("journal", journal)}, [](Trace&&) {});
  for (const auto& [cause, tally] : report.skipped) {
    require(cause.find("damaged") == std::string::npos, "a journal is read back whole");
  }
}

}  // namespace

void fuzz(unsigned variant, std::string_view text) {
  if (variant >= 4) return check_proxy(text, variant % 2 == 0 ? text.size() : variant - 4);
  if (variant == 3) return check_url(text);
  static RequestReader reader{EngineProfile{}};
  try {
    if (variant == 2) {
      reader.tokens(std::string{text});
    } else {
      const Generation generation = reader.generation(std::string{text}, variant == 0);
      require(!generation.prompt.empty(), "a prompt is never empty");
      generation.keys(kDefaultBlockSize);
    }
  } catch (const Refusal& refusal) {
    error_body(refusal);
  }
}

}  // namespace reprise
