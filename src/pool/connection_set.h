#pragma once

#include "budget.h"
#include "pgbraid/base/assert.h"
#include "worker_context.h"

namespace pgbraid::pool {

// The connections that one worker has at present, listed and counted by state. Every change of
// state goes through here.
class ConnectionSet {
 public:
  using State = PooledConnection::State;
  using Connections = List<PooledConnection>;

  explicit ConnectionSet(WorkerContext& context) : context_(context) {}

  // These two have the longest idle first.
  [[nodiscard]] Connections& idle() { return idle_; }
  [[nodiscard]] Connections& evictable() { return evictable_; }
  // This includes the pins that may not be evicted.
  [[nodiscard]] Connections& active() { return active_; }
  [[nodiscard]] int in_use() const { return static_cast<int>(active_.size() + evictable_.size()); }
  [[nodiscard]] int opening() const { return opening_; }
  [[nodiscard]] int checking() const { return checking_; }
  [[nodiscard]] int pinned() const { return pinned_; }

  void open(Opening opening) {
    ++opening_;
    context_.host.open(std::move(opening));
  }

  // The connection is open already. It is left idle.
  void adopt(PooledConnection& connection, Time now) {
    ++opening_;
    connection.opening_.generation = context_.pool.adopt_connection();
    connection.opened_at_ = connection.idle_since_ = now;
    set_state(connection, State::kIdle);
  }

  void note_opened(PooledConnection& connection, Time now) {
    PGBRAID_ASSERT(connection.state_ == State::kOpening);
    context_.pool.connected(connection.opening_.generation);
    connection.opened_at_ = now;
  }

  void note_open_failed(PooledConnection& connection, OpenFailure kind, std::string error,
                        Time now) {
    PGBRAID_ASSERT(connection.state_ == State::kOpening);
    context_.pool.connect_failed(connection.opening_, kind, std::move(error), now);
    drop(connection, now);
  }

  void pin(PooledConnection& connection, bool evictable, Time now) {
    PGBRAID_ASSERT(connection.state_ == State::kActive || connection.state_ == State::kPinned);
    set_state(connection, State::kPinned, evictable);
    connection.idle_since_ = now;
  }

  // Forgets a connection, whose slot counts as closing until it is destroyed.
  void drop(PooledConnection& connection, Time now) {
    context_.pool.forget(connection.opening_.generation, connection.state_ != State::kOpening);
    set_state(connection, State::kGone);
    Budget::mark_closing(connection.opening_.slot, now);
    context_.ask_dispatch();
  }

  void set_state(PooledConnection& connection, State state, bool evictable = false) {
    const State was = connection.state_;
    PGBRAID_ASSERT(was != State::kGone);
    const auto change = [&](State of) { return int{state == of} - int{was == of}; };
    if (Connections* list = list_of(connection)) list->erase(list->iterator_to(connection));
    connection.state_ = state;
    connection.evictable_ = evictable;
    if (Connections* list = list_of(connection)) list->push_back(connection);
    opening_ += change(State::kOpening);
    checking_ += change(State::kChecking);
    if (const int pins = change(State::kPinned); pins != 0) {
      pinned_ += pins;
      context_.shared.pinned += pins;
    }
  }

 private:
  [[nodiscard]] Connections* list_of(const PooledConnection& connection) {
    if (connection.state_ == State::kIdle) return &idle_;
    if (connection.state_ != State::kActive && connection.state_ != State::kPinned) return nullptr;
    return connection.evictable_ ? &evictable_ : &active_;
  }

  WorkerContext& context_;
  Connections idle_;
  Connections active_;
  Connections evictable_;
  int opening_ = 0;
  int checking_ = 0;
  int pinned_ = 0;
};

}  // namespace pgbraid::pool
