#include "synth/download.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <memory>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

struct Transfer {
  using Clock = std::chrono::steady_clock;
  std::ofstream file;
  std::string label;
  Download result;
  Clock::time_point next_progress = Clock::now() + std::chrono::seconds{1};
};

std::size_t save_downloaded(char* data, std::size_t /*one*/, std::size_t size, void* transfer) {
  return static_cast<Transfer*>(transfer)->file.write(data, size) ? size : 0;
}

std::size_t keep_download_header(char* data, std::size_t /*one*/, std::size_t size,
                                 void* transfer) {
  const std::string_view line{data, size};
  if (const auto colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<Transfer*>(transfer)->result.headers.emplace(lower_case(line.substr(0, colon)),
                                                             trimmed(line.substr(colon + 1)));
  }
  return size;
}

int show_download(void* state, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t) {
  Transfer& transfer = *static_cast<Transfer*>(state);
  const auto now = Transfer::Clock::now();
  if (now < transfer.next_progress) return 0;
  transfer.next_progress = now + std::chrono::milliseconds{progress_on_terminal() ? 250 : 10'000};
  const auto megabytes = [](curl_off_t bytes) {
    return with_commas(static_cast<double>(bytes) / 1e6, 1);
  };
  show_progress(fmt::format("Downloading {}: {}{} MB", transfer.label, megabytes(done),
                            total > 0 ? " of " + megabytes(total) : ""));
  return 0;
}

}  // namespace

Download download(const std::string& url, const std::string& token, const Path& to,
                  const std::string& label) {
  Transfer transfer{.file = std::ofstream{to, std::ios::binary}, .label = label};
  const auto check_file = [&] {
    if (transfer.file) return;
    throw RunError{fmt::format("cannot write {}: {}", to.string(), std::strerror(errno)),
                   "Set HF_HUB_CACHE to a folder that you can write to and that has room."};
  };
  check_file();

  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(),
                                                                   curl_easy_cleanup};
  CURL* curl = handle.get();
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise/" REPRISE_VERSION);
  if (!token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 120L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, save_downloaded);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, keep_download_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_download);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl_easy_perform(curl);
  transfer.file.close();
  check_file();
  end_progress();
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (code == CURLE_OK) {
    transfer.result.status = static_cast<int>(status);
  } else {
    transfer.result.error = detail[0] != 0 ? detail.data() : curl_easy_strerror(code);
  }
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  return transfer.result;
}

}  // namespace reprise
