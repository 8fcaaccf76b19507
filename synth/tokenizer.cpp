#include "synth/tokenizer.hpp"

#include "base/error.hpp"
#include "synth/builtin_tokenizer.hpp"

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

}  // namespace

std::unique_ptr<Tokenizer> load_tokenizer(const std::string& name,
                                          const std::string& /*revision*/) {
  if (name == "builtin") return std::make_unique<BuiltinTokenizer>();
  throw InputError{"unknown tokenizer " + name, "Use --tokenizer builtin."};
}

}  // namespace reprise
