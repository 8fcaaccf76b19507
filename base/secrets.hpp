// Servers quote the keys that they refuse, and some label their metrics with headers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fetch.hpp"

namespace reprise {

// Those that one request carries: in its headers, in its body and in the query of its URL.
class Secrets {
 public:
  Secrets(const Access& access, std::string_view url);

  // With *** for each, also where it is escaped as JSON or cut off by a final "...".
  std::string masked(std::string text) const;

 private:
  std::vector<std::string> secrets_;  // The longest first.
};

// Why an answer is of no use, on one line. fetch() masks only the body of a refusal, since a
// model's name may equal a header's value, so the body of a success is not quoted.
std::string refusal_text(const Fetched& answer);

}  // namespace reprise
