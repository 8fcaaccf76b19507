// Request bodies for tests of the wire and the client.
#pragma once

#include "synth/body.hpp"
#include "synth/tokenizer.hpp"
#include "traces/plan.hpp"

namespace reprise {

// Not laid out. Its messages are a system one of 64 tokens and a user one of 72.
inline Body two_message_body() {
  static const TextPool pool{*load_tokenizer("builtin"), 1};
  static const Plan plan =
      make_plan({.id = "t",
                 .system_tokens = Tokens{64},
                 .entries = {Request{.in = Tokens{136}, .out = Tokens{7}, .ids = {1, 2}}}});
  return Body{pool, plan, {}, ""};
}

}  // namespace reprise
