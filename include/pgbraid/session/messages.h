#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "pgbraid/base/result.h"
#include "pgbraid/session/context.h"
#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/reader.h"

// Reading what clients send. Every view points into the input.
namespace pgbraid::session {

struct Parse {
  std::string_view name;
  std::string_view text;
  std::string_view types;
};
struct Bind {
  std::string_view portal;
  std::string_view statement;
  std::string_view rest;  // Formats and values, as far as they have arrived.
};
struct Subject {  // Of Describe and Close.
  wire::ObjectKind target = wire::ObjectKind::kStatement;
  std::string_view name;
};
struct Execute {
  std::string_view portal;
  std::int32_t row_limit = 0;
};

// Each gives nothing for a malformed body.
[[nodiscard]] std::optional<std::string_view> read_query(std::string_view body);
[[nodiscard]] std::optional<Parse> read_parse(std::string_view body);
[[nodiscard]] std::optional<Bind> read_bind(std::string_view body);
[[nodiscard]] std::optional<Subject> read_subject(std::string_view body);
[[nodiscard]] std::optional<Execute> read_execute(std::string_view body);

// A data message up to this size is dealt with whole. Of a larger one, this much must be seen.
inline constexpr std::size_t kLargestWholeData = std::size_t{64} << 10;

// How many bytes of the message at the front must be at hand before it can be dealt with; the rest
// may stream. Nothing if no client may send such a message, and bad_frame() then says why.
[[nodiscard]] std::optional<std::size_t> bytes_needed(const wire::Frame& frame,
                                                      const Options& options);
[[nodiscard]] wire::Error bad_frame(const wire::Frame& frame, const Options& options);
[[nodiscard]] wire::Error malformed(char type);
[[nodiscard]] wire::Error past_limit(std::string_view things, std::string_view setting,
                                     std::size_t limit);
// Why the client may not keep `count` more prepared statements, with `bytes` of text in all.
[[nodiscard]] std::optional<wire::Error> lacks_room(const ClientSession& client, std::size_t count,
                                                    std::size_t bytes, const Options& options);
[[nodiscard]] wire::Error statement_timed_out();
// As the server words it: drivers look for its routine to decide that they should prepare again.
[[nodiscard]] wire::Error changed_result_type();

// The values bound to a statement's parameters.
class Arguments {
 public:
  struct Known {
    sql::Operand::Kind kind = sql::Operand::Kind::kUnknown;  // Never kParameter.
    std::string_view text;  // Valid until the next call of resolve().

    [[nodiscard]] bool literal() const { return kind == sql::Operand::Kind::kLiteral; }
  };

  Arguments() = default;
  Arguments(std::string_view bound, std::string_view types) : bound_(bound), types_(types) {}

  // The operand as the text that set_config would receive.
  [[nodiscard]] Known resolve(const sql::Operand& operand);
  // Whether the Bind is well formed and has exactly this many values.
  [[nodiscard]] bool has_exactly(int count) const;
  // False for a simple query.
  [[nodiscard]] bool bound() const { return !bound_.empty(); }
  // The bound values that are not NULL, as far as they have arrived.
  [[nodiscard]] std::vector<std::string_view> values() const;
  // Whether the Bind has a value in binary for a parameter whose type is left to the server.
  [[nodiscard]] bool has_untyped_binary() const;
  // The format codes that the Bind asks of the result, without their count.
  [[nodiscard]] std::string_view result_formats() const;
  [[nodiscard]] bool binary_results() const;
  [[nodiscard]] bool any_binary_result() const {
    return result_formats().find_first_not_of('\0') != std::string_view::npos;
  }

 private:
  Known as_text(std::string_view value, bool binary, std::uint32_t type);

  std::string_view bound_;
  std::string_view types_;
  std::array<char, 40> scratch_{};
};

}  // namespace pgbraid::session
