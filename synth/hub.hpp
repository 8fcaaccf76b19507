// Files of the Hugging Face hub, through the cache folder and the HF_* variables that its own
// clients use. What the cache holds is used without asking the hub.
//
// Each throws InputError if the file does not exist or is refused, and RunError if the hub cannot
// be reached or the cache cannot be written.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace reprise {

// NAME or OWNER/NAME.
bool is_hub_name(std::string_view name);

// The first of `files` that the model has. None if the model is there but has none of them.
std::optional<Path> hub_model_file(const std::string& repo, const std::string& revision,
                                   std::span<const std::string_view> files);

// From the main branch.
Path hub_dataset_file(const std::string& repo, const std::string& file);

}  // namespace reprise
