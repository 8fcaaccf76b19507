#include "traces/logs/gateway_record.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "base/text.hpp"

namespace reprise::logs {
namespace {

using FieldNames = std::initializer_list<std::string_view>;

// The fields of a record and of the objects around its bodies, by names without case or
// punctuation: startTime, start_time and Start-Time are one. Outer ones win.
class LooseFields {
 public:
  void add(Field object) {
    add_members(object);
    for (const char* group : {"metadata", "headers", "request_headers", "request_properties"}) {
      add_members(object[group]);
    }
  }

  Field first_of(FieldNames names) const {
    for (const std::string_view name : names) {
      if (const auto found = fields_.find(std::string{name}); found != fields_.end())
        return found->second;
    }
    return {};
  }

 private:
  void add_members(Field object) {
    for (const auto& [name, value] : object.members()) {
      if (!value || (value.is_text() && value.text().empty())) continue;
      std::string plain = lower_case(name);
      std::erase_if(plain, [](unsigned char c) { return std::isalnum(c) == 0; });
      fields_.emplace(std::move(plain), value);
    }
  }

  std::unordered_map<std::string, Field> fields_;
};

// A number is seconds, or whichever of ms, us and ns makes it a date in this century.
std::optional<Duration> gateway_time(Field time, double seconds_per_tick = 1) {
  const std::optional<double> number = time.number();
  if (!number) return time.date();
  double seconds = *number * seconds_per_tick;
  for (int step = 0; step < 3 && seconds > kMaxSeconds; ++step) seconds /= 1000;
  if (seconds < 0 || seconds > kMaxSeconds) return std::nullopt;
  return std::chrono::round<std::chrono::microseconds>(from_seconds(seconds));
}

std::optional<Duration> find_start(const LooseFields& fields) {
  for (const std::string_view name :
       {"starttime", "startedat", "requesttime", "requesttimestamp", "requestcreatedat",
        "receivedat", "timestamp", "time", "ts", "t", "createdat", "datetime", "created"}) {
    if (const auto time = gateway_time(fields.first_of({name}))) return time;
  }
  return gateway_time(fields.first_of({"starttimems", "timestampms", "timems", "tsms"}), 1e-3);
}

std::optional<Duration> find_api_time(const LooseFields& fields, Duration start) {
  const auto end =
      gateway_time(fields.first_of({"endtime", "endedat", "completedat", "responsecreatedat"}));
  if (end && *end >= start) return *end - start;
  const Field ms =
      fields.first_of({"latencyms", "durationms", "responsetimems", "elapsedms", "delayms"});
  if (ms) return gateway_time(ms, 1e-3);
  return gateway_time(
      fields.first_of({"apitime", "latencys", "durations", "latencyseconds", "durationseconds"}));
}

Key find_session(const LooseFields& fields) {
  const Field id =
      fields.first_of({"sessionid", "litellmsessionid", "xsessionid", "xclaudecodesessionid",
                       "heliconesessionid", "conversationid", "threadid", "session"});
  if (id.key() != kNoKey) return id.key();
  // Claude Code puts its session into the user id.
  const Field user = fields.first_of({"userid"});
  return user.text().find("session_") != std::string_view::npos ? user.key() : kNoKey;
}

bool has_failed(const LooseFields& fields) {
  const Field status = fields.first_of({"statuscode", "responsestatus", "status"});
  const Field error = fields.first_of({"error"});
  return status.number().value_or(0) >= 400 || status.text().starts_with("fail") ||
         status.text() == "error" || error.is_text() || !error.members().empty();
}

// Only what the model reads: cache_control, for one, moves from message to message.
void append_content(Field content, std::string& text) {
  text += content.text();
  for (const Field block : content.items()) {
    const std::string_view said = (block["text"] | block["thinking"] | block).text();
    // Claude Code's note for Anthropic's billing differs between requests.
    if (!said.starts_with("x-anthropic-billing-header:")) text += said;
    text += block["name"].text();
    text += block["input"].json();
    append_content(block["content"], text);
    // The base64 of an image says nothing of its tokens, but does tell images apart.
    if (const Field media =
            block["source"] | block["image_url"] | block["input_audio"] | block["file"]) {
      text += std::to_string(key_of(media.json()));
    }
  }
}

std::string message_text(Field message) {
  std::string text{message["reasoning_content"].text()};
  append_content(message["content"], text);
  for (const Field call : message["tool_calls"].items()) {
    const Field arguments = call["function"]["arguments"];
    text += call["function"]["name"].text();
    text += arguments.is_text() ? std::string{arguments.text()} : arguments.json();
  }
  return text;
}

std::vector<PromptPart> prompt_parts(Field body) {
  using From = PromptPart::From;
  std::vector<PromptPart> parts;
  std::string preamble;
  for (const Field tool : (body["tools"] | body["model_parameters"]["tools"]).items()) {
    for (const auto& [name, value] : tool.members()) {
      if (name != "cache_control") preamble += value.json();
    }
  }
  append_content(body["system"], preamble);
  if (!preamble.empty()) parts.push_back({From::system, "system\n" + preamble + '\n'});
  for (const Field message : body["messages"].items()) {
    const std::string role{message["role"].text()};
    const From other = role == "assistant" ? From::assistant : From::user;
    parts.push_back({role == "system" || role == "developer" ? From::system : other,
                     role + '\n' + message_text(message) + '\n'});
  }
  return parts;
}

}  // namespace

std::optional<GatewayRecord> GatewayLog::next() {
  while (const Field line = records_.next()) {
    strings_parsed_ = 0;
    if (std::optional<GatewayRecord> record = read(line)) return record;
  }
  return std::nullopt;
}

Field GatewayLog::as_object(Field value) {
  if (!value.is_text()) return value.is_object() ? value : Field{};
  if (strings_parsed_ == string_parsers_.size()) string_parsers_.emplace_back();
  return string_parsers_[strings_parsed_++].parse_string(value.text(), records_.source());
}

// Leaves in `path` the objects from the record down to the body.
bool GatewayLog::find_body(Field holder, std::vector<Field>& path) {
  constexpr std::size_t kMaxWrappers = 3;
  if (!holder || path.size() > kMaxWrappers) return false;
  path.push_back(holder);
  for (const char* name : {"request", "request_body", "requestBody", "body", "proxy_server_request",
                           "req", "payload", "input"}) {
    if (find_body(as_object(holder[name]), path)) return true;
  }
  if (!holder["messages"].items().empty()) return true;
  path.pop_back();
  return false;
}

// OpenAI's prompt_tokens includes what was cached; Anthropic's input_tokens does not.
void GatewayLog::read_usage(Field usage, GatewayRecord& record) const {
  if (record.in.n == 0) record.in = records_.tokens(usage["prompt_tokens"]);
  if (record.in.n == 0) {
    for (const char* part :
         {"input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"}) {
      record.in += records_.tokens(usage[part]);
    }
  }
  const Field out = usage["completion_tokens"] | usage["output_tokens"];
  if (!record.out && out.number()) record.out = records_.tokens(out);
}

std::optional<GatewayRecord> GatewayLog::read(Field line) {
  const auto skip = [this](std::string_view cause) {
    records_.skip(cause);
    return std::nullopt;
  };
  std::vector<Field> path;
  if (!find_body(line, path)) return skip("records without a chat request");
  const Field body = path.back();
  const Field outer = as_object(line["response"] | line["response_body"] | line["responseBody"]);
  const Field response = as_object(outer["body"]) | outer;
  LooseFields fields;
  for (const Field object : path) fields.add(object);
  fields.add(outer);
  fields.add(response);
  if (has_failed(fields)) return skip("requests that failed");
  const std::optional<Duration> start = find_start(fields);
  if (!start) return skip("requests without a time (add a timestamp field)");

  GatewayRecord record{
      .start = *start,
      .api_time = find_api_time(fields, *start),
      .session = find_session(fields),
      .model = (body["model"] | fields.first_of({"model"})).text(),
      .prompt = prompt_parts(body),
      .max_out = records_.tokens(body["max_completion_tokens"] | body["max_tokens"])};
  for (const Field usage : {fields.first_of({"usage"}), response["usage"], line})
    read_usage(usage, record);
  if (!record.out) {
    const std::vector<Field> choices = response["choices"].items();
    record.reply = message_text(choices.empty() ? response : choices.front()["message"]);
  }
  return record;
}

}  // namespace reprise::logs
