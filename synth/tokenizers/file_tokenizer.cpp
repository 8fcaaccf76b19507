#include "synth/tokenizers/file_tokenizer.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <nlohmann/json.hpp>
#include <simdjson.h>
#include <xxhash.h>

#include <fstream>

#include "base/file_content.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "synth/tokenizers/formats.hpp"

namespace reprise {
namespace {

constexpr std::size_t kLargestTokenizerFile = 256'000'000;

std::string tokenizer_file_checksum(const Path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw tokenizer_error({path}, "it is not a regular file");
  if (size > kLargestTokenizerFile)
    throw tokenizer_error({path}, "larger than the limit of 256 MB");
  std::ifstream in{path, std::ios::binary};
  std::string piece(1 << 16, '\0');
  std::uint64_t hash = 0;
  while (in.read(piece.data(), piece.size()) || in.gcount() > 0) {
    hash = XXH3_64bits_withSeed(piece.data(), in.gcount(), hash);
  }
  if (!in.eof()) throw InputError{{path}, "cannot read the file", "Check its permissions."};
  return fmt::format("{:016x}", hash);
}

Encoder read_any_tokenizer(const Path& path) {
  std::string start(32, '\0');
  FileContent{path}.sgetn(start.data(), start.size());
  // The protobuf tags of the first piece and of its score.
  if (start[0] == '\x0a' && start.find('\x15') != std::string::npos)
    return read_sentencepiece(path);
  if (start.starts_with("GGUF")) throw UnsupportedTokenizer{"a GGUF model's tokenizer is not read"};
  if (start.starts_with("version https://git-lfs")) {
    throw UnsupportedTokenizer{"this is a Git LFS pointer; fetch the file with `git lfs pull`"};
  }
  Source source{path, kLargestTokenizerFile};
  const std::string_view head = trimmed(source.head());
  if (!head.starts_with('{')) return read_tiktoken(source);
  const bool is_tekken = head.find(R"("token_bytes")") != std::string_view::npos ||
                         head.find(R"("default_vocab_size")") != std::string_view::npos;
  return is_tekken ? read_tekken(source) : read_tokenizer_json(source);
}

class FileTokenizer final : public Tokenizer {
 public:
  explicit FileTokenizer(const Path& path)
      : path_{path}, checksum_{tokenizer_file_checksum(path)} {}

  std::vector<TokenId> encode(std::string_view text) const override {
    try {
      if (!encoder_) {
        encoder_ = read_any_tokenizer(path_);
        malloc_trim(0);  // The file's text is gone, and the pool is about to need the room.
      }
      return encoder_(text);
    } catch (const UnsupportedTokenizer& error) {
      throw tokenizer_error({path_}, error.what());
    } catch (const simdjson::simdjson_error& error) {
      throw damaged(error);
    } catch (const Json::exception& error) {
      throw damaged(error);
    }
  }

  std::string checksum() const override { return checksum_; }

 private:
  InputError damaged(const std::exception& error) const {
    return tokenizer_error({path_}, "the JSON is damaged or cut short: " + printable(error.what()));
  }

  Path path_;
  std::string checksum_;
  mutable Encoder encoder_;
};

}  // namespace

std::unique_ptr<Tokenizer> file_tokenizer(const Path& path) {
  return std::make_unique<FileTokenizer>(path);
}

}  // namespace reprise
