#include "traces/logs/models.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace reprise::logs {
namespace {

constexpr std::string_view kModelFamilies =
    " claude opus sonnet haiku gpt chatgpt codex o gemini gemma llama meta codellama qwen qwq"
    " deepseek kimi glm minimax mistral mixtral ministral codestral devstral magistral grok phi"
    " command nova nemotron granite mimo olmo smollm ";

// Letters that may follow the family. Any other word could be a customer's or a project's name.
constexpr std::string_view kModelWords =
    " fable luna sol terra spark pro flash lite mini nano micro tiny small medium large plus max"
    " ultra super turbo air next scout maverick oss instruct chat base it code coder reasoner"
    " reasoning thinking distill vision vl omni audio image search auto review fast high low"
    " latest preview exp beta customtools fp bf int nvfp mxfp awq gptq gguf ";

bool is_listed(std::string_view list, const std::string& word) {
  return list.find(' ' + word + ' ') != std::string_view::npos;
}

// A family, then known words, lone letters and short numbers: claude-opus-4-5, Qwen3-30B-A3B.
bool looks_like_model(std::string_view name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  constexpr std::string_view kDigits = "0123456789";
  const std::string lower = lower_case(name);
  if (lower.size() > 64 || lower.find_first_of(kLetters) != 0) return false;
  int lone_letters = 0;
  for (std::size_t at = 0; at < lower.size();) {
    const std::string word = lower.substr(at, lower.find_first_not_of(kLetters, at) - at);
    const std::size_t digits = std::min(lower.find_first_not_of(kDigits, at), lower.size()) - at;
    if (word.empty()) {
      if (digits > 8 || (digits == 0 && !is_listed(" - . _ ", lower.substr(at, 1)))) return false;
    } else if (!is_listed(kModelFamilies, word)) {
      if (at == 0) return false;
      if (word.size() == 1 ? ++lone_letters > 4 : !is_listed(kModelWords, word)) return false;
    }
    at += std::max({word.size(), digits, std::size_t{1}});
  }
  return true;
}

// Without an owner or folder, a Bedrock region, or a tag: us.anthropic.claude-x-v1:0, org/x@2.
std::string_view bare_model(std::string_view name) {
  constexpr std::string_view kBedrock = "anthropic.";
  name.remove_prefix(name.find_last_of("/\\") + 1);
  if (const std::size_t at = name.find(kBedrock); at != std::string_view::npos) {
    name.remove_prefix(at + kBedrock.size());
  }
  return name.substr(0, name.find_first_of(":@["));
}

}  // namespace

std::string_view LoggedModels::keep(std::string_view name) {
  const auto found = names_.find(name);
  return found != names_.end() ? *found : *names_.emplace(name).first;
}

const std::string& PublicModels::name(std::string_view logged) {
  if (const auto found = names_.find(logged); found != names_.end()) return found->second;
  std::string name{bare_model(logged)};
  if (!looks_like_model(name)) {
    if (!logged.empty()) report_->repair("model names that may be private, as model-N", {file_});
    name = "model-" + std::to_string(++unnamed_);
  }
  return names_.emplace(logged, std::move(name)).first->second;
}

}  // namespace reprise::logs
