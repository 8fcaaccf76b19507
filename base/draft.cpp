#include "base/draft.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

namespace reprise {
namespace {

// A signal handler can take no lock. A thread has at most a folder and one file in it open.
std::array<std::atomic<const char*>, 64> open_drafts;

// With system calls only: std::filesystem allocates, which a signal handler must not.
void remove_draft(const char* path) {
  if (unlink(path) == 0) return;
  const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  alignas(dirent64) std::array<char, 4096> entries{};
  for (ssize_t size = 0; (size = getdents64(folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      unlinkat(folder, entry->d_name, 0);
      at += entry->d_reclen;
    }
  }
  close(folder);
  rmdir(path);
}

void remove_drafts_and_end(int number) {
  for (const auto& slot : open_drafts) {
    if (const char* path = slot) remove_draft(path);
  }
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  _exit(128 + number);  // A container's first process outlives its own signal.
}

// A signal that is ignored or handled elsewhere does not end the program, and is left alone.
void catch_fatal_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_DFL) continue;
    action.sa_handler = remove_drafts_and_end;
    action.sa_flags = 0;
    sigfillset(&action.sa_mask);
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

DraftGuard::DraftGuard(Path path) : path_{std::move(path)} {
  catch_fatal_signals();
  for (auto& slot : open_drafts) {
    const char* vacant = nullptr;
    if (!slot.compare_exchange_strong(vacant, path_.c_str())) continue;
    slot_ = &slot;
    return;
  }
}

DraftGuard::~DraftGuard() {
  remove_draft(path_.c_str());
  if (slot_ != nullptr) *slot_ = nullptr;
}

}  // namespace reprise
