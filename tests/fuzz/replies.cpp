// HTTP, server-sent events and each API's JSON. Variants 0-3 are an API's whole reply, 4-7 its
// body.
#include <algorithm>
#include <array>

#include "base/random.hpp"
#include "replay/wire/event_shape.hpp"
#include "replay/wire/reply_reader.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace reprise {
namespace {

Reply read_in_pieces(const Api& api, std::string_view bytes, std::size_t longest) {
  Random random{bytes.size()};
  Reply reply;
  ReplyReader reader{api, reply};
  while (!bytes.empty() && !reader.done()) {
    const std::string piece{
        bytes.substr(0, longest == 0 ? bytes.size() : 1 + random.below(longest))};
    bytes.remove_prefix(piece.size());
    reader.feed(piece, Time{});
  }
  if (!reader.done()) reader.close(Time{});
  return reply;
}

void check_reply(const Api& api, std::string_view bytes) {
  const Reply whole = read_in_pieces(api, bytes, 0);
  const Reply cut = read_in_pieces(api, bytes, 24);
  require(whole.outcome == cut.outcome && whole.usage == cut.usage &&
              whole.gaps_us == cut.gaps_us && whole.first_token == cut.first_token &&
              whole.first_answer == cut.first_answer && whole.finish_reason == cut.finish_reason,
          "any split gives the same reply");
  require(whole.outcome != Outcome::ok || whole.first_token, "a success has content");
  require((whole.outcome == Outcome::ok) == whole.failure.type.empty(), "a failure has a cause");
  require(std::ranges::none_of(whole.failure.message, [](unsigned char c) { return c < ' '; }),
          "a message is printable");
}

// The text is two events, a line each.
void check_shortcut(std::string_view text) {
  const std::string_view learnt = text.substr(0, text.find('\n'));
  const std::string_view other = text.substr(std::min(learnt.size() + 1, text.size()));
  const JsonView json = JsonView::parse(learnt);
  const JsonView content = kChatApi.read(json, {}).answer;
  if (!content) return;
  EventShape shape;
  shape.learn({}, learnt, json, content);
  if (!shape.matches({}, other)) return;
  require(static_cast<bool>(kChatApi.read(JsonView::parse(other), {}).answer),
          "the shortcut agrees with the parser");
}

}  // namespace

void fuzz(unsigned variant, std::string_view text) {
  if (variant >= 8) return check_shortcut(text);
  const std::array apis{&kChatApi, &kCompletionsApi, &kMessagesApi, &kResponsesApi};
  const std::string head = variant < 4 ? "" : "HTTP/1.1 200 OK\r\n\r\n";
  check_reply(*apis[variant % 4], head + std::string{text});
}

}  // namespace reprise
