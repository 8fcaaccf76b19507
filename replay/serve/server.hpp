// The simulated engine behind an OpenAI-compatible HTTP API.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "replay/engine/engine_profile.hpp"

namespace reprise {

inline constexpr std::string_view kSimulatedModel = "simulated";
// The `owned_by` of /v1/models, by which a client knows that it measures no real engine.
inline constexpr std::string_view kSimulatedOwner = "reprise-simulated";

class EngineServer {
 public:
  // Port 0 picks a free one. Throws InputError or RunError.
  EngineServer(const EngineProfile& profile, const std::string& host, int port);
  ~EngineServer();

  int port() const;

  // Serves until stop(), which any thread may call.
  void run();
  void stop();
  // Makes SIGINT and SIGTERM call stop().
  void stop_on_interrupt();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace reprise
