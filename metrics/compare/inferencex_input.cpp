// InferenceX's aggregate JSON, which is nested, and its published rows, which are flat.
#include <fmt/core.h>

#include <set>

#include "base/json_fields.hpp"
#include "metrics/compare/inputs.hpp"

namespace reprise {
namespace {

// The first positive one. Published rows keep their figures under "metrics".
std::optional<double> row_figure(const Json& row, std::initializer_list<std::string> paths) {
  for (const std::string& path : paths) {
    for (const auto& value : {number_at(row, path), number_at(row, "metrics/" + path)}) {
      if (value > 0) return value;
    }
  }
  return std::nullopt;
}

std::optional<double> row_interactivity(const Json& row) {
  const auto itl = row_figure(row, {"request_metrics/latency/full_response_itl/p90",
                                    "p90_full_response_itl", "request_metrics/latency/itl/p90"});
  if (itl) return 1 / *itl;
  // In a row of fixed lengths, p90_itl is the gap between events, and the published value counts.
  const auto stated = row_figure(row, {"request_metrics/latency/full_response_intvty/p90",
                                       "request_metrics/latency/intvty/p90", "p90_intvty"});
  const auto flat = row_figure(row, {"p90_tpot", "p90_itl"});
  return stated || !flat ? stated : 1 / *flat;
}

std::optional<double> row_cached_share(const Json& row, double throughput) {
  const auto input =
      row_figure(row, {"request_metrics/throughput/per_gpu/input_tput_tps", "input_tput_per_gpu"});
  const auto hit = number_at(row, "server_metrics/cache/overall_cache_hit_rate");
  return input && hit ? std::optional{*hit * *input / throughput} : std::nullopt;
}

std::string row_hardware(const Json& row) {
  return text_at(row, row.contains("hw") ? "hw" : "hardware");
}

std::string row_model(const Json& row) {
  const std::string prefix = text_at(row, "infmax_model_prefix");
  return prefix.empty() ? text_at(row, "model") : prefix;
}

std::string row_lengths(const Json& row) {
  return row_figure(row, {"isl"}) ? text_at(row, "isl") + "x" + text_at(row, "osl") : "agentic";
}

void add_inferencex_row(Configuration& c, const Json& row) {
  const auto speed = row_interactivity(row);
  const auto throughput =
      row_figure(row, {"request_metrics/throughput/per_gpu/total_tput_tps", "tput_per_gpu"});
  if (!speed || !throughput) {
    c.warnings.push_back(fmt::format(
        "its row at concurrency {} is left out: it has no P90 ITL or no throughput per GPU",
        text_at(row, "conc")));
    return;
  }
  c.measurements.push_back(
      {.interactivity = *speed,
       .throughput = *throughput,
       .ttft_s = row_figure(row, {"request_metrics/latency/ttft/p90", "p90_ttft"}),
       .cached_share = row_cached_share(row, *throughput),
       .lanes = number_at(row, "conc")});
  c.note_setting("model", row_model(row));
  c.note_setting("lengths", row_lengths(row));
  c.note_setting("dataset", text_at(row, "dataset/hf_dataset_name"));
}

}  // namespace

bool is_inferencex_row(const Json& json) {
  return json.contains("request_metrics") || row_figure(json, {"tput_per_gpu"});
}

std::vector<Configuration> read_inferencex_rows(const std::vector<Json>& rows) {
  std::set<std::string> models;
  std::set<std::string> lengths;
  for (const Json& row : rows) {
    models.insert(row_model(row));
    lengths.insert(row_lengths(row));
  }
  std::vector<Configuration> all;
  for (const Json& row : rows) {
    const std::string chip = chip_named_in(row_hardware(row));
    std::string name;
    for (const std::string& word :
         {chip.empty() ? row_hardware(row) : chip, text_at(row, "framework"),
          text_at(row, "precision"), models.size() > 1 ? row_model(row) : "",
          lengths.size() > 1 ? row_lengths(row) : ""}) {
      if (!word.empty()) name.append(name.empty() ? "" : "-").append(word);
    }
    Configuration& configuration = configuration_named(all, name.empty() ? "inferencex" : name);
    configuration.hardware = chip;
    configuration.chips = 1;
    configuration.per_chip = true;
    add_inferencex_row(configuration, row);
  }
  return all;
}

}  // namespace reprise
