#include "traces/format.hpp"
#include "traces/rpz/rpz.hpp"
#include "traces/weka/weka.hpp"

namespace reprise {

std::vector<Format> all_formats() {
  std::vector<Format> formats{rpz_format(), weka_format()};
  return formats;
}

}  // namespace reprise
