#include "replay/studies/sweep/confirm_study.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "replay/run/live/request_options.hpp"

namespace reprise {
namespace {

// JSON is YAML, and its quoting is exact.
std::string yaml_line(std::string_view indent, std::string_view key, const Json& value) {
  return fmt::format("{}{}: {}\n", indent, key, to_text(value));
}

bool carries_over(const std::string& flag) {
  // Secrets, what belongs to this sweep or its simulation, and what each configuration now states.
  static const std::set<std::string> left_behind{"--api-key",
                                                 "--header",
                                                 "--proxy",
                                                 "--json",
                                                 "--csv",
                                                 "--markdown",
                                                 "--baseline",
                                                 "--output-artifact-dir",
                                                 "--engine-profile",
                                                 "--model-config",
                                                 "--kv-dtype",
                                                 "--precision",
                                                 "--roofline-factors",
                                                 "--chips",
                                                 "--hardware",
                                                 "--price",
                                                 "--power",
                                                 "--host-memory",
                                                 "--host-memory-price"};
  const auto is_engine_key = [&](const ProfileField& field) { return flag == field.flag(); };
  return flag.starts_with("--") && !left_behind.contains(flag) &&
         std::ranges::none_of(profile_fields(), is_engine_key);
}

// A URL's user name or query may hold a key.
void drop_secret_urls(std::vector<std::string>& urls) {
  std::erase_if(urls, [](const std::string& url) { return url.find_first_of("@?") != url.npos; });
}

std::string server_yaml(Deployment d) {
  for (auto* urls : {&d.urls, &d.metrics_urls, &d.gpu_telemetry}) drop_secret_urls(*urls);
  std::string yaml;
  const auto add = [&](std::string_view key, const Json& value, bool given) {
    if (given) yaml += yaml_line("    ", key, value);
  };
  const Configuration& c = d.configuration;
  const bool starts = !d.command.arguments.empty();
  if (d.urls.empty()) yaml += "    # url: http://HOST:8000\n";
  add("url", d.urls, !d.urls.empty());
  add("command", d.command.arguments, starts);
  add("env", d.command.variables, !d.command.variables.empty());
  add("directory", d.command.folder.string(), starts);
  add("startup_timeout", to_seconds(d.startup_timeout), starts);
  add("server_metrics", d.metrics_urls, !d.metrics_urls.empty());
  add("gpu_telemetry", d.gpu_telemetry, !d.gpu_telemetry.empty());
  add("model", d.model, !d.model.empty());
  add("tokenizer", d.tokenizer, !d.tokenizer.empty());
  add("chips", c.chips, true);
  add("hardware", c.hardware, !c.hardware.empty());
  add("price", c.usd_per_chip_hour.value_or(0), c.usd_per_chip_hour.has_value());
  add("power", c.kw_per_chip.value_or(0), c.kw_per_chip.has_value());
  add("host_memory", fmt::format("{:.3f}GB", c.host_memory_gb), c.host_memory_gb > 0);
  add("host_memory_price", c.usd_per_gb_hour.value_or(0), c.usd_per_gb_hour.has_value());
  return yaml;
}

}  // namespace

std::string confirm_study(const std::vector<Deployment>& finalists, const TypedFlags& flags) {
  std::string yaml =
      "# The best designs of a simulated search, cheapest first. To measure them, give each the\n"
      "# url or the command of a server that is set up as its name says, and run reprise sweep\n"
      "# on this file. Headers, proxies, and keys in flags, URLs or body fields are not saved: "
      "give\n"
      "# them again.\n"
      "sweep:\n";
  for (auto [flag, values] : flags) {
    if (!carries_over(flag)) continue;
    if (flag == "--server-metrics" || flag == "--gpu-telemetry") drop_secret_urls(values);
    if (flag == "--extra-inputs") {
      values = {public_fields(extra_fields(values))};
      std::erase(values, "");
    }
    if (values.empty()) continue;
    for (std::string& value : values) {
      if (names_a_file(flag, value)) value = absolute(Path{value});
    }
    yaml += yaml_line("  ", flag.substr(2), values.size() == 1 ? Json(values[0]) : Json(values));
  }
  yaml += "configurations:\n";
  for (const Deployment& d : finalists)
    yaml += yaml_line("  - ", "name", d.configuration.name) + server_yaml(d);
  return yaml;
}

}  // namespace reprise
