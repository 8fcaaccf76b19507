#include <sentencepiece_processor.h>

#include <memory>

#include "synth/tokenizers/formats.hpp"

namespace reprise {

Encoder read_sentencepiece(const Path& path) {
  const auto processor = std::make_shared<sentencepiece::SentencePieceProcessor>();
  if (!processor->LoadFromSerializedProto(read_file(path, 256'000'000)).ok()) {
    throw UnsupportedTokenizer{"SentencePiece cannot read it; it may be damaged or cut short"};
  }
  return [processor](std::string_view text) { return processor->EncodeAsIds(text); };
}

}  // namespace reprise
