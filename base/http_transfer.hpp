// The set-up of libcurl that fetch() and download() share. For the source files of base/ only.
#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace reprise {

// One transfer at a time. The next one reuses the connection.
class HttpTransfer {
 public:
  struct Result {
    CURLcode code = CURLE_OK;
    int status = 0;  // 0: no complete answer, and `error` says why.
    std::string error;
  };

  // Forgets the options of the transfer before.
  void begin(const std::string& url);

  template <class T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  // Of the last transfer.
  curl_off_t info(CURLINFO which) const;

  // `take` gets the body piece by piece. If it returns false, the code is CURLE_WRITE_ERROR.
  Result perform(std::function<bool(std::string_view)> take);

 private:
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace reprise
