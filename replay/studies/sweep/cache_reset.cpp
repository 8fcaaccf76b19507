#include "replay/studies/sweep/cache_reset.hpp"

#include <fmt/core.h>

#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/secrets.hpp"
#include "replay/run/live/preflight.hpp"

namespace reprise {
namespace {

// Tries every engine's route, because a gateway hides which engine it stands before.
ResetAnswer try_reset(const Ask& ask) {
  for (const KnownEngine& engine : known_engines()) {
    if (engine.reset_cache == nullptr) continue;
    if (const ResetAnswer answer = engine.reset_cache(ask); answer != ResetAnswer::unavailable) {
      return answer;
    }
  }
  return ResetAnswer::unavailable;
}

void reset_cache(const Server& server, std::size_t url) {
  std::string refusals;
  const Ask ask = [&](const std::string& route, std::optional<std::string> body) {
    Fetched answer = server.asker(url, std::chrono::minutes{1})(route, std::move(body));
    if (!answer.ok() && answer.status != 404) {
      refusals += fmt::format("; {}: {}", route, refusal_text(answer));
    }
    return answer;
  };
  ResetAnswer answer = try_reset(ask);
  for (int second = 0; answer == ResetAnswer::busy && second < 60; ++second) {
    std::this_thread::sleep_for(std::chrono::seconds{1});
    refusals.clear();
    answer = try_reset(ask);
  }
  if (answer == ResetAnswer::done) return;
  throw RunError{
      "cannot reset the cache of " + server.target.urls[url].root() + refusals,
      answer == ResetAnswer::busy
          ? "It still holds requests. Stop its other clients, or leave --reset-cache out."
          : "Turn the server's reset route on, or leave --reset-cache out." +
                advice_for(server.engine, &Advice::no_reset)};
}

}  // namespace

void reset_caches(const TargetSettings& target) {
  static std::set<std::string> warned;
  const Server server = contact_server(target);
  for (std::size_t url = 0; url < server.target.urls.size(); ++url) {
    const std::string root = server.target.urls[url].root();
    const auto reset = [&] { reset_cache(server, url); };
    reset();
    if (!target.preflight) continue;
    const std::optional<bool> survives = prompt_survives(target, server, url, reset);
    if (survives.value_or(false)) {
      throw RunError{
          root + " said that it reset its cache, but a prompt from before was still cached",
          "A tier that the route does not reach, such as LMCache, holds it. Restart the server "
          "between runs, or leave --reset-cache out."};
    }
    if (!survives && warned.insert(root).second) {
      note("Warning: " + root +
           " reported no hit for a repeated prompt, so whether a reset empties "
           "every tier of its cache cannot be known.");
    }
    reset();  // Of the probes.
  }
}

}  // namespace reprise
