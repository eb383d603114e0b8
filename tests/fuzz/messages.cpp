// The messages of a session, from either side.

#include "fuzz.h"
#include "pgbraid/exec/internal_query.h"
#include "pgbraid/exec/read_batch.h"
#include "pgbraid/exec/relay.h"
#include "pgbraid/request/route_hints.h"
#include "unit/engine/world.h"
#include "unit/exec/buffering_host.h"

namespace pgbraid::fuzz {
namespace {

using namespace engine::test;

std::string take_messages(std::string_view input) {
  std::string bytes;
  while (!input.empty()) bytes += take_message(input);
  return bytes;
}

// Takes whatever a relay or a batch passes on.
struct Sink final : BufferingHost, exec::BatchMember {
  void on_batch_reply(std::string_view /*reply*/) override { ++outcomes; }
  void on_outcome_unknown() override { ++outcomes; }
  void on_fall_back(stats::Count /*cause*/) override { ++outcomes; }

  int outcomes = 0;
};

// Passes a model server's replies to `consume`, with the input's messages among them. Each "." in
// the input lets one true reply through, and "!" drops one. Stops when `consume` returns false.
template <typename Consume>
void tamper(session::Backend& backend, std::string_view input, Consume consume) {
  std::vector<std::string> committed;
  Model model(committed);
  Buffer in;
  do {
    try {
      model.receive(backend.outbox.view());
    } catch (const std::runtime_error&) {
      return;  // The pooler has been misled about a COPY, and a server would hang up.
    }
    backend.outbox.clear();
    const char action = input.empty() ? '.' : input.front();
    if (action != '.' && action != '!') {
      in.append(take_message(input));
      continue;
    }
    if (input.empty() && model.output.empty()) return;
    take_choice(input);
    const std::size_t size = wire::peek_frame(model.output).size;
    if (action == '.') in.append(model.output.substr(0, size));
    model.output.erase(0, size);
  } while (consume(in));
}

void tamper_with_relay(session::Backend& backend, session::ClientSession& client,
                       session::Context& context, unsigned choice, std::string_view input) {
  const char* const scripts[] = {"Q SELECT 11 FROM t",
                                 "P s1 SELECT 11 ,sneak() FROM t|S|B - s1|D P -|E -|S",
                                 "Q PREPARE s1 AS SELECT 11 FROM t; RESET ALL|Q EXECUTE s1",
                                 "Q COPY t FROM STDIN|d 1|c|Q SET app.b TO 'c1'",
                                 "P - INSERT INTO t VALUES (11)|D S -|B - -|E -|S|F"};
  Buffer requests;
  requests.append(encode(scripts[choice % std::size(scripts)]));
  Sink sink;
  exec::Relay relay(backend);
  request::Request first;
  first.read(requests.view(), client, context);
  relay.begin(client, context, sink, {}, first);
  relay.feed(requests);
  tamper(backend, input, [&](Buffer& in) {
    if (!relay.read_replies(in)) return false;
    relay.feed(requests);
    using Phase = exec::Relay::Phase;
    return relay.phase() != Phase::kOver && relay.phase() != Phase::kFailed;
  });
  relay.end();
}

void tamper_with_batch(session::Backend& backend, session::ClientSession& client,
                       session::Context& context, std::string_view input) {
  context.snapshot_current = true;  // Otherwise no read may join a batch.
  exec::ShapeHistory history;
  exec::BatchRequests requests(backend);
  exec::ReadBatch batch(requests);
  batch.begin(context, history);
  const auto statement = context.make_statement("s1", "SELECT 11 FROM t", "", client);
  client.put("s1", statement);
  Sink sink;
  for (const std::string& bytes : {encode("Q SELECT 12 FROM t"), encode("B - s1|E -|S")}) {
    request::Request request;
    request.read(bytes, client, context);
    batch.add(sink, client, request, {});
  }
  (void)batch.finish_sending();
  tamper(backend, input,
         [&](Buffer& in) { return batch.read_replies(in, {}) && !backend.ledger.empty(); });
  batch.give_up(stats::Count::kFallbackLostBackend);
  check(sink.outcomes == 2, "each member hears exactly one outcome");
}

}  // namespace

// Whatever one client sends, its neighbour notices nothing.
void client_messages(std::string_view input) {
  const unsigned choice = take_choice(input);
  const Part fuzzed{"",
                    {{"work_mem", "c1s"}},
                    static_cast<session::Mode>(choice % 3),
                    true,
                    take_messages(input)};
  const Part neighbour{"P s1 SELECT 21 FROM t|S|wait|B - s1|E -|S|wait|Q EXECUTE s2",
                       {{"app.a", "c2s"}}};
  TestContext context;

  session::ClientSession client = TestContext::client(1);
  session::SettingTracker tenant;
  tenant.read_state("app.a", client);
  request::Request request;
  request.read(fuzzed.raw, client, context);
  (void)request::read_route_hints(request, client, context, &tenant);
  try {
    World({{fuzzed, neighbour}, choice, 1 + choice / 3 % 2, 1000}).run();
  } catch (const std::runtime_error& error) {
    // The model reads odd SQL otherwise than a server, so only the neighbour's replies count.
    check(!std::string_view(error.what()).starts_with("a reply differs"), error.what());
  }
}

void server_messages(std::string_view input) {
  const unsigned choice = take_choice(input);
  TestContext context;
  context.snapshot_current = choice / 8 % 2 == 0;
  session::ClientSession client = TestContext::client(1, {{"app.a", "c1s"}});
  session::Backend backend;
  backend.defaults = TestContext::defaults();
  if (choice % 8 < 6) return tamper_with_relay(backend, client, context, choice % 8, input);
  if (choice % 8 == 6) return tamper_with_batch(backend, client, context, input);

  exec::InternalQuery query(backend);
  query.ask(std::vector<session::Question>(7, {"SELECT 11 FROM t"}), client.settings, context);
  tamper(backend, input, [&query](Buffer& in) { return query.read_replies(in) && !query.done(); });
  if (const auto answers = query.take_answers()) (void)session::Defaults(*answers);
}

}  // namespace pgbraid::fuzz
