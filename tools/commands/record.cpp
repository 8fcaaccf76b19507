#include "replay/record/record.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <memory>

#include "replay/wire/api.hpp"
#include "synth/tokenizer.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/output.hpp"

namespace reprise {
namespace {

// It may have been typed with the path of any of the three APIs.
Url recorded_upstream(const std::string& typed) {
  Url url = parse_url(typed, kChatApi.path);
  for (const Api* api : {&kMessagesApi, &kResponsesApi}) {
    Url other = parse_url(typed, api->path);
    if (other.base_path.size() < url.base_path.size()) url = std::move(other);
  }
  return url;
}

// The URL has a line to itself for scripts, as under serve. Codex reads no variable for it.
void print_client_settings(const std::string& url, bool json) {
  fmt::print(json ? stderr : stdout,
             "{0}\n"
             "  Claude Code     export ANTHROPIC_BASE_URL={0}\n"
             "  OpenAI clients  export OPENAI_BASE_URL={0}/v1\n"
             "  Codex           codex -c openai_base_url={0}/v1\n",
             url);
  flush_output();
}

Action define_record(Flags& flags) {
  const auto job = std::make_shared<RecordJob>();
  ProxySettings& proxy = job->proxy;
  flags
      .parsed("-u,--url", "URL", "The server that gets the requests",
              [&proxy](const std::string& typed) { proxy.upstream = recorded_upstream(typed); })
      .required();
  flags.option("-o,--output", job->output, "FILE", "The corpus to write (.rpz)").required();
  flags.option("--port", proxy.port, "N", "0 picks a free port (8080)");
  flags.option("--host", proxy.host, "ADDRESS", "Where to listen (127.0.0.1)");
  flags.parsed(
      "--tokenizer", "NAME", "Hugging Face name or path (4 bytes a token)",
      [&tokenize = job->tokenize](const std::string& name) { tokenize = load_tokenize(name); });
  flags.option("--max-connections", proxy.max_connections, "N", "Of clients, at a time (1024)");
  flags.option("--cacert", proxy.access.ca_file, "FILE", "Trust this certificate authority");
  flags.toggle("--insecure", proxy.access.insecure, "Do not verify certificates");
  flags.toggle("--json", job->json_summary, "Print only the summary, as JSON");
  return [job] {
    if (job->proxy.max_connections == 0) throw InputError{"--max-connections is 0", "Give more."};
    fmt::print("{}", record(*job, [&job](const std::string& url) {
                 print_client_settings(url, job->json_summary);
               }));
    return 0;
  };
}

const Command kRecordCommand{
    "record", "Record an agent's requests through a proxy, without their text",
    "reprise record --port 8080 --url https://api.anthropic.com -o team.rpz", define_record};

}  // namespace
}  // namespace reprise
