// COPY in both directions, where the number of replies is hardest to predict.
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

constexpr std::string_view kCopyTable = "CREATE TABLE t (i int)";

std::string start_copy(std::string_view sql = "COPY t FROM STDIN") {
  return msg::parse("", sql) + msg::bind("") + msg::execute();
}

SCENARIO(Copy, SimpleInAndOut) {
  given(kCopyTable);
  a.sql("SET work_mem = '9MB'; COPY t FROM STDIN").until('G');
  b.sql("SELECT 1");
  a.send(msg::copy_data("1\n2") + msg::copy_data("\n") + msg::copy_done()).until('Z').answers("CZ");
  a.sql("COPY t TO STDOUT; SHOW work_mem").answers("HddcCTDCZ");
  a.send(start_copy("COPY t TO STDOUT (FORMAT binary)") + msg::sync()).shows("C COPY 2");
}

SCENARIO(Copy, SyncDuringCopyIsNotAnswered) {
  given(kCopyTable);
  a.send(start_copy() + msg::sync() + msg::copy_data("1\n") + msg::copy_done() + msg::sync())
      .until('Z')
      .answers("12GCZ");
  b.sql("TABLE t").gives("1");
  a.sql("SELECT 2").answers("TDCZ");
}

SCENARIO(Copy, ExtendedWheneverTheDataComes) {
  given(kCopyTable);
  const auto finish = msg::copy_done() + msg::sync();
  a.send(start_copy() + msg::copy_data("1\n") + finish).answers("12GCZ");
  a.send(start_copy()).until('G');
  a.send(msg::copy_data("2\n") + finish).answers("CZ");
  a.send(start_copy() + msg::sync()).until('G');
  a.send(msg::copy_data("3\n") + msg::flush() + msg::sync() + msg::copy_data("4\n") + finish)
      .until('Z')
      .answers("CZ");
  a.sql("TABLE t").gives("1,2,3,4");
}

SCENARIO(Copy, BadRowGivesOneReady) {
  given(kCopyTable);
  a.send(start_copy() + msg::sync() + msg::copy_data("bad\n") + msg::copy_data("1\n") +
         msg::copy_done() + msg::sync())
      .until('Z')
      .fails("22P02");
  a.sql("TABLE t").answers("TCZ");
}

SCENARIO(Copy, FailureBeforeReadingGivesTwoReadies) {
  given("CREATE VIEW v AS SELECT 1 AS i");
  const auto rest = msg::sync() + msg::copy_data("1\n") + msg::copy_done() + msg::sync();
  a.send(start_copy("COPY v FROM STDIN") + rest).fails("42809").answers("12GEZZ");
  a.send(start_copy("COPY missing FROM STDIN") + rest).fails("42P01").answers("12EZZ");
  a.sql("SELECT 1").answers("TDCZ");
}

SCENARIO(Copy, DataThatComesAfterTheErrorIsDropped) {
  given(kCopyTable);
  a.sql("COPY t FROM STDIN").until('G');
  a.send(msg::copy_data("bad\n")).until('Z').fails("22P02");
  b.sql("SELECT 1");
  a.send(msg::copy_data("1\n") + msg::copy_done() + msg::query("TABLE t")).answers("TCZ");
}

SCENARIO(Copy, ClientGivesUp) {
  given(kCopyTable);
  const auto give_up = msg::copy_data("1\n") + msg::copy_fail("no more");
  a.send(msg::query("COPY t FROM STDIN") + give_up).fails("57014");
  a.send(start_copy() + msg::sync() + give_up + msg::sync()).until('Z').fails("57014");
  a.sql("TABLE t").gives("");
}

SCENARIO(Copy, TwoInOneQueryAndMoreBehind) {
  given(kCopyTable);
  const auto row = msg::copy_data("1\n") + msg::copy_done();
  a.send(msg::query("COPY t FROM STDIN; COPY t FROM STDIN") + row + row + msg::query("TABLE t"))
      .gives("1,1");
}

SCENARIO(Copy, OutFailsHalfway) {
  a.sql("COPY (SELECT 1 / (2 - i) FROM generate_series(1, 3) i) TO STDOUT").fails("22012");
  a.sql("SELECT 1").gives("1");
}

SCENARIO(Copy, ClientThatLeavesHalfwayLoadsNothing) {
  given(kCopyTable);
  a.send(msg::query("COPY t FROM STDIN") + msg::copy_data("1\n")).until('G');
  a.leave();
  b.sql("BEGIN; LOCK t; TABLE t; COMMIT").gives("");
}

SCENARIO(Copy, ManyRows) {
  given("CREATE TABLE t (line text)");
  std::string data;
  for (int i = 0; i < 2000; ++i) data += msg::copy_data(std::string(i % 700, 'x') + "\n");
  a.send(msg::query("COPY t FROM STDIN") + data + msg::copy_done()).shows("C COPY 2000");
  a.sql("COPY t TO STDOUT").shows("C COPY 2000");
}

}  // namespace
}  // namespace pgbraid::test
