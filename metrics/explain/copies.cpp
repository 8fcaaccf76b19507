#include "metrics/explain/copies.hpp"

#include <utility>

namespace reprise::explain {
namespace {

// A Fenwick tree.
class SuffixSums {
 public:
  explicit SuffixSums(std::size_t size) : sums_(size + 1) {}

  void add(std::size_t place, double amount) {
    for (++place; place > 0; place &= place - 1) sums_[place] += amount;
  }
  double after(std::size_t place) const {
    double sum = 0;
    for (place += 2; place < sums_.size(); place += place & (~place + 1)) sum += sums_[place];
    return sum;
  }

 private:
  std::vector<double> sums_;
};

// Replays the lookups through each pool's order of use. A copy has its place from its release, and
// its size from its lookup, so that running requests count as newer than every idle copy.
class CopyTracker {
 public:
  CopyTracker(const ServedRun& run, const RunCosts& costs)
      : run_{run}, requests_{run.requests}, costs_{costs}, uses_(requests_.size()) {
    std::vector<std::uint32_t> counts(run.pools.size());
    for (const std::uint32_t i :
         ordered_by(requests_.size(), [this](std::uint32_t j) { return released(j); })) {
      uses_[i].place = counts[requests_[i].pool]++;
    }
    for (const std::uint32_t count : counts)
      pools_.push_back({SuffixSums{count}, SuffixSums{count}});
  }

  std::vector<CopiesFound> track() {
    std::vector<CopiesFound> found(requests_.size());
    for (const std::uint32_t i :
         ordered_by(requests_.size(), [this](std::uint32_t j) { return looked_up(j); })) {
      const Served& request = requests_[i];
      found[i] = look_up(i);
      Pool& pool = pools_[request.pool];
      pool.tokens.add(uses_[i].place, request.prompt + (run_.disaggregated ? 0 : request.output));
      pool.conversations.add(uses_[i].place, 1);
      pool.prefills.push_back({looked_up(i), costs_.of[i].prefilled, request.computed(),
                               pool.prefills.back().tokens_so_far + request.computed()});
      uses_[i].present = true;
    }
    return found;
  }

 private:
  struct Use {
    std::uint32_t place = 0;
    std::uint32_t heir = kNoRequest;  // Took over the first `taken` tokens.
    std::uint32_t seen_by = kNoRequest;
    bool present = false;
    double taken = 0;
  };
  struct Prefill {
    double begin = -HUGE_VAL;
    double end = -HUGE_VAL;
    double tokens = 0;
    double tokens_so_far = 0;
  };
  struct Pool {
    SuffixSums tokens;
    SuffixSums conversations;
    std::vector<Prefill> prefills{1};

    // A prompt takes its room step by step, as it is computed.
    double computed_since(double time) const {
      constexpr double kUsualStep = 8192;  // Tokens.
      const Prefill& then = *(std::ranges::lower_bound(prefills, time, {}, &Prefill::begin) - 1);
      const double done = then.end > time ? (time - then.begin) / (then.end - then.begin) : 1;
      const double taken = kUsualStep * std::ceil(done * then.tokens / kUsualStep);
      return prefills.back().tokens_so_far - then.tokens_so_far +
             std::max(then.tokens - taken, 0.0);
    }
  };

  static constexpr int kMostHeirs = 1000;
  static constexpr std::size_t kMostCopies = 6;

  double looked_up(std::uint32_t i) const {
    return costs_.of[i].prefilled - costs_.of[i].prefill();
  }
  double released(std::uint32_t i) const {
    return run_.disaggregated ? costs_.of[i].prefilled : requests_[i].end;
  }

  // Who last used the first `depth` tokens of what `earlier` left, unless `by` has met it before.
  std::uint32_t owner_of(std::uint32_t earlier, double depth, std::uint32_t by) {
    for (int step = 0; uses_[earlier].seen_by != by; ++step) {
      Use& use = uses_[earlier];
      use.seen_by = by;
      if (use.heir == kNoRequest || use.taken < depth || step == kMostHeirs) return earlier;
      earlier = use.heir;
    }
    return kNoRequest;
  }

  Copy describe(std::uint32_t owner, double shared, std::uint32_t by) const {
    const double now = looked_up(by);
    const Use& use = uses_[owner];
    Copy copy{owner, std::min(use.taken, shared), shared, {}, costs_.of[owner].prefilled <= now};
    if (!use.present || released(owner) >= now) return copy;
    const Pool& pool = pools_[requests_[owner].pool];
    copy.since = {pool.tokens.after(use.place), pool.conversations.after(use.place),
                  now - released(owner)};
    if (requests_[owner].pool == requests_[by].pool) return copy;
    // Another worker's copy counts as it was when the router chose, before the request's wait.
    copy.since[0] = std::max(copy.since[0] - pool.computed_since(costs_.of[by].ready), 0.0);
    return copy;
  }

  CopiesFound look_up(std::uint32_t i) {
    const Served& request = requests_[i];
    const double slack = run_.rounding.slack(request);
    const bool hit_all = run_.rounding.hit_all(request);
    CopiesFound found;
    std::uint32_t hit = kNoRequest;
    double shared = request.reusable;
    run_.find_source(request, [&](std::uint32_t earlier) {
      const std::uint32_t owner = owner_of(earlier, shared - slack, i);
      const bool wanted = !hit_all && found.copies.size() < kMostCopies;
      if (owner != kNoRequest && !run_.nameless(requests_[owner].pool) &&
          (wanted || run_.workers_per_pool != 1 || requests_[owner].pool == request.pool)) {
        const Copy copy = describe(owner, shared, i);
        if (run_.workers_per_pool == 1) {
          if (requests_[owner].pool == request.pool) hit = owner;
        } else if (hit_all) {
          hit = owner;
        } else if (!found.copies.empty() && ends_at_hit(copy, found.copies.front(), request)) {
          hit = owner;
          found.older_turn = true;
        }
        if (hit == owner || wanted) found.copies.push_back(copy);
      }
      shared = std::min(shared, requests_[earlier].reusable);
      return hit != kNoRequest || shared <= 0;
    });
    if (hit == kNoRequest && run_.workers_per_pool != 1 && !found.copies.empty()) {
      hit = found.copies.front().owner;
    }
    if (hit != kNoRequest && request.hit() > slack) take_over(hit, i);
    return found;
  }

  // One cache in LRU order cannot keep a copy whole while it drops a newer one.
  bool ends_at_hit(const Copy& copy, const Copy& newest, const Served& request) const {
    const double slack = run_.rounding.slack(request);
    return std::abs(copy.to - request.hit()) < slack && request.hit() > newest.from + slack &&
           copy.since[0] >= newest.since[0];
  }

  void take_over(std::uint32_t owner, std::uint32_t by) {
    double depth = std::min(requests_[by].hit(), requests_[owner].prompt);
    for (int step = 0; owner != kNoRequest && owner != by && step < kMostHeirs; ++step) {
      Use& use = uses_[owner];
      if (!use.present) return;
      const Use before = use;
      if (depth >= use.taken) {
        Pool& pool = pools_[requests_[owner].pool];
        pool.tokens.add(use.place, use.taken - depth);
        if (use.heir == kNoRequest) pool.conversations.add(use.place, -1);
        depth = std::exchange(use.taken, depth);
        use.heir = by;
      }
      owner = before.heir;
    }
  }

  const ServedRun& run_;
  const std::vector<Served>& requests_;
  const RunCosts& costs_;
  std::vector<Use> uses_;
  std::vector<Pool> pools_;
};

}  // namespace

double Copy::distance(Measure measure, double depth) const {
  const double used = since[static_cast<std::size_t>(measure)];
  switch (measure) {
    case Measure::tokens:
      return used + std::max(depth - from, 1.0);
    case Measure::conversations:
      return used + 1;
    case Measure::seconds:
      break;
  }
  return std::max(used, 0.1);
}

std::vector<CopiesFound> find_copies(const ServedRun& run, const RunCosts& costs) {
  return CopyTracker{run, costs}.track();
}

}  // namespace reprise::explain
