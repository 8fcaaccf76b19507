// The parts of a request body that the APIs share.
#pragma once

#include <cstddef>
#include <string_view>

#include "replay/wire/api.hpp"

namespace reprise {

// The messages from `first` on, as an array of objects that each begin with `fields`.
void add_message_array(Body& body, std::size_t first = 0, std::string_view fields = "");

enum class AskForUsage : bool { no, yes };

// Adds what follows the prompt, and closes the body. `length_field` names the output limit.
// Throws InputError if an extra field would replace the prompt.
void add_request_settings(Body& body, const BodyOptions& options, const char* length_field,
                          AskForUsage ask);

}  // namespace reprise
