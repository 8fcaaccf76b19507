// An outside clock for LLM load generators. It answers streaming chat requests on loopback at a
// fixed pace, one write per token, and logs when each byte really moved. It shares no code with
// what it judges. It does not tokenize: usage.prompt_tokens is the body size divided by four.
//
//   g++ -O2 -std=c++20 referee.cpp -o referee
//   referee PORT TTFT_MS ITL_MS LOG.jsonl [BODIES_DIR]
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <queue>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace {

using Nanos = long long;  // On the monotonic clock.
constexpr Nanos kSecond = 1'000'000'000;

Nanos now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec t{};
  clock_gettime(clock, &t);
  return t.tv_sec * kSecond + t.tv_nsec;
}

// When the first unread byte reached the socket, so that our own lateness is not the client's
// error.
Nanos arrival(int fd) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  if (recvmsg(fd, &message, MSG_PEEK) <= 0 || message.msg_controllen == 0) return now();
  timespec stamp{};
  std::memcpy(&stamp, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof stamp);
  return now() - now(CLOCK_REALTIME) + stamp.tv_sec * kSecond + stamp.tv_nsec;
}

struct Exchange {
  std::string request_id, session;
  std::size_t head_bytes = 0, body_bytes = 0;
  long number = 0, wanted = 0, sent = 0;
  Nanos first_byte = 0, last_byte = 0, first_token = 0, last_token = 0;
};

struct Connection {
  std::uint64_t id = 0;
  int fd = -1;
  std::string in, out;
  Exchange exchange;
};

struct DueToken {
  Nanos at;
  std::uint64_t connection;
  bool operator>(const DueToken& other) const { return at > other.at; }
};

std::string header(std::string_view head, const std::string& name) {
  std::string lower{head};
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::size_t at = lower.find("\r\n" + name + ":");
  if (at == std::string::npos) return "";
  at = head.find_first_not_of(' ', at + name.size() + 3);
  return std::string{head.substr(at, head.find('\r', at) - at)};
}

long wanted_tokens(const std::string& request) {
  for (const std::string_view key : {"\"max_completion_tokens\":", "\"max_tokens\":"}) {
    const void* at = memmem(request.data(), request.size(), key.data(), key.size());
    if (at != nullptr) return std::max(1L, std::atol(static_cast<const char*>(at) + key.size()));
  }
  return 16;
}

void append_event(std::string& out, const std::string& data) {
  std::array<char, 20> size{};
  std::snprintf(size.data(), size.size(), "%zx\r\n", data.size() + 8);
  out.append(size.data()).append("data: ").append(data).append("\n\n\r\n");
}

class Referee {
 public:
  Referee(int listener, Nanos ttft, Nanos itl, std::FILE* log, const char* bodies_dir)
      : listener_{listener}, ttft_{ttft}, itl_{itl}, log_{log}, bodies_dir_{bodies_dir} {
    watch(EPOLL_CTL_ADD, listener_, kListener, EPOLLIN);
    watch(EPOLL_CTL_ADD, timer_, kTimer, EPOLLIN);
  }

  [[noreturn]] void run() {
    for (std::array<epoll_event, 64> events{};;) {
      send_due_tokens();
      const int count = epoll_wait(poller_, events.data(), events.size(), -1);
      for (int i = 0; i < count; ++i) serve(events[i].data.u64, events[i].events);
    }
  }

 private:
  static constexpr std::uint64_t kListener = 0, kTimer = 1;

  void watch(int operation, int fd, std::uint64_t id, std::uint32_t events) const {
    epoll_event event{events, {.u64 = id}};
    epoll_ctl(poller_, operation, fd, &event);
  }

  void serve(std::uint64_t id, std::uint32_t events) {
    if (id == kListener) return accept_all();
    const auto found = connections_.find(id);
    if (found == connections_.end()) return;
    Connection& c = found->second;
    if ((events & EPOLLOUT) != 0) {
      watch(EPOLL_CTL_MOD, c.fd, id, EPOLLIN);
      flush(c);
    }
    if ((events & ~EPOLLOUT) != 0) receive(c);
  }

  void accept_all() {
    for (int fd = 0; (fd = accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK)) >= 0; ++next_id_) {
      connections_[next_id_].id = next_id_;
      connections_[next_id_].fd = fd;
      watch(EPOLL_CTL_ADD, fd, next_id_, EPOLLIN);
    }
  }

  void receive(Connection& c) {
    const Nanos first_byte = c.in.empty() ? arrival(c.fd) : 0;
    const ssize_t size = recv(c.fd, buffer_.data(), buffer_.size(), 0);
    if (size < 0 && errno == EAGAIN) return;
    Exchange& x = c.exchange;
    if (size <= 0) {
      if (x.sent > 0) log(x);  // The tokens of a reply that the client cut off were work too.
      close(c.fd);
      connections_.erase(connections_.find(c.id));
      return;
    }
    if (c.in.empty()) x.first_byte = first_byte;
    c.in.append(buffer_.data(), size);
    if (x.head_bytes == 0) {
      const std::size_t end = c.in.find("\r\n\r\n");
      if (end == std::string::npos) return;
      x.head_bytes = end + 4;
      const std::string_view head{c.in.data(), x.head_bytes};
      x.body_bytes = std::atol(header(head, "content-length").c_str());
      x.request_id = header(head, "x-request-id");
      x.session = header(head, "x-correlation-id");
      c.in.reserve(x.head_bytes + x.body_bytes);
    }
    if (c.in.size() >= x.head_bytes + x.body_bytes) answer(c);
  }

  void answer(Connection& c) {
    Exchange& x = c.exchange;
    if (c.in.starts_with("POST /v1/chat/completions")) {
      x.last_byte = now();
      x.number = requests_++;
      x.wanted = wanted_tokens(c.in);
      if (bodies_dir_ != nullptr) {
        std::ofstream{std::string{bodies_dir_} + "/" + std::to_string(x.number) + ".http"} << c.in;
      }
      c.out += "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n";
      c.out += "Transfer-Encoding: chunked\r\n\r\n";
      due_.push({x.last_byte + ttft_, c.id});
    } else {
      const std::string models = R"({"object":"list","data":[{"id":"referee","object":"model"}]})";
      const bool known = c.in.starts_with("GET /v1/models") || c.in.starts_with("GET /health");
      c.out += known ? "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: " +
                           std::to_string(models.size()) + "\r\n\r\n" + models
                     : "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";
      x = {};
    }
    c.in.clear();
    flush(c);
  }

  // At most 256 at a time, so that requests are still read when it falls behind.
  void send_due_tokens() {
    for (int turn = 0; turn < 256 && !due_.empty() && due_.top().at <= now(); ++turn) {
      const DueToken due = due_.top();
      due_.pop();
      const auto found = connections_.find(due.connection);
      if (found != connections_.end()) send_token(found->second, due.at);
    }
    itimerspec wake{};
    if (!due_.empty()) wake.it_value = {due_.top().at / kSecond, due_.top().at % kSecond};
    timerfd_settime(timer_, TFD_TIMER_ABSTIME, &wake, nullptr);
  }

  void send_token(Connection& c, Nanos due) {
    static const std::string open =
        R"({"id":"chatcmpl-0123456789abcdef0123456789abcdef","object":"chat.completion.chunk",)"
        R"("created":1790000000,"model":"referee","choices":[)";
    static const std::string token =
        open + R"({"index":0,"delta":{"content":" the"},"logprobs":null,"finish_reason":)";
    static const std::string middle = token + "null}]}";
    static const std::string last = token + R"("length"}]})";
    Exchange& x = c.exchange;
    const bool done = ++x.sent == x.wanted;
    append_event(c.out, done ? last : middle);
    if (done) {
      const auto prompt = static_cast<long>(x.body_bytes / 4);
      append_event(c.out, open + R"(],"usage":{"prompt_tokens":)" + std::to_string(prompt) +
                              R"(,"completion_tokens":)" + std::to_string(x.sent) +
                              R"(,"total_tokens":)" + std::to_string(prompt + x.sent) + "}}");
      append_event(c.out, "[DONE]");
      c.out += "0\r\n\r\n";
    }
    x.last_token = now();
    if (x.sent == 1) x.first_token = x.last_token;
    flush(c);
    if (!done) return due_.push({due + itl_, c.id});
    log(x);
    x = {};
  }

  void flush(Connection& c) const {
    const ssize_t size = send(c.fd, c.out.data(), c.out.size(), MSG_NOSIGNAL);
    if (size > 0) c.out.erase(0, size);
    if (!c.out.empty()) watch(EPOLL_CTL_MOD, c.fd, c.id, EPOLLIN | EPOLLOUT);
  }

  void log(const Exchange& x) const {
    std::fprintf(log_,
                 R"({"number":%ld,"request_id":"%s","session":"%s","body_bytes":%zu,"tokens":%ld,)"
                 R"("first_byte_ns":%lld,"last_byte_ns":%lld,"first_token_ns":%lld,)"
                 "\"last_token_ns\":%lld}\n",
                 x.number, x.request_id.c_str(), x.session.c_str(), x.body_bytes, x.sent,
                 x.first_byte, x.last_byte, x.first_token, x.last_token);
    std::fflush(log_);
  }

  int listener_;
  Nanos ttft_;
  Nanos itl_;
  std::FILE* log_;
  const char* bodies_dir_;
  int poller_ = epoll_create1(0);
  int timer_ = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
  std::uint64_t next_id_ = kTimer + 1;
  long requests_ = 0;
  std::unordered_map<std::uint64_t, Connection> connections_;
  std::priority_queue<DueToken, std::vector<DueToken>, std::greater<>> due_;
  std::vector<char> buffer_ = std::vector<char>(1 << 17);
};

// Negative on failure.
int listen_on_loopback(int port) {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  const bool bound = bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  return bound && listen(fd, 65535) == 0 ? fd : -1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fputs("usage: referee PORT TTFT_MS ITL_MS LOG.jsonl [BODIES_DIR]\n", stderr);
    return 2;
  }
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  std::FILE* log = std::fopen(argv[4], "w");
  const int listener = log != nullptr ? listen_on_loopback(std::atoi(argv[1])) : -1;
  if (listener < 0) {
    std::perror(log != nullptr ? "referee: cannot listen" : argv[4]);
    return 1;
  }
  const auto nanos = [](const char* ms) { return static_cast<Nanos>(std::atof(ms) * 1e6); };
  Referee{listener, nanos(argv[2]), nanos(argv[3]), log, argv[5]}.run();
}
