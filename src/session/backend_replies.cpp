// The half of Backend that matches the server's replies to the ledger.

#include <fmt/format.h>

#include "pgbraid/session/backend.h"

namespace pgbraid::session {
namespace {

// Messages other than rows are held whole; the server builds none over this size.
constexpr std::size_t kLargestReply = std::size_t{1} << 30;

tl::unexpected<Breakdown> broken(std::string why) {
  return tl::unexpected<Breakdown>({std::move(why)});
}

bool streams(const Entry& entry) {
  return entry.receiver == Receiver::kClient &&
         (entry.kind == Kind::kExecute || entry.kind == Kind::kQuery);
}

bool is_status(std::string_view body) {
  return body.size() == 1 && (body[0] == 'I' || body[0] == 'T' || body[0] == 'E');
}

}  // namespace

Result<void, Breakdown> Backend::hear(Buffer& in, Audience& audience) {
  std::string_view rest = in.view();
  Result<void, Breakdown> outcome;
  while (outcome && !rest.empty()) {
    if (!ledger.empty() && streams(ledger.head())) {
      if (const std::size_t size = take_rows(rest); size > 0) {
        audience.on_rows(ledger.head(), rest.substr(0, size));
        rest.remove_prefix(size);
      }
    }
    const wire::Frame reply = wire::peek_frame(rest);
    if (reply.state == wire::Frame::State::kBadLength || reply.size > kLargestReply) {
      outcome = broken("the server sent a message with an invalid length");
    } else if (reply.whole()) {
      rest.remove_prefix(reply.size);
      outcome = take_reply(reply, audience);
    } else {
      break;
    }
  }
  in.consume(in.size() - rest.size());
  return outcome;
}

// How many bytes at the front are rows. Only their headers are looked at.
std::size_t Backend::take_rows(std::string_view bytes) {
  std::size_t end = row_left_;
  while (end + wire::kHeaderSize <= bytes.size() &&
         (bytes[end] == wire::back::kDataRow || bytes[end] == wire::back::kCopyData)) {
    const std::int32_t length = wire::read_int32(&bytes[end + 1]);
    if (length < 4) break;
    end += static_cast<std::size_t>(length) + 1;
  }
  const std::size_t taken = std::min(end, bytes.size());
  row_left_ = end - taken;
  return taken;
}

Result<void, Breakdown> Backend::take_reply(const wire::Frame& reply, Audience& audience) {
  using namespace wire::back;
  if (reply.type == kParameterStatus) {
    wire::Reader reader(reply.body());
    const auto name = reader.string();
    const auto value = reader.string();
    if (!reader.finished()) return broken("the server sent a malformed ParameterStatus");
    report.set(name, value);
    return {};
  }
  if (reply.type == kNoticeResponse || reply.type == kNotificationResponse) {
    audience.on_reply(ledger.empty() ? nullptr : &ledger.head(), reply);
    return {};
  }
  if (reply.type == kErrorResponse && (ledger.empty() || wire::is_fatal(reply.body()))) {
    return tl::unexpected<Breakdown>(
        {wire::read_error(reply.body()).message, std::string(reply.bytes)});
  }

  const Ledger::Match match = ledger.match(reply.type);
  if (match == Ledger::Match::kMismatch) {
    return broken(fmt::format("the server sent an unexpected message of type {}",
                              static_cast<unsigned char>(reply.type)));
  }
  if (match == Ledger::Match::kPart) {
    if (reply.type == kParameterDescription) parameter_description_ = reply.body();
    audience.on_reply(&ledger.head(), reply);
    return {};
  }
  if (reply.type == kReadyForQuery) {
    if (!is_status(reply.body())) return broken("the server sent a malformed ReadyForQuery");
    status = static_cast<wire::Status>(reply.body()[0]);
  }
  conclude(reply, match == Ledger::Match::kError, audience);
  return {};
}

void Backend::conclude(const wire::Frame& reply, bool failed, Audience& audience) {
  Entry entry = ledger.pop();
  audience.on_reply(&entry, reply);
  Fate fate = Fate::kSucceeded;
  if (failed) {
    fate = Fate::kFailed;
    residue.unnamed = 0;  // A Parse of it may have failed or been skipped.
    ledger.skip_to_sync(skipped_);
    for (Entry& skipped : skipped_) {
      settle(skipped, Fate::kSkipped);
      audience.on_fate(skipped, Fate::kSkipped);
    }
    skipped_.clear();
  } else if (entry.duty == Duty::kDescribe &&
             !entry.statement->describe(parameter_description_, reply.body(), database)) {
    fate = Fate::kChangedShape;
  }
  if (entry.duty != Duty::kNone) settle(entry, fate);
  audience.on_fate(entry, fate);
}

// The duties that concern the backend alone. The audience sees to the rest.
void Backend::settle(const Entry& entry, Fate fate) {
  const bool done = fate == Fate::kSucceeded;
  if (entry.duty == Duty::kOwnParse && !done) own_ready_[entry.tag] = false;
  if (entry.duty == Duty::kCloseCopy && !done) copies.return_unwanted(entry.tag);
  if (entry.duty == Duty::kLiteral && !done) residue.literals[entry.statement->name] = 0;
  if (entry.duty != Duty::kDescribe) return;
  if (entry.tag != 0) {
    done ? copies.confirm(entry.tag, *entry.statement) : copies.abandon(entry.tag);
  } else if (fate == Fate::kChangedShape) {
    const std::string& name = entry.statement->name;
    (name.empty() ? residue.unnamed : residue.literals[name]) = 0;
  }
}

}  // namespace pgbraid::session
