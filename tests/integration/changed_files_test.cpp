// Certificates, the userlist and the HBA file take effect when they change on disk.
#include <ctime>
#include <filesystem>
#include <fstream>

#include "login_support.h"

namespace pgbraid::test::changed_files {
namespace {

namespace fs = std::filesystem;

constexpr const char* kReloadWorked = "pgbraid_last_reload_successful";

// A volume as the kubelet keeps it: each file is a link into ..data, itself a link that is swapped.
class Volume {
 public:
  void publish(const Parameters& files) {
    const std::string version = fmt::format("..{}", ++versions_);
    fs::create_directory(directory_ / version);
    for (const auto& [name, text] : files) {
      write_file(directory_ / fmt::format("{}/{}", version, name), text);
      if (versions_ == 1) fs::create_symlink("..data/" + name, directory_ / name);
    }
    fs::create_directory_symlink(version, directory_ / "..data_tmp");
    fs::rename(directory_ / "..data_tmp", directory_ / "..data");
    fs::remove_all(directory_ / fmt::format("..{}", versions_ - 1));
  }
  [[nodiscard]] std::string operator/(std::string_view name) const { return directory_ / name; }

 private:
  TempDir directory_;
  int versions_ = 0;
};

TEST(ChangedFiles, ASwappedVolumeIsAppliedOnceItsCertificateAndKeyMatch) {
  Authority before;
  Authority after;
  const std::string first = before.issue("pooler", "IP:127.0.0.1");
  const std::string second = after.issue("pooler", "IP:127.0.0.1");
  Parameters files{{"tls.crt", read_file(first + ".crt")},
                   {"tls.key", read_file(first + ".key")},
                   {"users", userlist_of({{"postgres", ""}, {"app", ""}})},
                   {"hba", "host all postgres,app all trust\n"}};
  Volume volume;
  volume.publish(files);
  Pooler pooler({.settings = {{"client_tls_sslmode", "allow"},
                              {"client_tls_cert_file", volume / "tls.crt"},
                              {"client_tls_key_file", volume / "tls.key"},
                              {"auth_type", "hba"},
                              {"auth_hba_file", volume / "hba"},
                              {"auth_file", volume / "users"}}});
  const auto trusting = [](const Authority& authority) {
    return "sslmode=verify-full sslrootcert=" + authority.certificate();
  };
  Libpq connected(conninfo(pooler.port(), trusting(before)));
  pooler.console("SET default_pool_size = 7");
  constexpr double kTwoDays = 2 * 86400;
  EXPECT_NEAR(pooler.metric("pgbraid_certificate_expiry_timestamp_seconds",
                            fmt::format("file=\"{}\"", volume / "tls.crt")),
              static_cast<double>(std::time(nullptr)) + kTwoDays, 600);

  files["tls.crt"] = read_file(second + ".crt");
  files["users"] += userlist_of({{"alice", ""}});
  files["hba"] += "host all alice all trust\n";
  volume.publish(files);
  await("the refusal", [&] { return pooler.metric(kReloadWorked) == 0; });
  EXPECT_EQ(pooler.metric("pgbraid_reload_failures_total"), 1);
  pooler.await_log("cannot use TLS key file");
  expect_logins(pooler, {{trusting(before), "ok:app"}, {"user=alice", "no authentication method"}});

  files["tls.key"] = read_file(second + ".key");
  volume.publish(files);
  await("the reload", [&] { return pooler.metric(kReloadWorked) == 1; });
  expect_logins(pooler, {{trusting(after) + " user=alice", "ok:alice"}});
  EXPECT_EQ(connected.sql("SELECT 1"), "1");
  EXPECT_EQ(pooler.console("SHOW CONFIG").where("key", "default_pool_size").at(0).at("value"), "7");
}

TEST(ChangedFiles, AFileWaitsForItsWriterAndForTheSetting) {
  const Pooler held_open;
  const Pooler turned_off({.settings = {{"reload_on_change", "0"}}});
  const Pooler finished;
  for (const Pooler* pooler : {&held_open, &turned_off, &finished}) pooler->await_log("process up");

  const std::string half = userlist_of({{"alice", ""}});
  std::ofstream writer(held_open.directory() / "userlist.txt");
  writer << half << std::flush;
  write_file(turned_off.directory() / "userlist.txt", half);
  // By the time that this later change is in force, the other two would be.
  write_file(finished.directory() / "userlist.txt", half);
  await("app to be refused", [&] { return try_login(finished, "") != "ok:app"; });
  EXPECT_FALSE(wait_until([&] { return try_login(held_open, "") != "ok:app"; }, Millis(300)));
  EXPECT_EQ(try_login(turned_off, ""), "ok:app");

  writer.close();
  await("the closed file to be read", [&] { return try_login(held_open, "") != "ok:app"; });
}

TEST(ChangedFiles, ARefusedHbaFileIsAppliedOnceTheFileThatItNamesIsThere) {
  const std::string rules = "host all postgres,app all trust\n";
  Pooler pooler({.settings = {{"auth_type", "hba"}, {"auth_hba_file", "{dir}/hba"}},
                 .files = {{"hba", rules}}});
  write_file(pooler.directory() / "hba", rules + "host all @staff all trust\n");
  await("the refusal", [&] { return pooler.metric(kReloadWorked) == 0; });
  write_file(pooler.directory() / "staff", "alice\n");
  await("the reload", [&] { return pooler.metric(kReloadWorked) == 1; });
  EXPECT_EQ(try_login(pooler, "user=alice"), "ok:alice");
  EXPECT_EQ(pooler.metric("pgbraid_reload_failures_total"), 1);
}

TEST(ChangedFiles, AnOperatorsFailedReloadShowsInTheMetrics) {
  Pooler pooler;
  pooler.options().settings["pool_mode"] = "nonsense";
  EXPECT_THROW(pooler.reload(), std::runtime_error);
  EXPECT_EQ(pooler.metric(kReloadWorked), 0);
  pooler.options().settings.clear();
  pooler.reload();
  EXPECT_EQ(pooler.metric(kReloadWorked), 1);
  EXPECT_EQ(pooler.metric("pgbraid_reload_failures_total"), 1);
}

}  // namespace
}  // namespace pgbraid::test::changed_files
