#include "tools/cli/model_flags.hpp"

#include <fmt/core.h>

#include "base/wording.hpp"
#include "replay/studies/calibration/model_files.hpp"

namespace reprise {

void ModelFlags::define(Flags& flags) {
  flags_ = flags;
  flags.option("--model-config", config_, "MODEL", "A config.json, its folder or a hub name");
  flags.option("--kv-dtype", kv_dtype_, "TYPE", "fp32, bf16, fp16, fp8 or int8 (the model's)");
}

void ModelFlags::define_hardware(Flags& flags, const char* section) {
  flags.option("--hardware", roofline_.hardware, "CHIP",
               "With --model-config and --chips, estimate the costs: h200, b200, ...");
  flags.option("--precision", roofline_.precision, "TYPE",
               "Of the weights: bf16, fp8, fp4 or int4 (the checkpoint's)");
  flags.section("");
  flags.parsed("--roofline-factors", "A,B,C,D,E",
               "Of that estimate: layer µs, experts, compute, routed, link",
               [this](const std::string& typed) {
                 const std::vector<std::string> parts = split(typed, ',');
                 if (parts.size() != 5)
                   throw InputError{"there are five", "Example: 77,1.6,1.1,5,1.1"};
                 roofline_.factors = {parse_number(parts[0]), parse_number(parts[1]),
                                      parse_number(parts[2]), parse_number(parts[3]),
                                      parse_number(parts[4])};
               });
  flags.section(section);
}

void ModelFlags::place(const std::string& hardware, std::int64_t chips_per_worker,
                       std::int64_t workers) {
  if (!hardware.empty()) roofline_.hardware = hardware;
  const bool even = workers > 0 && chips() % workers == 0;
  chips_per_worker_ = chips_per_worker == 0 && even ? chips() / workers : chips_per_worker;
}

std::int64_t ModelFlags::chips() const {
  return flags_ ? parse_count(flags_->typed("--chips").value_or("0")) : 0;
}

const Path& ModelFlags::file() const {
  if (file_.empty()) file_ = model_config_file(config_);
  return file_;
}

const std::optional<KvLayout>& ModelFlags::layout() const {
  if (given() && !layout_) layout_ = kv_layout(file(), kv_dtype_);
  if (given() || kv_dtype_ == "auto") return layout_;
  throw InputError{"--kv-dtype needs a model", "Add --model-config."};
}

EngineProfile ModelFlags::estimated(const EngineProfile& profile) const {
  const std::optional<KvLayout>& cache = layout();
  if (!cache || !flags_ || hardware().empty()) {
    if (roofline_.precision.empty()) return profile;
    throw InputError{"--precision applies only to an estimate",
                     "Add --model-config, --hardware and --chips."};
  }
  RooflineSettings settings = roofline_;
  settings.chips = chips();
  if (chips_per_worker_ > 0) settings.chips = chips_per_worker_ * profile.all_workers();
  return estimate_profile(file(), *cache, settings, profile);
}

std::string layout_text(const KvLayout& layout) {
  const auto bytes = [](double count) { return si_text(count, "B"); };
  Tokens window;
  double fixed = layout.state_bytes;
  bool grows = false;
  for (const KvLayers& layers : layout.layers) {
    window = std::max(window, layers.window);
    fixed += layers.bytes * static_cast<double>(layers.window.n);
    grows |= layers.window.n == 0;
  }
  const std::string text = fmt::format("The model keeps {} bytes of KV for each token",
                                       with_commas(static_cast<double>(layout.bytes_per_token())));
  if (!layout.has_checkpoints()) return text + ".";
  if (!grows) return fmt::format("{} of the last {}.", text, window.n);
  return fmt::format("{}, and {} of {} for each request and each point that a prompt can hit.",
                     text, bytes(fixed), window.n > 0 ? "sliding windows" : "recurrent state");
}

}  // namespace reprise
