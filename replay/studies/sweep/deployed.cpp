#include "replay/studies/sweep/deployed.hpp"

#include <fmt/core.h>

#include <fstream>
#include <thread>
#include <utility>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/run/simulated/simulate.hpp"
#include "replay/studies/sweep/cache_reset.hpp"

namespace reprise {
namespace {

// The least status that the URLs give for `path`, and the greatest. 0 stands for no answer.
std::pair<int, int> status_range(const Server& server, const char* path) {
  std::pair<int, int> range{999, 0};
  for (std::size_t i = 0; i < server.target.urls.size(); ++i) {
    const int status = fetch({server.target.urls[i].root() + path, server.access(i)}).status;
    range = {std::min(range.first, status), std::max(range.second, status)};
  }
  return range;
}

// Engines answer 503 while they load. One without a health route answers 404.
bool is_serving(const Server& server) {
  const auto [least, greatest] = status_range(server, "/health");
  return least > 0 && greatest < 500;
}

std::string last_log_line(const Path& log) {
  std::ifstream file{log};
  std::string last;
  for (std::string line; std::getline(file, line);) {
    if (!trimmed(line).empty()) last = line;
  }
  return printable(last, 200);
}

}  // namespace

TargetSettings target_of(const Deployment& d, TargetSettings shared) {
  if (!d.urls.empty()) shared.urls = d.urls;
  if (!d.metrics_urls.empty()) shared.metrics_urls = d.metrics_urls;
  if (!d.model.empty()) shared.models = {d.model};
  if (!d.tokenizer.empty()) shared.tokenizer = d.tokenizer;
  if (!d.gpu_telemetry.empty()) shared.gpu_telemetry = {};
  for (const std::string& source : d.gpu_telemetry) shared.gpu_telemetry.add(source);
  return shared;
}

Deployed::Deployed(Deployment deployment, TargetSettings shared, Path log, bool reset_cache,
                   LaneSharing sharing)
    : deployment_{std::move(deployment)},
      shared_{std::move(shared)},
      log_{std::move(log)},
      reset_cache_{reset_cache},
      sharing_{std::move(sharing)} {}

Summary Deployed::run(const Corpus& corpus, const WorkloadSettings& workload, const Path& folder) {
  if (deployment_.engine) return run_simulation(corpus, workload, *deployment_.engine, folder);
  // The next run would wait for that rank for ever.
  if (!rank_failure_.empty()) throw RunError{rank_failure_, "Start the sweep again to resume it."};
  if (!deployment_.command.arguments.empty()) {
    if (!server_) start_server();
    check_server();
  }
  const TargetSettings target = target_of(deployment_, shared_);
  if (reset_cache_) reset_caches(target);
  Summary summary = run_profile(corpus, workload, target, folder, sharing_);
  if (summary.run.abort_cause == AbortCause::rank) rank_failure_ = summary.run.ending_reason;
  return summary;
}

void Deployed::start_server() {
  deployment_ = filled_in(deployment_, "{port}", std::to_string(free_port()));
  const Server server = assume_server(target_of(deployment_, shared_));
  if (status_range(server, "/health").second != 0) {
    throw RunError{"another server already answers at " + server.target.urls.front().root(),
                   "Stop it, or give this one another port."};
  }
  note(fmt::format("Starting {}; its log is {}", printable(deployment_.command.arguments.front()),
                   log_.string()));
  server_ = std::make_unique<ServerProcess>(deployment_.command, log_);
  const auto deadline = std::chrono::steady_clock::now() + deployment_.startup_timeout;
  while (!ready_ && !server_->exit_status() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    ready_ = is_serving(server);
  }
}

void Deployed::check_server() {
  if (const std::optional<int> status = server_->exit_status()) {
    throw RunError{fmt::format("the server exited with status {}; its last line is \"{}\"", *status,
                               last_log_line(log_)),
                   fmt::format("See {}. The command must stay in the foreground.", log_.string())};
  }
  if (ready_) return;
  throw RunError{
      fmt::format("the server was not ready within {} s", to_seconds(deployment_.startup_timeout)),
      fmt::format("See {}, check the url, or raise startup_timeout.", log_.string())};
}

}  // namespace reprise
