#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <span>
#include <string_view>

#include "pgbraid/session/messages.h"

namespace pgbraid::request {

// The messages with which a driver runs or prepares one statement. Its views point into the input.
struct Step {
  bool simple = false;     // A Query. The other steps use the extended protocol.
  bool parses = false;     // It has a Parse.
  bool describes = false;  // It has a Describe of the portal.
  // A Query has only the text. A step that binds a named statement has only the name.
  session::Parse parse;
  std::string_view bound;      // The Bind's formats and values.
  std::int32_t row_limit = 0;  // Of the Execute.

  session::Statement* named = nullptr;        // The client's statement of that name, if it has one.
  session::Classified classified;             // Of the step's own text.
  const catalog::Verdict* verdict = nullptr;  // Of either; null if there is neither.

  [[nodiscard]] bool has_text() const { return simple || parses; }
  [[nodiscard]] std::string_view text() const {
    return named != nullptr ? named->text : parse.text;
  }
  [[nodiscard]] std::string_view types() const {
    return named != nullptr ? named->types : parse.types;
  }
  [[nodiscard]] session::Arguments arguments() const { return {bound, types()}; }
};

// What a client without a backend asks for: the messages at the front of its input, read and
// classified. The bytes stay in the input until an executor takes the request.
//
// Invariant: the client's prepared statements do not change while it has a Request.
class Request {
 public:
  enum class Form : std::uint8_t {
    kMessages,  // None of the others, or not all here yet. Only a Relay can run it.
    kQuery,     // A simple query.
    kExecute,   // [Parse of the unnamed statement,] Bind, [Describe portal,] Execute, Sync.
    kPrepare,   // Parse, Sync.
    kPipeline,  // Such executions, each of a batchable read, up to a Sync or a Flush.
  };
  // Routing sees all of a request that has no more messages than this.
  static constexpr std::size_t kMostMessages = 129;

  void read(std::string_view input, const session::ClientSession& client,
            session::Context& context);
  // Brings it up to date after a wait, in which the input may have moved or grown and the catalog
  // may have changed, or for another pool. It costs next to nothing if none of that happened.
  void refresh(std::string_view input, const session::ClientSession& client,
               session::Context& context);

  [[nodiscard]] Form form() const { return form_; }
  // Whether it runs exactly one text.
  [[nodiscard]] bool runs() const { return form_ == Form::kQuery || form_ == Form::kExecute; }
  // False if it ends with a Flush, so that no ReadyForQuery answers it.
  [[nodiscard]] bool synced() const { return synced_; }
  // For kMessages: whether it is the start of a kPipeline, as far as it has arrived.
  [[nodiscard]] bool may_become_pipeline() const { return may_become_pipeline_; }
  // For kMessages: the size of its first step, if that is a whole execution, and otherwise 0.
  [[nodiscard]] std::size_t leading_size() const { return leading_size_; }
  // The input that it starts, and how much of that is its own; none for kMessages.
  [[nodiscard]] std::string_view input() const { return input_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  // For kMessages this is the Parse, Query or execution at the front, if there is one.
  [[nodiscard]] std::span<const Step> steps() const { return {steps_.data(), steps_.size()}; }
  [[nodiscard]] const catalog::Verdict* first_verdict() const {
    return steps_.empty() ? nullptr : steps_.front().verdict;
  }
  // The verdict on its text, if it has exactly one.
  [[nodiscard]] const catalog::Verdict* verdict() const {
    return runs() || form_ == Form::kPrepare ? first_verdict() : nullptr;
  }
  // Whether it is nothing but inert reads that cannot tell that they run in a batch.
  [[nodiscard]] bool batchable() const;
  // Whether the catalog's tripwire covers all that its verdicts rest on.
  [[nodiscard]] bool watched() const;
  // Equal for requests that differ only in their values. Nothing if it does not show what it runs.
  [[nodiscard]] std::optional<Digest> shape() const;

  // Changes the client's prepared statements as a server would by answering the request.
  void apply_parses(session::ClientSession& client, session::Context& context) const;

 private:
  [[nodiscard]] Form read_extended(const session::ClientSession& client, session::Context& context);
  void follow_move(std::string_view input);
  void read_first_text(const session::ClientSession& client, session::Context& context);

  std::string_view input_;
  std::size_t size_ = 0;
  std::size_t leading_size_ = 0;
  Form form_ = Form::kMessages;
  bool synced_ = true;
  bool may_become_pipeline_ = false;
  absl::InlinedVector<Step, 1> steps_;
};

}  // namespace pgbraid::request
