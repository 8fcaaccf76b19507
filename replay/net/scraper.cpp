#include "replay/net/scraper.hpp"

#include <fmt/core.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "metrics/records/background.hpp"
#include "metrics/server/sample_log.hpp"

namespace reprise {
namespace {

using ScrapeClock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr Duration kScrapePeriod = 333ms;  // AIPerf's, so that gauges are sampled alike.
constexpr Duration kSearchPeriod = 10s;
constexpr Duration kScrapeTimeout = 5s;

struct MetricsUrl {
  explicit MetricsUrl(const MetricsEndpoint& endpoint) : access{endpoint.access} {
    std::string url{trimmed(endpoint.url)};
    if (url.find("://") == std::string::npos) url.insert(0, "http://");
    const std::size_t authority = url.find("://") + 3;
    const std::size_t path_at = std::min(url.find_first_of("/?#", authority), url.size());
    const std::size_t query_at = std::min(url.find_first_of("?#", path_at), url.size());
    const std::size_t host_at = std::max(url.rfind('@', path_at) + 1, authority);
    scheme = url.substr(0, authority);
    login = url.substr(authority, host_at - authority);
    host = lower_case(url.substr(host_at, path_at - host_at));
    path = url.substr(path_at, query_at - path_at);
    query = url.substr(query_at);
    while (path.ends_with('/')) path.pop_back();
  }

  std::string full() const { return scheme + login + host + path + query; }
  // The login and the query may hold secrets.
  std::string shown() const { return scheme + host + path; }

  // Equal for two spellings of one endpoint.
  std::string identity() const {
    for (const std::string_view local : {"localhost", "0.0.0.0", "[::1]"}) {
      if (host == local || host.starts_with(std::string{local} + ':')) {
        return "127.0.0.1" + host.substr(local.size()) + path;
      }
    }
    return host + path;
  }

  // Where the metrics may be, the likeliest first. TensorRT-LLM has JSON at /metrics.
  std::vector<MetricsUrl> candidates() const {
    const std::string root = path.ends_with("/metrics") ? path.substr(0, path.rfind('/'))
                                                        : path.substr(0, path.rfind("/v1"));
    std::vector<MetricsUrl> urls(3, *this);
    urls[0].path = root + "/metrics";
    urls[1].path = root + "/prometheus/metrics";
    if (path.empty() || path == root + "/v1" || path == urls[0].path) urls.pop_back();
    if (path.ends_with("/prometheus/metrics")) urls.pop_back();
    return urls;
  }

  Access access;
  std::string scheme, login, host, path, query;
};

struct Scraped {
  Time time;
  std::vector<SeriesValue> values;
  std::string error;  // Empty if there are values.
};

}  // namespace

// A thread for each URL, so that a slow endpoint does not delay the others' samples.
class ServerScraper::Worker {
 public:
  Worker(const std::vector<MetricsEndpoint>& endpoints, const Path& folder,
         ScrapeClock::time_point origin)
      : origin_{origin}, log_{folder} {
    for (const auto& endpoint : endpoints) threads_.emplace_back(&Worker::watch, this, endpoint);
    std::unique_lock lock{mutex_};
    wake_.wait_for(lock, kScrapeTimeout, [&] { return tried_.size() == endpoints.size(); });
  }

  void scrape_now() {
    const std::lock_guard lock{mutex_};
    ++requests_;
    wake_.notify_all();
  }

  void stop() {
    {
      const std::lock_guard lock{mutex_};
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
  }

 private:
  void watch(const MetricsEndpoint& endpoint) {
    become_background_thread();
    std::uint64_t served = 0;
    const std::optional<MetricsUrl> url = search(MetricsUrl{endpoint}, served);
    mark_tried();
    if (!url) return;
    bool hung = false;
    for (bool last = false; !last;) {
      last = !wait(kScrapePeriod, served);
      if (last && hung) return;
      const auto began = ScrapeClock::now();
      const Scraped scraped = scrape(*url);
      hung = ScrapeClock::now() - began >= kScrapeTimeout;
      if (scraped.error.empty()) {
        log_.add_scrape(url->shown(), scraped.time, scraped.values);
      } else {
        log_.add_failure(url->shown(), scraped.time, scraped.error);
      }
    }
  }

  // Absent if the run ended first, or if another thread has the same endpoint.
  std::optional<MetricsUrl> search(const MetricsUrl& given, std::uint64_t& served) {
    std::string error;
    do {
      error.clear();
      for (const MetricsUrl& url : given.candidates()) {
        const auto began = ScrapeClock::now();
        const Scraped scraped = scrape(url);
        if (scraped.error.empty()) {
          if (!claim(url)) return std::nullopt;
          log_.add_scrape(url.shown(), scraped.time, scraped.values);
          return url;
        }
        if (error.empty()) error = fmt::format("{} ({})", url.shown(), scraped.error);
        if (ScrapeClock::now() - began >= kScrapeTimeout) break;
      }
      mark_tried();
    } while (wait(kSearchPeriod, served));
    log_.add_note(fmt::format("No metrics at {}.", error));
    return std::nullopt;
  }

  Scraped scrape(const MetricsUrl& url) const {
    const auto began = ScrapeClock::now();
    const Fetched page =
        fetch({.url = url.full(), .access = url.access, .timeout = kScrapeTimeout});
    Scraped scraped{Time{began + (ScrapeClock::now() - began) / 2 - origin_}};
    if (!page.ok()) {
      scraped.error = page.status == 0 ? page.error : fmt::format("HTTP {}", page.status);
      return scraped;
    }
    scraped.values = parse_prometheus(page.body);
    if (scraped.values.empty()) scraped.error = "no Prometheus text";
    return scraped;
  }

  bool claim(const MetricsUrl& url) {
    std::unique_lock lock{mutex_};
    const auto [claimed, first] = claimed_queries_.emplace(url.identity(), url.query);
    const bool differs = claimed->second != url.query;
    lock.unlock();
    if (differs) {
      log_.add_note(
          fmt::format("{} is named with several queries, and read with one.", url.shown()));
    }
    return first;
  }

  void mark_tried() {
    const std::lock_guard lock{mutex_};
    tried_.insert(std::this_thread::get_id());
    wake_.notify_all();
  }

  // Ends early for a scrape_now() that this thread has not served. False once stopping.
  bool wait(Duration period, std::uint64_t& served) {
    std::unique_lock lock{mutex_};
    wake_.wait_for(lock, period, [&] { return stopping_ || served != requests_; });
    served = requests_;
    return !stopping_;
  }

  ScrapeClock::time_point origin_;
  SampleLog log_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::uint64_t requests_ = 0;
  bool stopping_ = false;
  std::map<std::string, std::string> claimed_queries_;
  std::set<std::thread::id> tried_;

  std::vector<std::thread> threads_;
};

ServerScraper::ServerScraper(const std::vector<MetricsEndpoint>& endpoints, const Path& folder,
                             ScrapeClock::time_point origin) {
  try {
    worker_ = std::make_unique<Worker>(endpoints, folder, origin);
  } catch (const RunError& error) {
    note(fmt::format("The server's metrics are not kept: {}", error.what()));
  }
}

ServerScraper::~ServerScraper() { stop(); }

void ServerScraper::scrape_now() {
  if (worker_) worker_->scrape_now();
}

void ServerScraper::stop() {
  if (worker_) worker_->stop();
}

}  // namespace reprise
