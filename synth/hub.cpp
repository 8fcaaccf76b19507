#include "synth/hub.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/download.hpp"
#include "base/draft.hpp"
#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

namespace fs = std::filesystem;

std::string variable_or(const char* name, const std::string& otherwise) {
  const std::string value = environment(name);
  if (value.starts_with("~/")) return environment("HOME") + value.substr(1);
  return value.empty() ? otherwise : value;
}

Path hub_home() { return variable_or("HF_HOME", user_cache_folder() / "huggingface"); }

std::string content_if_readable(const Path& path) {
  std::error_code error;
  const bool readable = fs::is_regular_file(path, error) && access(path.c_str(), R_OK) == 0;
  return readable ? std::string{trimmed(read_file(path, 1 << 16))} : "";
}

bool variable_is_true(const char* name) {
  const std::string value = lower_case(environment(name));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

// The file is where `hf auth login` saves it.
std::string hub_token() {
  if (variable_is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token{trimmed(variable_or("HF_TOKEN", environment("HUGGING_FACE_HUB_TOKEN")))};
  if (token.empty())
    token = content_if_readable(variable_or("HF_TOKEN_PATH", hub_home() / "token"));
  std::erase_if(token, [](char c) { return c == '\r' || c == '\n'; });
  return token;
}

// The one that decides whether downloads are off.
const char* offline_variable() {
  return environment("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
}

// Safe as one part of a path or a URL.
bool is_plain_name(std::string_view name) {
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  });
}

bool is_plain_path(std::string_view path) {
  return !path.empty() && std::ranges::all_of(split(path, '/'), is_plain_name);
}

// Its cache holds blobs/ETAG, a link to that at snapshots/COMMIT/FILE, and COMMIT in refs/BRANCH.
class HubRepo {
 public:
  HubRepo(bool is_dataset, const std::string& name, const std::string& revision)
      : is_dataset_{is_dataset}, name_{name}, revision_{revision} {
    if (!is_hub_name(name) || !is_plain_path(revision)) {
      throw InputError{fmt::format("{} at revision {} is not a Hugging Face name", printable(name),
                                   printable(revision)),
                       "Give OWNER/NAME, and as the revision a branch, a tag or a commit."};
    }
    const Path cache =
        variable_or("HF_HUB_CACHE", variable_or("HUGGINGFACE_HUB_CACHE", hub_home() / "hub"));
    folder_ = cache / ((is_dataset ? "datasets--" : "models--") + replaced(name, "/", "--"));
  }

  std::optional<Path> first_of(std::span<const std::string_view> files) const {
    const std::string commit = cached_commit();
    for (const std::string_view file : files) {
      const Path path = folder_ / "snapshots" / (commit.empty() ? revision_ : commit) / file;
      if (std::error_code error; fs::is_regular_file(path, error)) return path;
    }
    if (const char* offline = offline_variable(); variable_is_true(offline)) {
      throw InputError{fmt::format("{} of {} is not in {}, and {} is set", files.front(), name_,
                                   folder_.parent_path().string(), offline),
                       fmt::format("Unset {} to download it{}", offline, other_ways())};
    }
    for (const std::string_view file : files) {
      if (auto path = fetch_file(std::string{file})) return path;
    }
    return std::nullopt;
  }

 private:
  std::string other_ways() const {
    return is_dataset_ ? ", or give a local copy with --input-file."
                       : ", or name a local tokenizer file, or use --tokenizer server.";
  }

  std::string cached_commit() const {
    const std::string commit = content_if_readable(folder_ / "refs" / revision_);
    return is_plain_name(commit) ? commit : "";
  }

  // Removes an unfinished download, and the folders made for it if they are empty.
  struct Draft {
    Path path;
    ~Draft() {
      std::error_code ignored;
      for (int level = 0; level < 3; ++level, path = path.parent_path()) fs::remove(path, ignored);
    }
  };

  // None if the repository has no such file.
  std::optional<Path> fetch_file(const std::string& file) const {
    std::string endpoint = variable_or("HF_ENDPOINT", "https://huggingface.co");
    endpoint.erase(endpoint.find_last_not_of('/') + 1);
    const std::string url =
        fmt::format("{}/{}{}/resolve/{}/{}", endpoint, is_dataset_ ? "datasets/" : "", name_,
                    replaced(revision_, "/", "%2F"), file);
    std::error_code ignored;  // The download names the cause.
    fs::create_directories(folder_ / "blobs", ignored);
    const Draft draft{folder_ / "blobs" / fmt::format("{}.incomplete", getpid())};
    const DraftGuard on_signal{draft.path};
    Download answer = download(url, hub_token(), draft.path, name_ + "/" + file);
    const std::string& code = answer.headers["x-error-code"];
    if (answer.status == 404 && (code.empty() || code == "EntryNotFound")) return std::nullopt;
    if (answer.status != 200) refuse(answer, file);
    const Path path = store(draft.path, file, answer);
    note(fmt::format("Downloaded {} of {} into {}", file, name_, folder_.parent_path().string()));
    return path;
  }

  [[noreturn]] void refuse(const Download& answer, const std::string& file) const {
    const std::string problem =
        fmt::format("cannot download {} of {} at revision {} from the Hugging Face hub: {}", file,
                    name_, revision_, answer.outcome());
    if (answer.status == 401 || answer.status == 403 || answer.status == 404) {
      throw InputError{problem,
                       "Check the name, and set HF_TOKEN if it is private or gated" + other_ways()};
    }
    throw RunError{problem, "Check the network and HF_ENDPOINT and try again" + other_ways()};
  }

  Path store(const Path& draft, const std::string& file, Download& answer) const {
    // A mirror may send neither header.
    std::string commit = answer.headers["x-repo-commit"];
    if (!is_plain_name(commit)) commit = cached_commit();
    if (commit.empty()) commit = sha256_hex(revision_).substr(0, 40);
    std::string etag =
        answer.headers[answer.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    if (!is_plain_name(etag)) etag = sha256_hex(commit + file);

    Path link = folder_ / "snapshots" / commit / file;
    const Path blob = folder_ / "blobs" / etag;
    fs::create_directories(link.parent_path());
    fs::rename(draft, blob);
    std::error_code error;
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    if (!fs::exists(link)) fs::rename(blob, link);  // Some file systems have no links.
    if (commit != revision_) write_file(folder_ / "refs" / revision_, commit);
    return link;
  }

  bool is_dataset_;
  std::string name_;
  std::string revision_;
  Path folder_;
};

}  // namespace

bool is_hub_name(std::string_view name) {
  return is_plain_path(name) && std::ranges::count(name, '/') <= 1;
}

std::optional<Path> hub_model_file(const std::string& repo, const std::string& revision,
                                   std::span<const std::string_view> files) {
  return HubRepo{false, repo, revision}.first_of(files);
}

Path hub_dataset_file(const std::string& repo, const std::string& file) {
  const std::string_view name = file;
  if (is_plain_path(name)) {
    if (const auto path = HubRepo{true, repo, "main"}.first_of({&name, 1})) return *path;
  }
  throw InputError{fmt::format("the Hugging Face hub has no data set {} with a file {}",
                               printable(repo), printable(file)),
                   "Check the name, or give a local copy with --input-file."};
}

}  // namespace reprise
