#include "replay/studies/sweep/deployment_costs.hpp"

#include <fmt/core.h>

#include <map>
#include <tuple>

#include "base/progress.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

int chips_for(const Deployment& d, int chips, std::int64_t workers) {
  if (!d.engine || d.engine->all_workers() == workers) return chips;
  if (chips % workers != 0) {
    throw InputError{fmt::format("--chips {} does not divide among {} workers", chips, workers),
                     "Give chips_per_worker in each configuration."};
  }
  return static_cast<int>(chips / workers * d.engine->all_workers());
}

void add_host_tier(Configuration& c, const EngineProfile& engine) {
  if (c.host_memory_gb > 0 || engine.cpu_capacity.n == 0) return;
  if (c.usd_per_gb_hour && engine.bytes_per_token == 0) {
    throw InputError{"host memory has a price, but the size of the CPU tier in bytes is not known",
                     "Give the engine's bytes_per_token, or host_memory."};
  }
  c.host_memory_gb = static_cast<double>(engine.cpu_capacity.n) / 1e9 *
                     static_cast<double>(engine.bytes_per_token * engine.tiered_workers());
}

// Chips set only the price, unless the engine was estimated or calibrated for them.
void warn_of_equal_engines(const std::vector<Deployment>& deployments) {
  std::map<std::tuple<double, double, double>, std::pair<std::string, double>> chips_by_speed;
  for (const Deployment& d : deployments) {
    const Configuration& c = d.configuration;
    if (!d.engine || c.chips == 0) continue;
    const std::pair chips{c.hardware, c.chips / static_cast<double>(d.engine->all_workers())};
    const std::tuple speed{d.engine->step_ms, d.engine->prefill_us_per_token,
                           d.engine->decode_us_per_token};
    if (chips_by_speed.emplace(speed, chips).first->second == chips) continue;
    return note(fmt::format(
        "Warning: the workers of {} have other chips than those of an earlier configuration, but "
        "the same simulated speed. Give each its own profile, or estimate with --model-config "
        "alone.",
        printable(c.name)));
  }
}

}  // namespace

void add_costs(std::vector<Deployment>& deployments, Overrides overrides, int chips,
               std::int64_t workers) {
  std::vector<Configuration> all;
  for (const Deployment& d : deployments) {
    Configuration& c = all.emplace_back(d.configuration);
    if (c.chips == 0) c.chips = chips_for(d, chips, workers);
    if (c.hardware.empty()) c.hardware = chip_named_in(c.name);
  }
  overrides.keep_own = true;
  apply_overrides(all, overrides);
  for (std::size_t i = 0; i < all.size(); ++i) {
    Deployment& d = deployments[i];
    if (d.engine) add_host_tier(all[i], *d.engine);
    d.configuration = all[i];
    apply_price_table(all[i], overrides.price_basis);  // Refuses a bad basis before any run.
  }
  warn_of_equal_engines(deployments);
}

}  // namespace reprise
