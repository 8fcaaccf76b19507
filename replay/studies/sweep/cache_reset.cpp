#include "replay/studies/sweep/cache_reset.hpp"

#include <fmt/core.h>

#include <thread>

#include "base/error.hpp"
#include "base/json_fields.hpp"

namespace reprise {
namespace {

enum class ResetAnswer { done, busy, unavailable };

struct ResetRoutes {
  std::string root;
  Access access;
  std::string refusals;

  Fetched post(const std::string& path) {
    Fetched answer = fetch({root + path, access, "{}", std::chrono::minutes{1}});
    if (!answer.ok() && answer.status != 404) {
      refusals += fmt::format("; {}: {}", path, printable(answer.error + answer.body, 200));
    }
    return answer;
  }

  ResetAnswer reset() {
    refusals.clear();
    if (const Fetched vllm = post("/reset_prefix_cache?reset_external=true"); vllm.ok()) {
      const bool refused = field_at(try_parse_json(vllm.body), "success") == false;
      return refused ? ResetAnswer::busy : ResetAnswer::done;
    }
    if (const Fetched sglang = post("/flush_cache"); sglang.ok() || sglang.status == 400) {
      return sglang.ok() ? ResetAnswer::done : ResetAnswer::busy;
    }
    const Json slots = try_parse_json(fetch({root + "/slots", access}).body);
    if (!slots.is_array() || slots.empty()) return ResetAnswer::unavailable;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      if (!post(fmt::format("/slots/{}?action=erase", slot)).ok()) return ResetAnswer::unavailable;
    }
    return ResetAnswer::done;
  }
};

}  // namespace

void reset_caches(const TargetSettings& target) {
  const Server server = contact_server(target);
  for (std::size_t url = 0; url < server.target.urls.size(); ++url) {
    ResetRoutes routes{server.target.urls[url].root(), server.access(url)};
    ResetAnswer answer = routes.reset();
    for (int second = 0; answer == ResetAnswer::busy && second < 60; ++second) {
      std::this_thread::sleep_for(std::chrono::seconds{1});
      answer = routes.reset();
    }
    if (answer == ResetAnswer::done) continue;
    throw RunError{
        "cannot reset the cache of " + routes.root + routes.refusals,
        answer == ResetAnswer::busy
            ? "It still holds requests. Stop its other clients, or leave --reset-cache out."
            : "Start vLLM with VLLM_SERVER_DEV_MODE=1 or llama.cpp with --slot-save-path, "
              "or leave --reset-cache out."};
  }
}

}  // namespace reprise
