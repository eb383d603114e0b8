#include "pgbraid/exec/type_gate.h"

#include "pgbraid/session/executed.h"
#include "pgbraid/sql/type_id_operands.h"

namespace pgbraid::exec {

using catalog::TypeMap;

void TypeGate::begin(RelayHost& host) {
  host_ = &host;
  backend_.type_map = &map_;
  map_ = host.type_map();
  map_is_old_ = false;
}

void TypeGate::end_request() {
  map_is_old_ = true;
  lookup_ = false;
}

void TypeGate::end() {
  host_ = nullptr;
  backend_.type_map = nullptr;
  map_ = {};
  replies_ = {};
  lookup_ = had_lookup_ = binary_results_ = holds_reply_ = false;
}

TypeGate::Status TypeGate::attempt(Attempt translate) {
  if (std::exchange(map_is_old_, false)) map_ = host_->type_map();
  TypeMap::Done done = translate();
  // A check of the shard can turn a miss there into one at home, and the reverse.
  for (int round = 0; round < 2 && !done; ++round) {
    if (host_->awaits_types(done.error())) return Status::kWait;
    map_ = host_->type_map();
    map_.home_settled = true;
    done = translate();
  }
  if (done) return Status::kDone;
  error_ = untranslatable(done.error(), map_);
  return Status::kFailed;
}

TypeGate::Status TypeGate::admit_types(std::string_view types) {
  return attempt([&]() -> TypeMap::Done {
    for (wire::Reader reader(types); !reader.rest().empty();) {
      if (const auto oid = map_.to_shard(static_cast<catalog::Oid>(reader.int32())); !oid)
        return tl::unexpected(oid.error());
    }
    return {};
  });
}

TypeGate::Status TypeGate::rewrite(std::string_view original, std::optional<std::string>& out,
                                   absl::FunctionRef<Translated()> translate) {
  return attempt([&] {
    return translate().map([&](std::string translated) {
      if (translated != original) out = std::move(translated);
    });
  });
}

TypeGate::Status TypeGate::lookup_text(std::string_view text, sql::Dialect dialect,
                                       std::optional<std::string>& out) {
  lookup_ = had_lookup_ = true;
  return rewrite(text, out, [&] { return translate_lookup_text(map_, text, dialect); });
}

TypeGate::Status TypeGate::lookup_values(const session::Statement& statement,
                                         std::string_view bound, std::optional<std::string>& out) {
  return rewrite(bound, out, [&] {
    return translate_lookup_values(map_, statement.text, statement.dialect, bound);
  });
}

// The ids in a prepared text and in the arguments of an EXECUTE reach the server as they are.
TypeGate::Status TypeGate::admit_executed(const catalog::Verdict& verdict,
                                          const session::ClientSession& client,
                                          session::Context& context) {
  for (const session::Executed& run : session::executed_statements(verdict, client, context)) {
    if (!run.verdict->looks_up_types) continue;
    lookup_ = had_lookup_ = true;
    if (run.statement) {
      const auto ids = sql::type_id_operands(run.statement->text, run.statement->dialect);
      if (ids.literals.empty() && ids.parameters.empty()) continue;
    }
    error_ = {"0A000", "the type ids of a look-up that EXECUTE runs cannot be translated",
              "Send the query itself, or connect to the shard by its name."};
    return Status::kFailed;
  }
  return Status::kDone;
}

void TypeGate::describe_ahead(std::string_view portal, const catalog::Verdict* verdict) {
  const bool looks_up = verdict != nullptr && verdict->looks_up_types;
  lookup_ |= looks_up;
  if (verdict != nullptr && !looks_up && !had_lookup_ && !binary_results_) return;
  wire::write_describe(backend_.outbox, wire::ObjectKind::kPortal, portal);
  backend_.ledger.push({session::Kind::kDescribePortal, session::Receiver::kClientOnError,
                        session::Purpose::kColumns});
}

TypeGate::Status TypeGate::take_reply(const session::Entry& entry, const wire::Frame& reply) {
  using Rows = ReplyTranslator::Rows;
  const bool ahead = entry.purpose == session::Purpose::kColumns;
  if (entry.receiver != session::Receiver::kClient && !ahead) return Status::kDone;
  Rows rows = lookup_ ? Rows::kFollowOfLookup : Rows::kFollow;
  if (!ahead && entry.kind != session::Kind::kQuery) rows = Rows::kDoNotFollow;
  const Status status = attempt([&] {
    return replies_.translate(map_, reply, rows).map([this](std::string_view message) {
      translated_ = message;
    });
  });
  holds_reply_ = status == Status::kWait;
  return status;
}

}  // namespace pgbraid::exec
