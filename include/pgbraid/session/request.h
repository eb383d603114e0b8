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
  wire::Target target = wire::Target::kStatement;
  std::string_view name;
};
struct Execute {
  std::string_view portal;
};

// Each gives nothing for a malformed body.
[[nodiscard]] std::optional<std::string_view> read_query(std::string_view body);
[[nodiscard]] std::optional<Parse> read_parse(std::string_view body);
[[nodiscard]] std::optional<Bind> read_bind(std::string_view body);
[[nodiscard]] std::optional<Subject> read_subject(std::string_view body);
[[nodiscard]] std::optional<Execute> read_execute(std::string_view body);

// How many bytes of the message at the front must be at hand before it can be dealt with; the rest
// may stream. Nothing if no client may send such a message, and bad_frame() then says why.
[[nodiscard]] std::optional<std::size_t> bytes_needed(const wire::Frame& frame,
                                                      const Options& options);
[[nodiscard]] wire::Error bad_frame(const wire::Frame& frame, const Options& options);
[[nodiscard]] wire::Error malformed(char type);
[[nodiscard]] wire::Error past_limit(std::string_view things, std::string_view setting,
                                     std::size_t limit);
// Why the client may not keep `count` more prepared statements, with `bytes` of text in all.
[[nodiscard]] std::optional<wire::Error> lacks_room(const Client& client, std::size_t count,
                                                    std::size_t bytes, const Options& options);
[[nodiscard]] wire::Error statement_timed_out();
// As the server words it: drivers look for its routine to decide that they should prepare again.
[[nodiscard]] wire::Error changed_result_type();

// A whole request in one of the forms that drivers use for a single statement.
struct Request {
  enum class Form : std::uint8_t {
    kOther,
    kQuery,
    kExecute,  // [Parse of the unnamed statement,] Bind, [Describe portal,] Execute, Sync.
    kPrepare,  // Parse, Sync.
  };

  Form form = Form::kOther;
  std::size_t size = 0;
  bool parses = false;
  bool describes = false;
  bool continues = false;  // Only from read_step(): it has no Sync.
  Parse parse;             // kQuery has only the text. kExecute without a Parse has only the name.
  std::string_view bound;  // Bind::rest.

  [[nodiscard]] bool runs() const { return form == Form::kQuery || form == Form::kExecute; }
  [[nodiscard]] bool has_text() const { return form == Form::kQuery || parses; }
};
[[nodiscard]] Request read_request(std::string_view input);
// The same, but a kExecute may lack its Sync.
[[nodiscard]] Request read_step(std::string_view input);

// The verdict on the request's statement; null if the client has no such statement.
[[nodiscard]] const catalog::Verdict* classify(const Request& request, Classified& memo,
                                               const Client& client, Context& context);
// Applies to the client's unnamed statement what a server would on answering the request.
void note_answered(const Request& request, const Classified& memo, Client& client,
                   Context& context);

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
  // The format codes that the Bind asks of the result, without their count.
  [[nodiscard]] std::string_view result_formats() const;
  [[nodiscard]] bool binary_results() const;

 private:
  Known as_text(std::string_view value, bool binary, std::uint32_t type);

  std::string_view bound_;
  std::string_view types_;
  std::array<char, 40> scratch_{};
};

}  // namespace pgbraid::session
