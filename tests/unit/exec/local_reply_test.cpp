#include "pgbraid/exec/local_reply.h"

#include <gtest/gtest.h>

#include "notation.h"

namespace pgbraid::exec::test {
namespace {

constexpr DeferralPolicy kBusy{.no_backend_free = true};

struct Fixture {
  Fixture() { context.learn_custom("app.a", Custom::kPlaceholder); }

  // What the client hears, then "backend" if it comes to need one.
  std::string serve(std::string_view bytes, DeferralPolicy policy = kBusy) {
    using Next = LocalReply::Next;
    in.append(bytes);
    Buffer out;
    request::Request request;
    Next next = Next::kHandled;
    while (next == Next::kHandled || next == Next::kCompleted)
      next = local_reply.serve(in, out, client, context, policy, request).next;
    return spell(out.view()) + (next == Next::kNeedBackend ? " backend" : "");
  }

  TestContext context;
  ClientSession client = TestContext::client(1);
  LocalReply local_reply;
  Buffer in;
};

}  // namespace

TEST(LocalReply, AnswersOnlyWhatIsSureToSucceed) {
  const std::pair<const char*, const char*> cases[] = {
      {"S|H|d 1|c|C S s1|C P p|S", "Z I|3|3|Z I"},
      {"Q BEGIN|Q SET LOCAL app.a TO 'x'|Q COMMIT", "C BEGIN|Z T|C SET|Z T|C COMMIT|Z I"},
      {"P - BEGIN|B - -|D P -|E -|S|Q ABORT", "1|2|n|C BEGIN|Z T|C ROLLBACK|Z I"},
      {"Q BEGIN|P - SELECT set_config('app.a', $1, true)|B - - x|E -|S",
       "C BEGIN|Z T|1|2|D x|C SELECT 1|Z T"},
      {"Q BEGIN|P - SELECT set_config('app.a', $1, true)|B - -|E -|S", "C BEGIN|Z T backend"},
      {"Q BEGIN|Q SET LOCAL app.new TO 'x'", "C BEGIN|Z T backend"},
      {"Q BEGIN|Q SET app.a TO 'x'", "C BEGIN|Z T backend"},
      {"Q BEGIN|Q COMMIT AND CHAIN", "C BEGIN|Z T backend"},
      {"Q BEGIN ISOLATION LEVEL SERIALIZABLE", " backend"},
      {"Q BEGIN; SELECT 1", " backend"},
      {"Q COMMIT", " backend"},
      {"Q DEALLOCATE s1", " backend"},
      {"Q DISCARD ALL", "C DISCARD ALL|Z I"},
  };
  for (const auto& [script, heard] : cases)
    EXPECT_EQ(Fixture().serve(encode(script)), heard) << script;
  EXPECT_EQ(Fixture().serve(encode("Q BEGIN"), {}), " backend");
}

TEST(LocalReply, AcknowledgesOnlyAParseThatHasSucceededBefore) {
  const std::string prepare = encode("P s1 SELECT 1|S");
  EXPECT_EQ(Fixture().serve(prepare), " backend");
  Fixture fixture;
  const StatementRef parsed = fixture.context.make_statement("s0", "SELECT 1", "", fixture.client);
  parsed->types = std::string("\0\0\0\27", 4);
  fixture.context.note_parsed(*parsed, {}, {});
  EXPECT_EQ(fixture.serve(prepare + encode("Q DEALLOCATE s1") + prepare + prepare),
            "1|Z I|C DEALLOCATE|Z I|1|Z I backend");
  EXPECT_EQ(fixture.client.statement("s1")->types, parsed->types);
}

TEST(LocalReply, ARefusalSkipsToSyncAndAbortsAtEverySplit) {
  const std::string rest = encode("B - - value|E -|Q SELECT 1|S|Q SELECT 1|Q COMMIT");
  for (std::size_t split = 0; split <= rest.size(); ++split) {
    Fixture fixture;
    fixture.serve(encode("Q BEGIN|P - SELECT 1"));
    Buffer out;
    fixture.local_reply.refuse(fixture.in, out, fixture.client, {"57014", "cancelled"});
    EXPECT_EQ(spell(out.view()), "E 57014");
    std::string heard = fixture.serve(rest.substr(0, split));
    heard += fixture.serve(rest.substr(split));
    std::erase(heard, '|');
    EXPECT_EQ(heard, "Z EE 25P02Z EC ROLLBACKZ I") << split;
  }
}

TEST(Request, IsKnownOnlyOnceWhole) {
  using request::Request;
  using enum Request::Form;
  Fixture fixture;
  const auto read = [&fixture](std::string_view bytes) {
    Request request;
    request.read(bytes, fixture.client, fixture.context);
    return std::pair(request.form(), request.size());
  };
  const std::pair<const char*, Request::Form> cases[] = {{"Q SELECT 1", kQuery},
                                                         {"P s1 x|S", kPrepare},
                                                         {"B - s1 v|E -|S", kExecute},
                                                         {"P - x|B - -|D P -|E -|S", kExecute},
                                                         {"B - -|E -|S", kMessages},
                                                         {"P s1 x|B - s1|E -|S", kMessages},
                                                         {"B p s1|E p|S", kMessages},
                                                         {"B - s1|E - 1|S", kExecute},
                                                         {"P - x|B - s1|E -|S", kMessages},
                                                         {"B - s1|D S s1|E -|S", kMessages}};
  for (const auto& [script, form] : cases) {
    const std::string bytes = encode(script);
    EXPECT_EQ(read(bytes + "Q"), std::pair(form, form == kMessages ? 0 : bytes.size())) << script;
    for (std::size_t size = 0; size < bytes.size(); ++size)
      EXPECT_EQ(read(bytes.substr(0, size)).first, kMessages) << script << " cut at " << size;
  }
}

TEST(Request, IsRefusedByItsHeaderAlone) {
  const auto needed = [](char type, std::size_t size) {
    const Options options{.max_statement_size = 1000, .max_packet_size = 1 << 20};
    const wire::Frame frame{wire::Frame::State::kPartial, type, size};
    const auto result = bytes_needed(frame, options);
    return result ? std::to_string(*result) : bad_frame(frame, options).code;
  };
  const std::tuple<char, std::size_t, const char*> cases[] = {
      {'Q', 1000, "1000"}, {'P', 1001, "54000"},  {'B', 1 << 20, "65536"}, {'B', 1 << 21, "54000"},
      {'d', 900, "5"},     {'E', 10001, "08P01"}, {'S', 6, "08P01"},       {'p', 9, "08P01"}};
  for (const auto& [type, size, answer] : cases) EXPECT_EQ(needed(type, size), answer) << type;
}

TEST(Request, ArgumentsReadAsSetConfigWouldGetThem) {
  using namespace std::string_literals;
  const std::tuple<char, char, std::string, const char*> cases[] = {
      {25, 0, "Acme", "Acme"}, {23, 0, "007", "7"},   {23, 1, "\xff\xff\xff\xfe", "-2"},
      {23, 0, "7x", "?"},      {25, 1, "a\0b"s, "?"}, {16, 0, "t", "?"}};
  for (const auto& [type, format, value, text] : cases) {
    const std::string bound =
        "\0\1\0"s + format + "\0\1\0\0\0"s + static_cast<char>(value.size()) + value + "\0\0"s;
    const std::string types = "\0\0\0"s + type;
    Arguments arguments(bound, types);
    const auto known = arguments.resolve({sql::Operand::Kind::kParameter, "", 1});
    EXPECT_EQ(known.literal() ? known.text : "?", text);
    for (std::size_t size = 1; size <= bound.size(); ++size)
      EXPECT_EQ(Arguments(bound.substr(0, size), types).has_exactly(1), size == bound.size());
  }
}

}  // namespace pgbraid::exec::test
