#include "metrics/records/rank_records.hpp"

#include <algorithm>
#include <fstream>
#include <optional>
#include <unordered_set>
#include <vector>

#include "base/error.hpp"
#include "base/random.hpp"
#include "metrics/records/line_file.hpp"
#include "metrics/records/record_writer.hpp"
#include "metrics/records/run_info.hpp"

namespace reprise {
namespace {

std::vector<Path> rank_files(const Path& folder) {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::directory_iterator{folder}) {
    const std::string name = entry.path().filename();
    if (name.starts_with("profile_export.rank") && name.ends_with(".jsonl")) files.push_back(entry);
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::uint64_t request_key(const Record& record) {
  return mix(std::hash<std::string>{}(record.request_id), record.number);
}

std::uintmax_t size_to_last_line_break(const Path& file) {
  std::ifstream in{file, std::ios::binary};
  std::uintmax_t size = 0;
  for (std::string line; std::getline(in, line) && !in.eof();) size += line.size() + 1;
  return size;
}

}  // namespace

std::size_t merge_rank_records(const Path& folder) {
  const std::int64_t epoch_ns = load_run_info(folder).epoch_ns;
  const std::vector<Path> files = rank_files(folder);
  if (files.empty()) return 0;

  const Path main = folder / kRecordsFile;
  std::unordered_set<std::uint64_t> present;
  const auto remember = [&](const Record& record) { present.insert(request_key(record)); };
  const bool cut = std::filesystem::exists(main) && read_records(main, remember).cut;

  std::optional<LineFile> out;
  std::size_t merged = 0;
  const auto add_if_missing = [&](const Record& record) {
    if (!present.insert(request_key(record)).second) return;
    std::string line;
    if (!out) {
      // A cut last line is dropped, and a whole one that lacks its line break gets it.
      const std::uintmax_t whole = size_to_last_line_break(main);
      const std::uintmax_t size = std::filesystem::exists(main) ? file_size(main) : 0;
      out.emplace(main, cut ? whole : size);
      if (!cut && whole < size) line = "\n";
    }
    append_record_line(record, epoch_ns, line);
    if (const std::string problem = out->append(line); !problem.empty()) {
      throw RunError{problem, "Make room, or copy the folder to where there is some."};
    }
    ++merged;
  };
  for (const Path& file : files) read_records(file, add_if_missing);
  return merged;
}

}  // namespace reprise
