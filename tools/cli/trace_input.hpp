// The operands and flags of the commands that read traces without replaying them.
#pragma once

#include <string>
#include <vector>

#include "replay/run/workload/scenario.hpp"
#include "synth/hub.hpp"
#include "synth/tokenizer.hpp"
#include "tools/cli/flags.hpp"
#include "traces/format.hpp"

namespace reprise {

inline void define_inputs(Flags& flags, std::vector<Path>& inputs,
                          const char* help = "Traces, logs or corpora: files or folders") {
  flags.option("input", inputs, "PATH", help);
  flags.option("-i,--input-file", inputs, "PATH", "The same, as profile takes it");
  flags.parsed("--public-dataset", "NAME", "A public corpus, by its AgentX name",
               [&inputs](const std::string& name) {
                 inputs.push_back(hub_dataset_file(public_dataset_repo(name), "traces.jsonl"));
               });
}

inline void define_trace_input(Flags& flags, std::vector<Path>& inputs, Tokenize& tokenize) {
  define_inputs(flags, inputs);
  flags.parsed("--tokenizer", "NAME", "Tokenizes the text of request logs",
               [&tokenize](const std::string& name) { tokenize = load_tokenize(name); });
}

}  // namespace reprise
