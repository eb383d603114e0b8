#include "pgbraid/exec/reply_filter.h"

#include "pgbraid/session/statement_names.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {

void ReplyFilter::retract() {
  if (!request_.lone_read || std::exchange(request_.muted, true)) return;
  wire::write_error(host_->output(), wire::Severity::kError, session::changed_result_type());
}

void ReplyFilter::reject(const wire::Error& error) {
  request_.rejected = request_.failed = true;
  if (!std::exchange(request_.muted, true))
    wire::write_error(host_->output(), wire::Severity::kError, error);
}

void ReplyFilter::pass_error(const session::Entry& entry, const wire::Frame& reply, bool copies,
                             session::Reuse& reuse) {
  request_.failed = true;
  if (request_.muted) return;
  if (entry.purpose == session::Purpose::kRefusal) {
    wire::write_error(host_->output(), wire::Severity::kError, refusal_);
  } else if (const auto check = session::failed_check(reply.body())) {
    wire::write_error(
        host_->output(), wire::Severity::kError,
        check == session::Check::kTenant ? tenant_failure_ : session::changed_parameter_types());
  } else if (request_.timed_out && wire::read_error(reply.body()).code == "57014") {
    wire::write_error(host_->output(), wire::Severity::kError, session::statement_timed_out());
  } else if (entry.kind == session::Kind::kBind && entry.statement && copies) {
    const std::string body = session::with_client_name(reply.body(), entry.statement->name);
    if (body != reply.body() && wire::read_error(body).code == "26000")
      reuse.require_close("something has deallocated the pooler's statements unseen");
    wire::Writer(host_->output(), reply.type).bytes(body);
  } else {
    host_->send(reply.bytes);
  }
}

}  // namespace pgbraid::exec
