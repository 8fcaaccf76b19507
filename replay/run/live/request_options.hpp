// Headers and body fields as people type them. Errors never repeat a value: it may be a key.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise {

// "Name:value" as "Name: value". Throws InputError, also for a line break.
std::string header_line(std::string_view typed);

// Each input is a JSON object or KEY:VALUE, where a value that is not JSON is a string.
// Returns one JSON object, or nothing for no input. Throws InputError.
std::string extra_fields(const std::vector<std::string>& inputs);

// Such an object, fit to be shown or saved: gateways take keys in the body too.
std::string without_secret_fields(const std::string& fields);
std::vector<std::string> secret_values(const std::string& fields);
// The rest of it, for a later run to send. Empty if there is none.
std::string public_fields(const std::string& fields);

bool sets_field(const std::string& fields, const char* name);

// Whether such an object sets the field to anything but true.
bool turns_off(const std::string& fields, const char* name);

}  // namespace reprise
