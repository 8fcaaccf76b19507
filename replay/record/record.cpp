#include "replay/record/record.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "base/progress.hpp"
#include "metrics/records/line_file.hpp"
#include "replay/record/recording.hpp"
#include "traces/read.hpp"

namespace reprise {
namespace {

std::uintmax_t bytes_in(const Path& file) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(file, error);
  return error ? 0 : size;
}

// A mistake must show now, and not after a day's work.
void check_record_output(const Path& output) {
  if (output == "-" || output.string().starts_with("/dev/") || !output.has_filename() ||
      std::filesystem::is_directory(output)) {
    throw InputError{{output}, "a recording is a file", "Name a new .rpz file."};
  }
  if (bytes_in(output) > 0) {
    throw InputError{{output},
                     "this file exists, and a recording cannot be made again",
                     "Name a new file. reprise compile merges several."};
  }
  const TraceWriter refuses_other_names{output, OutputForm::corpus};
}

void prepare_to_record(std::size_t connections) {
  prctl(PR_SET_DUMPABLE, 0);  // A core dump would put prompts and keys on the disk.
  std::signal(SIGPIPE, SIG_IGN);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_max / 2 < connections) {
    note(fmt::format("Warning: ulimit -n allows only about {} connections", files.rlim_max / 2));
  }
}

}  // namespace

std::string record(const RecordJob& job,
                   const std::function<void(const std::string&)>& on_listening) {
  check_record_output(job.output);
  prepare_to_record(job.proxy.max_connections);
  if (job.tokenize) job.tokenize("A tokenizer reads its file when it is first used.");

  const Path path = job.output.string() + ".journal";
  const std::uintmax_t earlier = bytes_in(path);
  IoContext io{std::chrono::steady_clock::now()};
  io.on_interrupt([&io] { io.stop(); });
  std::optional<LineFile> journal;
  {
    std::optional<Recording> recording;
    const Proxy proxy{io, job.proxy, [&recording](const HttpHead& request, Time now) {
                        return recording ? recording->tap(request, now) : nullptr;
                      }};
    LineFile& file = journal.emplace(path, earlier);
    if (earlier > 0) file.append("\n");  // Its last line may be cut.
    recording.emplace(job.tokenize, [&file](std::string_view lines) { return file.append(lines); });
    on_listening(proxy.url());
    if (earlier > 0) note(fmt::format("Adding to {}, which an earlier run left", path.string()));
    if (!proxy.on_loopback()) {
      note("Warning: other machines can use the proxy, and their keys reach it unencrypted");
    }
    note(fmt::format("Recording requests to {}. Ctrl-C writes {}.", job.proxy.upstream.root(),
                     job.output.string()));
    io.run();
  }
  end_progress();

  std::error_code ignored;
  try {
    std::string summary =
        compile({.inputs = {path}, .output = job.output, .json_summary = job.json_summary});
    std::filesystem::remove(path, ignored);
    return summary;
  } catch (const NoSessions& error) {
    std::filesystem::remove(path, ignored);
    throw RunError{"no request was recorded" + error.problem.substr(std::min(
                                                   error.problem.find('\n'), error.problem.size())),
                   "Send chat, Messages or Responses requests to the proxy's URL."};
  } catch (const RunError& error) {
    throw RunError{error.problem,
                   fmt::format("Nothing is lost: give {} to reprise compile.", path.string())};
  }
}

}  // namespace reprise
