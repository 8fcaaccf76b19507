#include "replay/studies/spec/speculation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

// Six digits hide the binary noise of 2.49 - 1.
std::string length_text(double length) { return fmt::format("{:.6g}", length); }

std::string method_or(const Speculation& s, const char* usual) {
  return s.method.empty() ? usual : s.method;
}

SpeculationControls with_draft_model(SpeculationControls controls, const Speculation& s,
                                     const char* flag) {
  if (!s.draft_model.empty())
    controls.arguments.insert(controls.arguments.end(), {flag, s.draft_model});
  return controls;
}

SpeculationControls vllm_controls(const Speculation& s) {
  const std::string model =
      s.draft_model.empty() ? "" : "\"model\":" + json_string(s.draft_model) + ",";
  return {.arguments = {"--speculative-config",
                        fmt::format(R"({{"method":{},{}"num_speculative_tokens":{},)"
                                    R"("rejection_sample_method":"synthetic",)"
                                    R"("synthetic_acceptance_length":{}}})",
                                    json_string(method_or(s, "mtp")), model, s.draft_length,
                                    length_text(s.acceptance_length))}};
}

SpeculationControls sglang_controls(const Speculation& s) {
  // SGLang runs a model's MTP layers as EAGLE.
  const std::string method = lower_case(s.method) == "mtp" ? "EAGLE" : method_or(s, "EAGLE");
  const std::string drafts = std::to_string(s.draft_length);
  SpeculationControls controls{{{"SGLANG_SIMULATE_ACC_LEN", length_text(s.acceptance_length)},
                                {"SGLANG_SIMULATE_ACC_METHOD", "match-expected"},
                                {"SGLANG_SIMULATE_ACC_TOKEN_MODE", "real-draft-token"}},
                               {"--speculative-algorithm", method}};
  auto& arguments = controls.arguments;
  if (lower_case(method) == "dspark") {
    arguments.insert(arguments.end(), {"--speculative-dspark-block-size", drafts});
  } else {
    arguments.insert(arguments.end(),
                     {"--speculative-num-steps", drafts, "--speculative-eagle-topk", "1",
                      "--speculative-num-draft-tokens", std::to_string(s.draft_length + 1)});
  }
  controls.remark = "Add --enable-metrics, so that the acceptance length can be checked.";
  return with_draft_model(controls, s, "--speculative-draft-model-path");
}

SpeculationControls trtllm_controls(const Speculation& s) {
  std::string yaml = fmt::format(
      "speculative_config:\n  decoding_type: {}\n  max_draft_len: {}\n",
      json_string(lower_case(s.method) == "mtp" ? "MTP" : method_or(s, "MTP")), s.draft_length);
  if (!s.draft_model.empty()) yaml += "  speculative_model: " + json_string(s.draft_model) + "\n";
  return {.variables = {{"TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS",
                         length_text(s.acceptance_length - 1)}},
          .options_yaml = yaml,
          .remark =
              "The variable leaves out the verified token. Older builds ignore it unless it "
              "is a whole number."};
}

SpeculationControls atom_controls(const Speculation& s) {
  return with_draft_model(
      {.arguments = {"--method", method_or(s, "mtp"), "--num-speculative-tokens",
                     std::to_string(s.draft_length), "--spec-decode-acceptance-length",
                     length_text(s.acceptance_length)}},
      s, "--draft-model");
}

SpeculationControls llama_controls(const Speculation& s) {
  const char* usual = s.draft_model.empty() ? "draft-mtp" : "draft-simple";
  return with_draft_model(
      {.arguments = {"--spec-type", s.method == "mtp" ? "draft-mtp" : method_or(s, usual),
                     "--spec-draft-n-max", std::to_string(s.draft_length), "--spec-synth-len",
                     length_text(s.acceptance_length)},
       .remark = "Build 9222 and older have no --spec-synth-len."},
      s, "--model-draft");
}

SpeculationControls simulated_controls(const Speculation& s) {
  return {.arguments = {"--draft-length", std::to_string(s.draft_length), "--acceptance-length",
                        length_text(s.acceptance_length)}};
}

}  // namespace

SpeculationControls speculation_controls(const Speculation& s) {
  const std::map<std::string, SpeculationControls (*)(const Speculation&)> engines{
      {"vllm", vllm_controls},      {"sglang", sglang_controls},      {"trtllm", trtllm_controls},
      {"trt", trtllm_controls},     {"tensorrtllm", trtllm_controls}, {"atom", atom_controls},
      {"llamacpp", llama_controls}, {"reprise", simulated_controls}};
  std::string name = lower_case(s.engine);
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
  // Dynamo hands its backend's controls through: "dynamo-sglang".
  const auto found = engines.find(name.substr(name.starts_with("dynamo") ? 6 : 0));
  if (found == engines.end()) {
    throw InputError{
        fmt::format("\"{}\" is not a known engine", printable(s.engine)),
        fmt::format("Name one of {}. For Dynamo, name its backend.", kSpeculationEngines)};
  }
  return s.draft_length == 0 ? SpeculationControls{} : found->second(s);
}

std::string shell_word(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view{"-_./:=,"}.find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return text;
  std::string out = "'";
  for (const char c : text) out += c == '\'' ? "'\\''" : std::string{c};
  return out + "'";
}

}  // namespace reprise
