// A request body as a series of copies, produced while the socket drains.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "synth/text_pool.hpp"
#include "traces/plan.hpp"

namespace reprise {

// Movable. The pool and the plan must outlive it.
class Body {
 public:
  // `cache_bust` is 12 hex digits, which go before the first user message as "[rid:H]\n\n".
  // If it is empty there is no marker.
  Body(const TextPool& pool, const Plan& plan, TurnRef turn, std::string_view cache_bust);

  const std::vector<Message>& messages() const;

  // An API lays the body out with these.
  void add(std::string_view json);
  void add_text(std::size_t message);       // JSON-escaped, without the quotes.
  void add_token_ids(std::size_t message);  // Separated by commas, with none at either end.

  // In bytes, known before any is produced.
  std::size_t size() const;

  // Copies the next bytes and returns their number, which is below out.size() only at the end.
  std::size_t read(std::span<char> out);
  void rewind();

  // The whole body at once.
  std::string text();
};

}  // namespace reprise
