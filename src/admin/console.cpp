#include "pgbraid/admin/console.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "pgbraid/admin/console_protocol.h"
#include "pgbraid/admin/text.h"
#include "pgbraid/base/hash.h"
#include "pgbraid/base/text.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/engine/connection.h"
#include "pgbraid/log/log.h"

namespace pgbraid::admin {

// Invariant: while a command is under way, or much output is unwritten, no input is handled. So a
// connection holds one reply at a time, and the stream stops reading at its input limit.
class Console::Connection final : public io::StreamHandler {
 public:
  Connection(Console& console, std::unique_ptr<net::Stream> stream, runtime::ConsoleLogin login)
      : console_(console),
        stream_(std::move(stream)),
        login_(std::move(login)),
        protocol_(login_, stream_->out()) {
    stream_->set_input_limit(2 * ConsoleProtocol::kMaxMessage);
    stream_->set_handler(this);
  }

  [[nodiscard]] const runtime::ConsoleLogin& login() const { return login_; }
  [[nodiscard]] stats::ConnectionRow row() const;
  void cancel();
  [[nodiscard]] bool operating() const {
    return under_way_ && protocol_.command().kind == ConsoleCommand::Kind::kOperate;
  }
  [[nodiscard]] bool at_rest() const { return !under_way_ && protocol_.ready(); }
  [[nodiscard]] ReleasedConsoles::value_type release();
  void handle_input();

 private:
  void on_input() override { handle_input(); }
  void on_drained() override { handle_input(); }
  void on_closed(std::string_view reason) override { close(reason); }

  void start(const ConsoleCommand& command);
  void report(const ConsoleReport& report);
  void operate(const ConsoleCommand& command);
  bool kill_console_client(const std::string& id_text);
  void send_notice(const std::string& text);
  void finish(ConsoleProtocol::Reply reply);
  // This may be called only once. The object lasts until the end of the turn.
  void close(std::string_view reason);

  // Wraps a callback for the command under way, after which input is handled again.
  template <typename Value, typename Convert>
  auto then(const Convert& convert) {
    under_way_ = make_callback_guard();
    return on_loop(console_.loop_, under_way_, [this, convert](Value&& value) {
      finish(convert(std::move(value)));
      handle_input();
    });
  }

  Console& console_;
  std::unique_ptr<net::Stream> stream_;  // Null once closed.
  runtime::ConsoleLogin login_;
  ConsoleProtocol protocol_;
  Time connect_time_ = Clock::now();
  Time request_time_ = connect_time_;
  CallbackGuard under_way_;
  runtime::Control::Ticket ticket_;
};

namespace {

ConsoleProtocol::Reply reply_from(const Result<>& result) {
  if (!result) return refuse(result.error());
  return Table{};
}

}  // namespace

void Console::Connection::handle_input() {
  while (stream_ && !under_way_ && stream_->pending_output() < net::Stream::kDrainMark) {
    if (console_.held_ && protocol_.ready()) return;
    std::string_view in = stream_->in().view();
    const ConsoleProtocol::Step step = protocol_.step(in, stream_->out());
    stream_->in().consume(stream_->in().size() - in.size());
    stream_->resume_input();
    if (step == ConsoleProtocol::Step::kNeedMore) return;
    request_time_ = console_.loop_.now();
    if (step == ConsoleProtocol::Step::kLeave) close("client close request");
    if (step == ConsoleProtocol::Step::kClose) close("protocol error");
    if (step == ConsoleProtocol::Step::kRun) start(protocol_.command());
  }
}

void Console::Connection::start(const ConsoleCommand& command) {
  if (command.kind == ConsoleCommand::Kind::kReport) {
    report(*command.report);
    return;
  }
  if (command.kind == ConsoleCommand::Kind::kExplain) {
    const auto explanation = console_.control_.explain(command.name, command.value);
    return finish(explanation ? ConsoleProtocol::Reply(explanation_table(*explanation))
                              : refuse(explanation.error()));
  }
  // A setting's value may be a secret, and the tag holds it.
  const bool is_set = command.kind == ConsoleCommand::Kind::kSet;

  log::info("{}{}{} command issued by {}", is_set ? "SET" : command.tag,
            runtime::targets_tenant(command.operation) ? " TENANT" : "",
            command.name.empty() ? "" : " '" + command.name + "'", login_.user);
  const ProcessHooks& process = console_.process_;
  if (is_set) {
    const Result<std::string> done = process.set(command.name, command.value);
    if (done && !done->empty()) send_notice(*done);
    finish(done ? ConsoleProtocol::Reply() : refuse("SET failed", done.error()));
  } else if (command.kind == ConsoleCommand::Kind::kReload) {
    const Result<> done = process.reload();
    finish(done ? ConsoleProtocol::Reply()
                : tl::unexpected(wire::Error{
                      "F0000", "RELOAD failed, see logs for additional details", done.error()}));
  } else if (command.kind == ConsoleCommand::Kind::kUpgrade) {
    process.upgrade(then<Result<std::string>>([this](const Result<std::string>& done) {
      if (done) send_notice(*done);
      return done ? ConsoleProtocol::Reply() : refuse("UPGRADE failed: " + printable(done.error()));
    }));
  } else if (command.kind == ConsoleCommand::Kind::kOperate) {
    operate(command);
  } else if (const Shutdown how = command.shutdown; how == Shutdown::kNow) {
    under_way_ = make_callback_guard();  // The only reply is that the process ends.
    process.shutdown(how);
  } else {
    finish({});
    stream_->flush();
    process.shutdown(how);
  }
}

void Console::Connection::report(const ConsoleReport& report) {
  console_.collector_.observe(
      report.detail, then<stats::Snapshot>([this, &report](stats::Snapshot snapshot) {
        ReportInput input{std::move(snapshot)};
        if (report.reads_settings)
          input.settings = config::show_config(console_.control_.config()->settings);
        return report.render(input);
      }));
}

void Console::Connection::operate(const ConsoleCommand& command) {
  if (command.operation == runtime::Operation::kKillClient && kill_console_client(command.name)) {
    if (stream_) finish({});
    return;
  }
  const auto answer = [this](const Result<>& result) {
    for (const std::string& notice : ticket_ ? *ticket_ : runtime::Control::Notices{})
      send_notice(notice);
    return reply_from(result);
  };
  ticket_ = console_.control_.perform(command.operation, command.name, then<Result<>>(answer));
}

bool Console::Connection::kill_console_client(const std::string& id_text) {
  const auto found = console_.connections_.find(parse_integer<std::uint64_t>(id_text).value_or(0));
  if (found == console_.connections_.end()) return false;
  Connection& victim = *found->second;
  const wire::Error error = refuse("admin forced disconnect").value();
  wire::write_error(victim.stream_->out(), wire::Severity::kFatal, error);
  victim.close(error.message);
  return true;
}

void Console::Connection::send_notice(const std::string& text) {
  wire::write_error(stream_->out(), wire::Severity::kNotice, {"00000", printable(text)});
}

void Console::Connection::finish(ConsoleProtocol::Reply reply) {
  under_way_.reset();
  ticket_.reset();
  const Duration took = console_.loop_.now() - request_time_;
  console_.counters_.record_query(took);
  console_.counters_.record_transaction(took);
  protocol_.finish(std::move(reply), stream_->out());
}

void Console::Connection::cancel() {
  using runtime::Operation;
  if (!operating()) return;
  const ConsoleCommand& command = protocol_.command();
  const bool pauses = command.operation == Operation::kPause ||
                      command.operation == Operation::kPauseTenant ||
                      command.operation == Operation::kSuspend;
  if (!pauses && command.operation != Operation::kWaitClose) return;

  wire::Error error = {"57014", "canceling statement due to user request"};
  if (pauses && command.name.empty()) {
    log::info("{} cancelled by {}, resuming", command.tag, login_.user);
    const auto answer = [error](const Result<>&) { return tl::unexpected(error); };
    ticket_ = console_.control_.perform(Operation::kResume, "", then<Result<>>(answer));
    return;
  }
  if (pauses) error.hint = "The pause holds until RESUME.";
  finish(tl::unexpected(error));
  handle_input();
}

void Console::Connection::close(std::string_view reason) {
  if (console_.control_.config()->settings.log_disconnections) {
    log::info(
        "{} closing because: {} (age={}s)",
        engine::log_name('C', login_.id, stream_.get(), config::kConsoleDatabase, login_.user),
        reason, (Clock::now() - connect_time_) / std::chrono::seconds(1));
  }
  under_way_.reset();
  ticket_.reset();
  login_.slot.reset();
  console_.loop_.close_after_flush(std::move(stream_));
  console_.loop_.destroy_later(std::move(console_.connections_.extract(login_.id).mapped()));
}

ReleasedConsoles::value_type Console::Connection::release() {
  stream_->set_handler(nullptr);
  login_.slot.reset();
  login_.resumed = protocol_.state();
  return {std::move(stream_), std::move(login_)};
}

stats::ConnectionRow Console::Connection::row() const {
  const io::Address local = stream_->local();
  const auto credentials = stream_->socket().peer_credentials();
  return {.id = login_.id,
          .user = login_.user,
          .database = std::string(config::kConsoleDatabase),
          .state = under_way_ ? "active" : "idle",
          .addr = stream_->peer().host(),
          .port = stream_->peer().port(),
          .local_addr = local.host(),
          .local_port = local.port(),
          .fd = stream_->socket().fd(),
          .connect_time = connect_time_,
          .request_time = request_time_,
          .remote_pid = credentials ? credentials->pid : 0,
          .tls = stream_->tls_description(),
          .application_name = login_.application_name,
          .input_bytes = stream_->in().size(),
          .output_bytes = stream_->pending_output()};
}

Console::Console(net::Loop& loop, runtime::Control& control, StatsCollector& collector,
                 ProcessHooks process)
    : loop_(loop), control_(control), collector_(collector), process_(std::move(process)) {}

Console::~Console() = default;

void Console::adopt(std::unique_ptr<net::Stream> detached, runtime::ConsoleLogin login) {
  detached->attach(loop_);
  counters_.add(stats::Count::kClientLogins);
  const std::uint64_t id = login.id;
  connections_[id] = std::make_unique<Connection>(*this, std::move(detached), std::move(login));
}

void Console::cancel(std::string_view key) {
  const Digest wanted = digest(key);  // Comparing digests keeps the timing from revealing a key.
  const auto found = std::find_if(connections_.begin(), connections_.end(), [&](auto& entry) {
    return digest(entry.second->login().cancel_key) == wanted;
  });
  if (found != connections_.end()) found->second->cancel();
}

bool Console::operation_under_way() const {
  return std::ranges::any_of(connections_,
                             [](const auto& slot) { return slot.second->operating(); });
}

void Console::hold(bool held) {
  held_ = held;
  // A connection that closes takes only itself out.
  for (auto next = connections_.begin(); !held && next != connections_.end();)
    (next++)->second->handle_input();
}

ReleasedConsoles Console::release() {
  ReleasedConsoles released;
  std::erase_if(connections_, [&released](const auto& slot) {
    if (!slot.second->at_rest()) return false;
    released.push_back(slot.second->release());
    return true;
  });
  return released;
}

void Console::add_rows(stats::Snapshot& snapshot, stats::Detail detail) const {
  const auto config = control_.config();
  const std::string name(config::kConsoleDatabase);
  const auto clients = static_cast<int>(size());
  snapshot.databases.push_back({.name = name,
                                .port = config->settings.listen_port,
                                .dbname = name,
                                .force_user = name,
                                .pool_mode = "statement",
                                .pool_size = 2,
                                .server_lifetime = config->settings.server_lifetime,
                                .current_client_connections = clients,
                                .counters = counters_});
  snapshot.pools.push_back(
      {.database = name, .user = name, .pool_mode = "statement", .cl_active = clients});
  const auto user_row = [&users = snapshot.users](const std::string& user) -> stats::UserRow& {
    const auto found = std::find_if(users.begin(), users.end(),
                                    [&user](const auto& row) { return row.name == user; });
    return found != users.end() ? *found : users.emplace_back(stats::UserRow{user, -1, -1});
  };
  user_row(name);
  for (const auto& [id, connection] : connections_) {
    // The proxy has already counted those to which it gave a slot.
    const runtime::ConsoleLogin& login = connection->login();
    if (!login.slot) ++user_row(login.user).current_client_connections;
  }
  if (!detail.clients && !detail.client_groups) return;
  for (const auto& [id, connection] : connections_) {
    const stats::ConnectionRow row = connection->row();
    if (detail.clients) snapshot.clients.push_back(row);
    if (detail.client_groups)
      snapshot.client_groups.push_back({name, row.user, row.application_name, row.state});
  }
}

}  // namespace pgbraid::admin
