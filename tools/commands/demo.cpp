#include "replay/run/live/demo.hpp"

#include <memory>

#include "replay/run/workload/result_folder.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/print_result.hpp"

namespace reprise {
namespace {

struct DemoOptions {
  Path folder;
  bool json = false;
};

Action define_demo(Flags& flags) {
  const auto options = std::make_shared<DemoOptions>();
  flags.option("-o,--output-artifact-dir,--output", options->folder, "DIR",
               "For the result (artifacts/DATE-TIME)");
  flags.toggle("--json", options->json, "Print the summary as JSON");
  return [options] {
    const Path folder = options->folder.empty() ? default_result_folder() : options->folder;
    return print_result(run_demo(folder), folder, options->json);
  };
}

const Command kDemoCommand{"demo", "Replay generated sessions against the simulated engine",
                           "reprise demo", define_demo};

}  // namespace
}  // namespace reprise
