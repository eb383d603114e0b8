// Plays a Scenario and compares the replies.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "harness/crowd.h"
#include "harness/pooler.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

// Before version 14, PostgreSQL sends a ParameterStatus at each assignment, whether or not the
// value changes or lasts. This rewrites one connection's replies to show, ahead of each
// ReadyForQuery, only how the values that the client knows differ from those at the one before.
class NetStatuses {
 public:
  Reply operator()(Reply reply) {
    if (Postgres::shared().major_version() >= 14) return reply;
    Reply net;
    for (Message& message : reply.messages) {
      if (message.type == 'S') {
        latest_[message.body.substr(0, message.body.find('\0'))] = message.body;
        continue;
      }
      if (message.type == 'Z') add_changes(net);
      net.messages.push_back(std::move(message));
    }
    return net;
  }

 private:
  void add_changes(Reply& net) {
    for (const auto& [name, body] : latest_) {
      if (std::exchange(shown_[name], body) != body) net.messages.push_back({'S', body});
    }
  }

  Parameters latest_;  // The bodies of messages, by their parameter's name.
  Parameters shown_;
};

// PostgreSQL sends ParameterStatus in no fixed order.
void settle_statuses(Reply& reply) {
  auto& all = reply.messages;
  for (auto from = all.begin(); from != all.end();) {
    const auto ready = std::find_if(from, all.end(), [](auto& one) { return one.type == 'Z'; });
    std::sort(std::stable_partition(from, ready, [](auto& one) { return one.type != 'S'; }), ready,
              [](auto& left, auto& right) { return left.body < right.body; });
    from = ready == all.end() ? ready : ready + 1;
  }
}

std::string comparable(const Step& step, const Reply& reply) {
  std::string text;
  if (step.likeness == Step::Likeness::kNone) return text;
  for (const auto& message : reply.messages) {
    const bool reworded = message.type == 'E' && step.likeness == Step::Likeness::kButForWording;
    text += (reworded ? "E " + Reply{{message}}.code() : message.text()) + "\n";
  }
  return text;
}

void check_expectations(const Step& step, const Reply& reply) {
  const auto text = reply.text();
  if (step.code) require_equal(text + "has the SQLSTATE", reply.code(), *step.code);
  if (step.types) require_equal(text + "has the types", reply.types(), *step.types);
  if (step.rows) require_equal("rows", reply.rows(), *step.rows);
  if (!contains(text, step.part)) throw std::runtime_error(text + "lacks " + step.part);
}

// One client of a script, in one playing of it.
class Player {
 public:
  // Whether it is entitled to keep a backend now.
  [[nodiscard]] bool holding() const { return client_ && (pinned_ || !idle_); }

  Reply play(const Step& step, int port) {
    if (step.kind == Step::Kind::kLeave) return leave();
    if (step.kind == Step::Kind::kLogin) {
      leave();
      client_ = Client::unstarted(port);
      return net_statuses_(client_->start(step.login));
    }
    if (!client_) net_statuses_(client_.emplace(port).greeting());
    if (step.kind == Step::Kind::kHear) return hear(step.text);
    pinned_ = step.pinned.value_or(pinned_);
    Reply reply;
    if (step.kind == Step::Kind::kRepeat) {
      await("the rows", [&] { return (reply = client_->exchange(step.text)).rows() == step.rows; });
    } else {
      client_->send(step.text);
      reply = client_->read_until(step.last_type, step.last_count);
    }
    reply = net_statuses_(std::move(reply));
    if (reply.closed()) leave();
    idle_ = reply.closed() || (reply.types().ends_with('Z') && reply.status() == 'I');
    std::erase_if(reply.messages, [this](const Message& one) { return set_aside(one); });
    return reply;
  }

  Reply leave() {
    hear("");
    if (client_) client_->send(msg::frame(wire::front::kTerminate));
    *this = {};
    return {};
  }

 private:
  // Another client's notification can arrive at any time, so it is no part of a reply.
  bool set_aside(const Message& message) {
    if (message.type != 'A' || message.body.starts_with(client_->key().substr(0, 4))) return false;
    inbox_.push_back(message.text());
    return true;
  }

  Reply hear(const std::string& wanted) {
    if (inbox_.empty() && !wanted.empty()) inbox_.push_back(client_->read().text());
    require_equal("heard", inbox_.empty() ? "A " : inbox_.front(), "A " + wanted);
    if (!inbox_.empty()) inbox_.pop_front();
    return {};
  }

  std::optional<Client> client_;
  NetStatuses net_statuses_;
  std::deque<std::string> inbox_;
  bool idle_ = true;
  bool pinned_ = false;
};

struct Transcript {
  Strings replies;
  int backends_needed = 1;
};

// Called ahead of each step with the number of clients that may be holding a backend.
using Interference = std::function<void(int holders)>;

// Throws at the first reply that the script, or `oracle` if given, does not allow.
Transcript play_script(const Scenario& scenario, std::string_view how, int port,
                       const Transcript* oracle, const Interference& interfere) {
  Transcript transcript;
  std::array<Player, Scenario::kClients> players;
  for (const auto& step : scenario.steps) {
    auto& player = players.at(step.client);
    const auto holders = static_cast<int>(
        std::count_if(players.begin(), players.end(), [](auto& one) { return one.holding(); }));
    if (step.kind != Step::Kind::kOutside && !player.holding()) {
      transcript.backends_needed = std::max(transcript.backends_needed, holders + 1);
    }
    const auto index = transcript.replies.size();
    try {
      interfere(holders);
      Reply reply;
      if (step.kind == Step::Kind::kOutside) {
        Postgres::shared().sql(step.text);
      } else {
        reply = player.play(step, port);
      }
      settle_statuses(reply);
      const auto& text = transcript.replies.emplace_back(comparable(step, reply));
      if (oracle != nullptr) require_equal("the reply", text, oracle->replies[index]);
      check_expectations(step, reply);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("{}, at step {} ({}:{}), client {:c} sending {}\n{}",
                                           how, index, step.origin.file_name(), step.origin.line(),
                                           static_cast<char>('a' + step.client),
                                           Message{'>', step.text}.text(), error.what()));
    }
  }
  for (auto& player : players) player.leave();
  return transcript;
}

// Two clients that take turns to hold a backend: one takes the backend that the last step has
// freed, and only then does the other free the one that it held.
class Swapper {
 public:
  Swapper(const Pooler& pooler, const Login& login)
      : holder_(hold_backend(pooler, login)), other_(pooler.connect(login)) {}

  void swap() {
    other_.sql("BEGIN; SELECT 1");
    holder_.sql("COMMIT");
    std::swap(holder_, other_);
  }

 private:
  Client holder_;
  Client other_;
};

// A client that leaves as much behind as it can, and checks that it finds nothing of others'.
class Noise {
 public:
  Noise(const Pooler& pooler, const Login& login) : client_(pooler.connect(login)) {
    client_.sql(
        "SET maintenance_work_mem = '13MB'; SET search_path = noise; SET DateStyle = German;"
        "SET TimeZone = 'Pacific/Chatham'; SET app.noise = 'loud'");
    first_ = look();
  }

  void make() { require_equal("the noisy client found", look(), first_); }

 private:
  std::string look() {
    return client_
        .exchange(
            msg::close("s") + msg::parse("s", "SELECT 'noise'") + msg::run("s") +
            msg::extended(
                "SELECT current_user, session_user, (SELECT count(*) FROM pg_listening_channels()),"
                " (SELECT count(*) FROM pg_cursor() WHERE is_holdable), (SELECT count(*) FROM "
                "pg_lock_status() WHERE locktype = 'advisory' AND pid = pg_backend_pid()), "
                "to_regclass('pg_temp.tmp'), array(SELECT coalesce(current_setting(name, true), '')"
                " FROM unnest($1::text[]) name)",
                {"{work_mem,maintenance_work_mem,search_path,DateStyle,TimeZone,client_encoding,"
                 "statement_timeout,lock_timeout,default_transaction_read_only,enable_seqscan,"
                 "default_transaction_isolation,application_name,app.tenant,app.noise}"}) +
            msg::sync())
        .rows();
  }

  Client client_;
  std::string first_;
};

}  // namespace

void Scenario::compare() const {
  auto& server = Postgres::shared();
  server.setup(setup);
  const auto direct = play_script(*this, "directly", server.port(), nullptr, [](int) {});

  if (!environment("PGBRAID_TEST_DIRECT").empty()) {
    server.wipe();
    server.setup(setup);
    play_script(*this, "directly again", server.port(), &direct, [](int) {});
    return;
  }

  // The interfering clients must share the pool of the script's first.
  const Login login{steps.front().login.user};
  const auto prepare = [&](int pool_size) {
    server.wipe();
    server.setup(setup);
    auto options = pool_of(pool_size, settings);
    options.database = database;
    return options;
  };
  {
    Pooler pooler(prepare(direct.backends_needed + 2));
    {
      Swapper swapper(pooler, login);
      play_script(*this, "with a change of backend", pooler.port(), &direct,
                  [&](int) { swapper.swap(); });
    }
    pooler.expect_settled();
  }
  Pooler pooler(prepare(direct.backends_needed));
  Noise noise(pooler, login);
  play_script(*this, "in the smallest pool", pooler.port(), &direct, [&](int holders) {
    if (holders < direct.backends_needed) noise.make();
  });
  noise.make();
  pooler.expect_settled();
}

}  // namespace pgbraid::test
