// Reads come first: each poll reads and timestamps every ready socket, and only then does one piece
// of slow work (a connect, a step of a handshake, a slice of an upload) before it polls again.
#include "replay/net/client.hpp"

#include <algorithm>
#include <cerrno>
#include <deque>
#include <list>
#include <optional>
#include <utility>

#include "replay/net/client_socket.hpp"
#include "replay/wire/headers.hpp"
#include "replay/wire/reply_reader.hpp"

namespace reprise {

struct Client::State {
  // Writing this much holds the thread for at most 0.2 ms.
  static constexpr std::size_t kSliceBytes = std::size_t{64} << 10;
  static constexpr Duration kTimerGrain = std::chrono::milliseconds{20};

  using Interest = EventLoop::Interest;
  struct Exchange;

  struct Link final : EventLoop::Watcher {
    explicit Link(State& owner) : client{&owner} {}
    void on_ready(bool readable, bool writable) override {
      client->on_ready(*this, readable, writable);
    }

    State* client;
    ClientSocket socket;
    std::size_t url = 0;
    Exchange* exchange = nullptr;  // Null while the link is idle.
    Interest interest = Interest::reads_and_writes;
  };

  struct Origin {
    Url url;
    RequestHead head;
    std::vector<SocketAddress> addresses;
    std::size_t preferred = 0;                // The address that last took a connection.
    std::vector<std::unique_ptr<Link>> idle;  // The last is the least likely to have timed out.
  };

  enum class Step : std::uint8_t { begin, connect, handshake, upload, receive };

  struct Exchange {
    explicit Exchange(Call given) : call{std::move(given)} {}

    Reply reply;
    std::optional<ReplyReader> reader;
    RequestClock clock;
    std::unique_ptr<Link> link;
    Step step = Step::begin;
    bool queued = false;  // In `chores`.
    std::size_t address = 0;
    std::size_t addresses_tried = 0;
    std::string unsent;  // The head, or what the socket did not take of a slice.
    std::size_t body_left = 0;
    Call call;
    std::list<Exchange>::iterator self;
  };

  State(EventLoop& event_loop, const Target& target)
      : loop{event_loop},
        api{*target.api},
        timeouts{target.timeouts},
        after_poll{loop, [this] { work(); }},
        timer{loop, [this] { check_deadlines(); }} {
    for (const Url& url : target.urls) {
      origins.push_back({url, RequestHead{url, api, target.access}, resolve_host(url)});
      if (url.tls && !tls) tls = make_tls_context(target.access);
    }
  }

  void send(Call call) {
    Exchange& x = active.emplace_back(std::move(call));
    x.self = std::prev(active.end());
    x.reply.start = loop.now();
    x.reader.emplace(api, x.reply);
    unstarted.push_back(&x);
    work_soon();
  }

  void on_ready(Link& link, bool readable, bool writable) {
    if (link.exchange == nullptr) return check_idle(link);
    Exchange& x = *link.exchange;
    if (x.step == Step::connect) return on_connected(x);
    if (writable || x.step == Step::handshake) queue(x);
    if (readable && x.step != Step::handshake) receive(x);
  }

  void work_soon() {
    if (!after_poll.is_set()) after_poll.set(loop.now());
  }

  void work() {
    while (!ended.empty()) {
      Exchange& x = ended.front();
      x.call.done(std::move(x.reply));
      ended.pop_front();
    }
    if (!chores.empty()) {
      Exchange& x = *chores.front();
      chores.pop_front();
      x.queued = false;
      do_chore(x);
    } else if (!unstarted.empty()) {
      // A clock starts only when no other request has work for us, so that waiting for this thread
      // shows as our own lateness and is not charged to the server.
      Exchange& x = *unstarted.front();
      unstarted.pop_front();
      x.reply.start = loop.now();
      begin(x);
    }
    if (!chores.empty() || !unstarted.empty()) work_soon();
  }

  void do_chore(Exchange& x) {
    if (x.step == Step::begin) {
      begin(x);
    } else if (x.step == Step::handshake) {
      shake_hands(x);
    } else if (x.step == Step::upload) {
      upload_slice(x);
    }
  }

  void queue(Exchange& x) {
    if (x.link) watch(*x.link, x.step == Step::handshake ? Interest::errors : Interest::reads);
    if (!std::exchange(x.queued, true)) chores.push_back(&x);
    work_soon();
  }

  void watch(Link& link, Interest interest) {
    if (std::exchange(link.interest, interest) == interest) return;
    loop.change(link.socket.descriptor(), link, interest);
  }

  void begin(Exchange& x) {
    Origin& origin = origins[x.call.url];
    const Time now = loop.now();
    x.clock.start = x.reply.start;
    x.clock.last_byte = now;
    x.body_left = x.call.body.size();
    x.unsent = origin.head.text(x.call.headers, x.body_left);
    if (x.addresses_tried > 0 || x.reply.resent || origin.idle.empty()) return connect(x, now);
    x.link = std::move(origin.idle.back());
    origin.idle.pop_back();
    x.link->exchange = &x;
    x.reply.reused_connection = true;
    start_upload(x);
  }

  void connect(Exchange& x, Time now) {
    const Origin& origin = origins[x.call.url];
    const std::size_t count = origin.addresses.size();
    if (x.addresses_tried == 0) x.clock.connecting_since = now;
    x.address = x.addresses_tried++ == 0 ? origin.preferred : (x.address + 1) % count;
    x.clock.connect_share = static_cast<double>(x.addresses_tried) / static_cast<double>(count);
    x.step = Step::connect;
    x.link = std::make_unique<Link>(*this);
    Link& link = *x.link;
    link.url = x.call.url;
    link.exchange = &x;
    Io result = link.socket.start_connect(origin.addresses[x.address]);
    if (result != Io::failed && !loop.watch(link.socket.descriptor(), link)) {
      result = link.socket.fail_to_connect(errno);
    }
    if (result == Io::failed) return try_next_address(x, link.socket.failure());
    watch_deadline(x);
  }

  void try_next_address(Exchange& x, const Failure& failure) {
    if (x.addresses_tried == origins[x.call.url].addresses.size()) return fail(x, failure);
    x.link.reset();
    x.step = Step::begin;
    queue(x);
  }

  void on_connected(Exchange& x) {
    ClientSocket& socket = x.link->socket;
    if (socket.finish_connect(timeouts.unacknowledged) == Io::failed) {
      return try_next_address(x, socket.failure());
    }
    Origin& origin = origins[x.call.url];
    origin.preferred = x.address;
    x.clock.connect_share = 1;
    x.step = origin.url.tls ? Step::handshake : Step::upload;
    if (!origin.url.tls) mark_connected(x);
    queue(x);
  }

  void shake_hands(Exchange& x) {
    const Io result = x.link->socket.handshake(tls.get(), origins[x.call.url].url.host);
    if (result == Io::failed) return fail(x, x.link->socket.failure());
    watch(*x.link, result == Io::needs_write ? Interest::reads_and_writes : Interest::reads);
    if (result != Io::done) return;
    mark_connected(x);
    start_upload(x);
  }

  void mark_connected(Exchange& x) {
    x.reply.connected = x.clock.last_byte = loop.now();
    x.clock.connecting_since.reset();
    watch_deadline(x);
  }

  void start_upload(Exchange& x) {
    x.step = Step::upload;
    watch_deadline(x);
    upload_slice(x);
  }

  void upload_slice(Exchange& x) {
    std::string_view slice = x.unsent;
    if (x.unsent.size() < kSliceBytes) {
      const std::size_t held = x.unsent.copy(buffer.data(), kSliceBytes);
      const std::size_t made = x.call.body.read(std::span{buffer}.subspan(held));
      x.body_left -= made;
      slice = {buffer.data(), held + made};
    }
    const std::size_t offered = slice.size();
    const Io result = x.link->socket.write(slice);
    x.reply.bytes_sent += static_cast<std::int64_t>(offered - slice.size());
    std::string{slice}.swap(x.unsent);  // Frees what a stream would otherwise hold for minutes.
    if (slice.size() < offered) x.clock.last_byte = loop.now();
    if (result == Io::needs_write) return watch(*x.link, Interest::reads_and_writes);
    if (result == Io::done && x.body_left > 0) return queue(x);
    // After a failed write the server's answer, such as a 413, may still be there to read.
    x.step = Step::receive;
    if (result == Io::done) x.reply.uploaded = x.clock.last_byte;
  }

  void receive(Exchange& x) {
    ClientSocket& socket = x.link->socket;
    ReplyReader& reader = *x.reader;
    do {
      std::span<char> bytes{buffer};
      const Io result = socket.read(bytes);
      if (result == Io::closed || result == Io::failed) return on_lost(x);
      if (result != Io::done) break;
      x.clock.last_byte = loop.now();
      reader.feed({bytes.data(), bytes.size()}, x.clock.last_byte);
      if (reader.done()) return end(x);
    } while (socket.has_buffered());
    if (!x.clock.concluded && (x.clock.concluded = reader.concluded())) watch_deadline(x);
  }

  void on_lost(Exchange& x) {
    const Failure& failure = x.link->socket.failure();
    if (may_resend(x.reply) && failure.type != "tcp_timeout") {
      x.reply = reply_for_resend(x.reply, loop.now());
      x.call.body.rewind();
      x.link.reset();
      x.step = Step::begin;
      return queue(x);
    }
    if (!failure.type.empty()) return fail(x, failure);
    x.reader->close(loop.now());
    end(x);
  }

  // An idle link is dropped once the server closes it or speaks out of turn.
  void check_idle(Link& link) {
    std::span<char> bytes{buffer};
    if (link.socket.read(bytes) == Io::needs_read) return;  // Only TLS had something to say.
    std::erase_if(origins[link.url].idle, [&](const auto& idle) { return idle.get() == &link; });
  }

  void fail(Exchange& x, const Failure& failure, Outcome outcome = Outcome::failed) {
    x.reader->interrupt(failure.type, failure.message, loop.now(), outcome);
    end(x);
  }

  void end(Exchange& x) {
    Origin& origin = origins[x.call.url];
    if (x.reader->reusable() && x.reply.uploaded && !x.link->socket.has_buffered()) {
      x.link->exchange = nullptr;
      origin.idle.push_back(std::move(x.link));
    }
    x.link.reset();
    x.reply.failure.message = origin.head.without_secrets(std::move(x.reply.failure.message));
    if (x.queued) chores.erase(std::ranges::find(chores, &x));
    ended.splice(ended.end(), active, x.self);
    work_soon();
  }

  // Deadlines that only move later need no call: the timer finds that out when it fires.
  void watch_deadline(const Exchange& x) { wake_by(next_deadline(timeouts, x.clock).at); }

  void wake_by(Time due) {
    if (due < timer_due) timer.set(timer_due = due);
  }

  void check_deadlines() {
    const Time now = loop.now();
    Time next = timer_due = Time::max();
    for (auto at = active.begin(); at != active.end();) {
      Exchange& x = *at++;
      if (x.step == Step::begin) continue;
      const Deadline deadline = next_deadline(timeouts, x.clock);
      if (deadline.at > now) {
        next = std::min(next, deadline.at);
      } else if (deadline.limit == Limit::connect && x.step == Step::connect) {
        try_next_address(x, timeout_failure(timeouts, deadline.limit));
      } else {
        fail(x, timeout_failure(timeouts, deadline.limit));
      }
    }
    wake_by(std::max(next, now + kTimerGrain));
  }

  void cancel_all() {
    const Failure cancelled{0, "cancelled", "ended by the client"};
    for (Exchange* x : std::exchange(chores, {})) x->queued = false;
    unstarted.clear();
    while (!active.empty()) fail(active.front(), cancelled, Outcome::cancelled);
  }

  EventLoop& loop;
  const Api& api;
  Timeouts timeouts;
  Timer after_poll;
  Timer timer;
  Time timer_due = Time::max();
  std::shared_ptr<SSL_CTX> tls;
  std::vector<Origin> origins;
  std::list<Exchange> active;
  std::list<Exchange> ended;  // Their `done` waits until every ready socket has been read.
  std::deque<Exchange*> unstarted;
  std::deque<Exchange*> chores;
  std::vector<char> buffer = std::vector<char>(kSliceBytes);  // Shared by all reads and writes.
};

Client::Client(EventLoop& loop, const Target& target)
    : state_{std::make_unique<State>(loop, target)} {}

Client::~Client() = default;

void Client::send(Call call) { state_->send(std::move(call)); }

void Client::cancel_all() { state_->cancel_all(); }

}  // namespace reprise
