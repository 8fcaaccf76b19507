#include "replay/run/live/preflight.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

constexpr Tokens kProbeOutput{16};
constexpr Tokens kCacheProbeInput{640};  // Several blocks of any engine's cache.
constexpr Duration kProbeTimeout = std::chrono::seconds{20};
constexpr const char* kSkipPreflight = " --no-preflight skips this check.";

// Sends single requests as the run will, with the same client, headers and fields.
class Prober {
 public:
  explicit Prober(const RequestMaker& requests)
      : corpus_{make_corpus(
            {probe_trace("short", Tokens{1}), probe_trace("long", kCacheProbeInput)})},
        requests_{requests},
        target_{requests.server->target} {
    requests_.corpus = &corpus_;
    requests_.cache_bust = true;
    target_.timeouts.total = std::min(target_.timeouts.total, kProbeTimeout);
  }

  // Asks for one word, which shows whether the server goes on to the length it was given.
  Reply short_answer(std::size_t url) {
    Call call = requests_.make(probe(url, 0, kProbeOutput));
    std::string text = call.body.text();
    const std::string marker = fmt::format("[rid:{}]", requests_.identity.cache_bust(kScope));
    if (const auto at = text.find(marker); at != std::string::npos) {
      text.replace(at, marker.size(), "Reply with the one word OK, whatever follows.");
    }
    call.body = Body{*requests_.text, corpus_.plans.front(), {}, ""};
    call.body.add(text);
    return exchange(std::move(call));
  }

  // Some engines report a cached count only when there is a hit.
  Reply repeated_prompt(std::size_t url) {
    Reply first = exchange(requests_.make(probe(url, 1, Tokens{1})));
    if (first.outcome != Outcome::ok) return first;
    return exchange(requests_.make(probe(url, 1, Tokens{1})));
  }

 private:
  // Far from the numbers that a run uses.
  static constexpr std::uint64_t kScope = std::uint64_t{1} << 62;

  static Trace probe_trace(const std::string& id, Tokens in) {
    return {.id = id, .entries = {Request{.model = "probe", .in = in, .out = {1}}}};
  }

  Send probe(std::size_t url, std::size_t plan, Tokens out) {
    return {.number = kScope + sent_++,
            .play = kScope,
            .cache_scope = kScope,
            .route = url,
            .plan = plan,
            .max_output = out};
  }

  Reply exchange(Call call) {
    EventLoop loop{std::chrono::steady_clock::now()};
    Client client{loop, target_};
    Reply result;
    call.done = [&](Reply reply) {
      result = std::move(reply);
      loop.stop();
    };
    client.send(std::move(call));
    loop.run();
    return result;
  }

  Corpus corpus_;
  RequestMaker requests_;
  Target target_;
  std::uint64_t sent_ = 0;
};

bool lists_our_models(const Server& server) {
  return server.listed.empty() ||
         std::all_of(server.models.begin(), server.models.end(), [&](const std::string& model) {
           return std::count(server.listed.begin(), server.listed.end(), model) > 0;
         });
}

std::string refusal_remedy(const Server& server, int status) {
  if (status == 401 || status == 403) return "Pass the server's key with --api-key.";
  if (!lists_our_models(server)) {
    return fmt::format("Give --model a name that it serves: {}.", fmt::join(server.listed, ", "));
  }
  if (status == 400 || status == 422) {
    return "Check --model and --extra-inputs; an older engine may need --use-legacy-max-tokens.";
  }
  return "Check --url, --endpoint and --endpoint-type.";
}

// A refusal is a matter of settings and would hit every request. Other failures may pass.
void judge_failure(Server& server, const std::string& endpoint, const Reply& reply) {
  const Failure& failure = reply.failure;
  const std::string what = fmt::format("{}: {}", failure.type, printable(failure.message));
  const bool busy = failure.status == 408 || failure.status == 429;
  if (failure.status >= 300 && failure.status < 500 && !busy) {
    throw RunError{
        fmt::format("{} refused a small request with HTTP {} ({})", endpoint, failure.status, what),
        refusal_remedy(server, failure.status) + kSkipPreflight};
  }
  if (failure.type == "not_streamed" || failure.type == "compressed_reply") {
    throw RunError{
        fmt::format("the replies of {} cannot be timed ({})", endpoint, what),
        std::string{"Have it, and any gateway before it, stream plain events."} + kSkipPreflight};
  }
  // The limit that ended it is the probe's own, which no flag raises.
  const bool slow = failure.type == "request_timeout";
  server.notes.push_back(fmt::format(
      "A small request to {} failed before the load ({}).", endpoint,
      slow ? fmt::format("not finished after {:.0f} s", to_seconds(reply.end - reply.start))
           : what));
}

void judge_length(Server& server, const Reply& reply) {
  const auto events = static_cast<std::int64_t>(reply.gaps_us.size()) + 1;
  const Tokens got = reply.usage.completion.value_or(Tokens{events});
  if (got > kProbeOutput + kProbeOutput) {
    throw RunError{
        fmt::format("the server ignores the output limit: asked for {} tokens, it sent {}",
                    kProbeOutput.n, got.n),
        std::string{"Pass --use-legacy-max-tokens if it reads only max_tokens."} + kSkipPreflight};
  }
  if (reply.outcome != Outcome::ok) return;
  if (!reply.usage.completion) {
    server.notes.emplace_back(
        "The server reports no usage, so tokens cannot be counted exactly. Check that it, and any "
        "gateway before it, honours stream_options.include_usage.");
  } else if (got != kProbeOutput) {
    server.notes.push_back(fmt::format(
        "The server does not keep to the output length: asked for {} tokens, it sent {}. It may "
        "ignore ignore_eos; early Dynamo needs --extra-inputs "
        "'{{\"nvext\":{{\"ignore_eos\":true}}}}'.",
        kProbeOutput.n, got.n));
  }
}

void probe_url(Prober& prober, Server& server, std::size_t url, Duration patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  Reply reply = prober.short_answer(url);
  // A gateway may list a model that is still loading.
  while (is_unavailable(reply.failure.status) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds{250});
    reply = prober.short_answer(url);
  }
  judge_length(server, reply);
  if (reply.outcome != Outcome::ok) {
    return judge_failure(server, server.target.urls[url].endpoint(), reply);
  }
  if (!reply.usage.prompt || reply.usage.cached) return;
  const Reply again = prober.repeated_prompt(url);
  if (again.outcome != Outcome::ok || again.usage.cached) return;
  server.notes.emplace_back(
      "The server reports no cached tokens, so observed cache hits will be unknown. Start vLLM "
      "with --enable-prompt-tokens-details, or SGLang with --enable-cache-report.");
}

}  // namespace

void reserve_descriptors(std::size_t lanes) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  getrlimit(RLIMIT_NOFILE, &files);
  // Subagents put a lane's requests in flight side by side.
  const std::size_t ample = 2 * lanes + 64;
  const std::size_t needed = lanes + 64;
  if (files.rlim_cur >= ample) return;
  if (files.rlim_cur >= needed) {
    return note(fmt::format(
        "Warning: subagents may exhaust the {} file descriptors. ulimit -n {} is safer.",
        files.rlim_cur, ample));
  }
  throw RunError{fmt::format("{} lanes need {} file descriptors, and the limit is {}", lanes,
                             needed, files.rlim_cur),
                 fmt::format("Raise it with ulimit -n {}, or lower --concurrency.", ample)};
}

void check_context(const Corpus& corpus, const WorkloadSettings& workload, Server& server) {
  if (!server.context) return;
  Tokens peak;
  std::size_t too_long = 0;
  for (const Plan& plan : corpus.plans) {
    peak = std::max(peak, plan.peak_context);
    too_long += plan.peak_context > *server.context ? 1 : 0;
  }
  if (too_long == 0) return;
  const std::string problem = fmt::format(
      "the server's context of {} tokens is too short for {} of {} traces, which need up to {}",
      server.context->n, too_long, corpus.plans.size(), peak.n);
  // The chat template and the cache-bust marker come on top of the recorded lengths.
  const std::int64_t fitting = server.context->n - server.context->n / 50 - 64;
  std::string remedy = fmt::format("Pass --max-context-length {} to leave those out.", fitting);
  if (too_long == corpus.plans.size()) {
    // The factor leaves room for rounding to blocks, and for the template of each message.
    remedy = fmt::format(
        "Raise the server's context, or {}: --max-context-length {} would leave none.",
        workload.fixed_length
            ? "lower --isl"
            : fmt::format("shrink the traces with reprise compile --scale {:.2g}",
                          0.7 * static_cast<double>(fitting) / static_cast<double>(peak.n)),
        fitting);
  }
  // A scenario counts overflows and has a rule for them.
  if (workload.scenario.empty()) throw InputError{problem, remedy + kSkipPreflight};
  server.notes.push_back(fmt::format("Expect overflows: {}. {}", problem, remedy));
}

void probe_server(const RequestMaker& requests, Server& server) {
  Prober prober{requests};
  for (std::size_t url = 0; url < server.target.urls.size(); ++url) {
    probe_url(prober, server, url, requests.settings->wait_for_server);
  }
  if (!lists_our_models(server)) {
    server.notes.push_back(fmt::format("The server answers for the model {}, but lists only {}.",
                                       fmt::join(server.models, ", "),
                                       fmt::join(server.listed, ", ")));
  }
  // Like servers give like notes.
  std::sort(server.notes.begin(), server.notes.end());
  server.notes.erase(std::unique(server.notes.begin(), server.notes.end()), server.notes.end());
}

}  // namespace reprise
