#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pgbraid/session/visit.h"

namespace pgbraid::session {

// The values of settings that a probe has read from a backend, and the rules that turn them into
// the client's own settings.
class SettingReadings {
 public:
  // Starts afresh. A `thorough` probe reads pg_settings too, and passes its rows to add_listed().
  void begin(bool thorough);
  void add(Setting reading) { readings_.push_back(std::move(reading)); }
  // `value` is given only if the session has set it.
  void add_listed(const std::string& name, std::optional<std::string> value, Access access) {
    listed_[name] = {std::move(value), access};
  }

  // Whether a custom setting has turned up that the session lacked, of a kind that is not known.
  [[nodiscard]] bool has_unfamiliar_name(const Visit& visit) const;
  // Updates the settings of the client and of the backend. Returns the pins that they call for.
  [[nodiscard]] Pins apply(const Visit& visit);

 private:
  struct Listed {
    std::optional<std::string> value;
    Access access = Access::kNobody;
  };
  // Whether a reading becomes one of the client's settings. kAsTouched keeps the name alone.
  enum class Keep : std::uint8_t { kNo, kAsTouched, kYes };

  void gather_readings(const Visit& visit);
  [[nodiscard]] Keep judge(const Setting& reading, const Visit& visit);
  [[nodiscard]] Keep judge_custom(const Setting& reading, const Visit& visit);

  std::vector<Setting> readings_;
  NameTable<Listed> listed_;
  Pins found_pins_ = 0;
  bool thorough_ = false;
};

}  // namespace pgbraid::session
