// What a server says when it fails a request, in each engine's layout and wording.
#pragma once

#include <string>
#include <string_view>

#include "replay/wire/json_view.hpp"

namespace reprise {

struct ServerError {
  std::string message;    // One printable line.
  bool overflow = false;  // It says that the prompt is longer than the context.
};

// The part of an event or answer that reports a failure, in any API. Absent if there is none.
JsonView reported_error(JsonView json, std::string_view type);

// `whole` is the text that `error` came from, quoted if there is no message in it.
ServerError describe_error(JsonView error, std::string_view whole);

// From JSON, HTML or plain text.
ServerError describe_error(std::string_view text);

}  // namespace reprise
