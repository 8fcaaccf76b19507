// The flags that name a model, and the chips that it runs on.
#pragma once

#include <optional>
#include <string>

#include "replay/studies/calibration/roofline.hpp"
#include "tools/cli/flags.hpp"

namespace reprise {

// Must stay in place from define() until the flags are parsed.
class ModelFlags {
 public:
  void define(Flags& flags);
  // For a command that also has --chips.
  void define_hardware(Flags& flags, const char* section);

  bool given() const { return !config_.empty(); }
  bool has_precision() const { return !roofline_.precision.empty(); }
  bool has_kv_dtype() const { return kv_dtype_ != "auto"; }
  const std::string& hardware() const { return roofline_.hardware; }

  // In place of --hardware and --chips, unless empty or 0. Then each worker has a share of --chips
  // as among `workers`.
  void place(const std::string& hardware, std::int64_t chips_per_worker, std::int64_t workers);

  // These may download. They throw InputError or RunError.
  const std::optional<KvLayout>& layout() const;
  // `profile` itself without a model or --hardware.
  EngineProfile estimated(const EngineProfile& profile) const;

 private:
  const Path& file() const;
  std::int64_t chips() const;

  std::optional<Flags> flags_;
  std::string config_;
  mutable Path file_;  // So that the hub is asked once.
  mutable std::optional<KvLayout> layout_;
  std::string kv_dtype_ = "auto";
  RooflineSettings roofline_;
  std::int64_t chips_per_worker_ = 0;
};

// How the cache is laid out, in a sentence or two.
std::string layout_text(const KvLayout& layout);

}  // namespace reprise
