#include "pgbraid/proxy/side_connection.h"

namespace pgbraid::proxy {

SideConnection::SideConnection(std::shared_ptr<LocalPool> pool, Owner& owner)
    : owner_(owner),
      // SQL_ASCII asks for no conversion, and one that failed would end the connection.
      dedicated_(std::move(pool),
                 {{"client_encoding", "SQL_ASCII"}, {"application_name", "pgbraid"}},
                 [this](Dedicated::Outcome outcome) { on_connected(std::move(outcome)); }) {
  backend_.query(
      "SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings "
      "WHERE name OPERATOR(pg_catalog.=) ANY ('{idle_session_timeout,statement_timeout}')",
      {.receiver = session::Receiver::kNobody});
}

SideConnection::~SideConnection() {
  if (!stream_) return;
  wire::write_empty(stream_->out(), wire::front::kTerminate);
  stream_->flush();
}

void SideConnection::on_connected(Dedicated::Outcome outcome) {
  if (!outcome) return owner_.on_lost(outcome.error().message);
  stream_ = std::move(outcome->stream);
  stream_->set_handler(this);
  flush();
}

void SideConnection::query(std::string_view text) {
  backend_.query(text, {.receiver = session::Receiver::kPooler});
  flush();
}

void SideConnection::flush() {
  if (!stream_) return;
  stream_->out().append(backend_.outbox.view());
  backend_.outbox.clear();
}

void SideConnection::on_input() {
  const auto heard = backend_.hear(stream_->in(), *this);
  if (!heard || !error_.empty()) owner_.on_lost(heard ? std::string(error_) : heard.error().why);
}

void SideConnection::on_closed(std::string_view reason) { owner_.on_lost(std::string(reason)); }

void SideConnection::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  const bool asked = entry != nullptr && entry->receiver == session::Receiver::kPooler;
  if (reply.type == wire::back::kErrorResponse && asked)
    error_ = wire::read_error(reply.body()).message;
  if (reply.type == wire::back::kNotificationResponse ||
      (reply.type == wire::back::kDataRow && asked))
    owner_.on_message(reply);
}

void SideConnection::on_fate(session::Entry& entry, session::Fate /*fate*/) {
  if (entry.receiver == session::Receiver::kPooler && error_.empty()) owner_.on_answered();
}

}  // namespace pgbraid::proxy
