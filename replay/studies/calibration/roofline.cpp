#include "replay/studies/calibration/roofline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "base/error.hpp"
#include "base/wording.hpp"
#include "replay/engine/cache/model_config.hpp"
#include "replay/engine/calibration.hpp"

namespace reprise {
namespace {

// Of time per token, with each model left out of the factors.
constexpr double kRooflineError = 0.2;

// Published results have short contexts and cannot tell these two, so they are not fitted.
constexpr double kKvReadFactor = 1.1;
constexpr double kAttentionFactor = 2;
constexpr double kUsableMemory = 0.9;

// From the makers' data sheets. Rates are dense, and 0 where the chip lacks the type.
struct DataSheet {
  std::string_view name;
  double memory_gib, memory_tb_s, tflops_16, tflops_8, tflops_4, link_gb_s;
};

constexpr DataSheet kDataSheets[] = {
    {"a100", 80, 2.04, 312, 0, 0, 300},        {"h100", 80, 3.35, 989, 1979, 0, 450},
    {"h200", 141, 4.8, 989, 1979, 0, 450},     {"b200", 180, 8, 2250, 4500, 9000, 900},
    {"b300", 268, 8, 2250, 4500, 13500, 900},  {"gb200", 185, 8, 2500, 5000, 10000, 900},
    {"gb300", 277, 8, 2500, 5000, 15000, 900}, {"mi300x", 192, 5.3, 1307, 2615, 0, 448},
    {"mi325x", 256, 6, 1307, 2615, 0, 448},    {"mi355x", 288, 8, 2500, 5000, 10000, 538}};

struct WeightType {
  std::string_view name;
  double bytes;  // With the scales.
  double DataSheet::*tflops;
};

constexpr WeightType kWeightTypes[] = {{"bf16", 2, &DataSheet::tflops_16},
                                       {"fp8", 1, &DataSheet::tflops_8},
                                       {"fp4", 0.5625, &DataSheet::tflops_4},
                                       {"int4", 0.5625, &DataSheet::tflops_16}};

template <class Rows>
const auto& roofline_row(const Rows& rows, const std::string& name, const char* flag) {
  std::string names;
  for (const auto& row : rows) {
    if (row.name == name) return row;
    names.append(names.empty() ? "" : ", ").append(row.name);
  }
  throw InputError{fmt::format("there is no estimate for {} {}", flag, printable(name, 80)),
                   fmt::format("Name one of {}; or calibrate on a run.", names)};
}

// Data sheets here are those of the SXM boards, which some tools name so.
std::string chip_name(const std::string& typed) {
  const std::string name = lower_case(trimmed(typed));
  return replaced(replaced(name, "_sxm", ""), "-sxm", "");
}

// Of the experts or, in a model without any, of all layers.
std::string checkpoint_precision(const ModelConfig& model) {
  const Json quantization = model.quantization();
  std::string words =
      lower_case(text_at(model.fields(), "expert_dtype") + text_at(quantization, "quant_method") +
                 text_at(quantization, "quant_algo") + text_at(quantization, "moe_quant_algo") +
                 text_at(quantization, "quantization/quant_algo"));
  // ModelOpt's mixed precision names a type for each layer, and the experts have the smallest.
  for (const char* path : {"quantized_layers", "quantization/quantized_layers"}) {
    for (const Json& layer : field_at(quantization, path)) {
      words += lower_case(text_at(layer, "quant_algo"));
    }
  }
  const Json& stated = quantization.contains("config_groups")
                           ? field_at(quantization, "config_groups/group_0/weights")
                           : quantization;
  const auto bits =
      stated.contains("bits") ? number_at(stated, "bits") : number_at(stated, "num_bits");
  if (words.find("fp4") != std::string::npos) return "fp4";
  if (bits == 4) return text_at(stated, "type") == "float" ? "fp4" : "int4";
  if (words.find("fp8") != std::string::npos || bits == 8) return "fp8";
  if (quantization.empty()) return "bf16";
  throw InputError{"the checkpoint's quantization is of an unknown kind",
                   "Give --precision bf16, fp8, fp4 or int4."};
}

// Counts of parameters.
struct ModelWeights {
  double dense = 0;  // Every token passes through these.
  double embedding = 0;
  double experts = 0;
  double chosen_share = 0;  // Of the experts, by one token.
};

double attention_weights(const ModelConfig& model) {
  const auto size = [&](const char* key) { return static_cast<double>(model.size(key)); };
  const auto width = static_cast<double>(model.width());
  const auto heads = static_cast<double>(model.query_heads());
  const auto queries = [&](double head) {
    return model.has("q_lora_rank") ? size("q_lora_rank") * (width + heads * head)
                                    : width * heads * head;
  };
  if (model.has("kv_lora_rank")) {
    const double key = size("qk_nope_head_dim");
    const double value = size("v_head_dim");
    return queries(key + size("qk_rope_head_dim")) +
           size("kv_lora_rank") * (width + heads * (key + value)) + heads * value * width;
  }
  const auto head = static_cast<double>(model.head_size());
  const double output = model.has("o_lora_rank")
                            ? size("o_lora_rank") * (heads * head + size("o_groups") * width)
                            : heads * head * width;
  return queries(head) * (model.has("attn_output_gate") ? 2 : 1) + output +
         2 * width * head * static_cast<double>(model.kv_heads());
}

double recurrent_weights(const ModelConfig& model) {
  const auto size = [&](const char* key) { return static_cast<double>(model.size(key)); };
  return static_cast<double>(model.width()) *
         (model.has("linear_attn_config")
              ? 5 * size("linear_attn_config/num_heads") * size("linear_attn_config/head_dim")
              : 2 * size("linear_num_key_heads") * size("linear_key_head_dim") +
                    3 * size("linear_num_value_heads") * size("linear_value_head_dim"));
}

// Gated feed-forward layers have three matrices. Norms, routers and indexes are left out.
ModelWeights count_weights(const ModelConfig& model, const KvLayout& layout) {
  const auto size = [&](std::initializer_list<const char*> keys, std::int64_t otherwise = -1) {
    return static_cast<double>(otherwise < 0 ? model.size(keys) : model.size_or(keys, otherwise));
  };
  const auto width = static_cast<double>(model.width());
  const auto layers = static_cast<double>(model.layers());
  const auto recurrent = static_cast<double>(layout.recurrent_layers);
  ModelWeights weights{.embedding = size({"vocab_size"}) * width};
  weights.dense = weights.embedding + (layers - recurrent) * attention_weights(model) +
                  (recurrent > 0 ? recurrent * recurrent_weights(model) : 0);
  double plain_layers = layers;
  if (const double experts = size({"n_routed_experts", "num_local_experts", "num_experts"}, 0);
      experts > 1) {
    plain_layers = std::min(layers, size({"first_k_dense_replace"}, 0));
    const double inner = size({"moe_intermediate_size", "intermediate_size"});
    const double shared = size({"shared_expert_intermediate_size"}, 0) +
                          inner * size({"n_shared_experts", "num_shared_experts"}, 0);
    weights.dense += (layers - plain_layers) * 3 * width * shared;
    weights.experts = (layers - plain_layers) * 3 * inner * experts *
                      size({"routed_expert_hidden_size", "hidden_size"});
    weights.chosen_share =
        std::min(1.0, size({"num_experts_per_tok", "num_experts_per_token"}) / experts);
  }
  if (plain_layers > 0) {
    weights.dense +=
        plain_layers * 3 * width * size({"dense_intermediate_size", "intermediate_size"});
  }
  return weights;
}

// A batch reads each expert that any of its tokens chose. This is the factor by which the square
// root of a worker's batch comes closest to that share, over the usual batches.
double experts_read_per_root(double chosen_share, double workers_together) {
  double product = 1;
  for (const double batch : {8.0, 32.0, 128.0}) {
    product *= (1 - std::pow(1 - chosen_share, batch * workers_together)) / std::sqrt(batch);
  }
  return std::cbrt(product);
}

// What the cache costs one chip of a worker.
struct CacheLoad {
  double stored_bytes = 0;  // For each token.
  double pair_bytes = 0;
  double pair_flops = 0;
  double token_bytes = 0;  // Of layers that read a fixed amount, whatever the context.
  double token_flops = 0;
};

CacheLoad cache_load(const KvLayout& layout, double chips) {
  CacheLoad load{.token_bytes = 2 * layout.state_bytes / chips};
  for (const KvLayers& layers : layout.layers) {
    const double bytes = layers.bytes / std::min(chips, static_cast<double>(layers.heads));
    const auto span = static_cast<double>(std::max(layers.window, layers.attended).n);
    load.stored_bytes += bytes;
    load.token_bytes += span * bytes;
    load.token_flops += span * layers.flops / chips;
    load.pair_bytes += span > 0 ? 0 : bytes;
    load.pair_flops += span > 0 ? 0 : layers.flops / chips;
  }
  return load;
}

double chips_per_worker(const RooflineSettings& settings, const EngineProfile& profile) {
  const std::int64_t workers = profile.all_workers();
  if (settings.chips >= workers && workers > 0 && settings.chips % workers == 0) {
    const std::int64_t each = settings.chips / workers;
    return static_cast<double>(each);
  }
  throw InputError{settings.chips == 0
                       ? "--hardware needs the number of chips"
                       : fmt::format("{} workers cannot share {} chips", workers, settings.chips),
                   "Give --chips, which counts the chips of all workers together."};
}

}  // namespace

EngineProfile estimate_profile(const Path& config, const KvLayout& layout,
                               const RooflineSettings& settings, EngineProfile profile) {
  const DataSheet& chip = roofline_row(kDataSheets, chip_name(settings.hardware), "--hardware");
  const double chips = chips_per_worker(settings, profile);
  // Workers that step together each hold the dense weights, and share the experts.
  const auto together = static_cast<double>(std::max<std::int64_t>(profile.data_parallel_size, 1));
  const ModelConfig model{config};
  const ModelWeights weights = count_weights(model, layout);
  if (weights.experts > 0 &&
      std::fmod(static_cast<double>(profile.prefill_workers), together) > 0) {
    throw InputError{"an estimate spreads the experts over groups of one size, in both pools",
                     "Make --prefill-workers a multiple of --data-parallel-size."};
  }
  const std::string precision =
      settings.precision.empty() ? checkpoint_precision(model) : lower_case(settings.precision);
  const WeightType& expert_type = roofline_row(kWeightTypes, precision, "--precision");
  // Checkpoints cut only the experts to 4 bits.
  const bool mixed = weights.experts > 0 && expert_type.bytes < 1;
  const WeightType& dense_type =
      mixed ? kWeightTypes[model.has("expert_dtype") ? 1 : 0] : expert_type;

  const double dense_bytes = weights.dense * dense_type.bytes / chips;
  const double expert_bytes = weights.experts * expert_type.bytes / chips / together;
  const double held = dense_bytes + expert_bytes + 2 * weights.embedding / chips;
  const double usable = kUsableMemory * chip.memory_gib * (1 << 30);
  const CacheLoad cache = cache_load(layout, chips);
  profile.kv_capacity = {std::llround(std::max(0.0, usable - held) / cache.stored_bytes)};
  if (profile.kv_capacity < profile.block_size) {
    throw InputError{fmt::format("in {}, the weights take {} of each {}, which has room for {}",
                                 precision, si_text(held, "B"), chip.name, si_text(usable, "B")),
                     "Give more --chips, or a smaller --precision."};
  }
  profile.max_model_len = {model.size_or({"max_position_embeddings"}, profile.max_model_len.n)};
  // vLLM's defaults, on chips of this size.
  profile.max_num_seqs = 1024;
  profile.async_scheduling = 1;

  const auto flops = [&](const WeightType& type) {
    return 1e12 * std::max(chip.*type.tflops, chip.tflops_16);
  };
  const RooflineFactors& factors = settings.factors;
  const auto layers = static_cast<double>(model.layers());
  const double read = 1e12 * chip.memory_tb_s;
  const double attend = 1e12 * chip.tflops_16 / kAttentionFactor;
  const double products =
      2 / chips *
      (factors.compute * weights.dense / flops(dense_type) +
       factors.routed * weights.experts * weights.chosen_share / flops(expert_type));
  // Each layer sums its 16-bit output over the chips twice, and a sum sends everything twice.
  const double exchange = layers * 8 * static_cast<double>(model.width()) *
                          (1 - 1 / (chips * together)) / (1e9 * chip.link_gb_s);
  const double token = products + factors.link * exchange;

  profile.step_ms = 1e-3 * factors.layer_us * layers + 1e3 * dense_bytes / read;
  profile.batch_ms = 1e3 * factors.experts * expert_bytes / read *
                     experts_read_per_root(weights.chosen_share, together);
  profile.decode_us_per_token = 1e6 * (token + kKvReadFactor * cache.token_bytes / read);
  profile.decode_ns_per_pair = 1e9 * kKvReadFactor * cache.pair_bytes / read;
  profile.prefill_us_per_token = 1e6 * (token + cache.token_flops / attend);
  profile.prefill_ns_per_pair = 1e9 * cache.pair_flops / attend;
  profile.estimate_error = kRooflineError;
  return with_rounded_costs(profile);
}

}  // namespace reprise
