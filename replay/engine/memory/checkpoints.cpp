#include "replay/engine/memory/checkpoints.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/random.hpp"

namespace reprise {
namespace {

// Names each position of a prompt by all that comes before it.
class PrefixNames {
 public:
  explicit PrefixNames(const BlockKeys& keys) : keys_{&keys} {
    std::uint64_t chain = 0;
    for (const KeyRun& run : keys.runs()) {
      chains_.push_back(mix(chain, run.label));
      chain = mix(chains_.back(), static_cast<std::uint64_t>(run.end.n));
    }
  }

  // Of the block that ends at `end`.
  std::uint64_t window(Blocks end) const {
    const std::size_t run = chains_.size() - keys_->from(end - Blocks{1}).size();
    return mix(~chains_[run], static_cast<std::uint64_t>(end.n));
  }
  std::uint64_t state(Blocks end) const { return mix(window(end)); }

 private:
  const BlockKeys* keys_;
  std::vector<std::uint64_t> chains_;
};

BlockKeys checkpoint_keys(std::uint64_t name, Blocks size) {
  BlockKeys keys;
  keys.append(name, size);
  return keys;
}

bool holds_checkpoint(const PagedCache& cache, std::uint64_t name, Blocks size) {
  return cache.match(checkpoint_keys(name, size), size) == size;
}

// The later pages are evicted first.
void let_go(PagedCache& cache, std::vector<HeldPage>& pages, Blocks until) {
  if (pages.empty() || pages.front().end > until) return;
  const auto kept = std::ranges::upper_bound(pages, until, {}, &HeldPage::end);
  for (auto page = kept; page != pages.begin();) cache.release((--page)->lease);
  pages.erase(pages.begin(), kept);
}

// In its place among `pages`. It is as yet empty, if it is new.
PagedCache::Lease& lease_at(std::vector<HeldPage>& pages, Blocks end) {
  const auto at = std::ranges::lower_bound(pages, end, {}, &HeldPage::end);
  return (at != pages.end() && at->end == end ? at : pages.insert(at, {end}))->lease;
}

}  // namespace

Checkpoints::Checkpoints(const EngineProfile& profile)
    : block_size_{profile.block_size},
      block_memory_{static_cast<double>(block_size_.n) * profile.full_attention_share()},
      interval_{covering_blocks(profile.prefix_cache_retention_interval, block_size_)} {
  state_size_.n =
      std::llround(std::ceil(static_cast<double>(profile.state_size.n) / block_memory_));
  draft_states_size_.n = state_size_.n * profile.draft_length;
  if (profile.full_attention_share() == 1) return;
  reach_ = std::max(Tokens{1}, profile.sliding_window - Tokens{1});
  window_ = covering_blocks(reach_, block_size_);
  window_page_size_.n = std::max(1LL, std::llround(1 / profile.full_attention_share() - 1));
  const Tokens in_flight{(profile.async_scheduling > 0 ? 2 : 1) * profile.max_num_batched_tokens.n};
  most_window_pages_ = covering_blocks(reach_ + in_flight, block_size_) + Blocks{1};
}

Blocks Checkpoints::blocks_in(Tokens memory) const {
  return {static_cast<std::int64_t>(std::min(1e18, static_cast<double>(memory.n) / block_memory_))};
}

Blocks Checkpoints::resumable(const PagedCache& cache, const BlockKeys& keys,
                              Blocks matched) const {
  if (!any()) return matched;
  const PrefixNames names{keys};
  while (matched.n > 0) {
    // From the far end of the window, since a gap there rules out the most positions.
    Blocks end = std::max(Blocks{}, matched - window_) + Blocks{1};
    while (end <= matched && holds_checkpoint(cache, names.window(end), window_page_size_)) ++end.n;
    if (end <= matched) {
      matched = end - Blocks{1};
    } else if (has_state() && !holds_checkpoint(cache, names.state(matched), state_size_)) {
      --matched.n;
    } else {
      break;
    }
  }
  return matched;
}

Blocks Checkpoints::prefill_room(Tokens from, Tokens to) const {
  const Blocks pages =
      std::min(covering_blocks(to, block_size_) - behind_window(from), most_window_pages_);
  return Blocks{pages.n * window_page_size_.n} + state_size_ + draft_states_size_;
}

Blocks Checkpoints::room_to_resume(const PagedCache& cache, const BlockKeys& keys,
                                   Blocks position) const {
  Blocks room;
  for (const Page& page : pages_at(keys, position)) {
    // prefill_room() counts the window already.
    if (page.state) room += state_size_;
    room -= cache.held(page.keys, page.keys.size());
  }
  return room;
}

void Checkpoints::resume(PagedCache& cache, Sequence& sequence) const {
  for (const auto& [end, state, keys] : pages_at(sequence.keys, sequence.resumed)) {
    auto lease = cache.acquire(keys, keys.size(), keys.size());
    if (!lease) return;
    cache.share(*lease, keys, keys.size());
    lease_at(state ? sequence.pages.states : sequence.pages.window, end) = *lease;
  }
}

void Checkpoints::slide(PagedCache& cache, Sequence& sequence, Tokens settled) const {
  HeldPages& pages = sequence.pages;
  pages.behind_window = behind_window(settled);
  let_go(cache, pages.window, pages.behind_window);
  // The state at the last end of a block that decoding passed is held, to be cached at the end.
  const Blocks passed = whole_blocks(settled, block_size_);
  let_go(cache, pages.states,
         passed > whole_blocks(sequence.prompt, block_size_)
             ? passed - Blocks{1}
             : covering_blocks(settled, block_size_) - Blocks{1});
}

bool Checkpoints::reserve(PagedCache& cache, Sequence& sequence, Tokens length) const {
  HeldPages& pages = sequence.pages;
  const Blocks end = covering_blocks(length, block_size_);
  const std::int64_t unnamed = (end - pages.behind_window).n - std::ssize(pages.window);
  return cache.resize(pages.unnamed, Blocks{unnamed * window_page_size_.n} + draft_states_size_) &&
         (!has_state() || cache.resize(lease_at(pages.states, end), state_size_));
}

void Checkpoints::share(PagedCache& cache, Sequence& sequence, Blocks from) {
  HeldPages& pages = sequence.pages;
  const Blocks to = whole_blocks(sequence.computed, block_size_);
  for (const auto& [end, state, keys] : pages_to_keep(sequence, from, to)) {
    if (!state && end <= pages.behind_window) continue;
    if (!state) cache.resize(pages.unnamed, std::max(Blocks{}, pages.unnamed.total - keys.size()));
    PagedCache::Lease& lease = lease_at(state ? pages.states : pages.window, end);
    if (cache.resize(lease, keys.size())) cache.share(lease, keys, keys.size());
    if (!state) continue;
    pages.tip = end;
    new_states_.push_back(keys.runs().front().label);
  }
}

bool Checkpoints::is_being_computed(const BlockKeys& keys, Blocks position) const {
  return position.n > 0 && !new_states_.empty() &&
         std::ranges::count(new_states_, PrefixNames{keys}.state(position)) > 0;
}

void Checkpoints::drop(PagedCache& cache, Sequence& sequence) const {
  let_go(cache, sequence.pages.window, PagedCache::kUnlimited);
  let_go(cache, sequence.pages.states, PagedCache::kUnlimited);
  cache.release(sequence.pages.unnamed);
}

void Checkpoints::release(PagedCache& cache, Sequence& sequence) {
  const Blocks passed = whole_blocks(sequence.computed, block_size_);
  for (auto& [end, lease] : sequence.pages.states) {
    if (end != passed || end <= whole_blocks(sequence.prompt, block_size_) || lease.total.n == 0)
      continue;
    cache.share(lease, checkpoint_keys(PrefixNames{sequence.keys}.state(end), state_size_),
                state_size_);
    sequence.pages.tip = end;
  }
  drop(cache, sequence);
  if (has_state() && sequence.length == sequence.limit) supersede(cache, sequence);
  sequence.pages = {};
}

Blocks Checkpoints::store(PagedCache& tier, const Sequence& sequence) const {
  Blocks added;
  for (const Page& page : pages_to_keep(sequence, {}, whole_blocks(sequence.prompt, block_size_))) {
    added += tier.store(page.keys, page.keys.size());
  }
  return added;
}

std::vector<Checkpoints::Page> Checkpoints::pages_at(const BlockKeys& keys, Blocks position) const {
  if (position.n == 0 || !any()) return {};
  const PrefixNames names{keys};
  std::vector<Page> pages;
  for (Blocks end = std::max(Blocks{}, position - window_); ++end.n <= position.n;) {
    pages.push_back({end, false, checkpoint_keys(names.window(end), window_page_size_)});
  }
  if (has_state())
    pages.push_back({position, true, checkpoint_keys(names.state(position), state_size_)});
  return pages;
}

std::vector<Checkpoints::Page> Checkpoints::pages_to_keep(const Sequence& sequence, Blocks from,
                                                          Blocks to) const {
  if (!any()) return {};
  // The same prompt, sent again, resumes before its last token.
  const std::array places{sequence.junction, whole_blocks(sequence.prompt - Tokens{1}, block_size_),
                          whole_blocks(sequence.prompt, block_size_)};
  const PrefixNames names{sequence.keys};
  std::vector<Page> pages;
  for (Blocks end = from; ++end.n <= to.n;) {
    Blocks ahead = PagedCache::kUnlimited;  // To the next checkpoint.
    for (const Blocks place : places) ahead = place < end ? ahead : std::min(ahead, place - end);
    if (interval_.n > 0) {
      ahead.n = std::min(ahead.n, (interval_.n - end.n % interval_.n) % interval_.n);
    }
    if (ahead < window_)
      pages.push_back({end, false, checkpoint_keys(names.window(end), window_page_size_)});
    // A state exists only where a step ended, and no step stops for the interval.
    if (has_state() && ahead.n == 0 && (end == to || std::ranges::count(places, end) > 0)) {
      pages.push_back({end, true, checkpoint_keys(names.state(end), state_size_)});
    }
  }
  return pages;
}

Blocks Checkpoints::behind_window(Tokens length) const {
  return whole_blocks(std::max(Tokens{}, length - reach_), block_size_);
}

// Once a conversation has gone two turns past a state, that state is the first to be evicted.
void Checkpoints::supersede(PagedCache& cache, const Sequence& finished) {
  const PrefixNames names{finished.keys};
  if (finished.junction.n > 0) tips_.erase(names.state(finished.junction));
  const Blocks end = finished.pages.tip;
  if (end <= std::max(finished.resumed, finished.junction)) return;
  Tip tip;
  const auto from =
      finished.resumed.n > 0 ? tips_.find(names.state(finished.resumed)) : tips_.end();
  if (from != tips_.end() && from->second.extended) {
    tips_.erase(from);  // Two requests went on from it, so more may.
  } else if (from != tips_.end()) {
    from->second.extended = true;
    tip.before = from->first;
    const std::uint64_t stale = from->second.before;
    if (tips_.erase(stale) > 0) cache.evict_first(checkpoint_keys(stale, state_size_));
  }
  tips_[names.state(end)] = tip;
  if (std::ssize(tips_) <= 2 * (cache.capacity().n / state_size_.n)) return;
  std::erase_if(
      tips_, [&](const auto& held) { return !holds_checkpoint(cache, held.first, state_size_); });
}

}  // namespace reprise
