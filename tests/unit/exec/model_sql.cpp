#include <algorithm>

#include "model.h"

namespace pgbraid::exec::test {
namespace {

// The words of a statement, without quotes or punctuation; never fewer than six.
std::vector<std::string> words_of(std::string_view text) {
  constexpr std::string_view kBetween = " '\"(),";
  std::vector<std::string> words;
  for (std::size_t at = text.find_first_not_of(kBetween); at != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(kBetween, at);
    if (text.substr(at, end - at) != "E") words.emplace_back(text.substr(at, end - at));
    at = text.find_first_not_of(kBetween, end);
  }
  words.resize(std::max<std::size_t>(words.size(), 6));
  return words;
}

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// In a form, "?" stands for a word in lower case.
bool has_form(std::string_view text, std::string_view form) {
  for (const char wanted : form) {
    const std::size_t word = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.$");
    if (text.empty() || (wanted == '?' ? word == 0 : text.front() != wanted)) return false;
    text.remove_prefix(wanted == '?' ? std::min(word, text.size()) : 1);
  }
  return text.empty();
}

}  // namespace

void Model::check_syntax(std::string_view text) {
  constexpr std::string_view kForms[] = {"",
                                         "BEGIN",
                                         "COMMIT",
                                         "ROLLBACK",
                                         "COPY t FROM STDIN",
                                         "CREATE FUNCTION abs()",
                                         "SET LOCAL ? = ?",
                                         "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                                         "LISTEN ?",
                                         "UNLISTEN ?",
                                         "SET ? TO '?'",
                                         "SET LOCAL ? TO '?'",
                                         "SET \"?\" TO E'?'",
                                         "SET LOCAL \"?\" TO E'?'",
                                         "RESET ?",
                                         "DISCARD ALL",
                                         "DEALLOCATE ?",
                                         "DEALLOCATE ALL",
                                         "EXECUTE ?",
                                         "INSERT INTO ? VALUES (?)",
                                         "SELECT ? FROM ?",
                                         "SELECT ? FROM t WHERE id = ?",
                                         "SELECT ? /0 FROM t",
                                         "SELECT ? ,?() FROM ?",
                                         "SELECT pg_catalog.?()",
                                         "SELECT set_config('?', '?', ?)",
                                         "SELECT set_config('?', $1, true)",
                                         "SELECT pg_advisory_lock(1)",
                                         "SELECT pg_advisory_unlock_all()"};
  if (const std::size_t as = text.find(" AS "); has_form(text.substr(0, as), "PREPARE ?")) {
    text.remove_prefix(std::min(as, text.size()));
    if (!text.starts_with(" AS SELECT") && !text.starts_with(" AS INSERT")) throw Failure{"42601"};
    text.remove_prefix(4);
  }
  for (const std::string_view form : kForms) {
    if (has_form(text, form)) return;
  }
  for (int own = 0; own < static_cast<int>(Own::kEnd); ++own) {
    if (text == text_of(static_cast<Own>(own))) return;
  }
  if (!is_question(text) && !text.starts_with("DO $$DECLARE") && !text.starts_with("SHOW "))
    throw Failure{"42601"};
}

const Values& Model::defaults() {
  static const Values kDefaults{
      {"application_name", ""},   {"default_transaction_isolation", "read committed"},
      {"lock_timeout", "0"},      {"role", "none"},
      {"search_path", "public"},  {"session_authorization", "app"},
      {"statement_timeout", "0"}, {"work_mem", "4MB"}};
  return kDefaults;
}

std::string Model::setting(const std::string& name) const {
  for (const Values* layer : {&now_.local, &now_.session, &startup_}) {
    if (const auto found = layer->find(name); found != layer->end()) return found->second;
  }
  return "";
}

void Model::assign(const std::string& name, const std::optional<std::string>& value, bool local) {
  if (value == "bad") throw Failure{"22023"};
  const std::string& startup = startup_[name];
  now_.local.erase(name);
  if (local || value) {
    (local ? now_.local : now_.session)[name] = value.value_or(startup);
  } else {
    now_.session.erase(name);
  }
}

void Model::check_place(const std::string& number) const {
  const std::string tenant = setting("app.tenant");
  require(!host->shard || tenant.ends_with(*host->shard), "a statement runs on its tenant's shard");
  for (std::size_t at = host->replayed.value_or(SIZE_MAX); at < committed_.size(); ++at) {
    // The rows of a COPY have no blank, and do not show their tenant.
    const std::string& write = committed_[at];
    require(write[0] != number[0] || !(tenant.empty() || mentions(write, tenant)),
            "a read on a standby sees its client's writes");
  }
}

std::string Model::show(const std::string& number) const {
  check_place(number);
  std::string shown = number + (locked_ ? " locked" : "");
  const std::string promise = "statement " + number + " runs under its own client's settings, not ";
  for (const std::string name :
       {"app.a", "app.b", "role", "search_path", "work_mem", "app.tenant", "app.hid"}) {
    const std::string value = setting(name);
    require(!value.starts_with('c') || value[1] == number[0], promise + value);
    if (name != "app.hid") shown += " " + value;
  }
  const std::string added = setting("app.added");
  return added.empty() || added[0] == number[0] ? shown : shown.append(kLeaked);
}

const std::string& Model::prepared(const std::string& name) const {
  if (!statements_.contains(name)) throw Failure{"26000"};
  return statements_.at(name);
}

void Model::analyse(const std::string& text) const {
  if (block_ == Block::kAborted && !text.empty() && text != "COMMIT" && text != "ROLLBACK")
    throw Failure{"25P02"};
  if (simple_ && text.starts_with("EXECUTE ")) {
    const std::string& body = prepared(words_of(text)[1]);
    if (!body.starts_with("EXECUTE")) analyse(body);
  }
  if (is_question(text)) return;
  if (mentions(text, " missing") ||
      (mentions(text, " scoped") && setting("search_path").ends_with('b'))) {
    throw Failure{"42P01"};
  }
}

std::string Model::column_of(const std::string& text) const {
  if (text.starts_with("EXECUTE ")) {
    const auto found = statements_.find(words_of(text)[1]);
    if (found == statements_.end() || found->second.starts_with("EXECUTE")) return "";
    return column_of(found->second);
  }
  if (!text.starts_with("SELECT ")) return "";
  return text.starts_with("SELECT set_config") ? "set_config" : column;
}

std::string Model::run(const std::string& text, Portal& portal) {
  if (text == "DISCARD ALL" && (ran_ || block_ != Block::kNone)) throw Failure{"25001"};
  ran_ = true;
  if (is_tripwire(text)) {
    run_tripwire(portal);
    return "SELECT 1";
  }
  for (int own = 0; own < static_cast<int>(Own::kEnd); ++own) {
    if (text == text_of(static_cast<Own>(own)) && run_own(static_cast<Own>(own), portal))
      return "SELECT";
  }
  if (!text.starts_with("DO ") &&
      (is_question(text) || text.starts_with("SELECT pg_catalog.pg_is")) &&
      text != text_of(Own::kUnlockAndReseed)) {
    portal.rows = answer(text);
    return "SELECT";
  }
  const auto words = words_of(text);
  const auto mode = saved_.session.find("default_transaction_read_only");
  const bool read_only = host->replayed || (mode != saved_.session.end() && mode->second == "on");
  if (read_only && (words[0] == "INSERT" || words[0] == "COPY" || words[0] == "CREATE"))
    throw Failure{"25006"};
  if (words[0] == "EXECUTE") {
    const std::string body = prepared(words[1]);
    if (body.starts_with("EXECUTE")) throw Failure{"54001"};
    analyse(body);
    return run(body, portal);
  }
  if (words[0] == "INSERT") {
    now_.writes.push_back(show(words[4]));
    return "INSERT 0 1";
  }
  if (words[0] == "SHOW") portal.rows = {{setting(words[1])}};
  if (words[0] != "SELECT") return run_utility(text);
  if (text.starts_with("SELECT set_config(")) {
    assign(words[2], words[3], words[4] == "true");
    portal.rows = {{words[3]}};
  } else if (mentions(text, "pg_advisory") && text.ends_with(')')) {
    locked_ = !mentions(text, "unlock");
  } else {
    portal.rows.assign(2, {show(words[1]) + " " + words.back()});
    if (words[2] == "/0") throw Failure{"22012"};
    if (words[2] == "sneak") assign("app.hid", "c" + words[1], false);
    if (words[2] == "abs" && host->migrated) assign("app.added", words[1], false);
  }
  return "SELECT 1";
}

std::string Model::run_utility(const std::string& text) {
  const auto words = words_of(text);
  std::string verb = words[0];
  if (verb == "BEGIN") block_ = Block::kOpen;
  if (verb == "COMMIT" && block_ == Block::kAborted) verb = "ROLLBACK";
  if (verb == "COMMIT" || verb == "ROLLBACK") end_transaction(verb == "COMMIT");
  if (verb == "COPY") copying_ = true;
  if (verb == "CREATE") now_.migrates = true;
  if (verb == "LISTEN") now_.channels.insert(words[1]);
  if (verb == "UNLISTEN") now_.channels.erase(words[1]);
  if (text == "UNLISTEN *") now_.channels.clear();
  if (verb == "SET" && words[2] == "TO") assign(words[1], words[3], false);
  if (verb == "SET" && words[1] == "LOCAL") assign(words[2], words[4], true);
  if (text == "RESET ALL") {
    const auto resets = [](const auto& setting) { return setting.first != "role"; };
    std::erase_if(now_.session, resets);
    std::erase_if(now_.local, resets);
  } else if (verb == "RESET") {
    assign(words[1] == "ROLE" ? "role" : words[1], std::nullopt, false);
  }
  if (verb == "PREPARE" &&
      !statements_.emplace(words[1], text.substr(text.find(" AS ") + 4)).second)
    throw Failure{"42P05"};
  if (text == "DEALLOCATE ALL" || text == "DISCARD ALL") {
    std::erase_if(statements_, [](const auto& statement) { return !statement.first.empty(); });
  } else if (verb == "DEALLOCATE" && statements_.erase(words[1]) == 0) {
    throw Failure{"26000"};
  }
  if (text != "DISCARD ALL") return verb;
  now_ = {};
  locked_ = false;
  end_transaction(true);
  return text;
}

// Returns false for those that a client could send too.
bool Model::run_own(Own statement, Portal& portal) {
  auto& rows = portal.rows;
  portal.values.resize(4);
  switch (statement) {
    case Own::kSet:
    case Own::kSetLocal:
      assign(portal.values[0].value_or(""), portal.values[1], statement == Own::kSetLocal);
      return true;
    case Own::kSetLocalPair:
      assign(portal.values[0].value_or(""), portal.values[1], true);
      assign(portal.values[2].value_or(""), portal.values[3], true);
      return true;
    case Own::kSavepoint:
      at_savepoint_ = now_;
      return true;
    case Own::kRollBackToSavepoint:
      now_ = at_savepoint_;
      return true;
    case Own::kReadSettings:
    case Own::kReadOtherSettings:
      for (const std::string& name : words_of(portal.values[0].value_or(""))) {
        if (startup_.contains(name)) rows.push_back({name, setting(name)});
      }
      return true;
    case Own::kReadListedSettings:
      for (const auto& [name, value] : now_.session) {
        if (defaults().contains(name) && name != "role") rows.push_back({name, value, "user"});
      }
      return true;
    case Own::kReadSummary:
      rows.push_back({setting("role"), setting("session_authorization"), setting("search_path"), "",
                      "", now_.channels.empty() ? "" : "\1"});
      return true;
    case Own::kSurveyCode:
      return true;
    case Own::kReadLocks:
      rows.resize(locked_ ? 1 : 0);
      return true;
    case Own::kReadChannels:
      for (const std::string& channel : now_.channels) rows.push_back({channel});
      return true;
    case Own::kReadPrepared:
      for (const auto& [name, text] : statements_) {
        if (!name.empty()) rows.push_back({name});
      }
      return true;
    case Own::kUnlockAndReseed:
      return false;
    default:
      return text_of(statement).starts_with("SELECT");
  }
}

}  // namespace pgbraid::exec::test
