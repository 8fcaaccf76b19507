#include "replay/wire/layout.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

std::string_view message_opening(Role role) {
  if (role == Role::system) return R"("role":"system","content":")";
  return role == Role::user ? R"("role":"user","content":")" : R"("role":"assistant","content":")";
}

[[noreturn]] void refuse_extra_input(const std::string& problem) {
  throw InputError{
      "--extra-inputs: " + problem,
      R"(Write name:value, or a JSON object such as '{"nvext":{"ignore_eos":true}}'.)"};
}

// The position of the first comma outside brackets and quotes, or the end.
std::size_t end_of_pair(std::string_view pairs) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const char c = pairs[i];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++i;
      continue;
    }
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (c == ',' && depth == 0) return i;
  }
  return pairs.size();
}

Json extra_value(const std::string& name, std::string_view text) {
  if (Json value = try_parse_json(text); !value.is_discarded()) return value;
  if (text.find_first_of("{[\"") == 0) {
    refuse_extra_input("the value of '" + printable(name) + "' is not valid JSON");
  }
  // Launch scripts written for Python tools spell these their way.
  const std::string word = lower_case(text);
  if (word == "true" || word == "false") return word == "true";
  if (word == "none" || word == "null") return nullptr;
  return text;
}

Json extra_pairs(std::string_view pairs) {
  Json fields = Json::object();
  while (!pairs.empty()) {
    const std::string_view pair = pairs.substr(0, end_of_pair(pairs));
    pairs.remove_prefix(std::min(pair.size() + 1, pairs.size()));
    const std::size_t colon = pair.find(':');
    const std::string name{trimmed(pair.substr(0, colon))};
    if (colon == std::string_view::npos || name.empty()) {
      refuse_extra_input("'" + printable(pair) + "' is not a name and a value");
    }
    fields[name] = extra_value(name, trimmed(pair.substr(colon + 1)));
  }
  return fields;
}

}  // namespace

void add_message_array(Body& body, std::size_t first, std::string_view fields) {
  body.add("[");
  for (std::size_t i = first; i < body.messages().size(); ++i) {
    body.add(i == first ? "{" : ",{");
    body.add(fields);
    body.add(message_opening(body.messages()[i].role));
    body.add_text(i);
    body.add("\"}");
  }
  body.add("]");
}

void add_request_settings(Body& body, const BodyOptions& options, const char* length_field,
                          AskForUsage ask) {
  Json fields{{"model", options.model},
              {"stream", true},
              {length_field, std::max<std::int64_t>(1, options.max_output.n)},
              {"ignore_eos", true}};
  if (ask == AskForUsage::yes) fields["stream_options"] = Json::object();
  if (!options.extra_fields.empty()) {
    const Json extra = try_parse_json(options.extra_fields);
    if (!extra.is_object()) refuse_extra_input("not a JSON object");
    for (const auto& field : extra.items()) {
      if (field.value().is_null() && fields.erase(field.key()) > 0) continue;
      fields[field.key()] = field.value();
    }
  }
  if (const auto streaming = fields.find("stream_options");
      ask == AskForUsage::yes && streaming != fields.end() && streaming->is_object()) {
    streaming->emplace("include_usage", true);
  }
  body.add(fields.empty() ? "}" : to_text(fields).replace(0, 1, ","));
}

std::string merge_extra_inputs(const std::vector<std::string>& inputs) {
  Json merged = Json::object();
  for (const auto& input : inputs) {
    const std::string_view text = trimmed(input);
    const Json fields = text.starts_with('{') ? try_parse_json(text) : extra_pairs(text);
    if (!fields.is_object()) refuse_extra_input("not valid JSON");
    merged.update(fields, /*merge_objects=*/true);
  }
  for (const std::string prompt : {"messages", "prompt", "input"}) {
    if (!merged.contains(prompt)) continue;
    throw InputError{"--extra-inputs: '" + prompt + "' would replace the trace's prompt",
                     "Leave that field out."};
  }
  return merged.empty() ? "" : to_text(merged);
}

}  // namespace reprise
