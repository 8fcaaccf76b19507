// From the paths that a user named to traces, whatever their format.
#pragma once

#include <functional>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "traces/format.hpp"

namespace reprise {

struct NoSessions : InputError {
  using InputError::InputError;
};

// Folders are searched recursively, and files in them that hold no traces are skipped and counted.
// Traces reach `add` with distinct ids. Throws InputError, or NoSessions if there is none.
// `output` is the caller's own, and is passed over in a folder.
ReadReport read_traces(const std::vector<Path>& inputs, const std::function<void(Trace&&)>& add,
                       const Tokenize& tokenize = {}, const Path& output = {},
                       PromptForm form = PromptForm::plain);

}  // namespace reprise
