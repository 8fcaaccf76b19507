// Reads the bodies that clients send to the simulated engine. Each reader throws Refusal.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/serve/server_answers.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {

struct Generation {
  std::vector<TokenId> prompt;  // With the chat template, and never empty.
  std::string cache_salt;       // Requests of different salts share no blocks.
  Tokens max_output;
  AnswerForm form;

  BlockKeys keys(Tokens block_size) const;
};

class RequestReader {
 public:
  explicit RequestReader(const EngineProfile& engine);
  ~RequestReader();

  Generation generation(const std::string& body, bool chat);

  // Of "messages" or "prompt" as vLLM takes them, or "content" as llama.cpp does.
  std::vector<TokenId> tokens(const std::string& body);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reprise
