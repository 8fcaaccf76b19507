#include "synth/tokenizer.hpp"

#include <array>
#include <set>

#include "base/text.hpp"
#include "synth/builtin_tokenizer.hpp"
#include "synth/hub.hpp"
#include "synth/tokenizers/file_tokenizer.hpp"
#include "synth/tokenizers/formats.hpp"

namespace reprise {
namespace {

class BuiltinTokenizer final : public Tokenizer {
 public:
  std::vector<TokenId> encode(std::string_view text) const override {
    std::vector<TokenId> ids;
    builtin_encode(text, ids);
    return ids;
  }
  std::string checksum() const override { return "builtin-1"; }
};

// In order of preference.
constexpr std::array<std::string_view, 6> kTokenizerFiles{
    "tokenizer.json",  "tekken.json",   "tiktoken.model",
    "tokenizer.model", "qwen.tiktoken", "original/tokenizer.model"};

InputError no_tokenizer_in(const std::string& place) {
  return tokenizer_error({printable(place)},
                         "found no tokenizer.json, tekken.json, tiktoken.model or tokenizer.model");
}

Path tokenizer_in_folder(const Path& folder) {
  std::error_code error;
  for (const std::string_view file : kTokenizerFiles) {
    if (std::filesystem::exists(folder / file, error)) return folder / file;
  }
  std::set<Path> others;
  for (const auto& entry : std::filesystem::directory_iterator{folder, error}) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".tiktoken") || name.starts_with("tokenizer.model.v")) others.insert(entry);
  }
  if (others.empty()) throw no_tokenizer_in(folder);
  return *others.rbegin();
}

Path find_tokenizer(const std::string& name, const std::string& revision) {
  std::error_code error;
  if (std::filesystem::is_directory(name, error)) return tokenizer_in_folder(name);
  if (std::filesystem::exists(name, error)) return name;
  const bool is_file_name =
      name.ends_with(".json") || name.ends_with(".model") || name.ends_with(".tiktoken");
  if (is_file_name || !is_hub_name(name)) {
    throw tokenizer_error({printable(name)}, "no such file or folder");
  }
  if (const auto path = hub_model_file(name, revision, kTokenizerFiles)) return *path;
  throw no_tokenizer_in(name + " on the Hugging Face hub");
}

}  // namespace

std::unique_ptr<Tokenizer> load_tokenizer(const std::string& name, const std::string& revision) {
  if (name == "builtin") return std::make_unique<BuiltinTokenizer>();
  return file_tokenizer(find_tokenizer(name, revision));
}

}  // namespace reprise
