#include "pgbraid/proxy/client_timeouts.h"

#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {

session::Timeouts timeouts_of(const Account& account, const std::string& tenant,
                              const session::Settings& settings,
                              const session::Defaults& defaults) {
  using Enforced = session::EnforcedSettings;
  const config::Effective& limits = account.limits();
  const config::TenantRule rule = tenant.empty()
                                      ? config::TenantRule{}
                                      : config::tenant_rule(account.worker.config(), tenant,
                                                            account.database->config().tenant_type);
  const auto own = [&](auto which) { return session::timeout_of(which, settings, defaults); };
  return {
      .query = rule.query_timeout.value_or(limits.query_timeout),
      .wait = rule.query_wait_timeout.value_or(limits.query_wait_timeout),
      .transaction = rule.transaction_timeout.value_or(limits.transaction_timeout),
      .idle_transaction = rule.idle_transaction_timeout.value_or(limits.idle_transaction_timeout),
      .idle_client = limits.client_idle_timeout,
      .own_idle_transaction = own(&Enforced::idle_transaction_timeout),
      .own_idle_session = own(&Enforced::idle_session_timeout),
      .own_statement = own(&Enforced::statement_timeout)};
}

}  // namespace pgbraid::proxy
