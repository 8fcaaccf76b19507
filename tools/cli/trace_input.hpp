// The operands and flags of the commands that read traces without replaying them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "synth/tokenizer.hpp"
#include "tools/cli/flags.hpp"
#include "traces/format.hpp"

namespace reprise {

inline void define_trace_input(Flags& flags, std::vector<Path>& inputs, Tokenize& tokenize) {
  flags.option("input", inputs, "PATH", "Traces, logs or corpora: files or folders");
  flags.option("-i,--input-file", inputs, "PATH", "The same, as profile takes it");
  flags.parsed("--tokenizer", "NAME", "Tokenizes the text of request logs",
               [&tokenize](const std::string& name) {
                 const std::shared_ptr<const Tokenizer> tokenizer = load_tokenizer(name);
                 tokenize = [tokenizer](std::string_view text) { return tokenizer->encode(text); };
               });
}

}  // namespace reprise
