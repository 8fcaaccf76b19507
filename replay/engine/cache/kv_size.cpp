#include "replay/engine/cache/kv_size.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

// Parts of keys that mark recurrent, windowed, sparse, compressed or shared layers.
constexpr std::array<std::string_view, 25> kUnsizedKeys{"mamba",
                                                        "ssm_",
                                                        "state_size",
                                                        "linear_attn",
                                                        "linear_num_",
                                                        "hybrid",
                                                        "attn_layer_",
                                                        "layers_block_type",
                                                        "block_types",
                                                        "block_configs",
                                                        "attention_interval",
                                                        "attention_chunk_size",
                                                        "window_size",
                                                        "swa_",
                                                        "index_head_dim",
                                                        "index_topk",
                                                        "sparse_att",
                                                        "compress_ratio",
                                                        "kv_shared",
                                                        "use_cla",
                                                        "conv_L_cache",
                                                        "cross_attention",
                                                        "is_encoder_decoder",
                                                        "multi_query",
                                                        "layer_group_size"};

class ModelConfig {
 public:
  explicit ModelConfig(const Path& file) : file_{file}, outer_(read_json_file(file)) {
    if (!outer_.is_object()) refuse("it is not a JSON object");
    text_ = outer_.contains("text_config") && outer_["text_config"].is_object()
                ? outer_["text_config"]
                : outer_;
  }

  void require_full_attention() const {
    for (const auto& entry : text_.items()) {
      const auto in_key = [&](std::string_view part) {
        return entry.key().find(part) != std::string::npos;
      };
      if (has(entry.key()) && std::any_of(kUnsizedKeys.begin(), kUnsizedKeys.end(), in_key)) {
        refuse(fmt::format("\"{}\" marks layers without plain attention", printable(entry.key())));
      }
    }
    require_all("layer_types", "full_attention");
    require_all("attn_type_list", 1);
    if (has("sliding_window") && !has("layer_types") &&
        text_.value("use_sliding_window", Json(true)) != false) {
      refuse("it has sliding-window layers, whose memory does not grow with each token");
    }
  }

  std::int64_t values_per_token() const {
    const std::int64_t layers = size("num_hidden_layers");
    // Latent attention keeps one compressed vector and its rotary part, for all heads.
    if (has("kv_lora_rank")) return layers * (size("kv_lora_rank") + size("qk_rope_head_dim"));
    const std::int64_t heads =
        size(has("num_key_value_heads") ? "num_key_value_heads" : "num_attention_heads");
    const std::int64_t key =
        has("head_dim") ? size("head_dim") : size("hidden_size") / size("num_attention_heads");
    if (key == 0) refuse("it has more heads than \"hidden_size\"");
    return layers * heads * (key + (has("v_head_dim") ? size("v_head_dim") : key));
  }

  std::string dtype() const {
    for (const Json* part : {&text_, &outer_}) {
      for (const char* key : {"dtype", "torch_dtype"}) {
        if (part->contains(key) && (*part)[key].is_string()) return (*part)[key];
      }
    }
    throw InputError{{file_}, "names no data type", "Give --kv-dtype, such as bf16 or fp8."};
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    throw InputError{
        {file_},
        "cannot size this model's KV cache: " + reason,
        "Give --bytes-per-token, or capacities in tokens, from the engine's start-up log."};
  }

  bool has(const std::string& key) const {
    const auto value = text_.find(key);
    return value != text_.end() && !value->empty() && *value != false && *value != 0;
  }

  void require_all(const std::string& key, const Json& kind) const {
    if (!has(key)) return;
    for (const Json& layer : text_[key]) {
      if (layer != kind) refuse(fmt::format("\"{}\" holds {}", key, printable(to_text(layer), 60)));
    }
  }

  std::int64_t size(const std::string& key) const {
    if (!has(key) || !text_[key].is_number_unsigned() || text_[key] > 100'000) {
      refuse(fmt::format("\"{}\" is missing or not a size", key));
    }
    return text_[key];
  }

  Path file_;
  Json outer_;
  Json text_;  // A multimodal model nests its language model.
};

std::int64_t bytes_per_value(const std::string& dtype) {
  const std::map<std::string, std::int64_t> sizes{
      {"fp32", 4},     {"float32", 4}, {"fp16", 2},     {"float16", 2},  {"bf16", 2},
      {"bfloat16", 2}, {"fp8", 1},     {"fp8_e4m3", 1}, {"fp8_e5m2", 1}, {"int8", 1}};
  const auto size = sizes.find(lower_case(dtype));
  if (size != sizes.end()) return size->second;
  throw InputError{fmt::format("cannot size the KV data type \"{}\"", printable(dtype)),
                   "Give --kv-dtype fp32, bf16, fp16, fp8 or int8, or --bytes-per-token."};
}

}  // namespace

std::int64_t kv_bytes_per_token(const Path& config, const std::string& kv_dtype) {
  const ModelConfig model{std::filesystem::is_directory(config) ? config / "config.json" : config};
  model.require_full_attention();
  const std::int64_t values = model.values_per_token();
  return values * bytes_per_value(kv_dtype == "auto" ? model.dtype() : kv_dtype);
}

}  // namespace reprise
