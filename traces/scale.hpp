// Multiplies every length of a trace, so that a real workload fits a small model.
#pragma once

#include <map>
#include <string>

#include "traces/trace.hpp"

namespace reprise {

// Two prompts that shared n blocks then share floor(n * factor). Times and block size stay.
class Scaler {
 public:
  explicit Scaler(double factor) : factor_{factor} {}

  // Traces of one shared scope must pass through one Scaler. Throws InputError.
  void scale(Trace& trace);

 private:
  struct InDictionaryOrder {
    bool operator()(const BlockIds& a, const BlockIds& b) const;
  };
  struct Scope {
    std::map<BlockIds, BlockIds, InDictionaryOrder> scaled;
    BlockId next_id = 0;
  };

  Tokens scaled(Tokens length) const;
  Blocks scaled(Blocks length) const;
  const BlockIds& scaled(const BlockIds& ids, Scope& scope) const;
  template <class Agent>
  void scale_agent(Agent& agent, Tokens block_size, Scope& scope) const;

  double factor_;
  std::map<std::string, Scope> scopes_;
};

}  // namespace reprise
