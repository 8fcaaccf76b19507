#include "replay/studies/calibration/observed_run.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "metrics/records/sample_reader.hpp"

namespace reprise {
namespace {

// Of the window. Enough for a P90, and few enough to replay many times.
constexpr std::size_t kMostReplayed = 4000;

struct Exchange {
  Record record;
  SeenRequest seen;
  Tokens reusable;  // In the server's tokens.
};

Exchange exchange_of(const Record& record, const Sample& sample, bool has_hit_count) {
  const Tokens prompt{std::max<std::int64_t>(std::llround(sample.input_tokens()), 1)};
  const Tokens reusable{std::llround(sample.reusable_tokens())};
  const Tokens cached = has_hit_count ? Tokens{std::llround(sample.cached.value())} : reusable;
  const Time first_token = record.reply.first_token.value_or(record.reply.end);
  Exchange exchange{record,
                    {.start = std::min(sample.start, first_token),
                     .first_token = first_token,
                     .prompt = prompt,
                     .cached = std::min(cached, prompt - Tokens{1}),
                     .output = {std::max<std::int64_t>(std::llround(sample.output_tokens()), 1)}},
                    reusable};
  exchange.seen.gaps_us.swap(exchange.record.reply.gaps_us);
  return exchange;
}

// Finds, for each request in turn, whose prompt it extends and whose reply it waited for.
class RequestLinker {
 public:
  RequestLinker(const std::vector<Exchange>& all, const RunInfo& run)
      : all_{&all}, lanes_limit_{!run.open_loop() || run.settings.concurrency} {
    for (const Exchange& one : all) {
      if (one.record.phase == Phase::warmup)
        warmup_end_ = std::max(warmup_end_, one.record.reply.end);
    }
  }

  LoggedRequest link(std::size_t index) {
    const auto& [record, seen, reusable] = (*all_)[index];
    const bool warmup = record.phase == Phase::warmup;
    LoggedRequest request{
        .prompt = seen.prompt,
        .output = seen.output,
        .lane = record.lane,
        .session = record.play,
        .conversation = mix(record.play, std::hash<std::string>{}(record.conversation_id)),
        .warmup = warmup,
        .counted = !warmup && record.reply.outcome == Outcome::ok};
    if (const auto source = source_of(record, request.conversation)) {
      request.source = *source;
      request.shared = reusable;
    }
    request.after = awaited(record, request.conversation);
    if (request.after && (*all_)[*request.after].record.phase != record.phase)
      request.after.reset();
    const Time phase_start = std::max(all_->front().seen.start, warmup ? Time{} : warmup_end_);
    const Time from = request.after ? (*all_)[*request.after].record.reply.end : phase_start;
    request.pause = std::max(seen.start - from, Duration{});

    by_number_[record.number] = index;
    by_conversation_[request.conversation] = index;
    by_play_[record.play].push_back(index);
    lane_ends_[record.lane][record.reply.end] = index;
    return request;
  }

 private:
  // Older records do not name it. It is then the previous turn, else the latest request of the
  // play that is long enough, else the run's first, whose system prompt all may share.
  std::optional<std::size_t> source_of(const Record& record, std::uint64_t conversation) {
    if (const auto named = by_number_.find(record.reused_from.value_or(UINT64_MAX));
        named != by_number_.end()) {
      return named->second;
    }
    const auto covers = [&](std::size_t i) {
      return (*all_)[i].record.planned_in >= record.reusable;
    };
    const auto previous = by_conversation_.find(conversation);
    if (previous != by_conversation_.end() && covers(previous->second)) return previous->second;
    const std::vector<std::size_t>& play = by_play_[record.play];
    const auto latest = std::find_if(play.rbegin(), play.rend(), covers);
    if (latest != play.rend()) return *latest;
    return by_number_.empty() ? std::nullopt : std::optional<std::size_t>{0};
  }

  // A subagent waits only for its own last turn. A root may also wait for its subagents.
  std::optional<std::size_t> awaited(const Record& record, std::uint64_t conversation) {
    const auto previous = by_conversation_.find(conversation);
    if (previous != by_conversation_.end() && (record.agent_depth > 0 || !lanes_limit_)) {
      return previous->second;
    }
    const std::map<Time, std::size_t>& ends = lane_ends_[record.lane];
    const auto later = ends.upper_bound(record.reply.start);
    if (!lanes_limit_ || later == ends.begin()) return std::nullopt;
    return std::prev(later)->second;
  }

  const std::vector<Exchange>* all_;
  bool lanes_limit_;  // Whether a request may have waited for a lane.
  Time warmup_end_;
  std::map<std::uint64_t, std::size_t> by_number_;
  std::map<std::uint64_t, std::size_t> by_conversation_;
  std::map<std::uint64_t, std::vector<std::size_t>> by_play_;
  std::map<std::size_t, std::map<Time, std::size_t>> lane_ends_;
};

void log_requests(const std::vector<Exchange>& all, ObservedRun& run) {
  RequestLinker linker{all, run.summary.run};
  std::size_t in_window = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto& [record, seen, reusable] = all[i];
    LoggedRequest request = linker.link(i);
    // Later ones are still sent for a while, so that the last that count do not run alone.
    if (!request.warmup && ++in_window > kMostReplayed) request.counted = false;
    if (in_window > kMostReplayed + 2 * run.summary.counts.lanes) return;
    run.logged.push_back(request);
    run.served.push_back({seen.start, seen.first_token, record.reply.end, seen.cached});
  }
}

// Workers that the replies name, or that the URLs are, where the metrics showed fewer.
void count_named_workers(ObservedRun& run) {
  std::set<std::string> workers;
  std::set<std::string> prefill;
  for (const ObservedRequest& request : run.requests) {
    workers.insert(request.worker);
    if (!request.prefill_worker.empty()) prefill.insert(request.prefill_worker);
  }
  for (const auto& [key, seen] :
       {std::pair{"workers", std::ssize(workers)}, {"prefill_workers", std::ssize(prefill)}}) {
    if (seen > (std::string_view{key} == "workers" ? 1 : 0)) {
      run.facts.state(key, static_cast<double>(seen));
    }
    for (auto& value : run.facts.values) {
      if (value.first == key) value.second = std::max<std::int64_t>(value.second, seen);
    }
  }
}

}  // namespace

ObservedRun observe_run(const Path& folder) {
  ObservedRun run{folder, printable(canonical(folder).filename().string(), 60), summarize(folder)};
  if (run.summary.diagnostics.batched_requests > 0) {
    throw InputError{{folder},
                     "a run with --batch-reads does not show when each step ended",
                     "Calibrate on runs without that flag."};
  }
  std::vector<Exchange> all;
  bool named = false;
  read_samples(folder, [&](const Record& record, const Sample& sample) {
    if (!record.reply.first_token) return;
    const bool has_hit_count = sample.cached.known() && !sample.impossible_hit();
    all.push_back(exchange_of(record, sample, has_hit_count));
    run.hits_assumed |= sample.ok() && !has_hit_count;
    named |= !record.reply.worker.empty();
  });
  if (all.empty()) {
    throw InputError{{folder}, "no request of this run got a token", "Name runs that succeeded."};
  }
  std::ranges::sort(all, {}, [](const Exchange& one) { return one.record.number; });
  log_requests(all, run);
  for (std::size_t i = 0; i < all.size(); ++i) {
    auto& [record, seen, reusable] = all[i];
    run.longest = std::max(run.longest, seen.prompt + seen.output);
    // A reply that was cut short may not have come to its worker's name.
    if (named && record.reply.worker.empty()) continue;
    run.requests.push_back({std::move(seen), record.reply.headers,
                            named ? record.reply.worker : std::to_string(record.url),
                            record.reply.prefill_worker, record.planned_in,
                            static_cast<std::int64_t>(record.messages.value_or(1)), i});
  }
  run.facts = server_facts(folder, run.summary.run);
  count_named_workers(run);
  return run;
}

}  // namespace reprise
