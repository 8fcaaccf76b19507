#include "traces/read.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/archive_reader.hpp"
#include "base/file_content.hpp"
#include "base/text.hpp"
#include "base/unpacked.hpp"
#include "traces/distinct_names.hpp"
#include "traces/plausibility.hpp"
#include "traces/source.hpp"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestHead = std::size_t{64} << 20;

// Why a file has no format.
struct Unreadable {
  std::string cause;  // Plural, for the report.
  std::string problem;
  std::string remedy;
};

Unreadable why_unreadable(std::string_view head, const std::vector<Format>& formats) {
  if (head.empty()) return {"empty files", "the file is empty", "Name a file that holds traces."};
  if (head.starts_with("version https://git-lfs")) {
    return {"Git LFS pointers (run git lfs pull)", "this is a Git LFS pointer, not the data",
            "Run git lfs pull in its repository."};
  }
  std::string names;
  for (const Format& format : formats) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", format.name);
  }
  if (head.starts_with("7z\xbc\xaf") || head.starts_with("Rar!") || head.starts_with("PAR1")) {
    return {"7z, RAR and Parquet files", "7z, RAR and Parquet files are not read",
            "Save the records as JSONL: plain, compressed, or in a tar or zip file."};
  }
  const bool json = head.starts_with('{') || head.starts_with('[');
  return {
      "files in no known format",
      fmt::format("the file is in no known format{}", json ? "" : ": it does not begin with JSON"),
      "The formats are: " + names + "." +
          (head.starts_with('[') ? " Logs have one JSON object per line, not an array." : "")};
}

// Null if the trace can be planned, and read back from a corpus file.
const char* why_unusable(const Trace& trace) {
  if (!has_own_request(trace)) return "sessions with no request outside a subagent";
  Tokens longest;
  for_each_request(trace.entries, [&longest](const Request& request) {
    longest = std::max({longest, request.in, request.out});
  });
  return longest > kMaxTokens ? "sessions with a length over the limit of 100M tokens" : nullptr;
}

bool have_same_content(const Path& a, const Path& b) {
  using Bytes = std::istreambuf_iterator<char>;
  FileContent first{a};
  FileContent second{b};
  return std::equal(Bytes{&first}, Bytes{}, Bytes{&second}, Bytes{});
}

// Sorts files by format.
class InputFiles {
 public:
  InputFiles(ReadReport& report, Path output) : report_{&report}, output_{std::move(output)} {}

  void add(const Path& input) {
    std::error_code error;
    const fs::file_status status = fs::status(input, error);
    if (error) throw InputError{{input}, error.message(), "Name a file or a folder of traces."};
    if (fs::is_directory(status)) return add_named_folder(input);
    if (!fs::is_regular_file(status)) {
      throw InputError{{input}, "this is a pipe or a device", "Save its content to a file first."};
    }
    if (ArchiveReader::is_archive(input)) return add_archive(input);
    add_named_file(input);
  }

  // `text` with the paths of unpacked files as "archive/member".
  std::string shown(std::string text) const {
    for (const Unpacked& archive : archives_) text = archive.shown(text);
    return text;
  }

  void read(ReadContext& context) const {
    for (const auto& [format, files] : by_format_) {
      report_->files[std::string{format->name}] = files.size();
      format->read(files, context);
    }
  }

 private:
  void add_named_file(const Path& file) {
    if (const auto why = add_file(file)) throw InputError{{file}, why->problem, why->remedy};
  }

  void add_archive(const Path& file) {
    if (!seen_.insert(fs::canonical(file)).second)
      return report_->skip("files named twice", {file});
    const Path& content = archives_.emplace_back(file).path();
    if (!fs::is_directory(content)) return add_named_file(content);
    in_archive_ = true;
    add_named_folder(content);
    in_archive_ = false;
  }

  // Archives within archives could multiply each other's size without end.
  void add_found_archive(const Path& file) {
    if (in_archive_)
      return report_->skip("archives inside archives (unpack the outer one)", {file});
    std::vector<Path> corpora = std::exchange(found_corpora_, {});
    try {
      add_archive(file);
    } catch (const InputError&) {
      report_->skip("archives that are damaged or hold no traces", {file});
    }
    found_corpora_ = std::move(corpora);
  }

  // A corpus that lies among logs was most likely made from them, and would count them twice.
  void add_named_folder(const Path& folder) {
    const std::size_t before = seen_files_;
    add_folder(folder);
    const bool alone = seen_files_ == before;
    for (const Path& corpus : std::exchange(found_corpora_, {})) {
      if (!alone) {
        report_->skip("corpus files among other inputs (name them to merge them)", {corpus});
      } else if (const auto why = add_found_file(corpus)) {
        report_->skip(why->cause, {corpus});
      }
    }
  }

  void add_folder(const Path& folder) {
    std::error_code error;
    // A link may lead back to a folder above it.
    if (!seen_.insert(fs::canonical(folder, error)).second) return;
    std::vector<Path> paths{fs::directory_iterator{folder, error}, {}};
    if (error) return report_->skip("folders that cannot be read", {folder});
    std::sort(paths.begin(), paths.end());
    for (const Path& path : paths) {
      if (!output_.empty() && fs::equivalent(path, output_, error)) continue;
      if (fs::is_directory(path, error)) {
        if (path.filename() != ".git") add_folder(path);
      } else if (!fs::is_regular_file(path, error)) {
        report_->skip("broken links and special files", {path});
      } else if (ArchiveReader::is_archive(path)) {
        add_found_archive(path);
      } else if (path.extension() == ".rpz" || path.stem().extension() == ".rpz") {
        found_corpora_.push_back(path);
      } else if (const auto why = add_found_file(path)) {
        report_->skip(why->cause, {path});
      }
    }
  }

  std::optional<Unreadable> add_found_file(const Path& path) {
    try {
      return add_file(path);
    } catch (const InputError&) {
      return Unreadable{.cause = "files that cannot be read or unpacked"};
    }
  }

  std::optional<Unreadable> add_file(const Path& path) {
    Source source{path};
    std::string_view head;
    auto format = formats_.end();
    // Keys come in any order, so the telling ones may follow a long value.
    for (std::size_t size = Source::kHeadSize; size <= kLongestHead; size *= 4) {
      head = source.head(size);
      const bool more = head.size() == size;
      head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
      format = std::find_if(formats_.begin(), formats_.end(), [head](const Format& f) {
        return !head.empty() && f.recognises(head);
      });
      const bool sure = format != formats_.end() && head.find('\n') != std::string_view::npos;
      if (sure || !more || !head.starts_with('{')) break;
    }
    if (format == formats_.end()) return why_unreadable(head, formats_);

    ++seen_files_;
    if (!seen_.insert(fs::canonical(path)).second) {
      report_->skip("files named twice", {path});
      return std::nullopt;
    }
    if (is_packed_copy(path, head)) {
      report_->skip("compressed or archived copies of other files", {path});
      return std::nullopt;
    }
    auto group = std::find_if(by_format_.begin(), by_format_.end(),
                              [&](const auto& pair) { return pair.first == &*format; });
    if (group == by_format_.end()) group = by_format_.insert(group, {&*format, {}});
    group->second.push_back(path);
    return std::nullopt;
  }

  // Notes the file if it is none. Only files that begin alike and are stored differently are read
  // to the end: equal files side by side may be meant to double the load.
  bool is_packed_copy(const Path& path, std::string_view head) {
    const bool unpacked =
        !archives_.empty() && path.native().starts_with(archives_.back().path().native());
    const Storage storage{unpacked ? archives_.size() : 0, fs::file_size(path)};
    auto& alike = by_head_[std::hash<std::string_view>{}(head)];
    for (const auto& [other_storage, other] : alike) {
      if (other_storage != storage && have_same_content(other, path)) return true;
    }
    alike.emplace_back(storage, path);
    return false;
  }

  using Storage = std::pair<std::size_t, std::uintmax_t>;  // The archive's number or 0, and bytes.

  std::map<std::size_t, std::vector<std::pair<Storage, Path>>> by_head_;
  ReadReport* report_;
  Path output_;
  std::vector<Format> formats_ = all_formats();
  std::vector<std::pair<const Format*, std::vector<Path>>> by_format_;
  std::set<Path> seen_;
  std::size_t seen_files_ = 0;  // In a known format.
  std::vector<Path> found_corpora_;
  std::deque<Unpacked> archives_;
  bool in_archive_ = false;
};

}  // namespace

ReadReport read_traces(const std::vector<Path>& inputs, const std::function<void(Trace&&)>& add,
                       const Tokenize& tokenize, const Path& output, PromptForm form) {
  DistinctNames names;
  std::size_t anonymous = 0;
  bool any = false;
  PlausibilityCheck plausibility;
  ReadContext context{.tokenize = tokenize, .form = form};
  context.add = [&](Trace&& trace) {
    if (const char* cause = why_unusable(trace)) {
      return context.report.skip(cause, {trace.id.empty() ? "a log" : trace.id});
    }
    // Equal ids would give different sessions the same text, and so false cache hits.
    const std::string own = trace.id;
    trace.id = names.take(own.empty() ? fmt::format("session-{:05}", ++anonymous) : own);
    if (!own.empty() && trace.id != own) {
      context.report.repair("repeated trace ids, with a suffix", {own});
    }
    any = true;
    plausibility.add(trace);
    add(std::move(trace));
  };
  InputFiles files{context.report, output};
  try {
    for (const Path& input : inputs) files.add(input);
    files.read(context);
  } catch (const InputError& error) {
    throw InputError{files.shown(error.problem), error.remedy};
  }
  for (auto* tallies : {&context.report.skipped, &context.report.repaired}) {
    for (auto& [cause, tally] : *tallies) tally.first.file = files.shown(tally.first.file);
  }
  for (std::string& line : context.report.warnings) line = files.shown(line);
  std::ranges::move(plausibility.warnings(), std::back_inserter(context.report.warnings));
  if (any) return context.report;

  std::string problem = "found no sessions";
  if (inputs.size() == 1) problem = inputs.front().string() + ": " + problem;
  for (const std::string& line : context.report.lines()) problem += "\n  " + line;
  throw NoSessions{problem, "Name traces, agent logs or a corpus with at least one request."};
}

}  // namespace reprise
