#include "loading.h"
#include "pgbraid/config/server_tls.h"

namespace pgbraid::config::logins_test {
namespace {

using Secrets = std::array<std::string, 2>;

TEST(SecondSecret, NeedsTheWordOr) {
  const auto snapshot =
      loaded("auth_file = u", {{"u",
                                "\"a\" \"1\" or \"2\"\r\n\"b\" \"1\"\tOR\"2\" ; why\n"
                                "\"dated\" \"1\" \"2030-01-01\"\n"
                                "\"twice\" \"1\" or \"2\"\n\"twice\" \"3\"\n"}});
  EXPECT_EQ(snapshot->secrets("a"), (Secrets{"1", "2"}));
  EXPECT_EQ(snapshot->secrets("b"), (Secrets{"1", "2"}));
  EXPECT_EQ(snapshot->secrets("dated"), (Secrets{"1", ""}));
  EXPECT_EQ(snapshot->secrets("twice"), (Secrets{"3", ""}));
  expect_note(*loaded("auth_file = u", {{"u", R"("a" "1" or hunter2)"}}), "a second secret");
  expect_note(*loaded("auth_file = u", {{"u", R"("a" "1" or "2" or "hunter2")"}}), "at most two");
}

TEST(RereadAuthFiles, RefusesWhatMayBeHalfAFile) {
  const TextMap files{
      {"u", "\"a\" \"1\"\nalways bad\n"}, {"h", "host all @staff all md5\n"}, {"staff", "a"}};
  const auto running = loaded("auth_file = u\nauth_type = hba\nauth_hba_file = h", files);
  const auto with = [&](const std::string& name, const std::string& text) {
    TextMap changed = files;
    changed[name] = text;
    return reread_auth_files(*running, memory_sources(changed));
  };
  EXPECT_EQ(*must(with("u", "always bad\n\"b\" \"2\""))->secret("b"), "2");
  expect_refusal(with("u", files.at("u") + "\"b\" \"hunter2"), "u:3: a quote is never closed");
  expect_refusal(with("h", "host all all 10.0.0.0/2"), "h:1: the method is missing");
  expect_refusal(with("u", "\n"), "\"u\" is missing or empty");
  expect_refusal(with("staff", ""), "\"staff\" is missing or empty");
  expect_refusal(reread_auth_files(*running, memory_sources({})), "missing or empty");
}

TEST(DatabaseLine, InheritsEachTlsValueThatItLacks) {
  const auto snapshot = loaded(
      "server_tls_sslmode = require\nserver_tls_ca_file = all.pem\n[databases]\n"
      "a = host=h server_tls_sslmode=verify-ca\nb = host=h server_tls_ca_file=b.pem");
  const ServerTls a = server_tls(snapshot->settings, *snapshot->database("a"));
  const ServerTls b = server_tls(snapshot->settings, *snapshot->database("b"));
  EXPECT_TRUE(a.sslmode == SslMode::kVerifyCa && a.ca_file == "all.pem");
  EXPECT_TRUE(b.sslmode == SslMode::kRequire && b.ca_file == "b.pem");
}

TEST(LoginKeys, MistakesAreNamed) {
  const TextPair cases[] = {
      {"[databases]\na = host=h password=hunter2 password_command=x", "not both"},
      {"[databases]\na = host=h server_tls_cert_file=c", "needs server_tls_key_file="},
      {"proxy_protocol_from = lb.example.com", "proxy_protocol_from: expected a numeric address"},
      {"proxy_protocol_from = 10.0.0.0/33", "the length after /"}};
  for (const auto& [ini, cause] : cases) expect_refusal(load_text("[pgbouncer]\n" + ini), cause);
}

TEST(Networks, HoldOnlyTheirOwnAddresses) {
  const Names networks =
      loaded("proxy_protocol_from = 10.0.0.0/24 10.0.1.7, fd00::/8")->settings.proxy_protocol_from;
  for (const char* inside : {"10.0.0.255", "10.0.1.7", "fd12::1", "::ffff:10.0.0.1"})
    EXPECT_TRUE(lists_address(networks, inside)) << inside;
  for (const char* outside : {"10.0.1.6", "fe80::1", "unix", ""})
    EXPECT_FALSE(lists_address(networks, outside)) << outside;
}

}  // namespace
}  // namespace pgbraid::config::logins_test
