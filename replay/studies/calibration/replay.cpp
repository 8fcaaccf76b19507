#include "replay/studies/calibration/replay.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/statistics.hpp"
#include "replay/engine/engine.hpp"

namespace reprise {
namespace {

class Replay {
 public:
  Replay(std::span<const LoggedRequest> requests, const EngineProfile& profile)
      : requests_{requests}, engine_{profile, 1}, served_(requests.size()) {
    for (std::size_t i = 0; i < requests.size(); ++i) {
      keys_.push_back(keys_of(i));
      if (const auto after = requests[i].after) followers_.emplace(*after, i);
    }
  }

  std::vector<Served> run() {
    run_phase(/*warmup=*/true);
    run_phase(/*warmup=*/false);
    return std::move(served_);
  }

 private:
  BlockKeys keys_of(std::size_t index) const {
    const LoggedRequest& request = requests_[index];
    const Tokens block = engine_.profile().block_size;
    // All prompts share the template's start, and `shared` is a share of the rest.
    const Tokens start = std::min(engine_.profile().template_tokens, request.prompt);
    const Tokens reused = std::min(request.shared, request.prompt);
    const Blocks shared = whole_blocks(
        reused + Tokens{start.n * (request.prompt - reused).n / request.prompt.n}, block);
    BlockKeys keys;
    keys.append(0, whole_blocks(start, block));
    if (reused.n > 0) {
      for (const KeyRun& run : keys_[request.source].runs()) {
        if (keys.size() < shared) keys.append(run.label, std::min(run.end, shared) - keys.size());
      }
    }
    keys.append(index + 1, whole_blocks(request.prompt, block) - keys.size());
    return keys;
  }

  void run_phase(bool warmup) {
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const LoggedRequest& request = requests_[i];
      if (request.warmup == warmup && !request.after) due_.emplace(now_ + request.pause, i);
    }
    std::vector<Emission> emissions;
    while (!due_.empty() || in_flight_ > 0) {
      const Time next = std::min(engine_.next_wakeup().value_or(Time::max()),
                                 due_.empty() ? Time::max() : due_.begin()->first);
      if (next == Time::max()) return;
      now_ = std::max(now_, next);
      emissions.clear();
      engine_.advance(now_, emissions);
      for (const Emission& emission : emissions) receive(emission);
      while (!due_.empty() && due_.begin()->first <= now_)
        send(due_.extract(due_.begin()).value().second);
    }
  }

  void send(std::size_t index) {
    const LoggedRequest& request = requests_[index];
    served_[index] = {now_, now_, now_, {}};
    ++in_flight_;
    if (!engine_.submit(now_, {index, keys_[index], request.prompt, request.output, request.session,
                               request.conversation})) {
      end(index);
    }
  }

  void receive(const Emission& emission) {
    Served& served = served_[emission.request];
    if (served.first_token == served.start) served.first_token = emission.at;
    served.end = emission.at;
    served.cached = emission.cached;
    if (emission.first) served.overheads = emission.journey->overheads;
    if (emission.last) end(emission.request);
  }

  void end(std::size_t index) {
    --in_flight_;
    for (auto [at, last] = followers_.equal_range(index); at != last; ++at) {
      due_.emplace(now_ + requests_[at->second].pause, at->second);
    }
  }

  std::span<const LoggedRequest> requests_;
  Engine engine_;
  std::vector<BlockKeys> keys_;
  std::multimap<std::size_t, std::size_t> followers_;
  std::set<std::pair<Time, std::size_t>> due_;
  std::vector<Served> served_;
  std::size_t in_flight_ = 0;
  Time now_;
};

}  // namespace

std::vector<Served> replay(std::span<const LoggedRequest> requests, const EngineProfile& profile) {
  return Replay{requests, profile}.run();
}

ServedFigures figures_of(std::span<const LoggedRequest> requests, std::span<const Served> served) {
  ServedFigures figures;
  Tokens prompts;
  Tokens cached;
  Time start = Time::max();
  std::map<std::size_t, Time> lane_ends;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const LoggedRequest& request = requests[i];
    if (!request.counted) continue;
    figures.ttft_ms.push_back(to_ms(served[i].first_token - served[i].start));
    if (request.output.n > 1 && served[i].end > served[i].first_token) {
      figures.itl_ms.push_back(to_ms(served[i].end - served[i].first_token) /
                               static_cast<double>(request.output.n - 1));
    }
    prompts += request.prompt;
    cached += served[i].cached;
    start = std::min(start, served[i].start);
    lane_ends[request.lane] = std::max(lane_ends[request.lane], served[i].end);
  }
  std::ranges::sort(figures.ttft_ms);
  std::ranges::sort(figures.itl_ms);
  figures.cache_hit =
      ratio(static_cast<double>(cached.n), static_cast<double>(prompts.n)).value_or(0);
  for (const auto& lane : lane_ends) figures.lane_seconds += to_seconds(lane.second - start);
  return figures;
}

}  // namespace reprise
