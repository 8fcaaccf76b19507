#include "replay/run/live/demo.hpp"

#include <fmt/core.h>

#include <thread>

#include "replay/run/live/profile.hpp"
#include "replay/serve/server.hpp"
#include "traces/generate.hpp"

namespace reprise {
namespace {

class BackgroundEngine {
 public:
  explicit BackgroundEngine(const EngineProfile& profile)
      : server_{profile, "127.0.0.1", 0}, thread_{[this] { server_.run(); }} {}
  BackgroundEngine(const BackgroundEngine&) = delete;
  BackgroundEngine& operator=(const BackgroundEngine&) = delete;
  ~BackgroundEngine() { server_.stop(); }

  std::string url() const { return fmt::format("http://127.0.0.1:{}", server_.port()); }

 private:
  EngineServer server_;
  std::jthread thread_;
};

}  // namespace

Summary run_demo(const Path& folder) {
  using namespace std::chrono_literals;
  // Shorter and busier than real sessions, so that a few seconds show fan-out and recycling.
  const Corpus corpus = make_corpus(generate_traces({.sessions = 48,
                                                     .turns = 12,
                                                     .system_tokens = {4'000},
                                                     .first_prompt = {4'000},
                                                     .output = {40},
                                                     .think_time = 100ms,
                                                     .max_context = {64'000},
                                                     .spawn_chance = 0.1,
                                                     .subagent_turns = 3}));
  WorkloadSettings workload = agentx_workload();
  workload.corpus_name = "generated sessions";
  workload.concurrency = 16;
  workload.lanes.warmup_per_lane = 2;
  workload.lanes.play_idle_cap = 500ms;
  workload.lanes.system_idle_cap = 1s;  // It also bounds the time that priming takes.
  workload.window.length = 10s;
  workload.window.grace = 3s;

  const BackgroundEngine engine{{.kv_capacity = {400'000}}};
  return run_profile(corpus, workload, {.urls = {engine.url()}, .stats_interval = 2s}, folder);
}

}  // namespace reprise
