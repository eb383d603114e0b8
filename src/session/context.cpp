#include "pgbraid/session/context.h"

namespace pgbraid::session {
namespace {

// What is learnt can be learnt again, so a full table simply starts afresh.
constexpr std::size_t kMostCustomNames = 4096;
constexpr std::size_t kMostSpareStatements = 64;
constexpr std::size_t kLargestSpareText = 4096;

auto unread_verdict() {
  auto verdict = std::make_shared<catalog::Verdict>();
  verdict->analysis.commands.emplace_back();
  verdict->analysis.unread = true;
  return verdict;
}

Digest under_snapshot(Digest key, const Context& context) {
  return chain(key, Digest{context.snapshot ? context.snapshot->version() : 0, 0});
}

}  // namespace

Digest parse_key(std::string_view text, std::string_view types, const Settings& settings) {
  return chain(chain(digest(text), types), settings.environment(false));
}

void Context::note_parsed(const Statement& statement, const Description& description,
                          Digest database) const {
  facts->parses.note(under_snapshot(statement.parse_key, *this),
                     {statement.types, description, database, statement.involves_type_ids});
}

std::shared_ptr<const KnownParses::Known> Context::known_parse(std::string_view text,
                                                               std::string_view types,
                                                               const ClientSession& client) const {
  // A deferred SET LOCAL, of search_path for one, may change what the names mean.
  const auto is_built_in = [](const Setting& local) { return !is_custom(local.name); };
  if (client.extras && std::ranges::any_of(client.extras->deferred.locals(), is_built_in))
    return nullptr;
  auto known = facts->parses.find(under_snapshot(parse_key(text, types, *client.settings), *this));
  return known && known->involves_type_ids && client.translates_types ? nullptr : known;
}

const catalog::Verdict& Context::classify(Classified& memo, std::string_view text,
                                          sql::Dialect dialect) {
  const std::uint64_t stamp = snapshot ? 2 * snapshot->version() + (snapshot_current ? 1 : 0) : 0;
  if (!memo.verdict || memo.snapshot != stamp || memo.dialect != dialect) {
    const std::size_t limit = options.max_query_statements;
    memo = {limit > 0 && sql::has_more_statements(text, dialect, limit)
                ? unread_verdict()
                : classifier->classify(text, dialect, snapshot.get(), snapshot_current),
            stamp, dialect};
    snapshot_doubted |= memo.verdict->names_missing;
  }
  return *memo.verdict;
}

bool Context::is_placeholder(std::string_view name) const {
  const auto found = customs.find(name);
  return found != customs.end() && found->second == Custom::kPlaceholder;
}

void Context::learn_custom(std::string_view name, Custom kind) {
  if (customs.size() >= kMostCustomNames) customs.clear();
  customs.insert_or_assign(std::string(name), kind);
}

StatementRef Context::make_statement(std::string_view name, std::string_view text,
                                     std::string_view types, ClientSession& client) {
  StatementRef statement;
  if (name.empty() && !spare_statements_.empty()) {
    statement = std::move(spare_statements_.back());
    spare_statements_.pop_back();
    statement->shape = Statement::Shape::kUndescribed;
    statement->exact_types.clear();
    statement->parse_key = {};
    statement->unseen.reset();
  } else {
    statement = std::make_shared<Statement>();
    statement->name = significant(name);
    if (!name.empty()) statement->parse_key = parse_key(text, types, *client.settings);
  }
  if (statement->parsed_under != client.report) statement->parsed_under = client.report;
  statement->parsed_with = client.settings->affects_parser() ? client.settings : nullptr;
  statement->dialect = client.report->dialect();
  statement->text = text;
  statement->types = types;
  statement->serial = name.empty() ? ++client.unnamed_serial : next_serial();
  return statement;
}

void Context::replace_unnamed(ClientSession& client, StatementRef statement) {
  client.unnamed.swap(statement);
  if (statement.use_count() != 1 || statement->text.capacity() > kLargestSpareText ||
      spare_statements_.size() >= kMostSpareStatements) {
    return;
  }
  statement->classified = {};
  spare_statements_.push_back(std::move(statement));
}

}  // namespace pgbraid::session
