#include "replay/wire/layout.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"

namespace reprise {
namespace {

std::string_view message_opening(Role role) {
  if (role == Role::system) return R"("role":"system","content":")";
  return role == Role::user ? R"("role":"user","content":")" : R"("role":"assistant","content":")";
}

void add_extra_fields(Json& fields, const Json& extra) {
  for (const auto& field : extra.items()) {
    const std::string& name = field.key();
    if (name == "messages" || name == "prompt" || name == "input") {
      throw InputError{"--extra-inputs: '" + name + "' would replace the trace's prompt",
                       "Leave that field out."};
    }
    if (field.value().is_null() && fields.erase(name) > 0) continue;
    fields[name] = field.value();
  }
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
  if (!options.extra_fields.empty()) add_extra_fields(fields, Json::parse(options.extra_fields));
  if (const auto streaming = fields.find("stream_options");
      ask == AskForUsage::yes && streaming != fields.end() && streaming->is_object()) {
    streaming->emplace("include_usage", true);
  }
  body.add(fields.empty() ? "}" : to_text(fields).replace(0, 1, ","));
}

}  // namespace reprise
