#include "replay/studies/sweep/deployment_costs.hpp"

#include <fmt/core.h>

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
}

}  // namespace reprise
