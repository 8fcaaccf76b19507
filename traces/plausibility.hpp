// Signs, in traces of any format, that their lengths or ids do not mean what we take them to.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "traces/trace.hpp"

namespace reprise {

class PlausibilityCheck {
 public:
  void add(const Trace& trace);
  std::vector<std::string> warnings() const;

 private:
  Tokens longest_;
  std::string longest_in_;
  // Requests with block ids that follow another in their session, and those of them that...
  std::int64_t later_ = 0;
  std::int64_t grown_ = 0;    // are a little longer than it,
  std::int64_t sharing_ = 0;  // or begin like an earlier one.
};

}  // namespace reprise
