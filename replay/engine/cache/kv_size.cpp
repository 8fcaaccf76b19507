#include "replay/engine/cache/kv_size.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "base/error.hpp"
#include "base/json_fields.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

// Parts of keys that mark recurrent, windowed, sparse, compressed or shared layers.
constexpr std::array<std::string_view, 24> kUnsizedKeys{"mamba",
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
                                                        "layer_group_size"};

// The limit keeps a file of weights, named by mistake, out of memory.
Json read_model_json(const Path& file) {
  const Json json = try_parse_json(read_file(file, std::size_t{16} << 20));
  return json.is_discarded() ? read_json_file(file) : json;  // Which throws, and names the line.
}

// The KV type that a quantized checkpoint asks for, by compressed-tensors' or ModelOpt's keys.
// Empty if only its weights are quantized.
std::string quantized_kv_dtype(const Json& quantization) {
  for (const char* path : {"quantization/kv_cache_scheme", "kv_cache_scheme",
                           "quantization/kv_cache_quant_algo", "kv_cache_quant_algo"}) {
    const Json& scheme = field_at(quantization, path);
    if (scheme.empty()) continue;
    if (number_at(scheme, "num_bits") == 8 && text_at(scheme, "type") == "float") return "fp8";
    const std::string name = text_at(quantization, path);
    return lower_case(name) == "none" ? "" : name;
  }
  return "";
}

class ModelConfig {
 public:
  explicit ModelConfig(const Path& file) : file_{file}, outer_(read_model_json(file)) {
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
    const std::int64_t layers = size(first_key({"num_hidden_layers", "n_layer"}));
    // Latent attention keeps one compressed vector and its rotary part, for all heads.
    if (has("kv_lora_rank")) return layers * (size("kv_lora_rank") + size("qk_rope_head_dim"));
    const std::int64_t key = head_size();
    if (key == 0) refuse("it has more heads than \"hidden_size\"");
    return layers * kv_heads() * (key + (has("v_head_dim") ? size("v_head_dim") : key));
  }

  // What an engine's "auto" comes to.
  std::string kv_dtype() const {
    if (std::string quantized = quantized_kv_dtype(quantization()); !quantized.empty()) {
      return quantized;
    }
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

  // Of those that the model has, else the first of all.
  std::string first_key(std::initializer_list<const char*> keys) const {
    const auto* key = std::ranges::find_if(keys, [this](const char* name) { return has(name); });
    return key == keys.end() ? *keys.begin() : *key;
  }

  std::int64_t query_heads() const { return size(first_key({"num_attention_heads", "n_head"})); }

  // The keys are in vLLM's order. Falcon's newer layout ignores its own multi_query.
  std::int64_t kv_heads() const {
    if (has("multi_query") && !has("new_decoder_architecture")) return 1;
    const std::string key = first_key({"n_head_kv", "num_kv_heads", "num_key_value_heads",
                                       "multi_query_group_num", "num_attention_groups"});
    return has(key) ? size(key) : query_heads();
  }

  std::int64_t head_size() const {
    const std::string key = first_key({"head_dim", "hidden_size_per_head"});
    return has(key) ? size(key) : size(first_key({"hidden_size", "n_embd"})) / query_heads();
  }

  Json quantization() const {
    for (const Json* part : {&outer_, &text_}) {
      for (const char* key : {"quantization_config", "compression_config"}) {
        if (const Json& found = field_at(*part, key); found.is_object()) return found;
      }
    }
    const Path beside = file_.parent_path() / "hf_quant_config.json";  // Of older ModelOpt.
    return exists(beside) ? read_model_json(beside) : Json();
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
  throw InputError{fmt::format("cannot size the KV data type \"{}\"", printable(dtype, 80)),
                   "Give --kv-dtype fp32, bf16, fp16, fp8 or int8, or --bytes-per-token."};
}

}  // namespace

std::int64_t kv_bytes_per_token(const Path& config, const std::string& kv_dtype) {
  const ModelConfig model{std::filesystem::is_directory(config) ? config / "config.json" : config};
  model.require_full_attention();
  const std::int64_t values = model.values_per_token();
  return values * bytes_per_value(kv_dtype == "auto" ? model.kv_dtype() : kv_dtype);
}

}  // namespace reprise
