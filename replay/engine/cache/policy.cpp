#include "replay/engine/cache/policy.hpp"

#include <array>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"

namespace reprise {

NamedPolicy find_cache_policy(std::string_view name) {
  constexpr std::array kPolicies{
      NamedPolicy{"lru", lru_hits},
      NamedPolicy{"fifo", fifo_hits},
      NamedPolicy{"ttl", ttl_hits},
      NamedPolicy{"optimal", optimal_hits},
  };
  std::string names;
  for (const NamedPolicy& policy : kPolicies) {
    if (policy.name == lower_case(name)) return policy;
    names += (names.empty() ? "" : ", ") + std::string{policy.name};
  }
  throw InputError{"\"" + printable(name) + "\" is not a policy", "Choose from " + names + "."};
}

}  // namespace reprise
