#include "replay/studies/cache/cache_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "metrics/explain/served.hpp"
#include "metrics/records/sample_reader.hpp"
#include "replay/schedule/sessions.hpp"

namespace reprise {
namespace {

using explain::Served;
using explain::ServedRun;

Time run_time(double seconds) { return Time{from_seconds(seconds)}; }

Lookup lookup_of(const Served& request) {
  return {.at = run_time(request.start),
          .session = request.play,
          .conversation = request.conversation,
          .counted = request.measured,
          .sent = run_time(request.start),
          .first_token = run_time(request.first_token),
          .ended = run_time(request.end)};
}

void add_from_traces(const Path& folder, const RunInfo& info, const ServedRun& run,
                     const Corpus& corpus, LookupLog& log) {
  const bool marked = info.settings.cache_bust != "none";
  std::map<std::string, std::pair<const Plan*, std::size_t>> conversations;
  for (const Plan& plan : corpus.plans) {
    for (std::size_t i = 0; i < plan.conversations.size(); ++i) {
      conversations[plan.conversations[i].id] = {&plan, i};
    }
  }
  for (const Served& request : run.requests) {
    const std::string& name = run.names[request.conversation];
    const auto [plan, conversation] = conversations[name];
    const TurnRef turn{conversation, request.turn};
    if (plan == nullptr || request.turn >= plan->conversations[conversation].turns.size() ||
        plan->turn(turn).in != request.planned) {
      throw InputError{
          {folder},
          fmt::format("turn {} of {} is not in these traces", request.turn, printable(name)),
          "Name the traces that the run replayed: " + printable(info.corpus_name) + "."};
    }
    // Traces that share blocks have one marker for each pass over the corpus.
    const std::size_t traces = std::max<std::size_t>(1, info.traces);
    const std::uint64_t scope = plan->shared_scope.empty() ? request.play
                                : info.settings.session_rate
                                    ? shared_session_scope(request.play, traces)
                                    : ~(request.play / traces);
    const std::size_t model = plan->turn(turn).model % std::max<std::size_t>(1, info.models.size());
    log.add(lookup_of(request),
            replayed_prompt(*plan, turn, marked ? std::optional{scope} : std::nullopt,
                            {.block_size = log.block_size()}, model));
  }
}

bool add_from_records(const ServedRun& run, LookupLog& log) {
  Tokens input;
  Tokens unexplained;
  for (const Served& request : run.requests) {
    const bool known = request.source != explain::kNoRequest;
    log.add(lookup_of(request), request.planned, known ? request.source : 0,
            known ? request.planned_reusable : Tokens{});
    input += request.planned;
    if (!known) unexplained += request.planned_reusable;
  }
  // A source that failed leaves no lookup, which explains a little.
  return unexplained.n <= input.n / 100;
}

struct ServerUse {
  double at = 0;
  std::size_t request = 0;
  bool is_end = false;
};

std::vector<ServerUse> server_uses(const ServedRun& run) {
  std::vector<ServerUse> uses;
  std::vector<double> prefilled(run.pools.size());  // Of the request before.
  for (std::size_t i = 0; i < run.requests.size(); ++i) {
    const Served& request = run.requests[i];
    // First come, first served: it leaves the queue when the one before has its first token.
    const double turn = std::exchange(prefilled[request.pool], request.first_token);
    uses.push_back({std::clamp(turn, request.start, request.first_token), i, false});
    uses.push_back({run.disaggregated ? request.first_token : request.end, i, true});
  }
  std::ranges::stable_sort(uses, {}, &ServerUse::at);
  return uses;
}

std::optional<Tokens> observed_hits(const Served& request, const Lookup& lookup) {
  if (!lookup.counted || std::isnan(request.cached)) return std::nullopt;
  return Tokens{std::llround(request.cached / request.prompt * static_cast<double>(lookup.in.n))};
}

}  // namespace

bool RunLookups::reports_hits() const {
  return std::any_of(observed.begin(), observed.end(), [](const auto& n) { return n.has_value(); });
}

bool is_run_folder(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path / kRunInfoFile, unreadable);
}

std::optional<RunLookups> run_lookups(const Path& folder, const Corpus* corpus, Tokens block_size,
                                      const ServerSummary& server) {
  const RunInfo info = load_run_info(folder);
  explain::ServedCollector collector;
  read_samples(folder,
               [&](const Record& record, const Sample& sample) { collector.add(record, sample); });
  const ServedRun served = collector.finish(info, server);
  LookupLog sent{block_size};
  if (corpus != nullptr) {
    add_from_traces(folder, info, served, *corpus, sent);
  } else if (!add_from_records(served, sent)) {
    return std::nullopt;
  }
  RunLookups run{sent, sent};
  std::vector<Lookup> met;
  std::map<std::size_t, std::size_t> servers;
  for (const ServerUse& use : server_uses(served)) {
    const Served& request = served.requests[use.request];
    if (served.nameless(request.pool)) continue;
    Lookup& lookup = met.emplace_back(sent.lookups()[use.request]);
    lookup.at = run_time(use.at);
    lookup.counted &= !use.is_end;
    lookup.holds = !use.is_end;
    run.sent_as.push_back(use.request);
    run.ends.push_back(use.is_end);
    run.servers.push_back(servers.try_emplace(request.pool, servers.size()).first->second);
    run.observed.push_back(observed_hits(request, lookup));
  }
  run.workers = std::max<std::size_t>(1, servers.size());
  run.workers_inferred = served.workers_inferred;
  run.log.rearrange(std::move(met));
  return run;
}

}  // namespace reprise
