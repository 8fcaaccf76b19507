#include "replay/net/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "base/error.hpp"

namespace reprise {
namespace {

std::atomic<int> interrupt_bell = -1;
std::atomic<bool> interrupt_pending = false;

void note_interrupt(int /*signal*/) {
  const int error = errno;
  interrupt_pending = true;
  eventfd_write(interrupt_bell, 1);
  errno = error;
}

void handle_interrupts_with(void (*handler)(int)) {
  std::signal(SIGINT, handler);
  std::signal(SIGTERM, handler);
  // Under nohup a lost terminal is no interrupt.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) std::signal(SIGHUP, handler);
}

}  // namespace

EventLoop::EventLoop(std::chrono::steady_clock::time_point origin)
    : origin_{origin},
      epoll_{epoll_create1(EPOLL_CLOEXEC)},
      bell_{eventfd(0, EFD_CLOEXEC)},
      alarm_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)} {
  for (const int waker : {bell_, alarm_}) {
    // Edge-triggered, so they need no read.
    epoll_event event{EPOLLIN | EPOLLET, {.ptr = nullptr}};
    if (epoll_ < 0 || waker < 0 || epoll_ctl(epoll_, EPOLL_CTL_ADD, waker, &event) != 0) {
      throw RunError{"cannot start an event loop: " + std::generic_category().message(errno),
                     "Raise ulimit -n, or lower --threads."};
    }
  }
}

EventLoop::~EventLoop() {
  if (on_interrupt_) handle_interrupts_with(SIG_DFL);
  for (const int descriptor : {epoll_, bell_, alarm_}) close(descriptor);
}

void EventLoop::run() {
  while (!stopping_.exchange(false)) {
    serve_sockets();
    if (on_interrupt_ && interrupt_pending.exchange(false)) on_interrupt_();
    serve_timers();
    serve_posted();
  }
}

bool EventLoop::may_sleep() {
  const Time due = agenda_.empty() ? Time::max() : agenda_.begin()->first;
  if (due <= now()) return false;
  if (due != Time::max() && std::exchange(alarm_at_, due) != due) {
    const std::int64_t ns = (origin_ + due.time_since_epoch()).time_since_epoch().count();
    const itimerspec at{.it_value = {ns / 1'000'000'000, ns % 1'000'000'000}};
    timerfd_settime(alarm_, TFD_TIMER_ABSTIME, &at, nullptr);
  }
  const std::lock_guard lock{mutex_};
  return asleep_ = posted_.empty() && !stopping_;
}

void EventLoop::serve_sockets() {
  std::array<epoll_event, 256> ready;
  const int count = epoll_wait(epoll_, ready.data(), ready.size(), may_sleep() ? -1 : 0);
  {
    const std::lock_guard lock{mutex_};
    asleep_ = false;
  }
  for (int i = 0; i < count; ++i) {
    const std::uint32_t events = ready[i].events;
    if (auto* watcher = static_cast<Watcher*>(ready[i].data.ptr)) {
      watcher->on_ready((events & ~EPOLLOUT) != 0, (events & EPOLLOUT) != 0);
    }
  }
}

// Here and below, what a handler adds waits for the next turn, and so for the sockets.
void EventLoop::serve_timers() {
  for (const Time turn = now(); !stopping_ && !agenda_.empty() && agenda_.begin()->first <= turn;) {
    Timer& timer = *agenda_.begin()->second;
    timer.cancel();
    timer.on_due_();
  }
}

void EventLoop::serve_posted() {
  std::unique_lock lock{mutex_};
  for (std::size_t left = posted_.size(); left > 0 && !stopping_; --left) {
    const std::function<void()> work = std::move(posted_.front());
    posted_.pop_front();
    lock.unlock();
    work();
    lock.lock();
  }
}

void EventLoop::wake() {
  if (std::exchange(asleep_, false)) eventfd_write(bell_, 1);
}

void EventLoop::stop() {
  const std::lock_guard lock{mutex_};
  stopping_ = true;
  wake();
}

void EventLoop::post(std::function<void()> work) {
  const std::lock_guard lock{mutex_};
  posted_.push_back(std::move(work));
  wake();
}

void EventLoop::on_interrupt(std::function<void()> handler) {
  on_interrupt_ = std::move(handler);
  interrupt_bell = bell_;
  handle_interrupts_with(note_interrupt);
}

bool EventLoop::watch(int socket, Watcher& watcher) {
  epoll_event event{EPOLLIN | EPOLLOUT, {.ptr = &watcher}};
  return epoll_ctl(epoll_, EPOLL_CTL_ADD, socket, &event) == 0;
}

void EventLoop::change(int socket, Watcher& watcher, Interest interest) {
  epoll_event event{0, {.ptr = &watcher}};
  if (interest != Interest::errors) event.events |= EPOLLIN;
  if (interest == Interest::reads_and_writes) event.events |= EPOLLOUT;
  epoll_ctl(epoll_, EPOLL_CTL_MOD, socket, &event);
}

void Timer::set(Time due) {
  cancel();
  entry_ = loop_->agenda_.emplace(due, this);
}

void Timer::cancel() {
  if (entry_) loop_->agenda_.erase(*entry_);
  entry_.reset();
}

}  // namespace reprise
