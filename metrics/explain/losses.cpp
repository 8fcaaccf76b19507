#include "metrics/explain/losses.hpp"

#include "base/percentile.hpp"
#include "metrics/explain/copies.hpp"
#include "metrics/explain/survival.hpp"

namespace reprise::explain {
namespace {

class LossFinder {
 public:
  LossFinder(const ServedRun& run, const RunCosts& costs)
      : run_{run},
        requests_{run.requests},
        rounding_{run.rounding},
        found_{find_copies(run, costs)} {}

  // `filled` says that running requests alone nearly filled the KV memory.
  RunLosses explain(bool filled) {
    RunLosses losses{.workers_mixed = run_.workers_per_pool > 1 || older_turns_abound()};
    mixed_ = losses.workers_mixed;
    checkpoints_ = !mixed_ && (branches_miss() || fresh_hits_fall_back());
    choose_measure();
    const bool caches =
        std::ranges::any_of(requests_, [](const Served& r) { return r.cached > 0; });
    evicts_ = by_worker() && ((filled && caches) || eviction_prevails());
    LostTokens& total = losses.total;
    total.block_size = rounding_.block_size();
    total.checkpoints = checkpoints_;
    (measure_ == Measure::tokens          ? total.kept_tokens
     : measure_ == Measure::conversations ? total.kept_conversations
                                          : total.kept_seconds) = survival_.half_life();
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Served& request = requests_[i];
      const Copy* own = own_copy(i);
      losses.of.push_back(split(i));
      losses.distances.push_back(own == nullptr ? 0 : own->distance(Measure::tokens, own->to));
      if (!request.measured || std::isnan(request.cached)) continue;
      total.reusable += request.reusable;
      total.computed += request.computed();
      total.tokens.add(losses.of.back());
      if (mixed_ && found_[i].older_turn) ++total.older_turns;
      if (!found_[i].copies.empty() && own != found_[i].copies.data()) ++total.moved;
    }
    return losses;
  }

 private:
  bool by_worker() const { return run_.workers_per_pool == 1; }

  // The one on its worker or, if that is not known, the newest.
  const Copy* own_copy(std::size_t i) const {
    const std::vector<Copy>& copies = found_[i].copies;
    if (copies.empty()) return nullptr;
    if (!by_worker()) return &copies.front();
    return requests_[copies.back().owner].pool == requests_[i].pool ? &copies.back() : nullptr;
  }

  bool reached(std::size_t i, const Copy& copy) const {
    return rounding_.hit_all(requests_[i]) ||
           requests_[i].hit() > copy.to - rounding_.slack(requests_[i]);
  }

  // Its copy, if hitting or missing it says something of the cache.
  const Copy* tested_copy(std::size_t i) const {
    const Served& request = requests_[i];
    const Copy* copy = own_copy(i);
    const bool tells = copy != nullptr && copy->finished && !std::isnan(request.cached) &&
                       !request.source_guessed && copy->to - copy->from > rounding_.slack(request);
    // The workers of warmup are partly guessed, and a hit beyond the copy was on another one.
    const bool doubtful =
        tells && (std::min(request.hit(), request.reusable) > copy->to + rounding_.slack(request) ||
                  (run_.workers_inferred && !requests_[copy->owner].measured));
    return tells && !doubtful ? copy : nullptr;
  }

  // Eviction ends at an older turn's length only by chance.
  bool older_turns_abound() const {
    std::size_t partial = 0;
    std::size_t older = 0;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Copy* copy = tested_copy(i);
      if (copy == nullptr || reached(i, *copy)) continue;
      if (requests_[i].hit() > copy->from + rounding_.slack(requests_[i])) ++partial;
      if (found_[i].older_turn) ++older;
    }
    return older >= 4 && 3 * older >= partial;
  }

  bool branches(std::size_t i, const Copy& copy) const {
    const double unshared = requests_[copy.owner].prompt - copy.to;
    return unshared >= static_cast<double>(kDefaultBlockSize.n) + rounding_.slack(requests_[i]);
  }

  // Sliding-window and recurrent layers can resume only where they saved their state, as at the
  // end of a prompt. So branches miss at distances at which extensions hit.
  bool branches_miss() const {
    std::vector<double> survived;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Copy* copy = tested_copy(i);
      if (copy != nullptr && reached(i, *copy)) survived.push_back(copy->since[0]);
    }
    if (survived.empty()) return false;
    std::ranges::sort(survived);
    const double near = percentile(survived, 0.75);
    std::array<double, 2> tried{};
    std::array<double, 2> missed{};
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Copy* copy = tested_copy(i);
      if (copy == nullptr || copy->since[0] > near) continue;
      const std::size_t kind = branches(i, *copy) ? 1 : 0;
      ++tried[kind];
      if (!reached(i, *copy)) ++missed[kind];
    }
    return missed[1] >= 4 && missed[1] >= 0.3 * tried[1] && tried[0] >= 10 &&
           missed[0] / tried[0] <= 0.2 * missed[1] / tried[1];
  }

  // The last point before the end of its reusable tokens at which an earlier turn's ended. A server
  // that saves its state where prompts part can resume there.
  double earlier_parting(std::size_t i) const {
    const double below = requests_[i].reusable - rounding_.slack(requests_[i]);
    const std::uint32_t parted = run_.find_source(
        requests_[i], [&](std::uint32_t earlier) { return requests_[earlier].reusable < below; });
    return parted == kNoRequest ? 0 : requests_[parted].reusable;
  }

  bool reached_parting(std::size_t i) const {
    return requests_[i].hit() > earlier_parting(i) - rounding_.slack(requests_[i]);
  }

  // Whether a hit up to there shows that the copy was held.
  bool parting_in(std::size_t i, const Copy& copy) const {
    return earlier_parting(i) > copy.from + rounding_.slack(requests_[i]);
  }

  // A tree cache evicts up to such points too, but not of the prompts that were used last.
  bool fresh_hits_fall_back() const {
    std::vector<std::pair<double, bool>> by_distance;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Copy* copy = tested_copy(i);
      if (copy == nullptr || !parting_in(i, *copy)) continue;
      const double beyond = std::abs(requests_[i].hit() - earlier_parting(i));
      by_distance.emplace_back(copy->since[0],
                               !reached(i, *copy) && beyond < rounding_.slack(requests_[i]));
    }
    std::ranges::stable_sort(by_distance, {}, &std::pair<double, bool>::first);
    by_distance.resize(by_distance.size() / 3);
    const auto fell = std::ranges::count(by_distance, true, &std::pair<double, bool>::second);
    return fell >= 4 && 20 * fell >= std::ssize(by_distance);
  }

  // No cache follows reuse distance exactly. Where that explains nearly all that workers had and
  // lost, the rest was evicted too.
  bool eviction_prevails() const {
    Split<Loss> tokens;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      if (tested_copy(i) != nullptr) tokens.add(split(i));
    }
    return tokens[Loss::eviction] > 4 * tokens[Loss::unexplained];
  }

  std::vector<ReuseTrial> trials(Measure measure) const {
    std::vector<ReuseTrial> trials;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Copy* own = tested_copy(i);
      if (own == nullptr) continue;
      if (checkpoints_ && !reached(i, *own)) {
        if (!parting_in(i, *own)) continue;
        trials.push_back({own->distance(measure, earlier_parting(i)), reached_parting(i)});
        continue;
      }
      trials.push_back({own->distance(measure, own->to), reached(i, *own)});
      if (!mixed_) continue;
      const std::vector<Copy>& copies = found_[i].copies;
      for (std::size_t k = 1; k < copies.size(); ++k) {
        trials.push_back({copies[k].distance(measure, copies[k].to),
                          found_[i].older_turn && k + 1 == copies.size(), true});
      }
    }
    return trials;
  }

  // Most caches count tokens, so another measure must be clearly likelier.
  void choose_measure() {
    constexpr double kClearly = 3;
    double bar = -HUGE_VAL;
    for (const Measure measure : kMeasures) {
      Survival survival{trials(measure)};
      if (survival.log_likelihood() <= bar) continue;
      bar = survival.log_likelihood() + std::max(kClearly, -0.1 * survival.log_likelihood());
      survival_ = std::move(survival);
      measure_ = measure;
    }
  }

  Split<Loss> split(std::size_t i) const {
    constexpr int kSlices = 16;
    const Served& request = requests_[i];
    Split<Loss> tokens;
    const double missed = std::max(rounding_.usable(request) - request.hit(), 0.0);
    tokens[Loss::alignment] = std::max(request.lost() - missed, 0.0);
    for (int slice = 0; missed > 0 && slice < kSlices; ++slice) {
      const double depth = request.hit() + missed * (slice + 0.5) / kSlices;
      tokens.add(by_worker() ? chances_by_worker(i, depth) : chances_in_pool(i, depth),
                 missed / kSlices);
    }
    return tokens;
  }

  // Of a token that its own copy had. Each cause gets only what every fitting curve gives it.
  Split<Loss> chances_of_copy(std::size_t i, const Copy& copy, double depth) const {
    Split<Loss> chances;
    const double distance = copy.distance(measure_, depth);
    const bool unaligned = checkpoints_ && reached_parting(i);
    Chance held = unaligned ? survival_.held(distance) : survival_.held_if_missed(distance);
    if (unaligned && parting_in(i, copy)) held = {1, 1};
    if (!unaligned && evicts_) held = {0, 0};
    if (copy.finished) chances[Loss::eviction] = 1 - held.high;
    if (unaligned) chances[Loss::alignment] = held.high;
    if (mixed_) chances[Loss::routing] = copy.finished ? held.low : 1;
    chances[Loss::unexplained] = std::max(1 - chances.total(), 0.0);
    return chances;
  }

  Split<Loss> chances_in_pool(std::size_t i, double depth) const {
    Split<Loss> chances;
    const Copy* own = own_copy(i);
    if (own != nullptr && !(mixed_ && found_[i].older_turn)) return chances_of_copy(i, *own, depth);
    chances[own == nullptr ? Loss::unexplained : Loss::routing] = 1;
    return chances;
  }

  Split<Loss> chances_by_worker(std::size_t i, double depth) const {
    const Copy* own = own_copy(i);
    Chance elsewhere{0, 0};
    bool copied = false;
    for (const Copy& copy : found_[i].copies) {
      if (&copy == own || copy.to < depth) continue;
      const Chance held = survival_.held(copy.distance(measure_, depth));
      elsewhere = {std::max(elsewhere.low, held.low), std::max(elsewhere.high, held.high)};
      copied = true;
    }
    Split<Loss> chances;
    if (run_.nameless(requests_[i].pool)) {
      chances[Loss::unexplained] = 1;
    } else if (own != nullptr && own->to >= depth) {
      chances[Loss::routing] = elsewhere.low;
      chances[Loss::unexplained] = elsewhere.high - elsewhere.low;
      chances.add(chances_of_copy(i, *own, depth), 1 - elsewhere.high);
    } else {
      // Its worker never had the token, which is routing unless the others surely lost it too.
      chances[Loss::routing] = elsewhere.high;
      chances[copied ? Loss::eviction : Loss::unexplained] = 1 - elsewhere.high;
    }
    return chances;
  }

  const ServedRun& run_;
  const std::vector<Served>& requests_;
  const Rounding& rounding_;
  std::vector<CopiesFound> found_;
  bool mixed_ = false;
  bool checkpoints_ = false;
  bool evicts_ = false;
  Measure measure_ = Measure::tokens;
  Survival survival_{std::vector<ReuseTrial>{}};
};

// Moves as much as it can of `amount` between two causes, taking the same share from each request.
double reassign(RunLosses& losses, Loss from, Loss to, double amount) {
  Split<Loss>& total = losses.total.tokens;
  if (amount <= 0 || total[from] <= 0) return 0;
  const double share = std::min(amount / total[from], 1.0);
  const auto move = [&](Split<Loss>& tokens) {
    const double moved = share * tokens[from];
    tokens[from] -= moved;
    tokens[to] += moved;
    return moved;
  };
  for (Split<Loss>& tokens : losses.of) move(tokens);
  return move(total);
}

// A router that knows what each worker holds is better evidence than reuse distance.
void follow_router(const ServedRun& run, double routed_away, RunLosses& losses) {
  double more = -losses.total.tokens[Loss::routing];
  for (const Served& request : run.requests)
    more += request.measured ? routed_away * request.prompt : 0;
  reassign(losses, Loss::routing, Loss::unexplained, -more);
  more -= reassign(losses, Loss::unexplained, Loss::routing, more);
  if (reassign(losses, Loss::eviction, Loss::routing, more) > 0) losses.total.kept_tokens.reset();
  losses.total.by_router = true;
}

}  // namespace

RunLosses explain_losses(const ServedRun& run, const RunCosts& costs, const ServerFigures& server) {
  RunLosses losses = LossFinder{run, costs}.explain(server.kv_use && server.kv_use->max >= 0.9);
  if (server.routed_away && run.workers_per_pool != 1)
    follow_router(run, *server.routed_away, losses);
  return losses;
}

}  // namespace reprise::explain
