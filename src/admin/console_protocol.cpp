#include "pgbraid/admin/console_protocol.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "pgbraid/admin/text.h"
#include "pgbraid/admin/version.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::admin {
namespace {

namespace front = wire::front;
namespace back = wire::back;
using Step = ConsoleProtocol::Step;

// The rows of a command that needs no snapshot, and the columns of any command.
Table local_table(const ConsoleCommand& command) {
  if (command.kind == ConsoleCommand::Kind::kReport) return command.report->render({});
  if (command.kind == ConsoleCommand::Kind::kExplain) return explanation_table({});
  Table table;
  if (command.kind == ConsoleCommand::Kind::kShowParameter) {
    table.list(std::array{command.value},
               [&](const std::string& value) { table.text(command.name, value); });
  }
  return table;
}

Step hang_up(Buffer& out, std::string why) {
  wire::write_error(out, wire::Severity::kFatal, refuse(std::move(why)).value());
  return Step::kClose;
}

Step malformed(Buffer& out) { return hang_up(out, "invalid message format"); }

tl::unexpected<wire::Error> no_such(wire::ObjectKind target, const std::string& name) {
  const bool statement = target == wire::ObjectKind::kStatement;
  return tl::unexpected(
      wire::Error{statement ? "26000" : "34000",
                  fmt::format(R"({} "{}" does not exist)",
                              statement ? "prepared statement" : "portal", printable(name))});
}

// Whether `name` may be added. The unnamed one is replaced, and is outside the limit.
template <typename Map>
Result<void, wire::Error> check_room(const Map& map, const std::string& name, std::size_t limit,
                                     std::string_view what) {
  if (name.empty()) return {};
  if (map.contains(name)) return refuse(fmt::format("{} name is already in use", what));
  if (map.size() - map.count("") < limit) return {};
  return refuse(fmt::format("a console connection may hold at most {} {}s", limit, what));
}

void write_help(Buffer& out) {
  wire::Writer notice(out, back::kNoticeResponse);
  notice.string("SNOTICE").string("C00000").string("MConsole usage");
  notice.byte('D').string(usage()).byte('\0');
}

}  // namespace

tl::unexpected<wire::Error> refuse(std::string message, std::string hint) {
  return tl::unexpected(wire::Error{"08P01", std::move(message), std::move(hint)});
}

ConsoleProtocol::ConsoleProtocol(const runtime::ConsoleLogin& login, Buffer& out)
    : rights_(login.rights) {
  if (login.resumed) {
    in_transaction_ = login.resumed->in_transaction;
    for (const auto& [name, text] : login.resumed->statements) {
      if (auto command = parse_command(text)) (statements_[name] = *std::move(command)).text = text;
    }
    return;
  }
  wire::Writer(out, back::kAuthentication).int32(0);
  const std::pair<std::string_view, std::string_view> parameters[] = {
      {"server_version", kServerVersion},
      {"client_encoding", "UTF8"},
      {"server_encoding", "UTF8"},
      {"DateStyle", "ISO"},
      {"TimeZone", "GMT"},
      {"standard_conforming_strings", "on"},
      {"integer_datetimes", "on"},
      {"is_superuser", "on"},
      {"application_name", login.application_name}};
  for (const auto& [name, value] : parameters) {
    wire::write_parameter_status(out, name, printable(value));
  }
  wire::Writer(out, back::kBackendKeyData).bytes(login.cancel_key);
  send_ready(out);
}

Step ConsoleProtocol::step(std::string_view& in, Buffer& out) {
  const wire::Frame frame = wire::peek_frame(in);
  if (frame.state == wire::Frame::State::kBadLength) return malformed(out);
  if (frame.size > kMaxMessage) {
    return hang_up(out, fmt::format("a console message may be at most {} bytes", kMaxMessage));
  }
  if (!frame.whole()) return Step::kNeedMore;
  in.remove_prefix(frame.size);
  ready_ = false;

  if (frame.type == front::kTerminate) return Step::kLeave;
  if (mode_ == Mode::kSkipping && frame.type != front::kSync) return Step::kHandled;
  mode_ = frame.type == front::kQuery ? Mode::kSimple : Mode::kExtended;
  wire::Reader body(frame.body());
  const Outcome outcome = dispatch(frame.type, body, out);
  if (!outcome) send_error(outcome.error(), out);
  return outcome.value_or(Step::kHandled);
}

ConsoleProtocol::Outcome ConsoleProtocol::dispatch(char type, wire::Reader& body, Buffer& out) {
  switch (type) {
    case front::kQuery:
      return on_query(body, out);
    case front::kParse:
      return on_parse(body, out);
    case front::kBind:
      return on_bind(body, out);
    case front::kDescribe:
      return on_describe(body, out);
    case front::kExecute:
      return on_execute(body, out);
    case front::kClose:
      return on_close(body, out);
    case front::kSync:
      send_ready(out);
      return Step::kHandled;
    case front::kFlush:  // Replies are never held back.
      return Step::kHandled;
    default:
      return hang_up(out, fmt::format("unsupported message type {} for the console",
                                      static_cast<int>(static_cast<unsigned char>(type))));
  }
}

ConsoleProtocol::Outcome ConsoleProtocol::on_query(wire::Reader& body, Buffer& out) {
  const std::string_view text = body.string();
  if (!body.finished()) return malformed(out);
  statements_.erase("");
  auto command = parse_command(text);
  if (!command) return refuse(command.error());
  row_limit_ = 0;
  return run(portals_[""] = Portal{*std::move(command)}, out);
}

ConsoleProtocol::Outcome ConsoleProtocol::on_parse(wire::Reader& body, Buffer& out) {
  const std::string name(body.string());
  const std::string_view text = body.string();
  const std::size_t parameters = body.uint16();
  body.bytes(4 * parameters);
  if (!body.finished()) return malformed(out);
  if (name.empty()) statements_.erase(name);
  if (parameters > 0) return refuse("console commands take no parameters");
  auto command = parse_command(text);
  if (!command) return refuse(command.error());
  return check_room(statements_, name, kMaxStatements, "prepared statement").map([&] {
    command->text = text;
    statements_[name] = *std::move(command);
    wire::write_empty(out, back::kParseComplete);
    return Step::kHandled;
  });
}

ConsoleProtocol::Outcome ConsoleProtocol::on_bind(wire::Reader& body, Buffer& out) {
  const std::string name(body.string());
  const std::string statement_name(body.string());
  body.bytes(2 * std::size_t{body.uint16()});
  if (body.uint16() > 0) return refuse("console commands take no parameters");
  Formats formats;
  for (std::size_t left = body.uint16(); left > 0 && body.ok(); --left) {
    const std::uint16_t format = body.uint16();
    if (format > 1) return refuse(fmt::format("unsupported format code: {}", format));
    formats.push_back(format == 1);
  }
  if (!body.finished()) return malformed(out);

  const auto statement = statements_.find(statement_name);
  if (statement == statements_.end()) return no_such(wire::ObjectKind::kStatement, statement_name);
  const std::size_t columns = local_table(statement->second).columns().size();
  if (formats.size() > 1 && formats.size() != columns) {
    return refuse(fmt::format("bind message has {} result formats but query has {} columns",
                              formats.size(), columns));
  }
  return check_room(portals_, name, kMaxPortals, "portal").map([&] {
    portals_[name] = Portal{statement->second, std::move(formats)};
    wire::write_empty(out, back::kBindComplete);
    return Step::kHandled;
  });
}

ConsoleProtocol::Outcome ConsoleProtocol::on_describe(wire::Reader& body, Buffer& out) {
  const auto target = static_cast<wire::ObjectKind>(body.byte());
  const std::string name(body.string());
  if (!body.finished()) return malformed(out);
  Table table;
  Formats formats;
  if (target == wire::ObjectKind::kStatement) {
    const auto statement = statements_.find(name);
    if (statement == statements_.end()) return no_such(target, name);
    wire::Writer(out, back::kParameterDescription).int16(0);
    table = local_table(statement->second);
  } else if (target == wire::ObjectKind::kPortal) {
    const auto portal = portals_.find(name);
    if (portal == portals_.end()) return no_such(target, name);
    table = local_table(portal->second.command);
    formats = portal->second.formats;
  } else {
    return malformed(out);
  }
  if (table.columns().empty()) {
    wire::write_empty(out, back::kNoData);
  } else {
    write_heading(out, table.columns(), formats);
  }
  return Step::kHandled;
}

ConsoleProtocol::Outcome ConsoleProtocol::on_execute(wire::Reader& body, Buffer& out) {
  const std::string name(body.string());
  row_limit_ = static_cast<std::size_t>(std::max(body.int32(), 0));
  if (!body.finished()) return malformed(out);
  const auto portal = portals_.find(name);
  if (portal == portals_.end()) return no_such(wire::ObjectKind::kPortal, name);
  if (!portal->second.ran) return run(portal->second, out);
  send_rows(portal->second, out);
  return Step::kHandled;
}

ConsoleProtocol::Outcome ConsoleProtocol::on_close(wire::Reader& body, Buffer& out) {
  const auto target = static_cast<wire::ObjectKind>(body.byte());
  const std::string name(body.string());
  if (body.finished() && target == wire::ObjectKind::kStatement) {
    statements_.erase(name);
  } else if (body.finished() && target == wire::ObjectKind::kPortal) {
    portals_.erase(name);
  } else {
    return malformed(out);
  }
  wire::write_empty(out, back::kCloseComplete);
  return Step::kHandled;
}

ConsoleProtocol::Outcome ConsoleProtocol::run(Portal& portal, Buffer& out) {
  const ConsoleCommand& command = portal.command;
  if (command.admin_only && rights_ != engine::Rights::kAdmin) return refuse("admin access needed");
  running_ = &portal;
  switch (command.kind) {
    case ConsoleCommand::Kind::kEmpty:
    case ConsoleCommand::Kind::kShowParameter:
      break;
    case ConsoleCommand::Kind::kHelp:
      write_help(out);
      break;
    case ConsoleCommand::Kind::kIgnoredSet:
      wire::write_error(out, wire::Severity::kNotice, {"00000", "SET ignored"});
      break;
    case ConsoleCommand::Kind::kBegin:
    case ConsoleCommand::Kind::kEnd:
      in_transaction_ = command.kind == ConsoleCommand::Kind::kBegin;
      break;
    case ConsoleCommand::Kind::kDeallocate:
      absl::erase_if(statements_, [&](const auto& entry) {
        return command.name.empty() ? !entry.first.empty() : entry.first == command.name;
      });
      break;
    default:
      return Step::kRun;
  }
  finish(local_table(command), out);
  return Step::kHandled;
}

void ConsoleProtocol::finish(Reply reply, Buffer& out) {
  Portal& portal = *std::exchange(running_, nullptr);
  if (!reply) {
    send_error(reply.error(), out);
    return;
  }
  portal.ran = true;
  portal.table = *std::move(reply);
  if (mode_ == Mode::kSimple && !portal.table.columns().empty()) {
    write_heading(out, portal.table.columns(), portal.formats);
  }
  send_rows(portal, out);
  if (mode_ == Mode::kSimple) send_ready(out);
}

void ConsoleProtocol::send_rows(Portal& portal, Buffer& out) const {
  for (std::size_t sent = 0; portal.next_row < portal.table.rows(); ++sent) {
    if (row_limit_ > 0 && sent == row_limit_) {
      wire::write_empty(out, back::kPortalSuspended);
      return;
    }
    portal.table.write_row(out, portal.next_row++, portal.formats);
  }
  portal.table = {};
  if (portal.command.kind == ConsoleCommand::Kind::kEmpty) {
    wire::write_empty(out, back::kEmptyQueryResponse);
  } else {
    wire::write_command_complete(out, portal.command.tag);
  }
}

void ConsoleProtocol::send_error(const wire::Error& error, Buffer& out) {
  wire::write_error(out, wire::Severity::kError, error);
  if (mode_ == Mode::kSimple) {
    send_ready(out);
  } else {
    mode_ = Mode::kSkipping;
  }
}

runtime::ConsoleState ConsoleProtocol::state() const {
  runtime::ConsoleState state{in_transaction_, {}};
  for (const auto& [name, command] : statements_) state.statements[name] = command.text;
  return state;
}

void ConsoleProtocol::send_ready(Buffer& out) {
  ready_ = true;
  if (!in_transaction_) portals_.clear();
  wire::write_ready(out, in_transaction_ ? wire::Status::kInTransaction : wire::Status::kIdle);
}

}  // namespace pgbraid::admin
