#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <new>
#include <string>
#include <system_error>

#include "base/error.hpp"
#include "base/inputs.hpp"
#include "base/progress.hpp"
#include "tools/cli/flags.hpp"
#include "tools/cli/output.hpp"

namespace reprise {
namespace {

// Or the first file that we open would take the number of a closed stream, and get its output.
// A folder takes its place, to which a write still fails, through /dev/stdout too.
void occupy_closed_streams() {
  int spare = 0;
  while (spare >= 0 && spare <= STDERR_FILENO) spare = open("/", O_RDONLY);
  if (spare >= 0) close(spare);
}

int run_to_the_end(int argc, char** argv) try {
  const int status = run_command_line(argc, argv);
  flush_output();
  return status;
} catch (const std::system_error&) {
  flush_output();  // It has better words for a failure of fmt::print.
  throw;
} catch (const std::bad_alloc&) {
  throw RunError{"out of memory",
                 "Ask for fewer lanes, requests or traces, or raise the limit (ulimit -v)."};
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) {
  using namespace reprise;
  occupy_closed_streams();
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, as a full disk does.
  try {
    return run_to_the_end(argc, argv);
  } catch (const InputError& error) {
    note(std::string{"reprise: "} + as_named(error.what()));
    return 2;
  } catch (const std::exception& error) {
    note(std::string{"reprise: "} + as_named(error.what()));
    return 1;
  }
}
