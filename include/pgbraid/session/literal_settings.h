#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "pgbraid/session/backend.h"
#include "pgbraid/session/messages.h"

namespace pgbraid::session {

// The settings that decide where a text's literals end, and what they mean.
inline constexpr std::array<std::string_view, 5> kLiteralSettings{
    "TimeZone", "DateStyle", "IntervalStyle", "standard_conforming_strings", "client_encoding"};

// Whether the text could be read differently under other values of those settings.
[[nodiscard]] bool depends_on_literal_settings(std::string_view text);

// Knows the values of kLiteralSettings and kUnreportedParserSettings in the middle of a visit.
//
// The server reports the first kind, but since PostgreSQL 14 only with ReadyForQuery. So once a
// statement may have changed one, the server is asked before the next text that depends on them.
class LiteralSettings {
 public:
  // Takes note of a statement that is being sent.
  void note(const catalog::Verdict& verdict, Arguments& arguments);
  void note_assigned(std::string_view name);
  // A Sync or a simple query has been sent, which may end a transaction and so undo a change.
  void note_group_end() {
    if (changed_) state_ = State::kInDoubt;
  }

  // Whether any statement of this visit may have changed one of the settings.
  [[nodiscard]] bool changed() const { return changed_; }
  // Whether in_force() holds for a message that is sent now.
  [[nodiscard]] bool known() const { return state_ == State::kKnown; }
  // Whether the text cannot be sent before the values are known.
  [[nodiscard]] bool hold_up(std::string_view text) const {
    return !known() && (changed_unreported_ || depends_on_literal_settings(text));
  }
  // The values, given what the client was told with its last ReadyForQuery.
  [[nodiscard]] const ReportRef& in_force(const ReportRef& reported) const {
    return shown_ ? shown_ : reported;
  }

  // Sends the questions, unless they are on their way. Their entries have Purpose::kShowSetting.
  void ask(Backend& backend);
  void on_row(const Entry& entry, std::string_view body, const ReportRef& reported);
  // The server has sent ReadyForQuery. With `caught_up`, nothing was sent behind the request.
  void on_ready(bool caught_up, wire::Status status);

  // A query for the values in the middle of a simple query, and the report that its row makes. The
  // server has read the whole text under the encoding and dialect that `reported` has.
  [[nodiscard]] static std::string_view query_within_text();
  [[nodiscard]] static ReportRef report_within_text(std::string_view row, const Report& reported);

 private:
  enum class State : std::uint8_t { kKnown, kInDoubt, kAsked };

  State state_ = State::kKnown;
  bool changed_ = false;
  bool changed_unreported_ = false;
  std::uint32_t asked_ = 0;  // How many questions were last sent.
  ReportRef shown_;          // The server's answers, until its next ReadyForQuery.
};

}  // namespace pgbraid::session
