#pragma once

#include "pgbraid/exec/relay_host.h"

namespace pgbraid::exec::test {

// Collects what a relay sends to its client, and objects to nothing.
struct BufferingHost : RelayHost {
  Buffer& output() override { return out; }
  void send(std::string_view bytes) override { out.append(bytes); }
  void send_notification(std::string_view /*body*/) override {}
  void on_completion(const request::Completion& /*completion*/) override {}
  void vacate_database(const std::string& /*dbname*/) override {}
  void on_out_of_order() override {}
  void sync_listener(std::span<const std::string> /*channels*/, bool /*afresh*/) override {}
  std::optional<wire::Error> objection(const catalog::Verdict& /*verdict*/,
                                       std::string_view /*text*/,
                                       session::Arguments& /*arguments*/) override {
    return std::nullopt;
  }

  Buffer out;

 protected:
  ~BufferingHost() = default;
};

}  // namespace pgbraid::exec::test
