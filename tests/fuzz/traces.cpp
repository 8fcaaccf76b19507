// Trace and log files of every format (even variants), and what a corpus file holds under its
// checksum and compression (odd ones).
#include "tests/fuzz/fuzz.hpp"
#include "traces/plan.hpp"
#include "traces/read.hpp"
#include "traces/rpz/codec.hpp"
#include "traces/rpz/rpz.hpp"

namespace reprise {
namespace {

void check_trace(const Trace& trace) {
  std::string encoded;
  encode_trace(trace, encoded);
  std::string_view bytes = encoded;
  require(decode_trace(bytes) == trace, "whatever is read can be compiled and read again");
  const Plan plan = make_plan(trace);
  for (std::size_t c = 0; c < plan.conversations.size(); ++c) {
    for (std::size_t t = 0; t < plan.conversations[c].turns.size(); ++t) {
      Tokens total;
      for (const Message& message : plan.messages({c, t})) {
        total += tokens_in(message.end - message.begin, plan.block_size) + message.tail;
      }
      require(total == plan.turn({c, t}).in, "a turn's messages total its input");
    }
  }
}

}  // namespace

void fuzz(unsigned variant, std::string_view text) {
  const Path file = variant % 2 == 0 ? scratch_file("input.jsonl", text)
                                     : scratch_file("input.rpz", rpz_file(text));
  const Tokenize by_byte = [](std::string_view prompt) {
    return std::vector<std::int32_t>(prompt.begin(), prompt.end());
  };
  read_traces({file}, check_trace, variant % 4 == 2 ? by_byte : Tokenize{});
}

}  // namespace reprise
