#include "traces/write.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "traces/rpz/codec.hpp"
#include "traces/rpz/rpz.hpp"
#include "traces/weka/weka.hpp"

namespace reprise {
namespace {

OutputForm form_named_by(const Path& output, OutputForm usual) {
  std::error_code ignored;
  const std::string extension = lower_case(output.extension().string());
  if (output.empty() || extension == ".zst" || extension == ".gz") {
    throw InputError{fmt::format("cannot write \"{}\"", printable(output.string())),
                     "Name a .rpz file, which is compressed, a .jsonl file or a folder."};
  }
  if (!output.has_filename() || std::filesystem::is_directory(output, ignored)) {
    return OutputForm::weka_folder;
  }
  if (extension == ".rpz") return OutputForm::corpus;
  if (extension == ".jsonl" || extension == ".json" || output == "-") return OutputForm::weka_lines;
  const bool stream = output == "/dev/stdout" || std::filesystem::is_other(output, ignored);
  return stream && usual == OutputForm::weka_folder ? OutputForm::weka_lines : usual;
}

}  // namespace

TraceWriter::TraceWriter(const Path& output, OutputForm usual)
    : named_{output}, form_{form_named_by(output, usual)} {
  namespace fs = std::filesystem;
  std::error_code error;
  target_ = on_standard_output() ? "/dev/stdout" : output;
  if (form_ == OutputForm::corpus || on_standard_output() || fs::is_other(target_, error)) return;
  target_ = fs::weakly_canonical(fs::absolute(output), error);
  if (error) fail(error);
  if (!target_.has_filename()) target_ = target_.parent_path();
  if (form_ == OutputForm::weka_folder && fs::exists(target_) && !fs::is_empty(target_, error)) {
    throw InputError{{output},
                     "this exists and is not an empty folder",
                     "Name a .rpz or .jsonl file, or a new folder: old traces would mix with new."};
  }
  draft_ = fmt::format("{}.{}.tmp", target_.string(), getpid());
  guard_.emplace(draft_);
}

void TraceWriter::add(Trace&& trace) {
  totals_.add(trace);
  if (form_ == OutputForm::corpus) return encode_trace(trace, encoded_);
  for (const std::string_view loss : make_portable(trace)) ++losses_[loss];
  const std::string line = weka_json(trace) += '\n';
  bytes_ += line.size();
  if (form_ == OutputForm::weka_lines) return add_line(line);
  // A folder is loaded in the order of its names, and an id need not be a safe one.
  write_file(draft_ / fmt::format("trace_{:07}.json", totals_.sessions), line);
}

void TraceWriter::add_line(std::string_view line) {
  if (!lines_.is_open()) {
    std::error_code ignored;
    std::filesystem::create_directories(target_.parent_path(), ignored);
    lines_.open(draft_.empty() ? target_ : draft_, std::ios::binary | std::ios::app);
  }
  if (!(lines_ << line << std::flush)) fail({errno, std::generic_category()});
}

void TraceWriter::finish() {
  if (form_ == OutputForm::corpus) {
    const std::string file = rpz_file(encoded_);
    bytes_ = file.size();
    return write_file(target_, file);
  }
  std::error_code error;
  if (!draft_.empty()) std::filesystem::rename(draft_, target_, error);
  if (error) fail(error);
  for (const auto& [loss, sessions] : losses_) {
    note(fmt::format("In {} of the Weka traces, {}", sessions, loss));
  }
}

std::string TraceWriter::summary() const {
  return fmt::format("Wrote {} ({} bytes): {}", printable(named_.string()),
                     with_commas(static_cast<double>(bytes_)), totals_.text());
}

void TraceWriter::fail(const std::error_code& error) const {
  throw RunError{fmt::format("cannot write {}: {}", printable(named_.string()), error.message()),
                 "Name a place that is writable and has room."};
}

}  // namespace reprise
