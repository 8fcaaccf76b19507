// What the simulated engine's server says, in the shapes that vLLM gives them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/engine.hpp"

namespace reprise {

// Thrown by whatever reads a request, and sent as the answer.
struct Refusal {
  int status = 400;
  std::string message;
  std::string param;  // The field at fault, if one is.
};

std::string error_body(const Refusal& refusal);

// How a request wants its answer.
struct AnswerForm {
  bool chat = true;
  bool stream = false;
  bool include_usage = false;
  bool capped = true;  // The request set a length, and so ends with "length" and not "stop".
  std::string model;
};

// One request's answer, built as its tokens come.
class ServedAnswer {
 public:
  ServedAnswer(AnswerForm form, std::uint64_t id, Tokens prompt);

  bool streamed() const { return form_.stream; }

  // The events to send for a streamed answer. Otherwise the whole body at the last emission, and
  // nothing before it.
  std::string add(const Emission& emission, const EngineProfile& profile);

 private:
  std::string choice(const std::string& text, bool last) const;
  std::string usage(Tokens cached) const;

  AnswerForm form_;
  std::string head_;  // What every object of the answer starts with.
  Tokens prompt_;
  Tokens output_;
  std::string text_;
};

std::string models_body(const EngineProfile& profile);
std::string tokenize_body(const std::vector<std::int32_t>& tokens, const EngineProfile& profile);

// In the Prometheus text format.
std::string metrics_body(const Engine& engine);
// Only the samples' values, in that order. An engine always has the same samples.
std::vector<double> metric_values(const Engine& engine);

}  // namespace reprise
