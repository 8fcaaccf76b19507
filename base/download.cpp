#include "base/download.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "base/http_transfer.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

struct DownloadProgress {
  using Clock = std::chrono::steady_clock;
  std::string label;
  Clock::time_point next = Clock::now() + std::chrono::seconds{1};
};

std::size_t keep_download_header(char* data, std::size_t /*one*/, std::size_t size, void* answer) {
  const std::string_view line{data, size};
  if (const auto colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<Download*>(answer)->headers.emplace(lower_case(line.substr(0, colon)),
                                                    trimmed(line.substr(colon + 1)));
  }
  return size;
}

int show_download(void* state, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t) {
  DownloadProgress& progress = *static_cast<DownloadProgress*>(state);
  const auto now = DownloadProgress::Clock::now();
  if (now < progress.next) return 0;
  progress.next = now + std::chrono::milliseconds{progress_on_terminal() ? 250 : 10'000};
  const auto megabytes = [](curl_off_t bytes) {
    return with_commas(static_cast<double>(bytes) / 1e6, 1);
  };
  show_progress(fmt::format("Downloading {}: {}{} MB", progress.label, megabytes(done),
                            total > 0 ? " of " + megabytes(total) : ""));
  return 0;
}

Download download_once(const std::string& url, const std::string& token, const Path& to,
                       const std::string& label) {
  std::ofstream file{to, std::ios::binary};
  const auto check_file = [&] {
    if (file) return;
    throw RunError{fmt::format("cannot write {}: {}", to.string(), std::strerror(errno)),
                   "Set HF_HUB_CACHE to a folder that you can write to and that has room."};
  };
  check_file();

  Download answer;
  DownloadProgress progress{label};
  HttpTransfer http;
  http.begin(url);
  http.set(CURLOPT_FOLLOWLOCATION, 1L);
  http.set(CURLOPT_MAXREDIRS, 10L);
  http.set(CURLOPT_USERAGENT, "reprise/" REPRISE_VERSION);
  if (!token.empty()) {
    http.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    http.set(CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  http.set(CURLOPT_CONNECTTIMEOUT, 10L);
  http.set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  http.set(CURLOPT_LOW_SPEED_TIME, 120L);
  http.set(CURLOPT_HEADERFUNCTION, keep_download_header);
  http.set(CURLOPT_HEADERDATA, &answer);
  http.set(CURLOPT_XFERINFOFUNCTION, show_download);
  http.set(CURLOPT_XFERINFODATA, &progress);
  http.set(CURLOPT_NOPROGRESS, 0L);

  const HttpTransfer::Result result =
      http.perform([&](std::string_view piece) { return (file << piece).good(); });
  file.close();
  check_file();
  end_progress();
  answer.status = result.status;
  answer.error = result.error;
  // A machine without a network is told so at once.
  answer.broke_off = result.code != CURLE_OK && result.code != CURLE_TOO_MANY_REDIRECTS &&
                     http.info(CURLINFO_PRETRANSFER_TIME_T) > 0;
  if (answer.headers.contains("retry-after")) {
    answer.retry_after =
        std::chrono::seconds{std::max<curl_off_t>(0, http.info(CURLINFO_RETRY_AFTER))};
  }
  return answer;
}

}  // namespace

std::string Download::outcome() const {
  return status == 0 ? printable(error) : fmt::format("HTTP {}", status);
}

std::optional<std::chrono::seconds> Backoff::wait_after(const Download& last) {
  constexpr int kMostRetries = 5;
  constexpr std::chrono::seconds kMostWaiting{300};
  const bool transient =
      last.broke_off || last.status == 408 || last.status == 429 || last.status / 100 == 5;
  const auto wait = last.retry_after.value_or(std::chrono::seconds{std::min(8, 1 << retries_)});
  if (!transient || retries_ == kMostRetries || wait > kMostWaiting - waited_) return std::nullopt;
  ++retries_;
  waited_ += wait;
  return wait;
}

Download download(const std::string& url, const std::string& token, const Path& to,
                  const std::string& label) {
  for (Backoff backoff;;) {
    Download answer = download_once(url, token, to, label);
    const auto wait = backoff.wait_after(answer);
    if (!wait) return answer;
    note(fmt::format("Downloading {}: {}. Trying again in {} s", label, answer.outcome(),
                     wait->count()));
    std::this_thread::sleep_for(*wait);
  }
}

}  // namespace reprise
