#include "pgbraid/batch/batch.h"

#include <algorithm>
#include <span>

#include "pgbraid/session/replay.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::batch {
namespace {

using namespace std::chrono_literals;
using session::Kind;
using session::Own;
using session::Receiver;
using stats::Count;

// A read waits this long for a lock, or runs this long, before it is sent again singly.
constexpr std::string_view kLockTimeout = "2";
constexpr std::string_view kStatementTimeout = "50";
constexpr Duration kLeastClientTimeout = 50ms;
// A read waits for all the others, so a batch is closed once it is forecast to take this long.
constexpr Duration kMostCost = 2ms;
constexpr Duration kMostSpareCost = 300us;
constexpr std::size_t kMostSeats = 128;
constexpr std::size_t kLargestReply = std::size_t{64} << 10;

void add_once(std::vector<Digest>& shapes, Digest shape) {
  if (std::ranges::find(shapes, shape) == shapes.end()) shapes.push_back(shape);
}

// From a row of Own::kReadClock.
Duration time_in_transaction(std::string_view row) {
  wire::Reader reader(row);
  reader.uint16();
  const auto microseconds = [&reader] {
    std::uint64_t value = 0;
    for (const char byte : reader.value().value_or(""))
      value = value << 8U | static_cast<unsigned char>(byte);
    return value;
  };
  const std::uint64_t start = microseconds();
  // The server's clock may have been set back.
  constexpr std::uint64_t kLongest = 1'000'000;
  return std::chrono::microseconds(std::min(microseconds() - start, kLongest));
}

}  // namespace

bool may_ride(const session::Request& request, const catalog::Verdict& verdict,
              const session::Client& client, const session::Defaults& defaults) {
  if (!verdict.batchable || !request.runs() || client.status != wire::Status::kIdle) return false;
  const session::Statement* named =
      request.has_text() ? nullptr : client.statement(request.parse.name).get();
  if (session::has_user_type(named == nullptr ? request.parse.types : named->types) ||
      (named != nullptr && !named->drift(*client.report).empty())) {
    return false;
  }
  const session::Settings& settings = *client.settings;
  const auto roomy = [&](auto which) {
    const Duration timeout = session::timeout_of(which, settings, defaults);
    return timeout == Duration::zero() || timeout >= kLeastClientTimeout;
  };
  return session::is_read_committed(settings, defaults) &&
         roomy(&session::Conduct::statement_timeout);
}

bool may_ride(const Pipeline& pipeline, const session::Client& client,
              const session::Defaults& defaults) {
  return std::ranges::all_of(pipeline.reads, [&](const Pipeline::Read& read) {
    return may_ride(read.request, *read.verdict, client, defaults);
  });
}

void Batch::begin(session::Context& context, History& history, Time now) {
  context_ = &context;
  history_ = &history;
  began_ = now;
  seats_.clear();
  trip_.shapes.clear();
  trip_.generic.clear();
  trip_.generic_reads = trip_.other_reads = 0;
  trip_.forecast = trip_.on_server = {};
  plans_.begin(history, context.picture_version(), now);
  described_ = 0;
  current_ = 0;
  broken_ = false;
}

void Batch::open(const session::Client& first) {
  // Each rider's settings are applied for the transaction alone, over whatever the session has.
  const session::Residue& residue = backend_.residue;
  const session::SettingsRef base = residue.dirty ? first.settings : residue.settings;
  prefix_pending_ = session::write_prefix(backend_, {base}, *context_);
  settings_ = residue.settings.get();
  backend_.residue.batched = true;
  backend_.run(Own::kBeginReadOnly, Receiver::kPrefix);
  backend_.run(Own::kLimitBatch, Receiver::kPrefix, {kLockTimeout, kStatementTimeout});
}

std::size_t Batch::add(Rider& rider, const session::Client& client, const session::Request& request,
                       const catalog::Verdict& verdict, Duration cost) {
  trip_.forecast += cost;
  return seat_read({&rider, verdict.shape}, client, request, verdict);
}

std::size_t Batch::add(Rider& rider, const session::Client& client, const Pipeline& pipeline,
                       Duration cost) {
  trip_.forecast += cost;
  for (const auto& [request, verdict] : pipeline.reads)
    seat_read({request.continues ? nullptr : &rider, pipeline.shape}, client, request, *verdict);
  return seats_.size() - 1;
}

std::size_t Batch::seat_read(Seat seat, const session::Client& client,
                             const session::Request& request, const catalog::Verdict& verdict) {
  if (seats_.empty()) open(client);
  if (settings_->id() != client.settings->id()) {
    session::write_local_changes(backend_, *settings_, *client.settings);
    settings_ = client.settings.get();
  }
  seat.simple = request.form == session::Request::Form::kQuery;
  seat.parses = request.parses;
  seat.continues = request.continues;
  const bool generic = write_read(client, request, verdict, seat);
  ++(generic ? trip_.generic_reads : trip_.other_reads);
  add_once(trip_.shapes, seat.shape);
  if (generic) add_once(trip_.generic, verdict.shape);
  seats_.push_back(seat);
  return seats_.size() - 1;
}

// A simple query goes in the extended protocol too, or the server would flush after each.
bool Batch::write_read(const session::Client& client, const session::Request& request,
                       const catalog::Verdict& verdict, Seat& seat) {
  const Digest environment = context_->environment(*client.settings);
  Digest key;
  std::string_view name;
  bool generic = false;
  if (request.has_text()) {
    session::Parse parse = request.parse;
    if (seat.simple) {
      sql::parameterize(parse.text, client.report->dialect(), query_);
      parse = {"", query_.text, query_.types};
    }
    key = chain(chain(environment, parse.text), parse.types);
    const Plans::Placed placed = plans_.place(key, parse, verdict, client.report->dialect());
    name = placed.name;
    generic = placed.generic;
  } else {
    name = find_copy(client.statement(request.parse.name), environment);
    key = digest(name);
  }
  {
    wire::Writer bind(backend_.outbox, wire::front::kBind);
    bind.byte('\0').string(name);
    if (seat.simple) {
      bind.int16(0).int16(query_.values.size());
      for (const std::string_view value : query_.values) bind.value(value);
      bind.int16(0);
    } else {
      bind.bytes(request.bound);
    }
  }
  backend_.ledger.push({Kind::kBind, Receiver::kClient});
  if (seat.simple || request.describes) {
    seat.description = describe_once(key, session::Arguments(request.bound, "").result_formats());
  }
  wire::write_execute(backend_.outbox, "");
  backend_.ledger.push({Kind::kExecute, Receiver::kClient});
  return generic;
}

std::string_view Batch::find_copy(const session::StatementRef& statement, Digest environment) {
  context_->counters->add(Count::kBinds);
  if (const std::string* copy = backend_.copies.find(*statement, environment)) return *copy;
  context_->counters->add(Count::kServerParses);
  return name_ = backend_.prepare_copy(statement, environment, {.receiver = Receiver::kBehalf},
                                       context_->options.max_copies);
}

std::size_t Batch::describe_once(Digest statement, std::string_view formats) {
  for (std::size_t index = 0; index < described_; ++index) {
    if (descriptions_[index].statement == statement && descriptions_[index].formats == formats)
      return index;
  }
  if (described_ == descriptions_.size()) descriptions_.emplace_back();
  descriptions_[described_].statement = statement;
  descriptions_[described_].formats = formats;
  wire::write_describe(backend_.outbox, wire::Target::kPortal, "");
  backend_.ledger.push({Kind::kDescribePortal, Receiver::kClient, session::Duty::kNone,
                        static_cast<std::uint32_t>(described_)});
  return described_++;
}

bool Batch::full(bool spare) const {
  return trip_.forecast >= (spare ? kMostSpareCost : kMostCost) || seats_.size() >= kMostSeats;
}

Duration Batch::seal() {
  backend_.run(Own::kReadClock, Receiver::kNobody);
  backend_.run(Own::kCommit, Receiver::kPrefix);
  backend_.sync(Receiver::kPooler);
  backend_.residue.unnamed = 0;
  context_->counters->record_batch(seats_.size());
  return history_->patience(trip_.forecast);
}

Result<void, session::Breakdown> Batch::hear(Buffer& in, Time now) {
  now_ = now;
  return backend_.hear(in, *this);
}

void Batch::give_up(Count cause) {
  earlier_.clear();
  reply_.clear();
  for (std::size_t seat = current_; seat < seats_.size(); ++seat) {
    if (Rider* rider = std::exchange(seats_[seat].rider, nullptr)) rider->on_fall_back(cause);
  }
}

void Batch::blame_current(Count cause) {
  // What fails after the last read would fail after any.
  if (!std::exchange(broken_, true)) {
    const std::span blamed =
        current_ < seats_.size() ? std::span(&seats_[current_].shape, 1) : std::span(trip_.shapes);
    for (const Digest shape : blamed) history_->bar(shape, now_);
  }
  give_up(cause);
}

void Batch::gather(std::string_view bytes) {
  if (earlier_.size() + reply_.size() + bytes.size() > kLargestReply)
    return blame_current(Count::kFallbackOverflow);
  reply_.append(bytes);
}

void Batch::on_rows(const session::Entry& /*entry*/, std::string_view bytes) { gather(bytes); }

void Batch::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  if (entry == nullptr || reply.type == wire::back::kNotificationResponse) return;
  if (reply.type == wire::back::kErrorResponse) {
    const std::string code = wire::read_error(reply.body()).code;
    backend_.spoilt |= prefix_pending_ || code == "26000";
    blame_current(code == "57014" || code == "55P03" ? Count::kFallbackTimeout
                                                     : Count::kFallbackError);
  } else if (reply.type == wire::back::kNoticeResponse && entry->receiver != Receiver::kPrefix &&
             entry->kind != Kind::kExecute) {
    // It is about a Parse or a plan that several riders share, and each would have had its own.
    blame_current(Count::kFallbackError);
  } else if (entry->receiver == Receiver::kNobody && reply.type == wire::back::kDataRow) {
    trip_.on_server = time_in_transaction(reply.body());
  } else if (entry->receiver == Receiver::kPooler) {
    plans_.on_reply(reply);
  } else if (entry->receiver == Receiver::kClient) {
    if (entry->kind == Kind::kDescribePortal) descriptions_[entry->tag].bytes = reply.bytes;
    if (entry->kind == Kind::kExecute) gather(reply.bytes);
  }
}

void Batch::deliver() {
  const Seat seat = seats_[current_];
  seats_[current_++].rider = nullptr;
  constexpr std::string_view kParsedAndBound{"1\0\0\0\0042\0\0\0\4", 2 * wire::kHeaderSize};
  const std::size_t unasked = seat.simple ? 2 : (seat.parses ? 0 : 1);
  const std::string_view acknowledgements = kParsedAndBound.substr(unasked * wire::kHeaderSize);
  const std::string_view description = seat.description == kNoDescription
                                           ? std::string_view()
                                           : descriptions_[seat.description].bytes;
  if (seat.continues) {
    for (const std::string_view part : {acknowledgements, description, reply_.view()})
      earlier_.append(part);
  } else {
    if (seat.rider != nullptr)
      seat.rider->on_batch_reply({earlier_.view(), acknowledgements, description, reply_.view()});
    earlier_.clear();
  }
  reply_.clear();
}

void Batch::on_fate(session::Entry& entry, session::Fate fate) {
  if (fate == session::Fate::kChangedShape) blame_current(Count::kFallbackChangedShape);
  if (fate != session::Fate::kSucceeded) return;
  if (entry.duty == session::Duty::kEndPrefix) prefix_pending_ = false;
  if (entry.kind == Kind::kExecute && entry.receiver == Receiver::kClient) {
    deliver();
  } else if (entry.receiver == Receiver::kPooler && !plans_.on_success(entry)) {
    broken_ = true;  // No read is to blame.
    give_up(Count::kFallbackChangedShape);
  } else if (entry.kind == Kind::kSync) {
    if (backend_.status != wire::Status::kIdle)
      backend_.query("ROLLBACK", {.receiver = Receiver::kNobody});
    earlier_.clear();
    reply_.clear();
    // A kept plan may be what failed or was slow.
    broken_ ? plans_.distrust() : history_->ran_together(trip_, now_ - began_, now_);
  }
}

}  // namespace pgbraid::batch
