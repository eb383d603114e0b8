#include "model.h"

#include <algorithm>

#include "pgbraid/session/messages.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec::test {

Model::Model(std::vector<std::string>& committed, const Values& startup)
    : committed_(committed), startup_(startup) {
  startup_.insert(defaults().begin(), defaults().end());
  reported_ = setting("application_name");
}

void Model::receive(std::string_view bytes) {
  input_ += bytes;
  std::string_view rest = input_;
  for (auto frame = wire::peek_frame(rest); frame.whole(); frame = wire::peek_frame(rest)) {
    rest.remove_prefix(frame.size);
    try {
      handle(frame);
    } catch (const Failure& failure) {
      report(failure);
    }
  }
  input_.erase(0, input_.size() - rest.size());
}

void Model::handle(const wire::Frame& frame) {
  if (frame.type == 'X') return;
  if (copying_) return take_copy(frame);
  if (frame.type == 'S') return ready();
  if (skipping_ || frame.type == 'd' || frame.type == 'c' || frame.type == 'f') return;
  if (frame.type == 'H') return flush();
  simple_ = frame.type == 'Q' || frame.type == 'F';
  if (frame.type == 'F') throw Failure{"42883"};
  simple_ ? take_query(read_query(frame.body()).value()) : take_extended(frame.type, frame.body());
}

void Model::take_copy(const wire::Frame& frame) {
  if (frame.type == 'S' || frame.type == 'H') return;
  if (frame.type == 'f' || frame.body() == "bad") throw Failure{"22P04", true};
  if (frame.type == 'd') return now_.writes.emplace_back(frame.body()), void();
  require(frame.type == 'c', "only COPY data is sent during COPY");
  copying_ = false;
  wire::write_command_complete(unflushed_, "COPY");
  if (simple_) ready();
}

void Model::take_query(std::string_view text) {
  if (text.starts_with(kOwnComment)) text.remove_prefix(kOwnComment.size());
  statements_.erase("");
  portals_.erase("");
  if (text == feature_trials().front().query || text == trial_of_everything()) text = {};
  if (text.empty()) wire::write_empty(unflushed_, 'I');
  std::vector<Portal> portals;
  while (!text.empty()) {
    const std::size_t end = text.starts_with("DO ") ? text.size() : text.find(';');
    check_syntax(portals.emplace_back(Portal{std::string(text.substr(0, end))}).text);
    text.remove_prefix(std::min(text.find_first_not_of("; ", end), text.size()));
  }
  for (Portal& portal : portals) {
    if (copying_) break;
    ran_ |= portals.size() > 1;
    analyse(portal.text);
    if (!column_of(portal.text).empty()) describe(portal.text);
    execute(portal, 0);
  }
  if (!copying_) ready();
}

void Model::take_extended(char type, std::string_view body) {
  wire::Reader reader(body);
  const bool of_portal = type == 'E' || ((type == 'C' || type == 'D') && reader.byte() == 'P');
  const std::string name(reader.string());
  if (type == 'C') {
    of_portal ? portals_.erase(name) : statements_.erase(name);
    wire::write_empty(unflushed_, '3');
  } else if (type == 'P') {
    if (name.empty()) statements_.erase(name);
    std::string text(reader.string());
    if (text.starts_with(kOwnComment)) text.erase(0, kOwnComment.size());
    text.erase(0, text.find_first_not_of(' '));
    text.erase(text.find_last_not_of(' ') + 1);
    check_syntax(text);
    analyse(text);
    if (!statements_.emplace(name, text).second) throw Failure{"42P05"};
    wire::write_empty(unflushed_, '1');
  } else if (type == 'B') {
    Portal portal{prepared(std::string(reader.string()))};
    analyse(portal.text);
    reader.bytes(reader.uint16() * std::size_t{2});
    for (int left = reader.uint16(); left > 0 && reader.ok(); --left)
      portal.values.emplace_back(reader.value());
    if (portal.text.ends_with("id = $1") && !portal.values.empty())
      portal.text.replace(portal.text.size() - 2, 2, portal.values[0].value_or(""));
    if (!name.empty() && portals_.contains(name)) throw Failure{"42P03"};
    portals_[name] = std::move(portal);
    wire::write_empty(unflushed_, '2');
  } else if (of_portal && !portals_.contains(name)) {
    throw Failure{"34000"};
  } else if (type == 'E') {
    // The statement may end the transaction, and the portal with it.
    Portal portal = portals_[name];
    if (block_ == Block::kAborted) analyse(portal.text);
    execute(portal, static_cast<std::size_t>(reader.int32()));
    if (portals_.contains(name)) portals_[name] = std::move(portal);
  } else {
    const std::string& text = of_portal ? portals_[name].text : prepared(name);
    // Stricter than the server, which describes a statement without rows even in an aborted block.
    if (!of_portal || (block_ == Block::kAborted && !column_of(text).empty())) analyse(text);
    if (!of_portal) wire::Writer(unflushed_, 't').int16(0);
    describe(text);
  }
}

void Model::describe(const std::string& text) {
  const std::string name = column_of(text);
  if (name.empty()) return wire::write_empty(unflushed_, 'n');
  wire::Writer writer(unflushed_, 'T');
  writer.int16(1).string(name).int32(0).int16(0).int32(25).int16(0xffff).int32(-1).int16(0);
}

void Model::execute(Portal& portal, std::size_t limit) {
  if (portal.text.empty()) return wire::write_empty(unflushed_, 'I');
  if (cancel_in > 0) {
    --cancel_in;
    if (cancel_in == 0) throw Failure{"57014"};
  }
  if (portal.tag && !portal.tag->starts_with("SELECT")) throw Failure{"55000"};
  if (!portal.tag) portal.tag = run(portal.text, portal);
  if (copying_) {
    wire::Writer(unflushed_, 'G').byte(0).int16(0);
    return flush();
  }
  for (std::size_t sent = 0; !portal.rows.empty(); ++sent) {
    if (limit > 0 && sent == limit) return wire::write_empty(unflushed_, 's');
    wire::Writer row(unflushed_, 'D');
    row.int16(portal.rows.front().size());
    for (const auto& value : portal.rows.front()) row.value(value);
    portal.rows.erase(portal.rows.begin());
  }
  wire::write_command_complete(unflushed_, *portal.tag);
}

void Model::report(const Failure& failure) {
  {
    wire::Writer error(unflushed_, 'E');
    error.string("SERROR").string("VERROR").string("C" + failure.code).string("Mfailed");
    if (failure.in_copy) error.string("WCOPY t");
    error.byte(0);
  }
  copying_ = false;
  const bool in_block = block_ != Block::kNone;
  end_transaction(false);
  if (in_block) block_ = Block::kAborted;
  skipping_ = !simple_;
  simple_ ? ready() : flush();
}

void Model::end_transaction(bool commits) {
  if (commits) {
    committed_.insert(committed_.end(), now_.writes.begin(), now_.writes.end());
    host->migrated |= now_.migrates;
    saved_ = {now_.session, {}, now_.channels, {}};
  }
  now_ = saved_;
  block_ = Block::kNone;
  ran_ = false;
  portals_.clear();
}

void Model::ready() {
  skipping_ = false;
  if (block_ == Block::kNone) end_transaction(true);
  if (const std::string name = setting("application_name"); std::exchange(reported_, name) != name)
    wire::write_parameter_status(unflushed_, "application_name", name);
  wire::Writer(unflushed_, 'Z').byte("ITE"[static_cast<int>(block_)]);
  flush();
}

void Model::flush() {
  output += unflushed_.view();
  unflushed_.clear();
}

}  // namespace pgbraid::exec::test
