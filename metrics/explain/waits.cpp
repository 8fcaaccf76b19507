#include "metrics/explain/waits.hpp"

namespace reprise::explain {
namespace {

// Hands out a time to its causes, the best proven first.
class Remainder {
 public:
  explicit Remainder(double seconds) : left_{std::max(seconds, 0.0)} {}

  double left() const { return left_; }
  // Takes nothing for NaN.
  double take(double most) {
    const double taken = most > 0 ? std::min(most, left_) : 0;
    left_ -= taken;
    return taken;
  }

 private:
  double left_;
};

double ends_in(const std::vector<double>& ends, Stretch stretch) {
  return static_cast<double>(std::ranges::upper_bound(ends, stretch.to) -
                             std::ranges::upper_bound(ends, stretch.from));
}

class TtftSplitter {
 public:
  TtftSplitter(const Evidence& evidence, const ServerSummary& server) : evidence_{evidence} {
    // A front end counts every request without a first token as waiting, and none as running.
    double from = -HUGE_VAL;
    for (const ServerSlice& slice : server.slices) {
      const double to = to_seconds(slice.end - Time{});
      if (slice.running && slice.waiting.value_or(0) >= 0.5 && std::isfinite(from)) {
        server_queue_.add({from, to});
        server_waiting_.add({from, to}, slice.waiting.value_or(0));
      }
      from = to;
    }
    for (const OwnCost& cost : evidence.costs.of) unanswered_.add({cost.ready, cost.prefilled});
    for (Coverage* coverage : {&server_queue_, &server_waiting_, &unanswered_}) coverage->close();
  }

  TtftSplit split(std::size_t i) const {
    const Served& request = evidence_.run.requests[i];
    const OwnCost& cost = evidence_.costs.of[i];
    const PoolActivity& pool = evidence_.pools[request.pool];
    const Stretch stay{cost.ready, cost.prefilled};
    TtftSplit split{.requests = 1};
    Split<Wait>& waits = split.waits;
    Remainder time{request.ttft()};
    waits[Wait::client] = time.take(request.sent - request.start);
    waits[Wait::front_end] = time.take(cost.front_end);
    waits[Wait::transfer] = time.take(cost.transfer);
    // In a run that never empties its queue, even the quickest requests waited.
    const bool in_queue = server_queue_.over(stay) > 0.5 * (stay.to - stay.from);
    if (!in_queue && !sees_prefill_queue()) waits[Wait::unexplained] = time.take(cost.unexplained);
    double prefill = time.take(cost.prefill());

    const PrefillWork others = others_prefills(i, stay);
    // Among mixed workers others always prefill, so that proves less than the server's own timing.
    const bool mixed = evidence_.losses.workers_mixed;
    if (mixed)
      prefill += time.take(std::fmin(request.server_prefill, kPrefillSpread * prefill) - prefill);
    double behind_prefills = time.take(others.total());
    const double behind_transfers = time.take(others_transfers(i));
    split.behind[Behind::transfers] =
        std::clamp(before_admission(stay) - behind_prefills, 0.0, behind_transfers);
    waits[Wait::transfer] += behind_transfers - split.behind[Behind::transfers];
    const double slower = kPrefillSpread - 1;
    const double own_share = prefill / std::max(prefill + behind_prefills, 1e-9);
    const double spread = time.take(slower * (prefill + behind_prefills));
    prefill += own_share * spread;
    behind_prefills += (1 - own_share) * spread;

    Split<Behind>& behind = split.behind;
    const Behind silence = evidence_.costs.prices_prefills ? Behind::pause : Behind::unexplained;
    behind[silence] = time.take(pool.paused.over(stay));
    if (pool.streams.rate_at(cost.ready) > 0.5)
      behind[Behind::step] = time.take(2 * evidence_.costs.step);
    behind[Behind::replies] = time.take(waited_for_room(i));
    behind[Behind::unexplained] += time.take(std::fmax(request.server_queued, waited_its_turn(i)) -
                                             behind_prefills - behind.total());
    prefill += time.take(request.server_prefill - prefill - behind_prefills);
    waits[Wait::unexplained] += time.left();

    if (others.total() > 0) {
      behind[Behind::new_prompts] = behind_prefills * others.new_prompts / others.total();
      behind[Behind::recomputed] = behind_prefills * others.recomputed.total() / others.total();
      split.others_losses.add_like(others.recomputed, behind[Behind::recomputed]);
    }
    waits[Wait::queued] = behind.total();
    waits[Wait::recomputed] = cost.recomputed > 0 ? prefill * cost.recomputed / cost.prefill() : 0;
    waits[Wait::new_prompt] = std::max(prefill - waits[Wait::recomputed], 0.0);
    split.own_losses.add_like(evidence_.losses.of[i], waits[Wait::recomputed]);
    return split;
  }

  // Silence with no stream to witness it goes with the pauses, in a run that has many. In any
  // other, what is left before the headers passed in the front end, since the engine was free.
  void settle_leftovers(std::vector<TtftSplit>& splits) const {
    const auto leftover = [&](std::size_t i) {
      return std::max(splits[i].waits[Wait::unexplained] - evidence_.costs.of[i].unexplained, 0.0);
    };
    double paused = 0;
    double left = 0;
    for (std::size_t i = 0; i < splits.size(); ++i) {
      paused += splits[i].behind[Behind::pause];
      left += leftover(i);
    }
    for (std::size_t i = 0; i < splits.size(); ++i) {
      const Served& request = evidence_.run.requests[i];
      const OwnCost& cost = evidence_.costs.of[i];
      const PoolActivity& pool = evidence_.pools[request.pool];
      Split<Wait>& waits = splits[i].waits;
      Remainder time{leftover(i)};
      double settled = 0;
      if (paused >= 0.5 * left) {
        const Stretch stay{cost.ready, cost.prefilled};
        settled = time.take(stay.to - stay.from - pool.flowing.over(stay));
        splits[i].behind[Behind::pause] += settled;
        waits[Wait::queued] += settled;
      } else if (evidence_.costs.early_headers && std::isnan(request.server_front_end) &&
                 paused < 0.1 * left) {
        const double after_headers =
            std::max(request.first_token - request.headers - cost.prefill(), 0.0);
        const double before = request.headers - cost.ready;
        if (before > after_headers) settled = time.take(before - waits[Wait::queued]);
        waits[Wait::front_end] += settled;
      }
      waits[Wait::unexplained] -= settled;
    }
  }

 private:
  PrefillWork others_prefills(std::size_t i, Stretch stay) const {
    PrefillWork work = evidence_.pools[evidence_.run.requests[i].pool].prefills_in(stay);
    const PrefillWork own = evidence_.prefill_work(i);
    work.new_prompts = std::max(work.new_prompts - own.new_prompts, 0.0);
    work.recomputed.add(own.recomputed, -1);
    for (double& seconds : work.recomputed.parts) seconds = std::max(seconds, 0.0);
    return work;
  }

  // Prefill workers are named, and the headers say when each prompt was done.
  bool sees_prefill_queue() const {
    const ServedRun& run = evidence_.run;
    return run.disaggregated && run.workers_per_pool == 1 && !evidence_.costs.early_headers;
  }

  // Until its prefill worker, which does nothing else, had finished the prompt before.
  double waited_its_turn(std::size_t i) const {
    const OwnCost& cost = evidence_.costs.of[i];
    const std::vector<double>& ends = evidence_.pools[evidence_.run.requests[i].pool].prefill_ends;
    const auto own = std::ranges::lower_bound(ends, cost.prefilled);
    return sees_prefill_queue() && own != ends.begin() ? *(own - 1) - cost.ready : 0;
  }

  // The part of a stay in the engines' queue, if it was like those of the others at the time.
  double before_admission(Stretch stay) const {
    const double all = unanswered_.over(stay);
    if (all <= 0 || evidence_.run.disaggregated) return 0;
    return (stay.to - stay.from) * server_waiting_.over(stay) / all;
  }

  // They share the link. A server's own timing of a transfer includes that wait.
  double others_transfers(std::size_t i) const {
    const Served& request = evidence_.run.requests[i];
    const OwnCost& cost = evidence_.costs.of[i];
    const bool timed = evidence_.run.disaggregated &&
                       (!std::isnan(request.server_prefill) || !evidence_.costs.early_headers);
    if (timed || evidence_.run.workers_per_pool > 1) return 0;
    const Coverage& link = evidence_.pools[request.decode_pool].transfers;
    return kPrefillSpread * link.over({cost.ready, request.first_token}) - cost.transfer;
  }

  // Until the last reply that ended before its prefill, if the server shows a queue or served
  // requests in their order. A delay of its own would have let later requests pass.
  double waited_for_room(std::size_t i) const {
    const Served& request = evidence_.run.requests[i];
    const PoolActivity& pool = evidence_.pools[request.pool];
    const Stretch wait{evidence_.costs.of[i].ready, evidence_.prefill_stretch(i).from};
    const double slack = 2 * evidence_.costs.step;
    const auto after = std::ranges::upper_bound(pool.reply_ends, wait.to + slack);
    if (evidence_.run.disaggregated || after == pool.reply_ends.begin()) return 0;
    const Stretch held{wait.from, std::min(*(after - 1), wait.to)};
    if (held.to <= held.from) return 0;
    const bool in_order = ends_in(pool.prefill_ends, held) <= pool.waiting.rate_at(held.from) - 0.5;
    const bool shown = request.server_queued >= 0.5 * (held.to - held.from) ||
                       server_queue_.over(held) >= 0.5 * (held.to - held.from);
    return in_order || shown ? pool.flowing.over(held) : 0;
  }

  const Evidence& evidence_;
  Coverage server_queue_;    // 1 while the engines report one.
  Coverage server_waiting_;  // Its length.
  Coverage unanswered_;      // Requests in the engines without a first token.
};

Split<Slowing> split_stream(const Evidence& evidence, const Served& request, double quickest,
                            double light_context) {
  const PoolActivity& pool = evidence.pools[request.decode_pool];
  const Stretch stream{request.first_token, request.end};
  const double length = stream.to - stream.from;
  Split<Slowing> seconds;
  Remainder time{length};
  seconds[Slowing::decode] = time.take(length * quickest / request.itl);

  const bool apart = evidence.run.disaggregated && evidence.run.workers_per_pool != 1;
  const PrefillWork work = apart ? PrefillWork{} : pool.prefills_in(stream);
  double prefills = work.total();
  if (evidence.losses.workers_mixed) {
    // Its worker's part of them, or more if its gaps show it.
    const auto workers = static_cast<double>(evidence.run.workers_per_pool);
    prefills =
        std::max(std::min(prefills, request.long_gaps), workers > 0 ? prefills / workers : 0);
  }
  prefills = time.take(prefills);
  const double spread = (kPrefillSpread - 1) * prefills;
  for (const Stretch& pause : request.pauses) {
    if (!apart && !evidence.costs.prices_prefills) break;
    const double prefilling = apart ? 0 : kPrefillSpread * pool.prefills_in(pause).total();
    seconds[Slowing::pause] += time.take(pause.to - pause.from - prefilling);
  }
  // A step grows no faster than the context that it reads.
  const double heavier = pool.context.over(stream) / length / light_context;
  seconds[Slowing::batch] = time.take(seconds[Slowing::decode] * (heavier - 1));
  prefills += time.take(spread);
  if (prefills > 0) {
    seconds[Slowing::new_prompts] = prefills * work.new_prompts / work.total();
    seconds[Slowing::recomputed] = prefills * work.recomputed.total() / work.total();
  }
  seconds[Slowing::unexplained] = time.left();
  return seconds;
}

}  // namespace

std::vector<TtftSplit> split_ttfts(const Evidence& evidence, const ServerSummary& server) {
  const TtftSplitter splitter{evidence, server};
  std::vector<TtftSplit> splits(evidence.run.requests.size());
  for (std::size_t i = 0; i < splits.size(); ++i) {
    if (evidence.run.requests[i].measured) splits[i] = splitter.split(i);
  }
  splitter.settle_leftovers(splits);
  return splits;
}

std::optional<StreamSplit> split_slowest_streams(const Evidence& evidence) {
  std::vector<const Served*> streams;
  for (const Served& request : evidence.run.requests) {
    if (request.measured && request.itl > 0) streams.push_back(&request);
  }
  if (streams.empty()) return std::nullopt;
  std::ranges::sort(streams, {}, &Served::itl);
  const std::size_t tenth = tenth_of(streams.size());
  const double each = 1 / static_cast<double>(tenth);
  double light_context = 0;
  for (const Served* request : std::span{streams}.first(tenth)) {
    const Stretch stream{request->first_token, request->end};
    light_context += each * evidence.pools[request->decode_pool].context.over(stream) /
                     (stream.to - stream.from);
  }
  StreamSplit split{static_cast<std::int64_t>(tenth)};
  for (const Served* request : std::span{streams}.last(tenth)) {
    split.seconds_per_token.add_like(
        split_stream(evidence, *request, streams[tenth - 1]->itl, light_context),
        each * request->itl);
  }
  return split;
}

}  // namespace reprise::explain
