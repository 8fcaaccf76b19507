#include <cstdio>
#include <exception>
#include <string>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "tools/cli/flags.hpp"

int main(int argc, char** argv) {
  using namespace reprise;
  try {
    const int status = run_command_line(argc, argv);
    if (std::fflush(stdout) != 0) {
      throw RunError{"cannot write to standard output", "Check that its disk has room."};
    }
    return status;
  } catch (const InputError& error) {
    note(std::string{"reprise: "} + error.what());
    return 2;
  } catch (const std::exception& error) {
    note(std::string{"reprise: "} + error.what());
    return 1;
  }
}
