#include <fmt/format.h>

#include "keys.h"

namespace pgbraid::config {
namespace {

constexpr std::string_view kIntroduction = R"(# Configuration

<!-- Generated from src/config. To update: PGBRAID_WRITE_DOCS=1 build/tests/unit_config -->

pgbraid reads PgBouncer's ini, userlist, HBA and ident files, with
[few differences](migration.md).
[config/pgbraid.ini](../config/pgbraid.ini) is a short example. A mistake fails the whole load and
names its file and line; after a failed reload the old configuration stays in force.

## Syntax

| Item | Form |
|---|---|
| Line | `key = value`, up to 64 kB. The last duplicate wins. Files are UTF-8, with any line ending. |
| Comment | A line that starts with `;` or `#`. One may also follow a number, word, list or `key=value` pair. |
| Name | Sections and settings take any letter case. Database, user and tenant names are exact; quote one that holds a blank, `:` or `=`, as `'a b'`. |
| Switch | `1`, `0`, `on`, `off`, `true`, `false`, `yes`, `no` |
| Time | Seconds, or a number with `us`, `ms`, `s`, `min`, `h` or `d` |
| Size | Bytes, or a number with `kB`, `MB`, `GB` or `TB` (powers of 1024) |
| List | Items separated by commas |
| Pairs | Outside [pgbouncer] a value is `key=value key='two words'`. Double a quote inside quotes. |
| Include | `%include path`, up to 10 deep. Relative paths start at the working directory. |
| Environment | `PGBRAID_<SETTING>`, such as `PGBRAID_POOL_MODE=transaction`, beats the file. |

A limit or timeout of 0 is off unless its row says otherwise. [users] beats [databases], which beats
[pgbouncer]. A reload or the console's `SET` changes any setting that is not marked *restart*.

## [pgbouncer]
)";

constexpr std::string_view kOtherFiles = R"(
## Userlist

Each line of `auth_file` is `"user" "secret"`, with `""` for a quote. The secret is a plain password,
an `md5...` hash or a `SCRAM-SHA-256$...` secret; an empty one matches nothing. A user has at most 127
bytes and a secret 65535. `"user" "secret" or "other"` gives a user
[two secrets](authentication.md#changing-a-password). A missing file is logged and holds no users.

## HBA and ident files

`auth_hba_file` follows `pg_hba.conf`. The first rule that matches decides, and with none the login is
refused. A line that goes beyond this table is skipped with a warning, but a `reject` rule that does
fails the load.

| Field | Values |
|---|---|
| Type | `local`, `host`, `hostssl`, `hostnossl` |
| Database | Names, `all`, `sameuser`, `replication`, `@file` |
| User | Names, `all`, `@file` |
| Address | `10.0.0.0/8`, `::1/128`, an address and a mask, `all` |
| Method | `scram-sha-256`, `md5`, `password`, `cert`, `peer`, `pam`, `ldap`, `jwt`, `oauth`, `trust`, `reject` |
| Options | `map=` for `cert` and `peer`; the LDAP options for `ldap`; `scope=` for `oauth` |

Each line of `auth_ident_file` is `map system-user database-user`, where the last may be `all`.
)";

template <typename K>
std::string key_table(std::string_view heading, std::string_view about, std::span<const K> keys) {
  std::string out = fmt::format("\n{}\n\n", heading);
  if (!about.empty()) out += fmt::format("{}\n\n", about);
  out += "| Key | Default | Meaning |\n|---|---|---|\n";
  for (const K& key : keys) {
    const auto value = key.default_text.empty() ? "" : fmt::format("`{}`", key.default_text);
    out += fmt::format("| `{}` | {} | {}{} |\n", key.name, value, key.help,
                       key.trait == Trait::kRestart ? " *restart*" : "");
  }
  return out;
}

}  // namespace

std::string reference_page() {
  std::string page(kIntroduction);
  for (const auto& group : setting_groups()) {
    page += key_table(fmt::format("### {}", group.title), "", group.keys);
  }
  page += key_table("## [databases]",
                    "`name = key=value ...`, where the name has at most 63 bytes. `*` serves every "
                    "name that is not\n"
                    "listed. A line with `shards` has no server of its own: hosts, users, pool "
                    "sizes and replicas go on\n"
                    "each shard's line.",
                    database_keys());
  page += key_table("## [users]", "`name = key=value ...`", user_keys());
  page += key_table(
      "## [peers]",
      "`peer_id = key=value ...` for each process, numbered 1 to 16383, that shares a port or a "
      "load\n"
      "balancer with this one. Cancel requests are forwarded to the process that has the client.",
      peer_keys());
  page += key_table(
      "## [tenants]",
      "`tenant = key=value ...`. The `*` line gives every tenant its defaults. `shard=` holds in "
      "each sharded\n"
      "database that lists the shard; if only one database is sharded, it need not list it.",
      tenant_keys());
  return page += kOtherFiles;
}

}  // namespace pgbraid::config
