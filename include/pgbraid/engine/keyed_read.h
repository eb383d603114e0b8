#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <tuple>

#include "pgbraid/base/hash.h"

namespace pgbraid::engine {

class Checkout;

// A waiting read whose result may serve other clients. Equal keys stand for equal results. It
// leaves the two containers below when it is destroyed.
struct KeyedRead {
  using Unlinks = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

  Checkout& checkout;
  Digest key;
  bool fills = false;        // Its result is to be kept in the cache.
  std::uint64_t ticket = 0;  // Of the proof that it waits for.
  boost::intrusive::set_member_hook<Unlinks> among_queued = {};
  boost::intrusive::list_member_hook<Unlinks> among_unproven = {};

  friend bool operator<(const KeyedRead& a, const KeyedRead& b) {
    return std::tie(a.key.low, a.key.high) < std::tie(b.key.low, b.key.high);
  }
};

// Those that are in one worker's queue for one pool.
using QueuedReads = boost::intrusive::multiset<
    KeyedRead,
    boost::intrusive::member_hook<KeyedRead, decltype(KeyedRead::among_queued),
                                  &KeyedRead::among_queued>,
    boost::intrusive::constant_time_size<false>>;

// Those that wait for a change feed, oldest first.
using UnprovenReads = boost::intrusive::list<
    KeyedRead,
    boost::intrusive::member_hook<KeyedRead, decltype(KeyedRead::among_unproven),
                                  &KeyedRead::among_unproven>,
    boost::intrusive::constant_time_size<false>>;

}  // namespace pgbraid::engine
