#include "base/http_transfer.hpp"

#include <array>

namespace reprise {
namespace {

std::size_t pass_body(char* data, std::size_t /*one*/, std::size_t size, void* take) {
  return (*static_cast<std::function<bool(std::string_view)>*>(take))({data, size}) ? size : 0;
}

}  // namespace

void HttpTransfer::begin(const std::string& url) {
  curl_easy_reset(handle_.get());
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_NOSIGNAL, 1L);
}

curl_off_t HttpTransfer::info(CURLINFO which) const {
  curl_off_t value = 0;
  curl_easy_getinfo(handle_.get(), which, &value);
  return value;
}

HttpTransfer::Result HttpTransfer::perform(std::function<bool(std::string_view)> take) {
  std::array<char, CURL_ERROR_SIZE> detail{};
  set(CURLOPT_ERRORBUFFER, detail.data());
  set(CURLOPT_WRITEFUNCTION, pass_body);
  set(CURLOPT_WRITEDATA, &take);
  const CURLcode code = curl_easy_perform(handle_.get());
  set(CURLOPT_ERRORBUFFER, nullptr);
  if (code != CURLE_OK) return {code, 0, detail[0] != 0 ? detail.data() : curl_easy_strerror(code)};
  long status = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
  return {code, static_cast<int>(status), ""};
}

}  // namespace reprise
