#include "replay/studies/cache/cache_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"
#include "metrics/records/run_info.hpp"
#include "metrics/records/sample_reader.hpp"

namespace reprise {
namespace {

// A request that the server processed.
struct Answered : Record {
  double cached_share = kUnknown;
};

std::vector<Answered> answered_records(const Path& folder) {
  std::vector<Answered> records;
  read_samples(folder, [&](const Record& record, const Sample& sample) {
    if (!sample.ok() && !record.reply.first_token) return;
    records.push_back({record, sample.cached.value() / sample.prompt.value()});
    records.back().reply.gaps_us = std::vector<std::uint32_t>{};
  });
  std::sort(records.begin(), records.end(),
            [](const Record& a, const Record& b) { return a.number < b.number; });
  return records;
}

Lookup lookup_of(const Record& record) {
  return {.at = record.reply.start,
          .session = record.play,
          .conversation = std::hash<std::string>{}(record.conversation_id),
          .counted = record.phase == Phase::profiling && record.reply.outcome == Outcome::ok};
}

void add_from_traces(const Path& folder, const std::vector<Answered>& records, const Corpus& corpus,
                     LookupLog& log) {
  const RunInfo info = load_run_info(folder);
  const bool marked = info.settings.cache_bust != "none";
  std::map<std::string, std::pair<const Plan*, std::size_t>> conversations;
  for (const Plan& plan : corpus.plans) {
    for (std::size_t i = 0; i < plan.conversations.size(); ++i) {
      conversations[plan.conversations[i].id] = {&plan, i};
    }
  }
  for (const Record& record : records) {
    const auto [plan, conversation] = conversations[record.conversation_id];
    const TurnRef turn{conversation, record.turn};
    if (plan == nullptr || record.turn >= plan->conversations[conversation].turns.size() ||
        plan->turn(turn).in != record.planned_in) {
      throw InputError{
          {folder},
          fmt::format("turn {} of {} is not in these traces", record.turn,
                      printable(record.conversation_id)),
          "Name the traces that the run replayed: " + printable(info.corpus_name) + "."};
    }
    // Traces that share blocks have one marker for each pass over the corpus.
    const std::uint64_t scope = plan->shared_scope.empty()
                                    ? record.play
                                    : ~(record.play / std::max<std::size_t>(1, info.traces));
    const std::size_t model = plan->turn(turn).model % std::max<std::size_t>(1, info.models.size());
    log.add(lookup_of(record),
            replayed_prompt(*plan, turn, marked ? std::optional{scope} : std::nullopt,
                            log.block_size(), model));
  }
}

// The likeliest of `earlier` to have sent the reusable part of `record`: the previous turn of its
// conversation, else the latest request of its play, else the latest of all.
std::optional<std::size_t> likely_source(const Record& record, const std::vector<Answered>& records,
                                         const std::vector<std::size_t>& earlier) {
  std::optional<std::size_t> best;
  for (std::size_t i = earlier.size(); i-- > 0;) {
    const std::size_t index = earlier[i];
    const Record& other = records[index];
    if (other.planned_in < record.reusable) continue;
    const bool same_play = other.play == record.play;
    if (same_play && other.conversation_id == record.conversation_id) return index;
    if (!best || (same_play && records[*best].play != record.play)) best = index;
    if (record.turn == 0 && (same_play || record.agent_depth == 0)) break;
  }
  return best;
}

bool add_from_records(const Path& folder, const std::vector<Answered>& records, LookupLog& log) {
  // Fixed-length prompts can only share the prefix that all have.
  const bool one_family = load_run_info(folder).fixed_length();
  std::map<std::string, std::vector<std::size_t>> by_trace;
  Tokens input;
  Tokens unexplained;
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Record& record = records[i];
    std::vector<std::size_t>& earlier = by_trace[one_family ? "" : record.trace_id];
    const auto source = likely_source(record, records, earlier);
    log.add(lookup_of(record), record.planned_in, source.value_or(0),
            source ? record.reusable : Tokens{});
    earlier.push_back(i);
    input += record.planned_in;
    if (!source) unexplained += record.reusable;
  }
  // A source that failed leaves no lookup, which explains a little.
  return unexplained.n <= input.n / 100;
}

struct ServerUse {
  Time at;
  std::size_t record = 0;
  bool is_end = false;
};

std::vector<ServerUse> server_uses(const std::vector<Answered>& records) {
  std::vector<ServerUse> uses;
  std::map<std::size_t, Time> prefilled;  // By server, of the request before.
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Reply& reply = records[i].reply;
    const Time first_token = reply.first_token.value_or(reply.end);
    // First come, first served: it leaves the queue when the one before has its first token.
    const Time turn = std::exchange(prefilled[records[i].url], first_token);
    uses.push_back({std::max(reply.start, std::min(turn, first_token)), i, false});
    uses.push_back({std::max(uses.back().at, reply.end), i, true});
  }
  std::stable_sort(uses.begin(), uses.end(),
                   [](const ServerUse& a, const ServerUse& b) { return a.at < b.at; });
  return uses;
}

std::optional<Tokens> observed_hits(double share, const Lookup& lookup) {
  if (!lookup.counted || !std::isfinite(share)) return std::nullopt;
  return Tokens{std::llround(share * static_cast<double>(lookup.in.n))};
}

}  // namespace

bool RunLookups::reports_hits() const {
  return std::any_of(observed.begin(), observed.end(), [](const auto& n) { return n.has_value(); });
}

bool is_run_folder(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path / kRunInfoFile, unreadable);
}

std::optional<RunLookups> run_lookups(const Path& folder, const Corpus* corpus, Tokens block_size) {
  const std::vector<Answered> records = answered_records(folder);
  LookupLog sent{block_size};
  if (corpus != nullptr) {
    add_from_traces(folder, records, *corpus, sent);
  } else if (!add_from_records(folder, records, sent)) {
    return std::nullopt;
  }
  RunLookups run{sent, sent, {}, {}};
  std::vector<Lookup> served;
  for (const ServerUse& use : server_uses(records)) {
    Lookup& lookup = served.emplace_back(sent.lookups()[use.record]);
    lookup.at = use.at;
    lookup.counted &= !use.is_end;
    run.servers.push_back(records[use.record].url);
    run.observed.push_back(observed_hits(records[use.record].cached_share, lookup));
  }
  run.log.rearrange(std::move(served));
  return run;
}

}  // namespace reprise
