#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pgbraid/io/address.h"
#include "pgbraid/net/loop.h"

namespace pgbraid::net {

struct LookupError {
  std::string text;
  bool temporary = false;  // False if the name is known not to exist.
};
using Lookup = Result<std::vector<io::Address>, LookupError>;

// getaddrinfo; it blocks. The addresses have port 0. "*" gives every family's wildcard address.
[[nodiscard]] Lookup look_up(const std::string& host);

// A cache of host names that all loops share; every method is safe on any thread.
// Concurrent requests for a name share one lookup, and one that is slow or fails for the moment
// gives the last answer.
class Resolver {
 public:
  using Resolved = io::Callback<Result<std::vector<io::Address>>>;
  using Changed = std::function<void(const std::string& host, const std::vector<io::Address>& now)>;
  struct Host {
    std::string name;
    Duration ttl{};  // Left before it is looked up again.
    std::vector<io::Address> addresses;
  };

  explicit Resolver(std::function<Lookup(const std::string&)> source = look_up);
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver();

  void set_ttl(Duration found, Duration not_found);
  // Called on a lookup thread when a name's set of addresses (with port 0) changes, and never
  // after the destructor returns. It may post to a loop, but must not call the resolver.
  void on_change(Changed changed);

  // Gives at least one address, or an error that names the host. A numeric host needs no lookup.
  [[nodiscard]] io::Pending resolve(Loop& loop, const std::string& host, std::uint16_t port,
                                    Resolved done);
  // Makes every name due for another lookup at its next use.
  void expire_all();
  [[nodiscard]] std::vector<Host> hosts() const;

 private:
  struct Cache;
  std::shared_ptr<Cache> cache_;
};

}  // namespace pgbraid::net
