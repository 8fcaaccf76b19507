#include "replay/run/live/request_options.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

bool is_header_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view{"!#$%&'*+-.^_`|~"}.find(c) != std::string::npos;
  });
}

Json field_value(const std::string& key, std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "false") return word == "true";
  Json value = try_parse_json(text);
  if (!value.is_discarded()) return value;
  if (text.find_first_of("{[") != 0) return std::string{text};
  throw InputError{fmt::format("--extra-inputs: the value of {} is not valid JSON", printable(key)),
                   R"(Quote it for the shell: 'chat_template_kwargs:{"thinking":true}')"};
}

void add_fields(Json& fields, std::string_view input) {
  const InputError malformed{"--extra-inputs takes KEY:VALUE or a JSON object",
                             R"(Examples: temperature:0.6 or '{"nvext":{"ignore_eos":true}}')"};
  if (input.starts_with('{')) {
    const Json object = try_parse_json(input);
    if (!object.is_object()) throw InputError{malformed};
    return fields.update(object, /*merge_objects=*/true);
  }
  const std::size_t colon = input.find(':');
  if (colon == 0 || colon == std::string_view::npos) throw InputError{malformed};
  const std::string key{trimmed(input.substr(0, colon))};
  std::string_view value = trimmed(input.substr(colon + 1));
  // "a:1,b:2" is two fields, unless the comma is inside JSON.
  const std::size_t comma = value.find(',');
  const bool more = value.find_first_of("{[\"") != 0 && value.find(':', comma) != value.npos;
  const Json field{{key, field_value(key, more ? trimmed(value.substr(0, comma)) : value)}};
  fields.update(field, /*merge_objects=*/true);
  if (more) add_fields(fields, trimmed(value.substr(comma + 1)));
}

bool is_secret_field(const std::string& key) {
  const std::string name = lower_case(key);
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  return has("key") || has("secret") || has("password") || has("auth") || has("cookie") ||
         has("header") || has("credential") || name.ends_with("token");
}

void erase_secret_fields(Json& json) {
  if (!json.is_structured()) return;
  for (auto at = json.begin(); at != json.end();) {
    erase_secret_fields(*at);
    at = json.is_object() && is_secret_field(at.key()) ? json.erase(at) : std::next(at);
  }
}

// Returns what it hid.
std::vector<std::string> hide_secret_fields(Json& json) {
  std::vector<std::string> hidden;
  if (!json.is_structured()) return hidden;
  for (const auto& field : json.items()) {
    if (is_secret_field(field.key())) {
      for (const Json& value : field.value().flatten()) {
        if (value.is_string()) hidden.push_back(value);
      }
      field.value() = "(hidden)";
    }
    for (std::string& inner : hide_secret_fields(field.value())) hidden.push_back(std::move(inner));
  }
  return hidden;
}

}  // namespace

std::string header_line(std::string_view typed) {
  const std::size_t colon = typed.find(':');
  const std::string_view name = trimmed(typed.substr(0, colon));
  if (colon == std::string_view::npos || !is_header_name(name)) {
    throw InputError{"a header needs a plain name and a colon", "Example: -H 'X-Team: serving'"};
  }
  const std::string_view value = trimmed(typed.substr(colon + 1));
  const auto control = [](unsigned char c) { return std::iscntrl(c) != 0 && c != '\t'; };
  if (std::any_of(value.begin(), value.end(), control)) {
    throw InputError{fmt::format("the header {} holds a line break or control character", name),
                     "Give its value on one line."};
  }
  const std::string lower = lower_case(name);
  if (lower == "content-length" || lower == "transfer-encoding") {
    throw InputError{fmt::format("the header {} is set for each request", name), "Leave it out."};
  }
  return fmt::format("{}: {}", name, value);
}

std::string extra_fields(const std::vector<std::string>& inputs) {
  Json fields = Json::object();
  for (const std::string& input : inputs) add_fields(fields, trimmed(input));
  return fields.empty() ? "" : to_text(fields);
}

std::string without_secret_fields(const std::string& fields) {
  if (fields.empty()) return fields;
  Json object = try_parse_json(fields);
  hide_secret_fields(object);
  return to_text(object);
}

std::string public_fields(const std::string& fields) {
  Json object = try_parse_json(fields);
  erase_secret_fields(object);
  return object.is_object() && !object.empty() ? to_text(object) : "";
}

std::vector<std::string> secret_values(const std::string& fields) {
  Json object = try_parse_json(fields);
  return hide_secret_fields(object);
}

bool sets_field(const std::string& fields, const char* name) {
  return try_parse_json(fields).contains(name);
}

bool turns_off(const std::string& fields, const char* name) {
  const Json object = try_parse_json(fields);
  if (!object.is_object() || !object.contains(name)) return false;
  const Json& value = object.at(name);
  const std::string word = lower_case(value.is_string() ? value.get<std::string>() : value.dump());
  return word != "true" && word != "1";
}

}  // namespace reprise
