// OpenTelemetry spans that follow the GenAI conventions. One with its messages is read as a logged
// request. Most have only counts, and are read like an agent's log.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "base/json_fields.hpp"
#include "base/random.hpp"
#include "traces/logs/formats.hpp"
#include "traces/logs/request_hasher.hpp"
#include "traces/logs/session.hpp"

namespace reprise::logs {
namespace {

// OTLP wraps each value in an object that names its type.
Json unwrapped_value(Field value) {
  if (const Field list = value["arrayValue"]) {
    Json items = Json::array();
    for (const Field item : list["values"].items()) items.push_back(unwrapped_value(item));
    return items;
  }
  if (const Field map = value["kvlistValue"]) {
    Json members = Json::object();
    for (const Field pair : map["values"].items()) {
      members[std::string{pair["key"].text()}] = unwrapped_value(pair["value"]);
    }
    return members;
  }
  const auto members = value.members();
  return members.empty() ? Json{} : try_parse_json(members[0].second.json());
}

class SpanAttributes {
 public:
  // An object, or a list of keys and values.
  void add(Field attributes) {
    for (const auto& [name, value] : attributes.members()) all_.emplace(name, value);
    for (const Field pair : attributes.items()) all_.emplace(pair["key"].text(), pair["value"]);
  }

  Field scalar(std::initializer_list<std::string_view> names) const {
    const Field value = first_of(names);
    return value["stringValue"] | value["intValue"] | value["doubleValue"] | value;
  }

  // Exporters that cannot nest values write JSON into a string. It is discarded if they cut it.
  Json structure(std::string_view name) const {
    const Field value = scalar({name});
    if (value.is_text()) return try_parse_json(value.text());
    if (value["arrayValue"]) return unwrapped_value(value);
    return value ? try_parse_json(value.json()) : Json{};
  }

  // The older form: gen_ai.prompt.0.role, gen_ai.prompt.0.content and so on.
  Json numbered_messages(const std::string& prefix) const {
    Json messages;
    for (int i = 0;; ++i) {
      const std::string own = prefix + std::to_string(i);
      if (!scalar({own + ".role"})) return messages;
      Json message{{"role", scalar({own + ".role"}).text()},
                   {"content", scalar({own + ".content"}).text()},
                   {"tool_call_id", scalar({own + ".tool_call_id"}).text()}};
      for (int k = 0;; ++k) {
        const std::string call = own + ".tool_calls." + std::to_string(k);
        if (!scalar({call + ".name"})) break;
        message["tool_calls"].push_back({{"id", scalar({call + ".id"}).text()},
                                         {"function",
                                          {{"name", scalar({call + ".name"}).text()},
                                           {"arguments", scalar({call + ".arguments"}).text()}}}});
      }
      messages.push_back(std::move(message));
    }
  }

 private:
  Field first_of(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      if (const auto found = all_.find(name); found != all_.end()) return found->second;
    }
    return {};
  }

  std::map<std::string_view, Field> all_;
};

// The conventions' parts, as the content blocks of Anthropic's API.
Json span_blocks(const Json& parts) {
  Json blocks = Json::array();
  for (const Json& part : parts) {
    const Json& type = field_at(part, "type");
    const auto of = [&part](const std::string& name) { return field_at(part, name); };
    if (type == "tool_call") {
      blocks.push_back({{"type", "tool_use"},
                        {"id", of("id")},
                        {"name", of("name")},
                        {"input", of("arguments")}});
    } else if (type == "tool_call_response") {
      const Json result = part.contains("response") ? of("response") : of("result");
      blocks.push_back({{"type", "tool_result"},
                        {"tool_use_id", of("id")},
                        {"content", result.is_string() ? result : Json(to_text(result))}});
    } else if (type == "reasoning") {
      blocks.push_back({{"type", "thinking"}, {"thinking", of("content")}});
    } else if (type == "text" && part.contains("content")) {
      blocks.push_back({{"type", "text"}, {"text", of("content")}});
    } else {
      blocks.push_back(type == "text" || part.is_string() ? part : Json{{"source", part}});
    }
  }
  return blocks;
}

// Null unless there is a message.
Json span_messages(const SpanAttributes& attributes, const char* name, const char* numbered) {
  Json messages = attributes.structure(name);
  if (!messages.is_array() || messages.empty()) return attributes.numbered_messages(numbered);
  for (Json& message : messages) {
    if (!message.contains("parts")) continue;
    Json blocks = span_blocks(message["parts"]);
    const bool result = field_at(message, "role") == "tool";
    message = {{"role", result ? "user" : field_at(message, "role")}, {"content", blocks}};
  }
  return messages;
}

// A date, or OTLP's nanoseconds.
std::optional<Duration> span_time(Field time, double seconds_per_tick = 1e-9) {
  const std::optional<double> ticks = time.number();
  if (!ticks) return time.date();
  if (*ticks < 0 || *ticks * seconds_per_tick > kMaxSeconds) return std::nullopt;
  return std::chrono::round<std::chrono::microseconds>(from_seconds(*ticks * seconds_per_tick));
}

bool span_failed(Field span, const SpanAttributes& attributes) {
  const Field code = span["status"]["code"] | span["status"]["status_code"] |
                     attributes.scalar({"otel.status_code"});
  return code.number() == 2 || code.text().ends_with("ERROR") || attributes.scalar({"error.type"});
}

// Spans of agents repeat the counts of the calls inside them.
bool is_model_call(const SpanAttributes& attributes) {
  const std::string_view operation =
      attributes.scalar({"gen_ai.operation.name", "llm.request.type"}).text();
  if (operation.empty()) return static_cast<bool>(attributes.scalar({"gen_ai.request.model"}));
  return operation == "chat" || operation == "generate_content" ||
         operation.ends_with("completion") || operation.starts_with("response");
}

struct CountedSpans {
  std::string file;
  std::vector<std::pair<Key, Call>> calls;  // With their kind: the agent's name and the model.
};

// A call continues an ended one of its kind: the one with the longest prompt that fits into its
// own, or else the last. So calls that overlap are different agents. The busiest is the main one.
void add_span_threads(Key session, CountedSpans spans, std::vector<Thread>& all) {
  std::ranges::stable_sort(spans.calls, {}, [](const auto& one) { return one.second.start; });
  std::vector<Thread> threads;
  for (auto& [kind, call] : spans.calls) {
    const auto rank = [&kind = kind, &call = call](const Thread& thread) {
      // Clocks are coarse, and a streaming span may end only after its reader has gone on.
      const Call& last = thread.calls.back();
      const bool free =
          thread.kind == kind && last.end - (last.end - last.start) / 10 <= call.start;
      return std::tuple{free, last.in <= call.in ? last.in : Tokens{}, last.end};
    };
    auto own = std::ranges::max_element(threads, {}, rank);
    if (own == threads.end() || !std::get<0>(rank(*own))) {
      own = threads.insert(
          threads.end(),
          {.file = spans.file, .relation = Relation::subagent, .parents = {session}, .kind = kind});
    } else {
      call.extends = own->calls.size() - 1;
    }
    own->calls.push_back(std::move(call));
  }
  Thread& root = *std::ranges::max_element(threads, {}, [](auto& t) { return t.calls.size(); });
  root.relation = Relation::session;
  root.ids = std::exchange(root.parents, {});
  std::ranges::move(threads, std::back_inserter(all));
}

class SpanFiles {
 public:
  explicit SpanFiles(ReadContext& context) : context_{&context}, hasher_{context} {}

  void read(const Path& file) {
    Source source{file};
    while (const std::optional<Line> object = source.next_object()) {
      at_ = {file, object->number};
      const Field document = parser_.parse_line(object->text, source);
      if (!document) context_->report.skip("objects that are not JSON in UTF-8", at_);
      find_spans(document, {}, file);
    }
  }

  void add_traces() {
    add_hashed_requests(std::move(hasher_.requests), hasher_.tree, Sharing::within_sessions,
                        "OpenTelemetry", *context_);
    std::vector<Thread> threads;
    for (auto& [id, spans] : counted_) add_span_threads(id, std::move(spans), threads);
    add_sessions(std::move(threads), "OpenTelemetry", *context_);
  }

 private:
  // OTLP nests spans under resources and scopes, and Jaeger under traces.
  void find_spans(Field holder, Field resource, const Path& file) {
    if (holder["attributes"] || holder["tags"]) add_span(holder, resource, file);
    for (const char* name :
         {"resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "data", "spans"}) {
      for (const Field item : holder[name].items()) {
        find_spans(item, holder["resource"] | resource, file);
      }
    }
  }

  void add_span(Field span, Field resource, const Path& file) {
    SpanAttributes attributes;
    attributes.add(span["attributes"] | span["tags"]);
    attributes.add((span["resource"] | resource)["attributes"] | span["resource_attributes"]);
    const auto skip = [this](std::string_view cause) { context_->report.skip(cause, at_); };
    if (!is_model_call(attributes)) return skip("spans that are no call to a model");
    if (span_failed(span, attributes)) return skip("requests that failed");
    const auto start = span["duration"] && span["startTime"]
                           ? span_time(span["startTime"], 1e-6)
                           : span_time(span["startTimeUnixNano"] | span["start_time_unix_nano"] |
                                       span["start_time"]);
    if (!start) return skip("spans without a start time");
    const auto end =
        span_time(span["endTimeUnixNano"] | span["end_time_unix_nano"] | span["end_time"]);

    const Field context = span["context"] | span;
    const Field trace = context["traceId"] | context["trace_id"] | context["traceID"];
    const Field out =
        attributes.scalar({"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"});
    const auto count = [&](std::initializer_list<std::string_view> names) {
      return tokens_of(attributes.scalar(names), at_);
    };
    const Key id = (context["spanId"] | context["span_id"] | context["spanID"]).key();
    GatewayRecord record{
        .start = *start,
        .api_time = end >= start ? std::optional{end.value_or(*start) - *start}
                                 : span_time(span["duration"], 1e-6),
        .ids = {(attributes.scalar({"gen_ai.conversation.id", "session.id"}) | trace).key()},
        .model = attributes.scalar({"gen_ai.request.model", "gen_ai.response.model"}).text(),
        .in = count({"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"}),
        .out = out.is_count() ? std::optional{tokens_of(out, at_)} : std::nullopt,
        .max_out = count({"gen_ai.request.max_tokens"}),
        .cached =
            count({"gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"}),
        .id = id == kNoKey ? kNoKey : mix(trace.key(), id)};  // It is unique only within its trace.
    if (read_text(attributes, record)) return hasher_.add(record, file, at_);
    if (record.in.n == 0 || !record.out)
      return skip("spans with neither messages nor token counts");
    add_counted(record, attributes.scalar({"gen_ai.agent.id", "gen_ai.agent.name"}).key(), file);
  }

  bool read_text(const SpanAttributes& attributes, GatewayRecord& record) {
    Json body{{"messages", span_messages(attributes, "gen_ai.input.messages", "gen_ai.prompt.")}};
    if (body["messages"].is_null()) return false;
    if (const Json tools = attributes.structure("gen_ai.tool.definitions"); tools.is_array()) {
      body["tools"] = tools;
    }
    const Json system = attributes.structure("gen_ai.system_instructions");
    body["system"] = system.is_array()
                         ? span_blocks(system)
                         : Json(attributes.scalar({"gen_ai.system_instructions"}).text());
    const Json replies = span_messages(attributes, "gen_ai.output.messages", "gen_ai.completion.");
    body["reply"] = replies.is_null()
                        ? Json{{"content", attributes.scalar({"gen_ai.output.text"}).text()}}
                        : replies.front();
    const Field parsed = body_parser_.parse_body(to_text(body));
    record.prompt = prompt_parts(parsed);
    if (!record.out) record.reply = reply_parts(parsed["reply"]);
    return true;
  }

  void add_counted(const GatewayRecord& record, Key agent, const Path& file) {
    context_->report.repair("spans without messages, as continuing a span before them", at_);
    const Key key = mix(mix(record.ids.session, record.id), record.start.count());
    if (record.id != kNoKey && !counted_keys_.insert(key).second) {
      return context_->report.skip("copies of requests that were logged twice", at_);
    }
    CountedSpans& spans = counted_[record.ids.session == kNoKey ? key : record.ids.session];
    spans.file = file;
    spans.calls.emplace_back(mix(agent, key_of(record.model)),
                             Call{.key = mix(key, spans.calls.size()),
                                  .start = record.start,
                                  .end = record.start + record.api_time.value_or(Duration{}),
                                  .model = models_.keep(record.model),
                                  .in = record.in,
                                  .out = record.out.value_or(Tokens{}),
                                  .cached = record.cached,
                                  .shown = record.in});
  }

  ReadContext* context_;
  RequestHasher hasher_;
  JsonParser parser_;
  JsonParser body_parser_;
  Where at_;
  LoggedModels models_;
  std::map<Key, CountedSpans> counted_;  // By session.
  std::unordered_set<Key> counted_keys_;
};

}  // namespace

void read_spans(const std::vector<Path>& files, ReadContext& context) {
  SpanFiles spans{context};
  for (const Path& file : files) spans.read(file);
  spans.add_traces();
}

}  // namespace reprise::logs
