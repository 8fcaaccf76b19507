// The hot paths alone, without sockets. REPRISE_TOKENIZER names the tokenizer to time.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "replay/run/workload/workload.hpp"
#include "replay/wire/reply_reader.hpp"
#include "traces/generate.hpp"

namespace reprise {
namespace {

const Corpus& generated_corpus() {
  static const Corpus corpus = make_corpus(generate_traces({}));
  return corpus;
}

std::unique_ptr<Tokenizer> chosen_tokenizer() {
  const std::string name = environment("REPRISE_TOKENIZER");
  return load_tokenizer(name.empty() ? "HuggingFaceTB/SmolLM2-135M-Instruct" : name);
}

// One event in each read. With the argument 1, each also carries a running count of tokens.
void parse_events(benchmark::State& state) {
  constexpr std::array kWords{" the", " request", "\\n", " é", "_id", "\\\":"};
  std::vector<std::string> reads;
  for (std::size_t n = 1; n <= 1000; ++n) {
    const std::string usage =
        fmt::format(R"(,"usage":{{"prompt_tokens":90000,"completion_tokens":{}}})", n);
    const std::string event = fmt::format(
        R"(data: {{"id":"chatcmpl-8f14e45fceea167a5a36dedd4bea2543","object":"chat.completion.chunk",)"
        R"("created":1790000000,"model":"m","choices":[{{"index":0,"delta":{{"content":"{}"}},)"
        R"("logprobs":null,"finish_reason":null}}]{}}})"
        "\n\n",
        kWords[n % kWords.size()], state.range() == 1 ? usage : "");
    reads.push_back(fmt::format("{:x}\r\n{}\r\n", event.size(), event));
  }
  for ([[maybe_unused]] auto _ : state) {
    Reply reply;
    ReplyReader reader{find_api("chat"), reply};
    reader.feed("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", Time{});
    for (const std::string& read : reads) reader.feed(read, Time{});
    if (reply.gaps_us.size() + 1 != reads.size()) state.SkipWithError("events were lost");
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(reads));
}
BENCHMARK(parse_events)->Arg(0)->Arg(1);

Body last_turn_body(const TextPool& pool, const Plan& plan) {
  Body body{pool, plan, {0, plan.conversations[0].turns.size() - 1}, "0123456789ab"};
  find_api("chat").lay_out(body, {.model = "m", .max_output = {1}});
  return body;
}

void build_bodies(benchmark::State& state) {
  const TextPool pool{*chosen_tokenizer(), 42};
  std::vector<char> slice(std::size_t{64} << 10);
  std::int64_t bytes = 0;
  for ([[maybe_unused]] auto _ : state) {
    for (const Plan& plan : generated_corpus().plans) {
      Body body = last_turn_body(pool, plan);
      while (const std::size_t size = body.read(slice)) bytes += static_cast<std::int64_t>(size);
      benchmark::ClobberMemory();
    }
  }
  state.SetBytesProcessed(bytes);
}
BENCHMARK(build_bodies);

void tokenize(benchmark::State& state) {
  const auto tokenizer = chosen_tokenizer();
  const TextPool pool{*tokenizer, 42};
  const std::string text = last_turn_body(pool, generated_corpus().plans[0]).text();
  tokenizer->encode("Its files are read on first use.");
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(tokenizer->encode(text));
  state.SetBytesProcessed(state.iterations() * std::ssize(text));
}
BENCHMARK(tokenize);

// So many lanes against a server that answers each request in a second.
void schedule_requests(benchmark::State& state) {
  WorkloadSettings workload = agentx_workload();
  workload.concurrency = state.range();
  workload.window.length.reset();
  const auto schedule = make_schedule(generated_corpus(), workload);
  std::deque<std::pair<Time, Send>> replies;
  std::vector<Send> sends;
  Time now;
  std::int64_t sent = 0;
  for ([[maybe_unused]] auto _ : state) {
    sends.clear();
    schedule->advance(now, sends);
    sent += std::ssize(sends);
    for (const Send& send : sends) replies.emplace_back(now + std::chrono::seconds{1}, send);
    now = schedule->next_wakeup().value_or(Time::max());
    if (replies.empty() || now < replies.front().first) continue;
    now = replies.front().first;
    schedule->on_done(now, replies.front().second, Outcome::ok);
    replies.pop_front();
  }
  state.SetItemsProcessed(sent);
}
BENCHMARK(schedule_requests)->Arg(1000)->Arg(10000);

}  // namespace
}  // namespace reprise
