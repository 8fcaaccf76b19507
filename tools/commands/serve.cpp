#include <fmt/core.h>

#include <memory>

#include "base/progress.hpp"
#include "metrics/summary/extrapolation.hpp"
#include "replay/serve/server.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/engine_flags.hpp"
#include "tools/cli/output.hpp"

namespace reprise {
namespace {

struct ServeOptions {
  std::string host = "127.0.0.1";
  int port = 8000;
  int chips = 0;
  EngineFlags engine;
};

int run_serve(const ServeOptions& options) {
  const EngineProfile profile = options.engine.stated().base;
  EngineServer server{profile, options.host, options.port};
  server.stop_on_interrupt();
  const bool ipv6 = options.host.find(':') != std::string::npos;
  fmt::print("http://{}:{}\n", ipv6 ? "[" + options.host + "]" : options.host, server.port());
  flush_output();
  note(fmt::format(
      "Serving a simulated engine with {}{} tokens of KV memory. Ctrl-C stops it.",
      profile.all_workers() > 1 ? fmt::format("{} workers, each with ", profile.all_workers()) : "",
      with_commas(static_cast<double>(profile.kv_capacity.n))));
  for (const std::string& line : options.engine.notes(profile)) note(line);
  if (profile.estimate_error > 0) note(estimate_text(profile.estimate_error));
  server.run();
  return 0;
}

Action define_serve(Flags& flags) {
  const auto options = std::make_shared<ServeOptions>();
  flags.option("--host", options->host, "ADDRESS", "Where to listen (127.0.0.1)");
  flags.option("--port", options->port, "N", "0 picks a free port (8000)");
  flags.option("--chips", options->chips, "N", "Of all workers, for --hardware");
  options->engine.define(flags);
  return [options] { return run_serve(*options); };
}

const Command kServeCommand{"serve", "Serve a simulated engine with an OpenAI-compatible API",
                            "reprise serve --port 8000 --kv-capacity 3M", define_serve};

}  // namespace
}  // namespace reprise
