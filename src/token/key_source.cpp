#include "pgbraid/token/key_source.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include "pgbraid/config/load.h"
#include "pgbraid/log/log.h"

namespace pgbraid::token {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLargestDocument = std::size_t{1} << 20;
constexpr long kFetchSeconds = 10;

struct Pace {
  Duration routine;
  Duration after_failure;
  Duration least;  // Between two reads, however many unknown keys tokens name.
};
constexpr Pace kFilePace{1s, 1s, 20ms};
constexpr Pace kUrlPace{60s, 5s, 1s};

bool is_https(std::string_view location) { return location.starts_with("https://"); }

std::size_t keep_body(char* bytes, std::size_t /*one*/, std::size_t size, void* context) {
  auto& body = *static_cast<std::string*>(context);
  if (body.size() + size > kLargestDocument) return 0;
  body.append(bytes, size);
  return size;
}

// Like curl_easy_perform(), but ends promptly once `stopping` is set.
CURLcode perform(CURL* transfer, const std::atomic<bool>& stopping) {
  constexpr int kPollMilliseconds = 20;
  const std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi(curl_multi_init(),
                                                                    curl_multi_cleanup);
  curl_multi_add_handle(multi.get(), transfer);
  int count = 0;
  while (!stopping && curl_multi_perform(multi.get(), &count) == CURLM_OK && count > 0)
    curl_multi_poll(multi.get(), nullptr, 0, kPollMilliseconds, nullptr);
  const CURLMsg* done = curl_multi_info_read(multi.get(), &count);
  const CURLcode outcome = done != nullptr ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(multi.get(), transfer);
  return outcome;
}

// Follows no redirect. An error leaves out the URL, which may hold a password.
Result<std::string> fetch(const std::string& url, const std::atomic<bool>& stopping) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* const curl = owner.get();
  if (curl == nullptr) return fail("libcurl could not start");
  std::string body;
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, kFetchSeconds);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "pgbraid");
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
  // OpenSSL's own variable, which libcurl would ignore.
  if (const char* authorities = secure_getenv("SSL_CERT_FILE"))
    curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
  const CURLcode outcome = perform(curl, stopping);
  if (outcome == CURLE_WRITE_ERROR) return fail("the answer is larger than 1 MB");
  if (outcome != CURLE_OK) return fail(curl_easy_strerror(outcome));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status != 200) return fail(fmt::format("the server answered with HTTP status {}", status));
  return body;
}

Result<KeySet> read_key_file(const std::string& path) {
  return config::read_required(path, config::system_sources()).and_then(read_keys);
}

}  // namespace

Result<std::shared_ptr<KeySource>> KeySource::open(const std::string& location) {
  static std::mutex mutex;
  static std::weak_ptr<KeySource> latest;
  const std::lock_guard lock(mutex);
  if (auto source = latest.lock(); source && source->location_ == location) return source;
  auto first = is_https(location) ? KeySet() : read_key_file(location);
  if (!first) return fail(first.error());
  auto source = std::make_shared<KeySource>(location, std::move(*first));
  latest = source;
  return source;
}

KeySource::KeySource(std::string location, KeySet first)
    : location_(std::move(location)),
      keys_(std::make_shared<const KeySet>(std::move(first))),
      requested_(keys_->empty()),
      thread_([this] { run(); }) {}

KeySource::~KeySource() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::shared_ptr<const KeySet> KeySource::keys() const {
  const std::lock_guard lock(mutex_);
  return keys_;
}

std::uint64_t KeySource::request_read() {
  const std::lock_guard lock(mutex_);
  requested_ = true;
  wake_.notify_one();
  return started_ + 1;
}

void KeySource::run() {
  const Pace pace = is_https(location_) ? kUrlPace : kFilePace;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    wake_.wait_for(lock, last_error_.empty() ? pace.routine : pace.after_failure,
                   [this] { return stopping_ || requested_; });
    if (stopping_) return;
    requested_ = false;
    ++started_;
    lock.unlock();
    take(is_https(location_) ? fetch(location_, stopping_).and_then(read_keys)
                             : read_key_file(location_));
    ++finished_;
    lock.lock();
    wake_.wait_for(lock, pace.least, [this] { return stopping_.load(); });
  }
}

void KeySource::take(Result<KeySet> read) {
  if (!read) {
    if (std::exchange(last_error_, read.error()) != read.error() && !stopping_)
      log::warning("auth_jwt_keys could not be read, so its last keys stay: {}", read.error());
    return;
  }
  last_error_.clear();
  if (*read == *keys()) return;
  log::info("auth_jwt_keys now has {} key{}", read->size(), read->size() == 1 ? "" : "s");
  const std::lock_guard lock(mutex_);
  keys_ = std::make_shared<const KeySet>(std::move(*read));
}

}  // namespace pgbraid::token
