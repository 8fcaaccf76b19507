// The ids and markers of a run. They are functions of its salt, so every thread and rank agrees.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "metrics/records/record.hpp"
#include "replay/schedule/schedule.hpp"

namespace reprise {

class Identity {
 public:
  explicit Identity(std::string_view salt);

  // 12 hex digits.
  std::string cache_bust(std::uint64_t cache_scope) const;

  // All that is known of a request before it leaves, except what is reusable.
  // A play keeps to one of the run's `urls`.
  Record describe(const Send& send, const Plan& plan, std::size_t urls) const;

 private:
  std::string uuid(std::uint64_t kind, std::uint64_t a, std::uint64_t b) const;

  std::uint64_t key_ = 0;
};

}  // namespace reprise
