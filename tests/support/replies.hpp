// Pieces of the replies that servers send.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace reprise {

inline const std::string kStreamHead =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
inline const std::string kDone = "data: [DONE]\n\n";

inline std::string sse(std::string_view data) { return fmt::format("data: {}\n\n", data); }

inline std::string chat_delta(std::string_view fields) {
  return sse(fmt::format(R"({{"choices":[{{"delta":{{{}}},"finish_reason":null}}]}})", fields));
}

inline std::string chat_text(std::string_view text) {
  return chat_delta(fmt::format(R"("content":"{}")", text));
}

inline const std::string kChatFinish =
    sse(R"({"choices":[{"delta":{},"finish_reason":"length"}]})");

// The empty chunk ends a body.
inline std::string http_chunk(std::string_view bytes) {
  return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
}

inline std::string streamed(std::string_view events) {
  return kStreamHead + (events.empty() ? "" : http_chunk(events)) + http_chunk("");
}

inline std::string whole_reply(std::string_view status_and_headers, std::string_view body) {
  return fmt::format("HTTP/1.1 {}\r\nContent-Length: {}\r\n\r\n{}", status_and_headers, body.size(),
                     body);
}

}  // namespace reprise
