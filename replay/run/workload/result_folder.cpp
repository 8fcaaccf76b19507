#include "replay/run/workload/result_folder.hpp"

#include <dirent.h>
#include <fmt/chrono.h>
#include <sys/file.h>

#include <ctime>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"
#include "metrics/records/line_file.hpp"
#include "metrics/records/record_writer.hpp"
#include "metrics/summary/run_page.hpp"

namespace reprise {
namespace {

bool is_result_file(const std::string& name) {
  return name.starts_with("profile_export") || name.starts_with("server_metrics") ||
         (name.starts_with("run_") &&
          name.find_first_not_of("0123456789", 4) == std::string::npos) ||
         name == "diff.json" || name == "diff.md" || name == "diff.html" || name == kRunInfoFile ||
         name == "report.html";
}

void set_earlier_result_aside(const Path& folder) {
  namespace fs = std::filesystem;
  std::vector<Path> files;
  for (const auto& entry : fs::directory_iterator{folder}) {
    if (is_result_file(entry.path().filename())) files.push_back(entry.path());
  }
  if (files.empty()) return;
  for (const Path& file : files) {
    refuse_if_being_written(fs::is_directory(file) ? file / kRecordsFile : file);
  }
  // Two levels down, where InferenceX's scripts do not look for results.
  int number = 1;
  const auto aside = [&] { return folder / kEarlierFolder / std::to_string(number); };
  while (!fs::create_directories(aside())) ++number;
  for (const Path& file : files) fs::rename(file, aside() / file.filename());
  note(fmt::format("The earlier result in {} is now in {}", folder.string(), aside().string()));
}

Path corpus_note(const std::string& checksum) {
  return user_cache_folder() / "reprise" / "inputs" / sha256_hex(checksum);
}

}  // namespace

Path default_result_folder() {
  const std::string name = fmt::format("{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  Path folder = Path{"artifacts"} / name;
  for (int n = 2; std::filesystem::exists(folder); ++n) {
    folder.replace_filename(fmt::format("{}-{}", name, n));
  }
  return folder;
}

Path claim_result_folder(Path folder) {
  try {
    std::filesystem::create_directories(folder);
    set_earlier_result_aside(folder);
  } catch (const std::filesystem::filesystem_error& error) {
    throw RunError{fmt::format("cannot write to {}: {}", folder.string(), error.code().message()),
                   "Name a folder that you can write to with --output-artifact-dir."};
  }
  return folder;
}

bool copy_run_file(const Path& folder, const std::string& content) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  // Ranks of one machine take turns. Closing the folder releases the lock.
  const std::unique_ptr<DIR, int (*)(DIR*)> lock{opendir(folder.c_str()), closedir};
  if (lock) flock(dirfd(lock.get()), LOCK_EX);
  const Path file = folder / kRunInfoFile;
  if (std::filesystem::exists(file, ignored) && read_file(file) == content) return false;
  write_file(claim_result_folder(folder) / kRunInfoFile, content);
  return true;
}

void remember_corpus(const std::string& checksum, const std::vector<Path>& inputs) try {
  std::string lines;
  for (const Path& input : inputs) lines += absolute(input).string() + '\n';
  if (!inputs.empty()) write_file(corpus_note(checksum), lines);
} catch (const std::runtime_error&) {
  return;  // The corpus can still be named by hand.
}

std::vector<std::string> remembered_corpus(const std::string& checksum) try {
  const std::vector<std::string> inputs = split(trimmed(read_file(corpus_note(checksum))), '\n');
  const bool there = std::ranges::all_of(inputs, [](const Path& input) { return exists(input); });
  return there ? inputs : std::vector<std::string>{};
} catch (const std::runtime_error&) {
  return {};
}

Summary conclude_result(const Path& folder, const RunInfo& info) {
  try {
    save_run_info(folder, info);
    Summary summary = summarize(folder);
    write_summary(folder, summary);
    write_run_page(folder, summary);
    return summary;
  } catch (const RunError& error) {
    note(fmt::format("{}\n  The records are kept. Make room, then run: reprise report {}",
                     error.what(), folder.string()));
    Summary summary = summarize(folder);
    summary.run.ending = Ending::aborted;
    summary.run.abort_cause = AbortCause::disk;
    summary.run.ending_reason = "the result could not be written in full";
    summary.invalid_reasons.insert(summary.invalid_reasons.begin(),
                                   {"run_cancelled", "The result could not be written in full."});
    return summary;
  }
}

}  // namespace reprise
