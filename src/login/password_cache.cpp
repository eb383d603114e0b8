#include "pgbraid/login/password_cache.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "pgbraid/log/log.h"
#include "pgbraid/net/cross_thread_callback.h"
#include "pgbraid/net/offload.h"

namespace pgbraid::login {
namespace {

// A password that no login has asked for in this time is renewed no more. A steady pool logs in
// once in each server_lifetime, which by default is half of this.
constexpr Duration kUnusedPasswordLife = std::chrono::hours(2);
// A renewal that has failed is tried again after this fraction of password_command_ttl.
constexpr int kRetriesPerTtl = 20;

using PasswordReply = net::CrossThreadCallback<Result<PasswordCache::Password>>;

}  // namespace

class PasswordCache::State : public std::enable_shared_from_this<State> {
 public:
  void configure(const config::Settings& settings, std::set<std::string> commands) {
    const std::lock_guard lock(mutex_);
    timeout_ = settings.password_command_timeout;
    ttl_ = settings.password_command_ttl;
    commands_ = std::move(commands);
    changed_.notify_one();
  }

  void get(const PasswordRequest& request, std::shared_ptr<PasswordReply> reply) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[request];
    entry.last_wanted = Clock::now();
    if (is_valid(entry, entry.last_wanted)) return reply->send(Password{entry.password, true});
    std::erase_if(entry.waiting, [](const auto& other) { return other->cancelled(); });
    entry.waiting.push_back(std::move(reply));
    if (!entry.running) start_run(request, entry);
  }

  void discard(const PasswordRequest& request, const std::string& password) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(request);
    if (found != entries_.end() && found->second.password == password)
      found->second.password.clear();
  }

  [[nodiscard]] std::vector<Saved> save() {
    const std::lock_guard lock(mutex_);
    std::vector<Saved> valid;
    for (const auto& [request, entry] : entries_) {
      if (is_valid(entry, Clock::now())) valid.push_back({request, entry.password, entry.obtained});
    }
    return valid;
  }

  void restore(const Saved& saved) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[saved.request];
    if (!entry.password.empty()) return;
    entry.password = saved.text;
    entry.obtained = saved.obtained;
    entry.last_wanted = Clock::now();
    changed_.notify_one();
  }

  [[nodiscard]] std::uint64_t failures() const { return failures_; }

  // The renewer's thread spends its life here.
  void renew_until_stopped() {
    std::unique_lock lock(mutex_);
    while (!stopped_) changed_.wait_until(lock, start_due_renewals(Clock::now()));
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_one();
  }

 private:
  struct Entry {
    std::string password;  // Empty until a run succeeds.
    Time obtained;         // When the run that gave it began.
    Time last_run_ended;
    Time last_wanted;
    bool running = false;  // While it is, the entry is not erased.
    std::vector<std::shared_ptr<PasswordReply>> waiting;
  };

  // These three are called with the mutex held.

  [[nodiscard]] bool is_valid(const Entry& entry, Time now) const {
    return !entry.password.empty() && now - entry.obtained < ttl_;
  }

  // Returns when to look again.
  Time start_due_renewals(Time now) {
    std::erase_if(entries_, [&](const auto& item) {
      const auto& [request, entry] = item;
      return !entry.running && (entry.password.empty() || ttl_ == Duration::zero() ||
                                !commands_.contains(request.command) ||
                                now - entry.last_wanted > kUnusedPasswordLife);
    });
    Time next = now + kUnusedPasswordLife;
    for (auto& [request, entry] : entries_) {
      if (entry.running) continue;
      const Time due =
          std::max(entry.obtained + ttl_ / 2, entry.last_run_ended + ttl_ / kRetriesPerTtl);
      if (due <= now) {
        start_run(request, entry);
      } else {
        next = std::min(next, due);
      }
    }
    return next;
  }

  void start_run(const PasswordRequest& request, Entry& entry) {
    entry.running = true;
    net::run_on(net::WorkKind::kCommand, [self = shared_from_this(), request, timeout = timeout_] {
      const Time began = Clock::now();
      self->end_run(request, began, run_password_command(request, timeout));
    });
  }

  void end_run(const PasswordRequest& request, Time began, const Result<std::string>& outcome) {
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    Entry& entry = entries_.at(request);
    entry.running = false;
    entry.last_run_ended = Clock::now();
    if (outcome) {
      entry.password = *outcome;
      entry.obtained = began;
    } else {
      ++failures_;
      const bool covered = is_valid(entry, entry.last_run_ended);
      log::warning("{} (user {} at {} port {}){}", outcome.error(), request.user, request.host,
                   request.port, covered ? "; the last password is still in use" : "");
    }
    for (const auto& reply : std::exchange(entry.waiting, {}))
      reply->send(outcome.map([](const std::string& text) { return Password{text}; }));
    changed_.notify_one();
  }

  std::atomic<std::uint64_t> failures_{0};
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::map<PasswordRequest, Entry> entries_;
  std::set<std::string> commands_;
  Duration timeout_{};
  Duration ttl_{};
  bool stopped_ = false;
};

PasswordCache::PasswordCache() : state_(std::make_shared<State>()) {}

PasswordCache::~PasswordCache() {
  state_->stop();
  if (renewer_.joinable()) renewer_.join();
}

void PasswordCache::configure(const config::Snapshot& snapshot) {
  std::set<std::string> commands;
  for (const auto& [name, line] : snapshot.databases) commands.insert(line->password_command);
  if (snapshot.fallback) commands.insert(snapshot.fallback->password_command);
  commands.erase("");
  if (!commands.empty() && !renewer_.joinable())
    renewer_ = std::thread([this] { state_->renew_until_stopped(); });
  state_->configure(snapshot.settings, std::move(commands));
}

io::Pending PasswordCache::get(net::Loop& loop, const PasswordRequest& request,
                               io::Callback<Result<Password>> done) {
  auto reply = std::make_shared<PasswordReply>(loop, std::move(done));
  state_->get(request, reply);
  return std::make_unique<PasswordReply::Ticket>(std::move(reply));
}

void PasswordCache::discard(const PasswordRequest& request, const std::string& password) {
  state_->discard(request, password);
}

std::vector<PasswordCache::Saved> PasswordCache::save() const { return state_->save(); }

void PasswordCache::restore(const std::vector<Saved>& passwords) {
  for (const Saved& saved : passwords) state_->restore(saved);
}

std::uint64_t PasswordCache::failures() const { return state_->failures(); }

}  // namespace pgbraid::login
