// The messages of a session, from either side.

#include "fuzz.h"
#include "pgbraid/session/outlook.h"
#include "unit/session/world.h"

namespace pgbraid::fuzz {
namespace {

using namespace session::test;

std::string take_messages(std::string_view input) {
  std::string bytes;
  while (!input.empty()) bytes += take_message(input);
  return bytes;
}

// Takes whatever a link or a batch passes on.
struct Sink final : session::LinkHost, batch::Rider {
  Buffer& output() override { return out; }
  void send(std::string_view bytes) override { out.append(bytes); }
  void send_notification(std::string_view /*body*/) override {}
  void on_ready(const session::Ready& /*ready*/) override {}
  void vacate_database(const std::string& /*dbname*/) override {}
  void on_out_of_order() override {}
  void sync_listener(std::span<const std::string> /*channels*/, bool /*afresh*/) override {}
  std::optional<wire::Error> objection(const catalog::Verdict& /*verdict*/,
                                       session::Arguments& /*arguments*/) override {
    return std::nullopt;
  }
  void on_batch_reply(std::initializer_list<std::string_view> /*parts*/) override { ++outcomes; }
  void on_fall_back(stats::Count /*cause*/) override { ++outcomes; }

  Buffer out;
  int outcomes = 0;
};

// Passes a model server's replies to `hear`, with the input's messages among them. Each "." in the
// input lets one true reply through, and "!" drops one. Stops when `hear` returns false.
template <typename Hear>
void tamper(session::Backend& backend, std::string_view input, Hear hear) {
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
  } while (hear(in));
}

void tamper_with_link(session::Backend& backend, session::Client& client, session::Context& context,
                      unsigned choice, std::string_view input) {
  const char* const scripts[] = {"Q SELECT 11 FROM t",
                                 "P s1 SELECT 11 ,sneak() FROM t|S|B - s1|D P -|E -|S",
                                 "Q PREPARE s1 AS SELECT 11 FROM t; RESET ALL|Q EXECUTE s1",
                                 "Q COPY t FROM STDIN|d 1|c|Q SET app.b TO 'c1'",
                                 "P - INSERT INTO t VALUES (11)|D S -|B - -|E -|S|F"};
  Buffer requests;
  requests.append(encode(scripts[choice % std::size(scripts)]));
  Sink sink;
  session::Link link(backend);
  link.begin(client, context, sink, {}, {});
  link.feed(requests);
  tamper(backend, input, [&](Buffer& in) {
    if (!link.hear(in)) return false;
    link.feed(requests);
    using Phase = session::Link::Phase;
    return link.phase() != Phase::kOver && link.phase() != Phase::kFailed;
  });
  link.abandon();
}

void tamper_with_batch(session::Backend& backend, session::Client& client,
                       session::Context& context, std::string_view input) {
  batch::History history;
  batch::Batch batch(backend);
  batch.begin(context, history, {});
  const auto statement = context.make_statement("s1", "SELECT 11 FROM t", "", client);
  client.put("s1", statement);
  Sink sink;
  for (const std::string& bytes : {encode("Q SELECT 12 FROM t"), encode("B - s1|E -|S")})
    batch.add(sink, client, session::read_request(bytes), context.classify(*statement, {}), {});
  (void)batch.seal();
  tamper(backend, input, [&batch](Buffer& in) { return batch.hear(in, {}) && !batch.done(); });
  batch.give_up(stats::Count::kFallbackLostBackend);
  check(sink.outcomes == 2, "each rider hears exactly one outcome");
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
  World world({{fuzzed, neighbour}, choice, 1 + choice / 3 % 2, 1000});

  session::Client client = TestContext::client(1);
  session::SettingTracker tenant;
  tenant.read_state("app.a", client);
  (void)session::look_ahead(fuzzed.raw, {}, nullptr, client, world.context, &tenant);
  try {
    world.run();
  } catch (const std::runtime_error& error) {
    // The model reads odd SQL otherwise than a server, so only the neighbour's replies count.
    check(!std::string_view(error.what()).starts_with("a reply differs"), error.what());
  }
}

void server_messages(std::string_view input) {
  const unsigned choice = take_choice(input);
  TestContext context;
  context.picture_current = choice / 8 % 2 == 0;
  session::Client client = TestContext::client(1, {{"app.a", "c1s"}});
  session::Backend backend;
  backend.defaults = TestContext::defaults();
  if (choice % 8 < 6) return tamper_with_link(backend, client, context, choice % 8, input);
  if (choice % 8 == 6) return tamper_with_batch(backend, client, context, input);

  session::Errand errand(backend);
  errand.ask(std::vector<session::Question>(7, {"SELECT 11 FROM t"}), client.settings, context);
  tamper(backend, input, [&errand](Buffer& in) { return errand.hear(in) && !errand.done(); });
  if (const auto answers = errand.take_answers()) (void)session::Defaults(*answers);
}

}  // namespace pgbraid::fuzz
