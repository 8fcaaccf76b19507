#include "replay/run/live/target.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/run/live/request_options.hpp"
#include "replay/serve/server.hpp"
#include "replay/wire/headers.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

// Null if there is nothing at that JSON pointer.
Json json_at(const Json& json, const char* pointer) {
  const Json::json_pointer path{pointer};
  return json.is_object() && json.contains(path) ? json.at(path) : Json{};
}

Fetched ask(const Server& server, std::size_t url, const char* route) {
  const Url& where = server.target.urls[url];
  return fetch({where.root() + route + where.query, server.access(url), {}, 5s});
}

Fetched wait_for_models(const Server& server, std::size_t url, Duration patience) {
  const std::string root = server.target.urls[url].root();
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (bool first = true;; first = false) {
    Fetched models = ask(server, url, "/v1/models");
    const bool up = models.status != 0 && !is_unavailable(models.status);
    const bool no_workers = json_at(try_parse_json(models.body), "/data") == Json::array();
    const bool late = std::chrono::steady_clock::now() >= deadline;
    if (up && (late || !no_workers)) return models;
    if (late) {
      const std::string cause =
          models.status == 0 ? models.error : fmt::format("HTTP {}", models.status);
      const bool distrusted = cause.find("certificate") != std::string::npos;
      throw RunError{fmt::format("no server is ready at {}: {}", root, cause),
                     distrusted
                         ? "Name its certificate authority with --cacert, or pass --insecure."
                         : "Check --url, or let it start with --wait-for-server 10m."};
    }
    if (first) note(fmt::format("Waiting for {}", root));
    std::this_thread::sleep_for(250ms);
  }
}

void limit_context(Server& server, const Json& stated) {
  if (!stated.is_number_unsigned() || stated == 0) return;
  const Tokens limit{stated.get<std::int64_t>()};
  server.context = std::min(server.context.value_or(limit), limit);
}

void learn_from(Server& server, std::size_t url, const Fetched& answer) {
  const Json models = json_at(try_parse_json(answer.body), "/data");
  if (!answer.ok() || !models.is_array()) return;
  for (const Json& model : models) {
    const Json id = json_at(model, "/id");
    if (!id.is_string()) continue;
    if (url == 0) server.listed.push_back(id);
    if (server.models.empty()) server.models.push_back(id);
    const Json owner = json_at(model, "/owned_by");
    server.simulated = server.simulated || owner == kSimulatedOwner;
    const bool ours = std::count(server.models.begin(), server.models.end(), id) > 0;
    if (!ours && models.size() > 1) continue;
    limit_context(server, json_at(model, "/max_model_len"));
    if (owner != "llamacpp") continue;
    const Fetched props = ask(server, url, "/props");
    limit_context(server,
                  json_at(try_parse_json(props.body), "/default_generation_settings/n_ctx"));
  }
}

std::unique_ptr<Tokenizer> choose_tokenizer(const TargetSettings& settings, Server& server,
                                            std::string& name) {
  name = settings.tokenizer.empty() && server.simulated ? "builtin" : settings.tokenizer;
  if (!name.empty() && name != "server") return load_tokenizer(name, settings.tokenizer_revision);

  const std::string root = server.target.urls.front().root();
  const std::string& model = server.models.front();
  if (auto own = server_tokenizer(root, model, server.access(0))) {
    name = "server";
    return own;
  }
  if (!name.empty()) {
    throw InputError{fmt::format("{} has no /tokenize route that works", root),
                     "Give --tokenizer the model's Hugging Face name, folder or tokenizer.json."};
  }
  try {
    name = model;
    if (model.find('/') != std::string::npos)
      return load_tokenizer(model, settings.tokenizer_revision);
  } catch (const InputError& error) {
    note(error.what());  // A served name need not be that of a folder or a public model.
  }
  server.notes.emplace_back(
      "Prompt lengths are approximate: the server has no /tokenize and no tokenizer was named. "
      "Pass --tokenizer with the model's Hugging Face name or folder.");
  name = "builtin";
  return load_tokenizer(name);
}

}  // namespace

Access Server::access(std::size_t url) const {
  return access_to(target.urls[url], *target.api, target.access);
}

Server assume_server(const TargetSettings& settings) {
  Server server;
  server.target.api = &find_api(settings.endpoint_type);
  server.target.access = settings.access;
  server.target.timeouts = settings.timeouts;
  const std::string path =
      settings.endpoint.empty() ? std::string{server.target.api->path} : settings.endpoint;
  for (const std::string& url : settings.urls) server.target.urls.push_back(parse_url(url, path));
  server.models = settings.models;
  return server;
}

Server contact_server(const TargetSettings& settings) {
  Server server = assume_server(settings);
  const bool must_answer =
      settings.preflight || settings.models.empty() || settings.wait_for_server > Duration{};
  int status = 0;
  for (std::size_t url = 0; url < server.target.urls.size(); ++url) {
    // Even without a preflight it is asked, or a simulated engine would pass for a real one.
    const Fetched models = must_answer ? wait_for_models(server, url, settings.wait_for_server)
                                       : ask(server, url, "/v1/models");
    learn_from(server, url, models);
    status = models.status;
  }
  if (!server.models.empty()) return server;
  throw RunError{fmt::format("{}/v1/models names no model (HTTP {})",
                             server.target.urls.back().root(), status),
                 status == 401 || status == 403 ? "Pass the server's key with --api-key."
                                                : "Check --url, or name the model with --model."};
}

PromptText make_prompt_text(const TargetSettings& settings, Server& server, std::uint64_t seed) {
  PromptText text;
  const auto tokenizer = choose_tokenizer(settings, server, text.tokenizer);
  text.pool = std::make_unique<TextPool>(*tokenizer, seed);
  text.checksum = tokenizer->checksum();
  return text;
}

RunSettings::Client saved_settings(const TargetSettings& settings) {
  const Timeouts& timeouts = settings.timeouts;
  RunSettings::Client saved{.token_ids = settings.body.token_ids,
                            .use_legacy_max_tokens = settings.body.legacy_max_tokens,
                            .extra_inputs = without_secret_fields(settings.body.extra_fields),
                            .session_headers = settings.session_headers,
                            .insecure = settings.access.insecure,
                            .connect_timeout = to_seconds(timeouts.connect),
                            .request_timeout_seconds = to_seconds(timeouts.total),
                            .batch_reads = settings.batch_reads};
  for (const std::string& line : settings.access.headers) {
    saved.header_names.push_back(split(line, ':').front());
  }
  if (timeouts.idle) saved.idle_timeout = to_seconds(*timeouts.idle);
  return saved;
}

}  // namespace reprise
