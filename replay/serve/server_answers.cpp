#include "replay/serve/server_answers.hpp"

#include <fmt/format.h>

#include <array>
#include <ctime>
#include <string_view>
#include <utility>

#include "base/json.hpp"
#include "replay/serve/server.hpp"

namespace reprise {
namespace {

// Each is one token of the builtin tokenizer.
constexpr std::array<std::string_view, 8> kAnswerWords{" this", " text", " is",  " made",
                                                       " up",   " by",   " the", " mock"};

// As Dynamo adds them to vLLM's series.
std::string worker_labels(std::size_t worker, const EngineProfile& profile) {
  if (profile.all_workers() == 1) return "";
  std::string id = fmt::format(R"(,worker_id="{}")", worker_name(worker, profile));
  if (profile.prefill_workers == 0) return id;
  return fmt::format(R"({},dynamo_component="{}")", id,
                     std::cmp_less(worker, profile.workers) ? "decode" : "prefill");
}

class MetricsText {
 public:
  void family(std::string_view name, std::string_view type) {
    name_ = name;
    text_ += fmt::format("# TYPE vllm:{} {}\n", name, type);
  }
  void sample(double value, std::string_view labels = "") {
    text_ += fmt::format("vllm:{}{{engine=\"0\",model_name=\"{}\"{}}} {}\n", name_, kSimulatedModel,
                         labels, value);
  }
  // One sample for each worker.
  template <class Value>
  void gauge(std::string_view name, const Engine& engine, Value EngineLoad::*value) {
    family(name, "gauge");
    for (std::size_t i = 0; std::cmp_less(i, engine.profile().all_workers()); ++i) {
      sample(static_cast<double>(engine.load(i).*value), worker_labels(i, engine.profile()));
    }
  }
  void counter(std::string_view name, std::int64_t value, std::string_view labels = "") {
    family(fmt::format("{}_total", name), "counter");
    sample(static_cast<double>(value), labels);
  }
  std::string take() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

class MetricValues {
 public:
  void sample(double value, std::string_view /*labels*/ = "") { values.push_back(value); }
  template <class Value>
  void gauge(std::string_view /*name*/, const Engine& engine, Value EngineLoad::*value) {
    for (std::size_t i = 0; std::cmp_less(i, engine.profile().all_workers()); ++i) {
      sample(static_cast<double>(engine.load(i).*value));
    }
  }
  void counter(std::string_view /*name*/, std::int64_t value, std::string_view /*labels*/ = "") {
    sample(static_cast<double>(value));
  }

  std::vector<double> values;
};

template <class Out>
void add_metrics(const Engine& engine, Out& out) {
  const EngineCounters& count = engine.counters();
  const Tokens external = count.cpu_hits + count.disk_hits;
  out.gauge("num_requests_running", engine, &EngineLoad::running);
  out.gauge("num_requests_waiting", engine, &EngineLoad::waiting);
  out.gauge("kv_cache_usage_perc", engine, &EngineLoad::kv_usage);
  out.counter("prompt_tokens", count.prompt.n);
  out.counter("generation_tokens", count.generated.n);
  out.counter("num_preemptions", count.preemptions);
  out.counter("prefix_cache_queries", count.prompt.n);
  out.counter("prefix_cache_hits", count.gpu_hits.n);
  out.counter("prompt_tokens_by_source", (count.prompt - count.gpu_hits - external).n,
              ",source=\"local_compute\"");
  out.sample(static_cast<double>(count.gpu_hits.n), ",source=\"local_cache_hit\"");
  out.sample(static_cast<double>(external.n), ",source=\"external_kv_transfer\"");
  const bool has_disk = engine.profile().disk_capacity.n > 0;
  if (engine.profile().has_tiers()) {
    out.counter("prompt_tokens_cached_by_source", count.gpu_hits.n, ",source=\"device\"");
    out.sample(static_cast<double>(count.cpu_hits.n), ",source=\"host\"");
    if (has_disk) out.sample(static_cast<double>(count.disk_hits.n), ",source=\"disk\"");
    out.counter("external_prefix_cache_queries", (count.prompt - count.gpu_hits).n);
    out.counter("external_prefix_cache_hits", external.n);
  }
  if (engine.profile().draft_length > 0) {
    out.counter("spec_decode_num_drafts", count.drafts);
    out.counter("spec_decode_num_draft_tokens", count.drafted.n);
    out.counter("spec_decode_num_accepted_tokens", count.accepted.n);
  }
}

// As Dynamo names them. Empty with one worker.
std::string workers_field(const Journey& journey, const EngineProfile& profile) {
  if (profile.all_workers() == 1) return "";
  return fmt::format(
      R"(,"nvext":{{"worker_id":{{"prefill_worker_id":"{}","decode_worker_id":"{}"}}}})",
      worker_name(journey.prefill_worker.value_or(journey.worker), profile),
      worker_name(journey.worker, profile));
}

}  // namespace

std::string error_body(const Refusal& refusal) {
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     json_string(refusal.message),
                     refusal.status == 404 ? "NotFoundError" : "BadRequestError",
                     refusal.param.empty() ? "null" : json_string(refusal.param), refusal.status);
}

ServedAnswer::ServedAnswer(AnswerForm form, std::uint64_t id, Tokens prompt)
    : form_{std::move(form)}, prompt_{prompt} {
  const char* const chat_object = form_.stream ? "chat.completion.chunk" : "chat.completion";
  head_ = fmt::format(R"({{"id":"{}-{}","object":"{}","created":{},"model":{},"choices":)",
                      form_.chat ? "chatcmpl" : "cmpl", id,
                      form_.chat ? chat_object : "text_completion", std::time(nullptr),
                      json_string(form_.model));
}

std::string ServedAnswer::add(const Emission& emission, const EngineProfile& profile) {
  const bool first = output_.n == 0;
  for (std::int64_t i = 0; i < emission.tokens.n; ++i) {
    text_ += kAnswerWords[static_cast<std::size_t>(output_.n++) % kAnswerWords.size()];
  }
  const std::string workers = emission.last ? workers_field(*emission.journey, profile) : "";
  if (!form_.stream) {
    if (!emission.last) return {};
    return fmt::format("{}[{}],{}{}}}", head_, choice(text_, true), usage(emission.cached),
                       workers);
  }
  std::string events;
  if (first && form_.chat) {
    events = fmt::format(
        "data: {}{}}}\n\n", head_,
        R"([{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}])");
  }
  events += fmt::format("data: {}[{}]{}}}\n\n", head_, choice(text_, emission.last), workers);
  text_.clear();
  if (!emission.last) return events;
  if (form_.include_usage) {
    events += fmt::format("data: {}[],{}}}\n\n", head_, usage(emission.cached));
  }
  return events + "data: [DONE]\n\n";
}

std::string ServedAnswer::choice(const std::string& text, bool last) const {
  const char* const reason = form_.capped ? "\"length\"" : "\"stop\"";
  const char* const chat_field =
      form_.stream ? R"("delta":{"content")" : R"("message":{"role":"assistant","content")";
  return fmt::format(R"({{"index":0,{}:"{}"{},"finish_reason":{}}})",
                     form_.chat ? chat_field : "\"text\"", text, form_.chat ? "}" : "",
                     last ? reason : "null");
}

std::string ServedAnswer::usage(Tokens cached) const {
  return fmt::format(R"("usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                     prompt_.n, output_.n, (prompt_ + output_).n, cached.n);
}

std::string models_body(const EngineProfile& profile) {
  return fmt::format(R"({{"object":"list","data":[{{"id":"{}","object":"model","created":{},)"
                     R"("owned_by":"{}","max_model_len":{}}}]}})",
                     kSimulatedModel, std::time(nullptr), kSimulatedOwner,
                     profile.context_limit().n);
}

std::string tokenize_body(const std::vector<std::int32_t>& tokens, const EngineProfile& profile) {
  return fmt::format(R"({{"count":{},"max_model_len":{},"tokens":[{}]}})", tokens.size(),
                     profile.context_limit().n, fmt::join(tokens, ","));
}

std::string metrics_body(const Engine& engine) {
  MetricsText out;
  add_metrics(engine, out);
  return out.take();
}

std::vector<double> metric_values(const Engine& engine) {
  MetricValues out;
  add_metrics(engine, out);
  return std::move(out.values);
}

}  // namespace reprise
