#include "metrics/explain/served.hpp"

#include <optional>
#include <set>
#include <utility>

#include "metrics/explain/worker_inference.hpp"

namespace reprise::explain {
namespace {

constexpr std::uint64_t kNoNumber = std::numeric_limits<std::uint64_t>::max();

double seconds_or_unknown(std::optional<Duration> duration) {
  return duration ? to_seconds(*duration) : kUnknown;
}

double since_start(Time time) { return to_seconds(time - Time{}); }

std::uint32_t number_for(const std::string& name, std::vector<std::string>& names,
                         std::unordered_map<std::string, std::uint32_t>& numbers) {
  const auto [at, added] = numbers.try_emplace(name, names.size());
  if (added) names.push_back(name);
  return at->second;
}

void describe_gaps(const Reply& reply, Served& request) {
  constexpr double kShortestPause = 0.5;
  constexpr double kStepsInPause = 4;
  if (reply.gaps_us.empty() || !reply.last_token) return;
  request.step = (since_start(*reply.last_token) - request.first_token) /
                 static_cast<double>(reply.gaps_us.size());
  if (reply.batched) return;
  const auto long_us = static_cast<std::int64_t>(2e6 * request.step);
  std::int64_t elapsed_us = 0;
  for (const std::uint32_t gap_us : reply.gaps_us) {
    elapsed_us += gap_us;
    if (gap_us <= long_us) continue;
    const double gap = gap_us * 1e-6;
    request.long_gaps += gap - request.step;
    if (gap < std::max(kShortestPause, kStepsInPause * request.step)) continue;
    const double until = request.first_token + static_cast<double>(elapsed_us) * 1e-6;
    request.pauses.push_back({until - gap, until});
  }
}

// The likeliest of `earlier` to have sent the reusable part of `request`: the previous turn of its
// conversation, else the latest request of its play, else the latest of all.
std::uint32_t likely_source(const Served& request, const std::vector<Served>& all,
                            const std::vector<std::uint32_t>& earlier) {
  constexpr std::size_t kFarthest = 20'000;
  std::uint32_t best = kNoRequest;
  for (std::size_t back = 1; back <= std::min(earlier.size(), kFarthest); ++back) {
    const std::uint32_t index = earlier[earlier.size() - back];
    const Served& other = all[index];
    if (other.planned < request.planned_reusable) continue;
    const bool same_play = other.play == request.play;
    if (same_play && other.conversation == request.conversation) return index;
    if (best == kNoRequest || (same_play && all[best].play != request.play)) best = index;
    if (request.turn == 0 && (same_play || request.root)) break;
  }
  return best;
}

// For records that do not name their source, or name one that the server never answered.
void guess_sources(std::vector<Served>& requests, bool one_family) {
  std::unordered_map<std::uint32_t, std::vector<std::uint32_t>> by_trace;
  for (std::uint32_t i = 0; i < requests.size(); ++i) {
    Served& request = requests[i];
    std::vector<std::uint32_t>& earlier = by_trace[one_family ? 0 : request.trace];
    if (request.source == kNoRequest && request.planned_reusable.n > 0) {
      request.source = likely_source(request, requests, earlier);
      request.source_guessed = request.source == kNoRequest ||
                               requests[request.source].play != request.play ||
                               requests[request.source].conversation != request.conversation;
    }
    earlier.push_back(i);
  }
}

}  // namespace

Rounding::Rounding(std::span<const Served> requests) {
  // Fewer different counts may have a large common divisor by chance, unless many different
  // prompts got them.
  constexpr std::size_t kConvincing = 8;
  constexpr std::int64_t kLargestUsual = 256;
  std::int64_t divisor = 0;
  std::set<std::int64_t> counts;
  std::set<double> prompts;
  for (const Served& request : requests) {
    if (std::isnan(request.cached) || request.cached == 0) continue;
    divisor = std::gcd(divisor, std::llround(request.cached));
    if (counts.size() < kConvincing) counts.insert(std::llround(request.cached));
    if (prompts.size() < 2 * kConvincing) prompts.insert(request.reusable);
  }
  if (divisor == 0) return;
  const bool convincing =
      counts.size() == kConvincing || (counts.size() > 1 && prompts.size() == 2 * kConvincing);
  block_size_ = static_cast<double>(convincing ? divisor : std::gcd(divisor, kLargestUsual));
}

// What a template or another tokenizer adds is not spread evenly over the prompt.
double Rounding::slack(const Served& request) const {
  const double added = std::abs(request.prompt - static_cast<double>(request.planned.n));
  return std::max(block_size_, 16.0) + std::min(added, 64 + 0.02 * request.prompt);
}

double Rounding::usable(const Served& request) const {
  if (request.lost() < slack(request)) return std::min(request.hit(), request.reusable);
  // The last token is always computed, since it yields the next.
  const double reusable = std::min(request.reusable + 0.5, request.prompt - 1);
  return std::min(std::floor(reusable / block_size_) * block_size_, request.reusable);
}

void ServedCollector::add(const Record& record, const Sample& sample) {
  const Reply& reply = record.reply;
  if (!reply.first_token) return;
  const double start = since_start(reply.start);
  const double first_token = std::max(start, since_start(*reply.first_token));
  const double sent =
      std::clamp(since_start(reply.uploaded.value_or(reply.connected.value_or(reply.start))), start,
                 first_token);
  const std::string& prefiller = reply.prefill_worker.empty() ? reply.worker : reply.prefill_worker;
  Served request{.id = record.request_id,
                 .number = record.number,
                 .play = record.play,
                 .trace = number_for(record.trace_id, run_.names, name_numbers_),
                 .conversation = number_for(record.conversation_id, run_.names, name_numbers_),
                 .turn = static_cast<std::uint32_t>(record.turn),
                 .lane = sample.lane,
                 .pool = number_for(prefiller, run_.pools, pool_numbers_),
                 .decode_pool = number_for(reply.worker, run_.pools, pool_numbers_),
                 .root = sample.root,
                 .measured = sample.ok() && record.phase == Phase::profiling,
                 .start = start,
                 .sent = sent,
                 .headers = reply.headers
                                ? std::clamp(since_start(*reply.headers), sent, first_token)
                                : kUnknown,
                 .first_token = first_token,
                 .end = std::max(first_token, since_start(reply.end)),
                 .planned = record.planned_in,
                 .planned_reusable = record.reusable,
                 .prompt = std::fmax(sample.input_tokens(), 1),
                 .reusable = sample.reusable_tokens(),
                 .cached = sample.cached.value(),
                 .output = std::fmax(sample.output_tokens(), 1),
                 .server_front_end = seconds_or_unknown(reply.server.front_end),
                 .server_queued = seconds_or_unknown(reply.server.queued),
                 .server_prefill = seconds_or_unknown(reply.server.prefill),
                 .server_ttft = seconds_or_unknown(reply.server.ttft),
                 .itl = sample.ms(Timing::itl) / 1000};
  describe_gaps(reply, request);
  run_.requests.push_back(std::move(request));
  origins_.push_back({record.reused_from.value_or(kNoNumber), sample.url});
  if (prefiller.empty()) {
    steps_.add(record.number, reply);
  } else {
    ++named_;
  }
  if (!reply.prefill_worker.empty()) run_.disaggregated = true;
}

void ServedCollector::choose_pools(const RunInfo& info, const ServerSummary& server) {
  run_.disaggregated = run_.disaggregated || server.disaggregated;
  // A reply that was cut short may lack the name.
  if (named_ > 0 && 4 * named_ >= 3 * size()) {
    run_.workers_per_pool = 1;
    return;
  }
  const bool by_url = info.urls.size() > 1 && server.prefilling_workers <= info.urls.size();
  run_.pools = by_url ? info.urls : std::vector<std::string>(1);
  run_.workers_per_pool = by_url ? 1 : server.prefilling_workers;
  for (std::size_t i = 0; i < size(); ++i) {
    run_.requests[i].pool = run_.requests[i].decode_pool = origins_[i].url % run_.pools.size();
  }
}

void ServedCollector::link_sources() {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> links;
  links.reserve(size());
  for (std::size_t i = 0; i < size(); ++i) {
    links.emplace_back(run_.requests[i].number, origins_[i].from);
  }
  std::ranges::sort(links);
  std::ranges::sort(run_.requests, {}, &Served::number);
  for (std::size_t i = 0; i < size(); ++i) {
    const auto end = links.begin() + static_cast<std::ptrdiff_t>(i);
    const auto source =
        std::lower_bound(links.begin(), end, std::pair{end->second, std::uint64_t{}});
    if (source != end && source->first == end->second) {
      run_.requests[i].source = static_cast<std::uint32_t>(source - links.begin());
    }
  }
}

ServedRun ServedCollector::finish(const RunInfo& info, const ServerSummary& server) {
  choose_pools(info, server);
  link_sources();
  run_.rounding = Rounding{run_.requests};
  // Fixed-length prompts can only share the prefix that all have.
  guess_sources(run_.requests, info.fixed_length());
  // Steps show only where a reply was decoded.
  if (run_.workers_per_pool != 1 && !run_.disaggregated) infer_workers(run_, steps_.links());
  return std::move(run_);
}

}  // namespace reprise::explain
