#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/random.hpp"
#include "replay/engine/paged_cache.hpp"
#include "replay/engine/routers/router.hpp"

namespace reprise {
namespace {

// Dynamo's credits for a cached token outside the GPU.
constexpr double kCpuHitWeight = 0.75;
constexpr double kDiskHitWeight = 0.25;

// Which workers were ever sent each prefix. None can hold more than that, so the router need not
// search every worker's cache.
class SentPrefixes {
 public:
  explicit SentPrefixes(std::size_t workers) : workers_{workers}, words_{(workers + 63) / 64} {}

  // By worker, the most leading blocks of the prompt that it may hold.
  std::vector<Blocks> most_held(const RoutedRequest& request) const {
    std::vector<Blocks> most(workers_, full() ? request.blocks : Blocks{});
    if (full()) return most;
    std::vector<std::uint64_t> seen(words_);
    const PrefixTree::Place known = tree_.find(*request.keys, request.blocks);
    for (auto node = known.node; node != PrefixTree::kRoot; node = tree_[node].parent) {
      for (std::size_t word = 0; word < words_; ++word) {
        const std::uint64_t all = sent_[node * words_ + word];
        for (auto more = all & ~std::exchange(seen[word], all); more != 0; more &= more - 1) {
          most[64 * word + std::countr_zero(more)] = std::min(known.depth, tree_[node].end);
        }
      }
    }
    return most;
  }

  void add(const RoutedRequest& request, std::size_t worker) {
    if (full()) return;
    const PrefixTree::Place known = tree_.find(*request.keys, request.blocks);
    const PrefixTree::NodeId head = tree_.cut(known);
    PrefixTree::NodeId node = head;
    if (known.depth < request.blocks) {
      node = tree_.add(head, *request.keys, request.blocks);
      runs_ += tree_[node].runs.size();
    }
    sent_.resize(tree_.id_limit() * words_);
    for (std::size_t word = 0; word < words_; ++word) {
      sent_[head * words_ + word] = sent_[known.node * words_ + word];
    }
    const std::uint64_t bit = std::uint64_t{1} << (worker % 64);
    for (; node != PrefixTree::kRoot; node = tree_[node].parent) {
      std::uint64_t& word = sent_[node * words_ + worker / 64];
      if ((std::exchange(word, word | bit) & bit) != 0) break;
    }
  }

 private:
  // It then stops growing, and rules nothing out.
  bool full() const { return runs_ + sent_.size() > 20'000'000; }

  std::size_t workers_;
  std::size_t words_;
  PrefixTree tree_;
  std::vector<std::uint64_t> sent_;  // By node, a bit for each worker.
  std::size_t runs_ = 0;
};

// Dynamo's KV router at its defaults. Were the request sent to it, a worker would cost the prompt
// tokens that it has yet to compute, plus the distinct prompt tokens of its requests in flight.
// A prefill pool counts only the first, and a decode pool only the second, shared or not.
class KvRouter : public Router {
 public:
  explicit KvRouter(const Pool& pool) : pool_{pool}, loads_(pool.workers), prefixes_{pool.workers} {
    while (active_.size() < pool.workers) active_.emplace_back(PagedCache::kUnlimited);
  }

  // Searches a worker's cache only if the least that it can cost might beat the best so far.
  std::size_t choose(const RoutedRequest& request) override {
    const std::vector<Blocks> most_held = prefixes_.most_held(request);
    const auto least_new = [&](std::size_t worker) {
      return tokens(request.blocks - most_held[worker]);
    };
    const double prefills = pool_.role == Pool::Role::decode ? 0 : 1;
    const double holds = pool_.role == Pool::Role::both ? 1 : 0;
    std::vector<double> bounds(loads_.size());
    for (std::size_t worker = 0; worker < loads_.size(); ++worker) {
      bounds[worker] = loads_[worker] + (prefills + holds) * least_new(worker);
    }
    const std::uint64_t draw = mix(pool_.seed, request.id);
    Offer best{std::numeric_limits<double>::infinity()};
    const auto consider = [&](std::size_t worker) {
      Offer offer{bounds[worker], mix(draw, worker), worker};
      if (offer >= best) return;
      offer.cost += tokens(to_hold(request, active_[worker])) - holds * least_new(worker);
      if (offer > best) return;
      offer.cost += to_prefill(request, worker) - prefills * least_new(worker);
      best = std::min(best, offer);
    };
    const auto likeliest =
        static_cast<std::size_t>(std::ranges::min_element(bounds) - bounds.begin());
    consider(likeliest);
    for (std::size_t worker = 0; worker < bounds.size(); ++worker) {
      if (worker != likeliest && bounds[worker] <= best.cost) consider(worker);
    }
    return best.worker;
  }

  void sent(const RoutedRequest& request, std::size_t worker) override {
    Flight& flight = flights_[request.id];
    flight.to_prefill = to_prefill(request, worker);
    loads_[worker] += flight.to_prefill;
    if (pool_.role != Pool::Role::decode) prefixes_.add(request, worker);
    if (pool_.role == Pool::Role::prefill) return;
    PagedCache& active = active_[worker];
    const Blocks before = active.in_use();
    const Blocks shared = pool_.role == Pool::Role::both ? request.blocks : Blocks{};
    flight.lease =
        active.acquire(*request.keys, shared, request.blocks).value_or(PagedCache::Lease{});
    active.share(flight.lease, *request.keys, shared);
    loads_[worker] += tokens(active.in_use() - before);
  }

  void prefilled(std::uint64_t id, std::size_t worker) override {
    loads_[worker] -= std::exchange(flights_.at(id).to_prefill, 0);
  }

  void ended(std::uint64_t id, std::size_t worker) override {
    prefilled(id, worker);
    PagedCache& active = active_[worker];
    const Blocks before = active.in_use();
    active.release(flights_.extract(id).mapped().lease);
    active.evict_all();
    loads_[worker] -= tokens(before - active.in_use());
  }

 private:
  struct Offer {
    double cost = 0;
    std::uint64_t lot = 0;  // Breaks a tie.
    std::size_t worker = 0;
    auto operator<=>(const Offer&) const = default;
  };
  struct Flight {
    double to_prefill = 0;
    PagedCache::Lease lease;
  };

  double tokens(Blocks blocks) const {
    return static_cast<double>(tokens_in(blocks, pool_.block_size).n);
  }

  double to_prefill(const RoutedRequest& request, std::size_t worker) const {
    if (pool_.role == Pool::Role::decode) return 0;
    const TierHits hits = pool_.cached(worker, request);
    return tokens(request.blocks) - static_cast<double>(hits.gpu.n) -
           kCpuHitWeight * static_cast<double>(hits.cpu.n) -
           kDiskHitWeight * static_cast<double>(hits.disk.n);
  }

  Blocks to_hold(const RoutedRequest& request, const PagedCache& active) const {
    if (pool_.role != Pool::Role::both) return {};
    return request.blocks - active.match(*request.keys, request.blocks);
  }

  Pool pool_;
  std::vector<double>
      loads_;  // Tokens to prefill and in flight. They come in quarters, so sums are exact.
  std::vector<PagedCache> active_;  // The prompts in flight.
  SentPrefixes prefixes_;
  std::unordered_map<std::uint64_t, Flight> flights_;
};

}  // namespace

std::unique_ptr<Router> make_kv_router(const Pool& pool) {
  return std::make_unique<KvRouter>(pool);
}

}  // namespace reprise
