#include "replay/run/live/dry_run.hpp"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/run/live/request_options.hpp"
#include "replay/run/live/requests.hpp"
#include "replay/schedule/recorded_speed.hpp"

namespace reprise {
namespace {

constexpr std::size_t kListedSends = 12;
constexpr std::size_t kMostDrySends = 1'000'000;

struct DrySends {
  std::vector<Send> sends;
  std::string cut_short;  // Why the list ends early, if it does.
};

// An unrecorded latency counts as a second, or a lane without think times would send without end.
DrySends sends_at_recorded_speed(const Corpus& corpus, const WorkloadSettings& workload) {
  const auto schedule = make_schedule(corpus, workload);
  std::vector<Send> sends;
  drive_at_recorded_speed(corpus.plans, *schedule, std::chrono::seconds{1}, [&](const Send& send) {
    sends.push_back(send);
    return sends.size() < kMostDrySends;
  });
  const std::string& reason = schedule->status().abort_reason;
  if (!reason.empty()) return {std::move(sends), "The run would end there: " + reason + ".\n"};
  const bool whole = sends.size() < kMostDrySends;
  return {std::move(sends), whole ? "" : "Counting stopped there.\n"};
}

std::string whole_text(std::int64_t count) { return with_commas(static_cast<double>(count)); }

std::string phase_totals(const Corpus& corpus, const std::vector<Send>& sends) {
  std::vector<std::vector<std::string>> rows{
      {"Phase", "Requests", "Prompt tokens", "Output tokens"}};
  for (const Phase phase : {Phase::warmup, Phase::profiling}) {
    std::int64_t requests = 0;
    Tokens in;
    Tokens out;
    for (const Send& send : sends) {
      if (send.phase != phase) continue;
      ++requests;
      in += corpus.plans[send.plan].turn(send.turn).in;
      out += send.max_output;
    }
    rows.push_back({phase == Phase::warmup ? "warmup" : "profiling", whole_text(requests),
                    whole_text(in.n), whole_text(out.n)});
  }
  return text_table(rows);
}

std::string first_sends(const Corpus& corpus, const std::vector<Send>& sends) {
  std::vector<std::vector<std::string>> rows{
      {"Conversation", "Turn", "Lane", "Due, s", "In", "Out"}};
  for (std::size_t i = 0; i < std::min(sends.size(), kListedSends); ++i) {
    const Send& send = sends[i];
    const Plan& plan = corpus.plans[send.plan];
    rows.push_back({printable(plan.conversations[send.turn.conversation].id, 60),
                    std::to_string(send.turn.turn), std::to_string(send.lane),
                    with_commas(to_seconds(send.due.time_since_epoch()), 2),
                    whole_text(plan.turn(send.turn).in.n), whole_text(send.max_output.n)});
  }
  return text_table(rows);
}

std::string first_request(const RequestMaker& requests, const Send& send) {
  constexpr std::size_t kShown = 300;
  Call call = requests.make(send);
  std::string text = fmt::format("POST {}\n", requests.server->target.urls[call.url].endpoint());
  for (const char c : call.headers) text.append(c == '\r' ? 0 : 1, c);
  for (const std::string& line : requests.server->access(call.url).headers) {
    text += split(line, ':').front() + ": (hidden)\n";
  }
  const std::string body = call.body.text();
  if (body.size() <= 2 * kShown) return text + "\n" + printable(body, body.size()) + "\n";
  return text + fmt::format("\n{} ... {} bytes in all ... {}\n", printable(body.substr(0, kShown)),
                            body.size(), printable(body.substr(body.size() - kShown)));
}

}  // namespace

std::string dry_run(const Corpus& corpus, const WorkloadSettings& workload, TargetSettings target) {
  if (target.models.empty()) target.models = {"MODEL"};
  if (target.tokenizer.empty() || target.tokenizer == "server") target.tokenizer = "builtin";
  target.body.extra_fields = without_secret_fields(target.body.extra_fields);
  Server server = assume_server(target);
  const PromptText text = make_prompt_text(target, server, workload.seed);
  const RunInfo info = describe_run(corpus, workload);
  const RequestMaker requests{
      &corpus, &target, &server, text.pool.get(), Identity{info.salt}, workload.window.cache_bust};
  for (const std::string& warning : info.notes) note("Warning: " + warning);
  const auto [sends, cut_short] = sends_at_recorded_speed(corpus, workload);
  return fmt::format(
      "Dry run: nothing was sent. {} traces of {}, seed {}, tokenizer {}.\n\n"
      "If the server answered as fast as the recorded one:\n{}\nThe first requests:\n{}\n{}",
      corpus.plans.size(), printable(info.corpus_name), info.seed, printable(text.tokenizer),
      phase_totals(corpus, sends) + cut_short, first_sends(corpus, sends),
      first_request(requests, sends.front()));
}

}  // namespace reprise
