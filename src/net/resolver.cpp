#include "pgbraid/net/resolver.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <map>

#include "pgbraid/io/timer.h"
#include "pgbraid/net/cross_thread_callback.h"
#include "pgbraid/net/offload.h"

namespace pgbraid::net {
namespace {

using Addresses = std::vector<io::Address>;
using Answer = CrossThreadCallback<Result<Addresses>>;

// How long a request waits for a slow lookup before it takes the previous answer.
constexpr auto kSlowLookupWait = std::chrono::seconds(1);
constexpr auto kLookupRetry = std::chrono::milliseconds(250);

struct Resolving final : Answer::Ticket {
  using Answer::Ticket::Ticket;
  std::optional<io::Timer> patience;
};

}  // namespace

Lookup look_up(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_PASSIVE;
  addrinfo* first = nullptr;
  if (const int status = getaddrinfo(host == "*" ? nullptr : host.c_str(), "0", &hints, &first)) {
    return tl::unexpected(
        LookupError{fmt::format("could not resolve \"{}\": {}", host, gai_strerror(status)),
                    status != EAI_NONAME && status != EAI_NODATA});
  }
  Addresses found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const io::Address address = io::Address::from_native(entry->ai_addr, entry->ai_addrlen);
    if (std::find(found.begin(), found.end(), address) == found.end()) found.push_back(address);
  }
  freeaddrinfo(first);
  return found;
}

// Shared with lookups, which may outlive the resolver.
struct Resolver::Cache {
  struct Asker {
    std::shared_ptr<Answer> answer;
    std::uint16_t port = 0;

    void tell(Result<Addresses> found) const {
      if (found) {
        for (io::Address& address : *found) address = address.with_port(port);
      }
      answer->send(std::move(found));
    }
  };

  struct KnownName {
    Result<Addresses> latest = fail("");
    Addresses last_good;
    Time expires;
    std::optional<Time> asked;  // Set while a lookup runs.
    std::vector<Asker> askers;
  };

  void refresh(const std::string& host) {
    Lookup found = source(host);
    const std::lock_guard lock(mutex);
    KnownName& name = names[host];
    Duration ttl = found_ttl;
    if (found) {
      const bool same = std::is_permutation(found->begin(), found->end(), name.last_good.begin(),
                                            name.last_good.end());
      if (!same && !name.last_good.empty() && changed) changed(host, *found);
      name.latest = name.last_good = std::move(*found);
    } else {
      ttl = found.error().temporary ? std::min<Duration>(kLookupRetry, ttl) : not_found_ttl;
      if (!found.error().temporary || !name.latest) name.latest = fail(found.error().text);
    }
    name.expires = Clock::now() + ttl;
    name.asked.reset();
    for (const Asker& asker : std::exchange(name.askers, {})) asker.tell(name.latest);
  }

  std::function<Lookup(const std::string&)> source;
  std::mutex mutex;  // Guards all below.
  std::map<std::string, KnownName> names;
  Duration found_ttl = std::chrono::seconds(15);
  Duration not_found_ttl = std::chrono::seconds(15);
  Changed changed;
};

Resolver::Resolver(std::function<Lookup(const std::string&)> source)
    : cache_(std::make_shared<Cache>()) {
  cache_->source = std::move(source);
}

Resolver::~Resolver() { on_change(nullptr); }

void Resolver::set_ttl(Duration found, Duration not_found) {
  const std::lock_guard lock(cache_->mutex);
  cache_->found_ttl = found;
  cache_->not_found_ttl = not_found;
}

void Resolver::on_change(Changed changed) {
  const std::lock_guard lock(cache_->mutex);
  cache_->changed = std::move(changed);
}

io::Pending Resolver::resolve(Loop& loop, const std::string& host, std::uint16_t port,
                              Resolved done) {
  const Cache::Asker asker{std::make_shared<Answer>(loop, std::move(done)), port};
  auto request = std::make_unique<Resolving>(asker.answer);
  if (const auto numeric = io::Address::parse(host, port)) {
    asker.tell(Addresses{*numeric});
    return request;
  }

  const Time now = Clock::now();
  const std::lock_guard lock(cache_->mutex);
  Cache::KnownName& name = cache_->names[host];
  if (now < name.expires) {
    asker.tell(name.latest);
    return request;
  }
  if (!name.asked) {
    name.asked = now;
    run_on(WorkKind::kDns, [cache = cache_, host] { cache->refresh(host); });
  }
  name.askers.push_back(asker);
  if (name.latest) {
    request->patience.emplace(loop, [asker, previous = name.latest] { asker.tell(previous); });
    request->patience->start(name.asked.value_or(now) + kSlowLookupWait - now);
  }
  return request;
}

void Resolver::expire_all() {
  const std::lock_guard lock(cache_->mutex);
  for (auto& [host, name] : cache_->names) name.expires = {};
}

std::vector<Resolver::Host> Resolver::hosts() const {
  const Time now = Clock::now();
  const std::lock_guard lock(cache_->mutex);
  std::vector<Host> all;
  all.reserve(cache_->names.size());
  for (const auto& [host, name] : cache_->names) {
    all.push_back({host, std::max(name.expires, now) - now, name.latest.value_or(Addresses())});
  }
  return all;
}

}  // namespace pgbraid::net
