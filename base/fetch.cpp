#include "base/fetch.hpp"

#include <curl/curl.h>

#include <array>
#include <memory>

namespace reprise {
namespace {

constexpr std::size_t kMaxFetchedBytes = 256'000'000;

std::size_t append_fetched(char* data, std::size_t /*one*/, std::size_t size, void* target) {
  auto& body = *static_cast<std::string*>(target);
  if (body.size() + size > kMaxFetchedBytes) return 0;
  body.append(data, size);
  return size;
}

}  // namespace

Fetched fetch(const Fetch& request) {
  thread_local const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(),
                                                                                curl_easy_cleanup};
  CURL* curl = handle.get();
  curl_easy_reset(curl);

  curl_slist* headers = curl_slist_append(nullptr, "Expect:");
  for (const auto& header : request.access.headers) curl_slist_append(headers, header.c_str());
  if (request.json_body) {
    curl_slist_append(headers, "Content-Type: application/json");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.json_body->c_str());
  }
  if (!request.access.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, request.access.ca_file.c_str());
  }
  if (request.access.insecure) {
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
  }

  Fetched result;
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(to_ms(request.timeout)));
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_fetched);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &result.body);
  if (const CURLcode code = curl_easy_perform(curl); code == CURLE_OK) {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    result.status = static_cast<int>(status);
  } else if (code == CURLE_WRITE_ERROR) {
    result.error = "the answer is larger than the limit of 256 MB";
  } else {
    result.error = detail[0] != 0 ? detail.data() : curl_easy_strerror(code);
  }
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  curl_slist_free_all(headers);
  return result;
}

}  // namespace reprise
