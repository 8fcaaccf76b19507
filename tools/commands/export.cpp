#include <fmt/core.h>

#include <memory>

#include "tools/cli/command.hpp"
#include "tools/cli/trace_input.hpp"
#include "traces/compile.hpp"

namespace reprise {
namespace {

Action define_export(Flags& flags) {
  const auto job = std::make_shared<CompileJob>();
  job->usual_form = OutputForm::weka_folder;
  define_trace_input(flags, job->inputs, job->tokenize);
  flags.option("-o,--output", job->output, "PATH", "A .jsonl file, a new folder, or - for stdout")
      .required();
  flags.toggle("--json", job->json_summary, "Print the summary as JSON");
  return [job] {
    fmt::print("{}", compile(*job));
    return 0;
  };
}

const Command kExportCommand{"export", "Write Weka traces, which agentx-harness loads",
                             "reprise export team.rpz -o traces/", define_export};

}  // namespace
}  // namespace reprise
