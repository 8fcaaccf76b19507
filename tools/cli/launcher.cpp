#include "tools/cli/launcher.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "replay/run/ranks/ranks.hpp"

namespace reprise {

void refuse_uncoordinated_copies(std::string_view command) {
  if (command != "reprise demo" && command != "reprise simulate" &&
      command != "reprise spec measure")
    return;
  if (!Ranks::join()) return;
  throw InputError{fmt::format("{} runs in one process, but several ranks were started", command),
                   "Start it without mpirun or srun. Only profile and sweep share their lanes."};
}

}  // namespace reprise
