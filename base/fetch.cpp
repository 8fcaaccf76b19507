#include "base/fetch.hpp"

#include "base/http_transfer.hpp"
#include "base/secrets.hpp"

namespace reprise {

Fetched fetch(const Fetch& request) {
  constexpr std::size_t kMaxBytes = 256'000'000;
  thread_local HttpTransfer http;
  http.begin(request.url);

  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all};
  for (const auto& line : request.access.headers) curl_slist_append(headers.get(), line.c_str());
  if (request.json_body) {
    curl_slist_append(headers.get(), "Content-Type: application/json");
    http.set(CURLOPT_POSTFIELDS, request.json_body->c_str());
  }
  if (!request.access.ca_file.empty()) http.set(CURLOPT_CAINFO, request.access.ca_file.c_str());
  if (request.access.insecure) {
    http.set(CURLOPT_SSL_VERIFYPEER, 0L);
    http.set(CURLOPT_SSL_VERIFYHOST, 0L);
  }
  http.set(CURLOPT_PROXY, "");
  http.set(CURLOPT_HTTPHEADER, headers.get());
  http.set(CURLOPT_TIMEOUT_MS, static_cast<long>(to_ms(request.timeout)));

  Fetched fetched;
  const HttpTransfer::Result result = http.perform([&](std::string_view piece) {
    if (fetched.body.size() + piece.size() > kMaxBytes) return false;
    fetched.body += piece;
    return true;
  });
  fetched.status = result.status;
  fetched.error = result.code == CURLE_WRITE_ERROR ? "the answer is larger than the limit of 256 MB"
                                                   : result.error;
  if (fetched.ok()) return fetched;
  const Secrets secrets{request.access, request.url};
  return {fetched.status, secrets.masked(fetched.body), secrets.masked(fetched.error)};
}

}  // namespace reprise
