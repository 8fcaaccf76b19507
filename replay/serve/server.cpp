#include "replay/serve/server.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fmt/core.h>

#include <chrono>
#include <csignal>
#include <map>
#include <unordered_map>
#include <utility>

#include "replay/engine/engine.hpp"
#include "replay/serve/server_answers.hpp"
#include "replay/serve/server_http.hpp"
#include "replay/serve/server_requests.hpp"

namespace reprise {

class EngineServer::State {
 public:
  State(const EngineProfile& profile, const std::string& host, int port)
      : engine_{profile, /*seed=*/0},
        listener_{io_, host, port, [this](const ServedRequest& request, const Caller& client) {
                    serve(request, client);
                  }} {}

  int port() const { return listener_.port(); }
  void run() { io_.run(); }
  void stop() { io_.stop(); }

  void stop_on_interrupt() {
    signals_.add(SIGINT);
    signals_.add(SIGTERM);
    signals_.async_wait([this](boost::system::error_code, int) { stop(); });
  }

 private:
  using Caller = std::shared_ptr<Responder>;
  struct Pending {
    Caller client;
    ServedAnswer answer;
  };

  static constexpr std::string_view kJson = "application/json";

  Time now() const { return Time{std::chrono::steady_clock::now() - origin_}; }

  static std::optional<std::uint64_t> number_of(const std::string& name) {
    if (name.empty()) return std::nullopt;
    return std::hash<std::string>{}(name);
  }

  // That of its root agent, through any depth of subagents.
  std::optional<std::uint64_t> session_of(const ServedRequest& request) {
    const auto own = number_of(request.conversation);
    const auto parent = number_of(request.parent);
    if (!parent) return own;
    const auto above = roots_.find(*parent);
    const std::uint64_t root = above == roots_.end() ? *parent : above->second;
    if (own && engine_.profile().routing == "sticky") roots_[*own] = root;
    return root;
  }

  void serve(const ServedRequest& request, const Caller& client) {
    try {
      route(request, client);
    } catch (const Refusal& refusal) {
      client->reply(refusal.status, kJson, error_body(refusal));
    }
  }

  void route(const ServedRequest& request, const Caller& client) {
    const auto is = [&](std::string_view method, std::string_view path) {
      if (request.path != path) return false;
      if (request.method == method) return true;
      throw Refusal{405, fmt::format("{} takes {}.", path, method), ""};
    };
    if (is("POST", "/v1/chat/completions")) return generate(request, true, client);
    if (is("POST", "/v1/completions")) return generate(request, false, client);
    if (is("GET", "/health")) return client->reply(200, "text/plain", "");
    if (is("GET", "/v1/models")) return client->reply(200, kJson, models_body(engine_.profile()));
    if (is("GET", "/metrics")) {
      return client->reply(200, "text/plain; version=0.0.4", metrics_body(engine_) + start_metric_);
    }
    if (is("POST", "/tokenize")) {
      return client->reply(200, kJson,
                           tokenize_body(reader_.tokens(request.body), engine_.profile()));
    }
    if (is("POST", "/reset_prefix_cache")) {
      return client->reply(200, kJson,
                           fmt::format(R"({{"success":{}}})", engine_.reset_prefix_cache()));
    }
    throw Refusal{404, "Not found. Generate with /v1/chat/completions or /v1/completions.", ""};
  }

  void generate(const ServedRequest& request, bool chat, const Caller& client) {
    // The profile prices the reading of a request, so the time that we take over it is not added.
    const Time arrival = now();
    Generation generation = reader_.generation(request.body, chat);
    const std::uint64_t id = next_id_++;
    const Tokens prompt{std::ssize(generation.prompt)};
    const EngineProfile& profile = engine_.profile();
    const std::optional<Time> headers = engine_.submit(
        arrival, {id, generation.keys(profile.block_size), prompt, generation.max_output,
                  session_of(request), number_of(request.conversation)});
    if (!headers)
      throw Refusal{400, overflow_message(prompt, profile), chat ? "messages" : "prompt"};
    if (generation.form.stream) headers_due_.emplace(*headers, client);
    client->on_abandoned([this, id] {
      engine_.abort(id);
      pending_.erase(id);
      catch_up();
    });
    pending_.emplace(id, Pending{client, ServedAnswer{std::move(generation.form), id, prompt}});
    catch_up();
  }

  void catch_up() {
    emissions_.clear();
    const Time time = now();
    engine_.advance(time, emissions_);
    while (!headers_due_.empty() && headers_due_.begin()->first <= time) {
      headers_due_.extract(headers_due_.begin()).mapped()->begin_stream();
    }
    for (const Emission& emission : emissions_) deliver(emission);
    const auto due = engine_.next_wakeup();
    if (!due) return;
    timer_.expires_at(origin_ + due->time_since_epoch());
    timer_.async_wait([this](boost::system::error_code replaced) {
      if (!replaced) catch_up();
    });
  }

  void deliver(const Emission& emission) {
    Pending& pending = pending_.at(emission.request);
    const std::string text = pending.answer.add(emission, engine_.profile());
    if (pending.answer.streamed()) pending.client->stream(text);
    if (!emission.last) return;
    if (pending.answer.streamed()) {
      pending.client->end_stream();
    } else {
      pending.client->reply(200, kJson, text);
    }
    pending_.erase(emission.request);
  }

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  boost::asio::io_context io_{1};
  boost::asio::signal_set signals_{io_};
  Engine engine_;
  // By it a scraper tells two servers whose counters happen to be equal.
  std::string start_metric_ =
      fmt::format("process_start_time_seconds {}\n",
                  to_seconds(std::chrono::system_clock::now().time_since_epoch()));
  RequestReader reader_{engine_.profile()};
  std::unordered_map<std::uint64_t, Pending> pending_;
  std::unordered_map<std::uint64_t, std::uint64_t> roots_;  // By subagent.
  std::multimap<Time, Caller> headers_due_;  // The engine wakes at each of these times.
  std::vector<Emission> emissions_;
  std::uint64_t next_id_ = 0;
  boost::asio::steady_timer timer_{io_};
  HttpListener listener_;
};

EngineServer::EngineServer(const EngineProfile& profile, const std::string& host, int port)
    : state_{std::make_unique<State>(profile, host, port)} {}

EngineServer::~EngineServer() = default;

int EngineServer::port() const { return state_->port(); }
void EngineServer::run() { state_->run(); }
void EngineServer::stop() { state_->stop(); }
void EngineServer::stop_on_interrupt() { state_->stop_on_interrupt(); }

}  // namespace reprise
