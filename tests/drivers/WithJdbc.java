import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.sql.BatchUpdateException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.postgresql.PGConnection;
import org.postgresql.largeobject.LargeObject;
import org.postgresql.largeobject.LargeObjectManager;

/** JDBC, with the calls that a connection pool and an ORM make. */
public final class WithJdbc {
  private final Connection a = connect();
  private final Connection b = connect();

  private WithJdbc() throws SQLException {}

  private static Connection connect() throws SQLException {
    String url = "jdbc:postgresql://%s:%s/%s"
        .formatted(System.getenv("PGHOST"), System.getenv("PGPORT"), System.getenv("PGDATABASE"));
    return DriverManager.getConnection(url, System.getenv("PGUSER"), "");
  }

  /** The values that a statement gives, or its SQLSTATE. The fifth use of a text prepares it. */
  private static String run(Connection connection, String sql, Object... values) {
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      for (int i = 0; i < values.length; i++) statement.setObject(i + 1, values[i]);
      return statement.execute() ? cells(statement.getResultSet()) : "ok";
    } catch (SQLException error) {
      return error.getSQLState();
    }
  }

  private static String cells(ResultSet rows) throws SQLException {
    List<String> cells = new ArrayList<>();
    while (rows.next()) {
      for (int i = 1; i <= rows.getMetaData().getColumnCount(); i++) cells.add(rows.getString(i));
    }
    return cells.toString();
  }

  private static void say(Object... words) {
    System.out.println(List.of(words));
  }

  private void tenants() throws SQLException {
    say("set", run(a, "SET app.tenant = 'acme'"), run(b, "TABLE visible"));
    say("bound", run(b, "SELECT set_config(?, ?, false)", "app.tenant", "bolt"));
    for (int i = 0; i < 7; i++) say("tenants", run(a, "TABLE visible"), run(b, "TABLE visible"));
    b.setSchema("elsewhere");
    b.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
    b.setClientInfo("ApplicationName", "reports");
    for (Connection each : List.of(a, b)) {
      say("session", each.getTransactionIsolation(), each.getClientInfo("ApplicationName"),
          run(each, "TABLE visible"), run(each, "SHOW extra_float_digits"), each.isValid(0));
    }
    say("reset", run(b, "DISCARD ALL"), run(b, "TABLE visible"), b.getTransactionIsolation());
  }

  private void migration() {
    for (int i = 0; i < 6; i++) say("before", run(a, "SELECT * FROM shapes"));
    say("lock", run(b, "SELECT pg_advisory_lock(7)"), run(a, "SELECT pg_try_advisory_lock(7)"));
    say("alter", run(b, "ALTER TABLE shapes ADD b int DEFAULT 2"));
    say("unlock", run(b, "SELECT pg_advisory_unlock(7)"));
    for (int i = 0; i < 3; i++) say("after", run(a, "SELECT * FROM shapes"));
  }

  private void batches() throws Exception {
    try (PreparedStatement insert =
        a.prepareStatement("INSERT INTO items (name) VALUES (?)", new String[] {"id"})) {
      for (int first : new int[] {0, 600, 1199}) {
        for (int i = 0; i < 600; i++) {
          insert.setString(1, "item " + (first + i));
          insert.addBatch();
        }
        say("batch", insert.executeBatch().length, cells(insert.getGeneratedKeys()).hashCode());
      }
    } catch (BatchUpdateException error) {
      say("batch", error.getSQLState());
    }
    say("copy", b.unwrap(PGConnection.class).getCopyAPI()
        .copyIn("COPY items (name) FROM STDIN", new StringReader("x\ny\n")));
  }

  private void transaction() throws SQLException {
    a.setAutoCommit(false);
    say("local", run(a, "SET LOCAL app.tenant = 'bolt'"), run(a, "TABLE visible"));
    try (Statement statement = a.createStatement()) {
      statement.setFetchSize(100);
      say("cursor", cells(statement.executeQuery("SELECT name FROM items ORDER BY id")).hashCode());
    }
    LargeObjectManager objects = a.unwrap(PGConnection.class).getLargeObjectAPI();
    long id = objects.createLO();
    try (LargeObject object = objects.open(id)) {
      object.write("large".getBytes(StandardCharsets.UTF_8));
    }
    a.commit();
    say("large object", run(b, "SELECT encode(lo_get(?::oid), 'escape')", id));
    a.setReadOnly(true);
    say("read only", run(a, "TABLE visible"), run(a, "DELETE FROM items"), run(a, "SELECT 1"));
    a.rollback();
    a.setReadOnly(false);
    a.setAutoCommit(true);
  }

  private void jobs() throws SQLException {
    say("listen", run(a, "LISTEN jobs"), run(b, "NOTIFY jobs, 'one'"));
    say("heard", a.unwrap(PGConnection.class).getNotifications(0)[0].getParameter());
  }

  private void cancel() throws Exception {
    FutureTask<String> sleep = new FutureTask<>(() -> run(a, "SELECT pg_sleep(60)"));
    new Thread(sleep).start();
    while (run(b, "SELECT found::int FROM sleeper").equals("[0]")) Thread.yield();
    a.unwrap(PGConnection.class).cancelQuery();
    say("cancelled", sleep.get(), run(a, "TABLE visible"));
  }

  public static void main(String[] arguments) throws Exception {
    WithJdbc scenarios = new WithJdbc();
    scenarios.tenants();
    scenarios.migration();
    scenarios.batches();
    scenarios.transaction();
    scenarios.jobs();
    scenarios.cancel();
  }
}
