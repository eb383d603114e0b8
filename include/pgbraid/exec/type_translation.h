#pragma once

#include <string>
#include <vector>

#include "pgbraid/catalog/type_map.h"
#include "pgbraid/request/request.h"

// Rewrites messages between a client, which knows the home shard's ids for the users' types, and
// another shard. Values that the client sends in binary need nothing: from release 14 the server
// ignores the ids of users' types inside them, and before that it refuses wrong ones.
namespace pgbraid::exec {

using Translated = Result<std::string, catalog::TypeMiss>;

// A look-up's text, and the formats and values of its Bind, with the shard's OIDs for types.
[[nodiscard]] Translated translate_lookup_text(const catalog::TypeMap& map, std::string_view text,
                                               sql::Dialect dialect);
[[nodiscard]] Translated translate_lookup_values(const catalog::TypeMap& map, std::string_view text,
                                                 sql::Dialect dialect, std::string_view bound);

// Translates a server's replies, one whole message at a time.
class ReplyTranslator {
 public:
  // Whether the rows that come next must be offered too. Otherwise they may stream past.
  [[nodiscard]] bool wants_rows() const { return !columns_.empty() || binary_copy_; }
  // What a RowDescription means for the messages that follow it.
  enum class Rows : std::uint8_t { kDoNotFollow, kFollow, kFollowOfLookup };

  // Gives the message for the client, which is valid until the next call. After a miss, the same
  // message may be offered again.
  [[nodiscard]] Result<std::string_view, catalog::TypeMiss> translate(const catalog::TypeMap& map,
                                                                      const wire::Frame& reply,
                                                                      Rows rows);
  void end_rows() {
    columns_.clear();
    binary_copy_ = false;
  }

 private:
  using Done = catalog::TypeMap::Done;

  struct Column {
    enum class Holds : std::uint8_t { kNoIds, kNestedIds, kOids, kTypeOids };

    catalog::Oid type = 0;
    Holds holds = Holds::kNoIds;
    bool binary = false;
  };

  [[nodiscard]] Done describe_parameters(const catalog::TypeMap& map);
  [[nodiscard]] Done describe_columns(const catalog::TypeMap& map, Rows rows);
  [[nodiscard]] Done translate_row(const catalog::TypeMap& map, std::string_view body);
  [[nodiscard]] static Done translate_field(const catalog::TypeMap& map, const Column& column,
                                            std::string& field);

  std::vector<Column> columns_;  // Empty unless one of them holds ids.
  bool binary_copy_ = false;
  std::string message_;
};

// Whether translate_batch_reply() would see all that it needs of the request's reply.
[[nodiscard]] bool translates_in_batch(const request::Request& request);
// Gives `reply` itself if it has no id to change, and otherwise a view of `storage`.
[[nodiscard]] Result<std::string_view, catalog::TypeMiss> translate_batch_reply(
    const catalog::TypeMap& map, std::string_view reply, std::string& storage);

[[nodiscard]] wire::Error untranslatable(const catalog::TypeMiss& miss,
                                         const catalog::TypeMap& map);

}  // namespace pgbraid::exec
