#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <limits>
#include <optional>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/secrets.hpp"
#include "base/sha256.hpp"
#include "engines/engine.hpp"
#include "synth/text/pieces.hpp"
#include "synth/text/rules.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {
namespace {

// None unless the answer is a list of ids. An empty one answers another engine's request.
std::optional<std::vector<TokenId>> answered_ids(const Fetched& answer) {
  const Json json = try_parse_json(answer.body);
  if (!answer.ok() || !json.contains("tokens") || !json["tokens"].is_array()) return std::nullopt;
  std::vector<TokenId> ids;
  for (const Json& id : json["tokens"]) {
    if (!id.is_number_unsigned() || id > std::numeric_limits<TokenId>::max()) return std::nullopt;
    ids.push_back(id.get<TokenId>());
  }
  if (ids.empty()) return std::nullopt;
  return ids;
}

class ServerTokenizer final : public Tokenizer {
 public:
  ServerTokenizer(const std::string& root_url, const TokenizeRoute& route, std::string model,
                  Access access)
      : url_{root_url + route.path},
        route_{route},
        model_{std::move(model)},
        access_{std::move(access)} {}

  Fetched probe() const { return ask("Hello", std::chrono::seconds{10}); }

  std::vector<TokenId> encode(std::string_view text) const override {
    if (text.empty()) return {};
    const Fetched answer = ask(text, std::chrono::seconds{60});
    if (auto ids = answered_ids(answer)) return *ids;
    throw RunError{fmt::format("{} gave no token ids: {}", url_, refusal_text(answer)),
                   "Check the server's log, or name the model's tokenizer with --tokenizer."};
  }

  // There is no file, so a tokenizer is known by what it makes of the words and signs we use.
  std::string checksum() const override {
    if (checksum_.empty()) {
      Json ids;
      for (const std::string_view rules : text_rules()) {
        for (std::size_t at = 0; at < rules.size(); at += Pieces::kBatchBytes) {
          ids.push_back(encode(rules.substr(at, Pieces::kBatchBytes)));
        }
      }
      checksum_ = "server-" + sha256_hex(to_text(ids)).substr(0, 16);
    }
    return checksum_;
  }

 private:
  Fetched ask(std::string_view text, Duration timeout) const {
    Json request{{route_.text_field, text}, {route_.specials_field, false}};
    if (!model_.empty()) request["model"] = model_;
    return fetch({url_, access_, to_text(request), timeout});
  }

  std::string url_;
  TokenizeRoute route_;
  std::string model_;
  Access access_;
  mutable std::string checksum_;
};

}  // namespace

std::unique_ptr<Tokenizer> server_tokenizer(const std::string& root_url, const std::string& model,
                                            const Access& access) {
  for (const KnownEngine& engine : known_engines()) {
    if (!engine.tokenize) continue;
    auto tokenizer = std::make_unique<ServerTokenizer>(root_url, *engine.tokenize, model, access);
    const Fetched answer = tokenizer->probe();
    if (answered_ids(answer)) return tokenizer;
    if (answer.status == 0) break;
  }
  return nullptr;
}

}  // namespace reprise
