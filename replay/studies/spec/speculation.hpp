// How each engine is told to draft, and to accept a set number of tokens whatever the text.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace reprise {

inline constexpr const char* kSpeculationEngines = "vllm, sglang, trtllm, atom, llama.cpp, reprise";

struct Speculation {
  std::string engine;
  int draft_length = 0;
  double acceptance_length = 1;
  std::string method;       // In the engine's own words. Empty: its name for MTP.
  std::string draft_model;  // Empty: the model drafts for itself.
};

struct SpeculationControls {
  std::map<std::string, std::string> variables;
  std::vector<std::string> arguments;
  std::string options_yaml;  // For an engine that takes these settings only from a file.
  std::string remark;
};

// Empty for a draft length of 0. Throws InputError for an unknown engine.
SpeculationControls speculation_controls(const Speculation& speculation);

// As one word of a POSIX shell.
std::string shell_word(const std::string& text);

}  // namespace reprise
