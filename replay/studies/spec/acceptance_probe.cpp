#include "replay/studies/spec/acceptance_probe.hpp"

#include <fmt/core.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "base/json_fields.hpp"
#include "base/progress.hpp"
#include "metrics/server/prometheus.hpp"

namespace reprise {
namespace {

Json prompt_messages(const Json& row, const Where& at) {
  if (const Json& messages = field_at(row, "messages"); messages.is_array() && !messages.empty())
    return messages;
  const Json& turns = field_at(row, "turns");
  const Json& text = turns.is_array() && !turns.empty() ? turns.front() : field_at(row, "prompt");
  if (!text.is_string()) {
    throw InputError{at, "no prompt on this line",
                     R"(Write one JSON object a line, with "prompt", "messages" or "turns".)"};
  }
  if (text.get<std::string>().starts_with("FULL BENCHMARK DATA SHOULD BE FETCHED")) {
    throw InputError{at, "this is SPEED-Bench's placeholder, not a prompt",
                     "Fill the prompts in with that benchmark's preparation script."};
  }
  return Json::array({{{"role", "user"}, {"content", text}}});
}

double counter_total(const std::string& metrics, const std::string& ending) {
  double total = 0;
  for (const SeriesValue& sample : parse_prometheus(metrics)) {
    if (sample.series.name.ends_with(ending) && std::isfinite(sample.value)) total += sample.value;
  }
  return total;
}

// Of the workers if they are named, since a router may repeat their counters.
std::string read_counters(const Server& server, const TargetSettings& target) {
  std::vector<std::string> urls = target.metrics_urls;
  if (urls.empty())
    urls = {server.target.urls[0].root() + "/metrics",
            server.target.urls[0].root() + "/prometheus/metrics"};
  std::string text;
  for (const std::string& url : urls) {
    const Fetched answer = fetch({url, server.access(0)});
    if (!answer.ok() || parse_prometheus(answer.body).empty()) continue;
    text += answer.body + "\n";
    if (target.metrics_urls.empty()) break;
  }
  if (!text.empty()) return text;
  throw RunError{"the server offers no Prometheus metrics",
                 "Start SGLang with --enable-metrics or llama.cpp with --metrics, or give "
                 "--server-metrics URL."};
}

std::string probe_body(const std::string& messages, const std::string& model,
                       const AcceptanceProbe& probe, const TargetSettings& target) {
  const bool thinks = probe.thinking == "on";
  // Chat templates know one name or the other, and ignore the one that they do not.
  Json body{{"model", model},
            {"messages", try_parse_json(messages)},
            {"max_tokens", probe.max_tokens.n},
            {"chat_template_kwargs", {{"thinking", thinks}, {"enable_thinking", thinks}}}};
  if (!target.body.extra_fields.empty()) body.update(try_parse_json(target.body.extra_fields));
  return to_text(body);
}

void send_prompts(const std::vector<std::string>& prompts, const AcceptanceProbe& probe,
                  const TargetSettings& target, const Server& server) {
  const Url& url = server.target.urls[0];
  const std::string address =
      fmt::format("{}://{}{}", url.tls ? "https" : "http", url.authority, url.target);
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::size_t answered = 0;
  std::string failure;
  const auto send = [&] {
    for (std::size_t i = next++; i < prompts.size(); i = next++) {
      const Fetched answer =
          fetch({address, server.access(0), probe_body(prompts[i], server.models[0], probe, target),
                 target.timeouts.total});
      const std::lock_guard lock{mutex};
      if (!answer.ok() || !field_at(try_parse_json(answer.body), "choices").is_array()) {
        failure = fmt::format("prompt {} failed: {}", i + 1, printable(answer.error + answer.body));
        next = prompts.size();
      }
      if (progress_on_terminal())
        show_progress(fmt::format("{} of {} prompts", ++answered, prompts.size()));
    }
  };
  std::vector<std::jthread> threads(std::min(probe.concurrency, prompts.size()));
  for (std::jthread& thread : threads) thread = std::jthread{send};
  threads.clear();
  end_progress();
  if (!failure.empty())
    throw RunError{failure, "Nothing was written. Mend or remove it, and measure again."};
}

}  // namespace

std::vector<std::string> read_prompts(const Path& file, const std::string& category) {
  std::vector<std::string> prompts;
  Where at{file};
  for (const std::string& line : split(read_file(file, std::size_t{256} << 20), '\n')) {
    ++at.line;
    if (trimmed(line).empty()) continue;
    const Json row = try_parse_json(line);
    if (row.is_object() && !category.empty() && text_at(row, "category") != category) continue;
    prompts.push_back(to_text(prompt_messages(row, at)));
  }
  if (prompts.empty())
    throw InputError{{file}, "it holds no prompt", "Check the file and --category."};
  return prompts;
}

MeasuredAcceptance acceptance_between(const std::string& before, const std::string& after,
                                      int draft_length, std::size_t requests) {
  const auto growth = [&](const char* name) {
    return counter_total(after, name) - counter_total(before, name);
  };
  const double drafted = growth("spec_decode_num_draft_tokens");
  double accepted = growth("spec_decode_num_accepted_tokens");
  double steps = growth("spec_decode_num_drafts");
  if (steps <= 0) steps = drafted / draft_length;  // TensorRT-LLM counts no steps.
  if (steps <= 0) {
    // SGLang counts no drafts. A reply's first token comes from the prefill, not from a step.
    steps = growth("sglang:spec_verify_calls");
    accepted = growth("sglang:generation_tokens") - static_cast<double>(requests) - steps;
  }
  if (steps <= 0 || accepted < 0) {
    throw RunError{"the server's speculation counters did not grow",
                   "Start it with speculative decoding and its metrics on, and without forced "
                   "acceptance. llama.cpp 9222 and older have no such counters."};
  }
  const double drafts = std::max(drafted, accepted) / steps;
  if (drafts > draft_length + 0.01) {
    throw RunError{
        fmt::format("the server drafts {:.2f} tokens a step or more, not {}", drafts, draft_length),
        "Give the draft length that it was started with."};
  }
  if (drafted > 0 && drafts < draft_length - 0.5) {
    note(fmt::format(
        "Warning: the server drafted only {:.2f} tokens a step. Check that its draft length is {}.",
        drafts, draft_length));
  }
  return {.length = 1 + accepted / steps, .steps = steps};
}

MeasuredAcceptance measure_acceptance(const std::vector<std::string>& prompts,
                                      const AcceptanceProbe& probe, const TargetSettings& target) {
  const Server server = contact_server(target);
  const std::string before = read_counters(server, target);
  send_prompts(prompts, probe, target, server);
  MeasuredAcceptance measured =
      acceptance_between(before, read_counters(server, target), probe.draft_length, prompts.size());
  measured.model = server.simulated ? server.models[0] + " (simulated)" : server.models[0];
  return measured;
}

}  // namespace reprise
