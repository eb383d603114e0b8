import com.zaxxer.hikari.HikariDataSource;
import java.sql.SQLException;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;

/** Usage: Pools SECONDS REST. Keeps HikariCP at work; see `measure`. */
public final class Pools {
  private static final int SIZE = 10;

  public static void main(String[] arguments) throws Exception {
    long end = System.currentTimeMillis() + (long) (Double.parseDouble(arguments[0]) * 1000);
    long rest = (long) (Double.parseDouble(arguments[1]) * 1000);
    var threads = Executors.newFixedThreadPool(SIZE);
    try (var pool = new HikariDataSource()) {
      pool.setJdbcUrl("jdbc:postgresql://127.0.0.1:" + System.getenv("PGPORT") + "/postgres");
      pool.setUsername(System.getenv("PGUSER"));
      Callable<Integer> work = () -> {
        int errors = 0;
        while (System.currentTimeMillis() < end) {
          try (var connection = pool.getConnection(); var statement = connection.createStatement()) {
            statement.execute("SELECT pg_sleep(0.02)");
          } catch (SQLException e) {
            errors++;
          }
          Thread.sleep(rest);
        }
        return errors;
      };
      int errors = 0;
      for (var worker : threads.invokeAll(Collections.nCopies(SIZE, work))) errors += worker.get();
      System.out.println(errors);
    } finally {
      threads.shutdown();
    }
  }
}
