#pragma once

#include "pgbraid/base/name_table.h"
#include "pgbraid/session/statement.h"

namespace pgbraid::exec {

// Remembers the verdicts of a visit's portals from Bind to Execute. It keeps only those whose
// Execute needs more than forwarding, which leaves out plain reads and writes.
class Portals {
 public:
  // `verdict` is null for a statement that does not exist.
  void bind(std::string_view portal, const session::VerdictRef& verdict);
  // Null if the Execute needs only forwarding.
  [[nodiscard]] session::VerdictRef find(std::string_view portal) const;
  void close(std::string_view portal) { named_.erase(session::significant(portal)); }
  void on_execute(std::string_view portal) { unnamed_unrun_ &= !portal.empty(); }
  void on_suspended() { may_be_open_ = true; }
  // The transaction has ended, and its named portals with it.
  void end_transaction() {
    if (!named_.empty()) named_.clear();
  }
  void clear();

  [[nodiscard]] std::size_t size() const { return named_.size(); }
  // Whether the client may have a portal to come back to.
  [[nodiscard]] bool may_be_open() const { return may_be_open_ || unnamed_unrun_; }

  // Call it for each Execute with its verdict, and for each Query, Bind or Sync with null. Returns
  // false unless statements that change settings are executed right after their Bind, and once.
  [[nodiscard]] bool keeps_order(const catalog::Verdict* executed) {
    return std::exchange(awaits_execute_, false) ==
           (executed != nullptr && steers_settings(*executed));
  }

 private:
  // Whether executing it changes settings, or what a rollback would do to them.
  [[nodiscard]] static bool steers_settings(const catalog::Verdict& verdict);

  session::VerdictRef unnamed_;
  NameTable<session::VerdictRef> named_;
  bool awaits_execute_ =
      false;  // The last portal bound steers settings, and has not been executed.
  bool may_be_open_ = false;
  bool unnamed_unrun_ = false;  // The unnamed portal has been bound, and not executed.
};

}  // namespace pgbraid::exec
