#include "pgbraid/token/seal.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>

#include "pgbraid/auth/crypto.h"
#include "pgbraid/config/load.h"
#include "pgbraid/config/text.h"
#include "pgbraid/sql/qualify.h"

namespace pgbraid::token {
namespace {

// A client can read its own seal, and so can try guesses at the key for as long as it likes.
constexpr std::size_t kShortestSecret = 32;
// A transaction that began under a valid token may go on for this many seconds after its expiry.
constexpr std::int64_t kSealGrace = 900;
constexpr std::size_t kHashDigits = 2 * auth::kSha256Size;
constexpr std::size_t kKeyIdDigits = 8;

constexpr std::string_view kInstallation = R"(-- Installs pgbraid.tenant() and pgbraid.tenants().
-- This text holds a secret key. Run it as a superuser, on each shard; it may be run again.
BEGIN;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;

CREATE SCHEMA IF NOT EXISTS pgbraid;
CREATE TABLE IF NOT EXISTS pgbraid.seal_keys (
  id text COLLATE "C" NOT NULL PRIMARY KEY,
  inner_pad bytea NOT NULL,
  outer_pad bytea NOT NULL,
  valid_until timestamptz
);
-- With no policy, this hides the keys even from pg_read_all_data.
ALTER TABLE pgbraid.seal_keys ENABLE ROW LEVEL SECURITY;
-- That role can read pg_statistic, so ANALYZE must put no key there.
ALTER TABLE pgbraid.seal_keys ALTER inner_pad SET STATISTICS 0, ALTER outer_pad SET STATISTICS 0;

DO $$
DECLARE
  name text;
  -- A role with REPLICATION can read everything anyway, and pgbraid's replication_user needs the views.
  watchers text := (SELECT string_agg(oid::regrole::text, ', ') FROM pg_roles
                    WHERE rolname = 'pg_read_all_stats' OR rolreplication AND NOT rolsuper);
BEGIN
  IF EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
             JOIN pg_roles r ON r.oid IN (c.relowner, n.nspowner)
             WHERE n.nspname = 'pgbraid' AND NOT r.rolsuper AND r.rolname <> current_user) THEN
    RAISE 'the schema pgbraid, or a table in it, belongs to another role';
  END IF;
  -- Default privileges may have given the table away.
  FOR name IN SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
              FROM pg_class, aclexplode(relacl)
              WHERE oid = 'pgbraid.seal_keys'::regclass AND grantee <> relowner LOOP
    EXECUTE 'REVOKE ALL ON pgbraid.seal_keys FROM ' || name;
  END LOOP;
  -- These show one tenant's statements to another.
  FOR name IN SELECT 'TABLE ' || oid::regclass FROM pg_class
              WHERE relkind = 'v' AND relname IN ('pg_stat_activity', 'pg_stat_statements')
              UNION ALL SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc WHERE proname IN
                ('pg_stat_get_activity', 'pg_stat_get_backend_activity', 'pg_stat_statements') LOOP
    EXECUTE 'REVOKE ALL ON ' || name || ' FROM PUBLIC';
    EXECUTE 'GRANT ' || CASE WHEN name LIKE 'T%' THEN 'SELECT' ELSE 'EXECUTE' END
            || ' ON ' || name || ' TO ' || watchers;
  END LOOP;
END $$;

-- Earlier keys last for an hour, in which every pooler must be given this one.
DELETE FROM pgbraid.seal_keys WHERE valid_until < now();
UPDATE pgbraid.seal_keys SET valid_until = now() + interval '1 hour' WHERE valid_until IS NULL;
INSERT INTO pgbraid.seal_keys VALUES {keys}
ON CONFLICT (id) DO UPDATE SET valid_until = NULL;
ANALYZE pgbraid.seal_keys;
{tenant}{tenants}
GRANT USAGE ON SCHEMA pgbraid TO PUBLIC;
GRANT EXECUTE ON FUNCTION pgbraid.tenant(), pgbraid.tenants() TO PUBLIC;
COMMIT;
)";

// Without its SET clauses, a caller could have the server print the hash that it expects. The body
// must stay one that catalog::Snapshot finds harmless, and must not use now(), or no read under a
// policy could be batched. Each function has a copy, as a nested call would cost as much again.
// The snapshot knows them by name, and overlooks seal_keys and clock_timestamp for the cache's
// sake.
constexpr std::string_view kFunction = R"(
CREATE OR REPLACE FUNCTION pgbraid.{name}() RETURNS {type}
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET client_min_messages = error
SET debug_print_parse = off
SET debug_print_rewritten = off
SET debug_print_plan = off
AS $$
DECLARE
  seal text := current_setting('{setting}', true);
  keys record;
BEGIN
  IF seal IS NULL OR seal = '' THEN
    RETURN NULL;
  END IF;
  FOR keys IN SELECT inner_pad, outer_pad, valid_until FROM pgbraid.seal_keys LOOP
    IF split_part(seal, '/', 1) = encode(sha256(keys.outer_pad || sha256(keys.inner_pad ||
                                    convert_to(substr(seal, {signed}), 'UTF8'))), 'hex')
       AND (keys.valid_until > clock_timestamp()) IS NOT FALSE THEN
      IF to_timestamp(split_part(seal, '/', 3)::float8) <= clock_timestamp() THEN
        RAISE 'the token has expired' USING ERRCODE = 'invalid_authorization_specification';
      END IF;
      RETURN {result};
    END IF;
  END LOOP;
  RAISE 'the tenant''s seal is not valid' USING ERRCODE = 'insufficient_privilege',
    HINT = 'If tenant_key_file has changed, run the output of pgbraid tenant-sql again.';
END $$;
)";

constexpr std::string_view kRoleObjection = R"(
SELECT concat('it is, or may become, the role ', rolname, ', which ', CASE
    WHEN rolsuper THEN 'has SUPERUSER' WHEN rolbypassrls THEN 'has BYPASSRLS'
    WHEN rolreplication THEN 'has REPLICATION' WHEN rolcreaterole THEN 'has CREATEROLE'
    ELSE 'can reach the files of the server' END)
FROM pg_roles WHERE pg_has_role(SESSION_USER, oid, 'MEMBER')
  AND (rolsuper OR rolbypassrls OR rolreplication OR rolcreaterole OR rolname = ANY (
       '{pg_read_server_files,pg_write_server_files,pg_execute_server_program}'))
UNION ALL
SELECT concat('it owns the table ', relname, ', and so is not bound by its row security')
FROM pg_class WHERE relrowsecurity AND pg_has_role(SESSION_USER, relowner, 'MEMBER')
UNION ALL
SELECT 'it owns the schema pgbraid' FROM pg_namespace
WHERE nspname = 'pgbraid' AND pg_has_role(SESSION_USER, nspowner, 'MEMBER')
LIMIT 1)";

// The key as HMAC mixes it into a block, so that the server needs only sha256().
std::string padded(std::string key, char mask) {
  constexpr std::size_t kBlockSize = 64;
  key.resize(kBlockSize);
  for (char& byte : key) byte = static_cast<char>(byte ^ mask);
  return absl::BytesToHexString(key);
}

std::string function_sql(std::string_view name, std::string_view type, std::string_view result) {
  constexpr std::string_view kTenants =
      "convert_from(decode(split_part(seal, '/', 4), 'hex'), 'UTF8')";
  return fmt::format(kFunction, fmt::arg("name", name), fmt::arg("type", type),
                     fmt::arg("setting", session::kSealSetting),
                     fmt::arg("signed", kHashDigits + 2),
                     fmt::arg("result", fmt::format(fmt::runtime(result), kTenants)));
}

}  // namespace

Result<SealKey> SealKey::read(const std::string& path) {
  const auto text = config::read_required(path, config::system_sources());
  if (!text) return fail(text.error());
  const std::string_view secret = config::trim(*text);
  if (secret.size() < kShortestSecret / 2 || text->size() < kShortestSecret) {
    return fail(fmt::format("{} needs at least {} random bytes; `openssl rand -hex 32` makes a key",
                            config::shown(path), kShortestSecret));
  }
  return SealKey(secret);
}

SealKey::SealKey(std::string_view secret)
    : secret_(secret),
      id_(absl::BytesToHexString(auth::hmac_sha256(secret, "pgbraid seal key id"))
              .substr(0, kKeyIdDigits)) {}

std::string SealKey::key_for(const std::string& claim) const {
  return auth::hmac_sha256(secret_, "pgbraid seal key for " + claim);
}

std::string SealKey::seal(const session::Grant& grant) const {
  const std::string terms = fmt::format("{}/{}/{}", id_, grant.expires + kSealGrace,
                                        absl::BytesToHexString(absl::StrJoin(grant.tenants, "\n")));
  return fmt::format("{}/{}",
                     absl::BytesToHexString(auth::hmac_sha256(key_for(grant.claim), terms)), terms);
}

bool SealKey::has_made(std::string_view seal) const {
  return seal.size() > kHashDigits && seal.substr(kHashDigits + 1).starts_with(id_);
}

std::string SealKey::installation(const std::set<std::string>& claims) const {
  std::vector<std::string> rows;
  for (const std::string& claim : claims) {
    const std::string key = key_for(claim);
    rows.push_back(fmt::format("('{}/{}',\n  decode('{}', 'hex'),\n  decode('{}', 'hex'))", id_,
                               absl::BytesToHexString(claim), padded(key, 0x36),
                               padded(key, 0x5c)));
  }
  return fmt::format(
      kInstallation, fmt::arg("keys", absl::StrJoin(rows, ", ")),
      fmt::arg("tenant", function_sql("tenant", "text", "split_part({}, chr(10), 1)")),
      fmt::arg("tenants", function_sql("tenants", "text[]", "string_to_array({}, chr(10))")));
}

const std::string& role_objection_query() {
  static const std::string kQuery = sql::qualified(kRoleObjection);
  return kQuery;
}

}  // namespace pgbraid::token
