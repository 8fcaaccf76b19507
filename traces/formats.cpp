#include "traces/format.hpp"

namespace reprise {

std::vector<Format> all_formats() {
  std::vector<Format> formats;
  return formats;
}

}  // namespace reprise
