#include <memory>

#include "base/progress.hpp"
#include "metrics/summary/repeats.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/print_diff.hpp"

namespace reprise {
namespace {

struct DiffOptions {
  std::vector<Path> sides;
  std::vector<Path> before;
  std::vector<Path> after;
  std::optional<double> threshold;
  bool json = false;
  bool markdown = false;
  Path output;
};

int run_diff(DiffOptions options) {
  if (options.sides.size() == 2 && options.before.empty() && options.after.empty()) {
    options.before = {options.sides[0]};
    options.after = {options.sides[1]};
  } else if (!options.sides.empty() || options.before.empty() || options.after.empty()) {
    throw InputError{"a diff needs two sides",
                     "Give BEFORE and AFTER, or repeats with --before A B --after C D."};
  }
  if (options.json && options.markdown)
    throw InputError{"more than one format is given", "Give --json or --markdown."};
  const Diff diff = diff_runs(runs_below(options.before), runs_below(options.after),
                              options.threshold.value_or(kDefaultThreshold));
  print_diff(diff, options.json, options.markdown);
  if (!options.output.empty()) note("Page: " + save_diff(diff, options.output).string());
  return options.threshold ? gate_status(diff) : 0;
}

Action define_diff(Flags& flags) {
  const auto options = std::make_shared<DiffOptions>();
  flags.option("sides", options->sides, "BEFORE AFTER",
               "Each a run, a folder of repeats, or a sweep");
  flags.parsed(
      "--fail-if-worse", "2%", "The threshold (2%). Given, a verdict of worse exits 1",
      [options](const std::string& typed) { options->threshold = parse_threshold(typed); });
  flags.option("--before", options->before, "RUN...", "Repeats, in place of BEFORE")
      .repeatable(/*greedy=*/true);
  flags.option("--after", options->after, "RUN...", "Repeats, in place of AFTER")
      .repeatable(/*greedy=*/true);
  flags.section("Output");
  flags.toggle("--json", options->json, "Print JSON");
  flags.toggle("--markdown", options->markdown, "Print Markdown, for a pull request");
  flags.option("-o,--output", options->output, "DIR", "Also write a page, JSON and Markdown there");
  return [options] { return run_diff(*options); };
}

const Command kDiffCommand{"diff", "Say whether a change made a server worse, turn by turn",
                           "reprise diff before after --fail-if-worse 2%", define_diff};

}  // namespace
}  // namespace reprise
