// What a standby would answer differently is answered by the primary, or refused.
#include "routing_support.h"

namespace pgbraid::test {
namespace {

class ReplicaTransactions : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    primary = std::make_unique<Postgres>();
    primary->setup("CREATE TABLE t (id serial); CREATE UNLOGGED TABLE scratch AS SELECT 7 AS n");
    primary->sql("INSERT INTO t DEFAULT VALUES");
    replica = primary->standby();
  }
  static void TearDownTestSuite() {
    replica.reset();
    primary.reset();
  }

  // Leaves the client in a transaction on the replica.
  void begin_on_replica(const std::string& begin) {
    await("a transaction on the replica", [&] {
      client_.query("ROLLBACK");
      client_.sql(begin);
      client_.sql("TABLE t");
      return client_.sql("SELECT pg_is_in_recovery()") == "t";
    });
  }

  static inline std::unique_ptr<Postgres> primary;
  static inline std::unique_ptr<Postgres> replica;
  Pooler pooler_{manual_options("sharding", "replica_reads", {primary->port(), replica->port()})};
  Client client_ = pooler_.connect({"app", "ha"});
};

TEST_F(ReplicaTransactions, MoveToThePrimaryWithTheirSettings) {
  for (const char* sql :
       {"SELECT last_value FROM t_id_seq", "SELECT last_value FROM pg_sequences", "NOTIFY c",
        "TABLE scratch", "SELECT txid_current() > 0", "SELECT pg_try_advisory_xact_lock(1)"}) {
    const std::string expected = Client(primary->port()).sql(sql);
    begin_on_replica("BEGIN READ ONLY");
    client_.sql("SET LOCAL work_mem = '9MB'");
    EXPECT_EQ(client_.sql(sql), expected) << sql;
    EXPECT_EQ(client_.sql("SELECT pg_is_in_recovery(), current_setting('work_mem'), "
                          "current_setting('transaction_read_only')"),
              "f|9MB|on")
        << sql;
  }
}

TEST_F(ReplicaTransactions, ThatCannotMoveAreRefusedAWrongAnswer) {
  begin_on_replica("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
  EXPECT_EQ(client_.query("SELECT last_value FROM t_id_seq").code(), "25006");
  client_.sql("ROLLBACK; PREPARE last AS SELECT last_value FROM t_id_seq");
  begin_on_replica("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
  EXPECT_EQ(client_.query("EXECUTE last").code(), "25006");
  begin_on_replica("BEGIN READ ONLY");
  client_.sql("DECLARE c CURSOR FOR SELECT 1");
  EXPECT_EQ(client_.query("SELECT pg_advisory_xact_lock(1)").code(), "25006");
}

TEST_F(ReplicaTransactions, KeepAPortalThatHasYetToRun) {
  begin_on_replica("BEGIN READ ONLY");
  client_.exchange(msg::parse("", "TABLE t") + msg::bind("") + msg::sync());
  client_.exchange(msg::parse("s", "SELECT last_value FROM t_id_seq") + msg::sync());
  EXPECT_EQ(client_.exchange(msg::execute() + msg::sync()).rows(), "1");
}

TEST_F(ReplicaTransactions, SeeLargeObjectsThatASelectHasWritten) {
  begin_on_replica("BEGIN READ ONLY");
  client_.sql("COMMIT");
  replica->sql("SELECT pg_wal_replay_pause()");
  client_.sql("SELECT lo_from_bytea(4242, 'new')");
  EXPECT_EQ(client_.sql("SELECT count(*) FROM pg_largeobject_metadata"), "1");
  replica->sql("SELECT pg_wal_replay_resume()");
}

}  // namespace
}  // namespace pgbraid::test
