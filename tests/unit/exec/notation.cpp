#include "notation.h"

#include <algorithm>

#include "model.h"
#include "pgbraid/catalog/scan.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec::test {
namespace {

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word == "-" ? "" : word;
}

void encode_one(Buffer& out, std::string_view text) {
  const char type = take_word(text).at(0);
  wire::Writer writer(out, type);
  if (type == 'Q' || type == 'f') writer.string(text);
  if (type == 'd') writer.bytes(text);
  if (type == 'F') writer.int32(2078).int32(0).int16(0);
  if (type == 'D' || type == 'C') writer.bytes(take_word(text));
  if (std::string_view("PBEDC").find(type) != std::string_view::npos)
    writer.string(take_word(text));
  if (type == 'P') writer.string(text).int16(0);
  if (type == 'E') writer.int32(text.empty() ? 0 : text[0] - '0');
  if (type != 'B') return;
  writer.string(take_word(text)).int16(0);
  (text.empty() ? writer.int16(0) : writer.int16(1).value(text)).int16(0);
}

std::shared_ptr<const catalog::Snapshot> draw_snapshot() {
  catalog::Scan scan;
  for (scan.begin(); !scan.done();) {
    RowSets answers;
    for (const std::string& question : scan.next_step())
      answers.push_back(scan_answer(question, false));
    assume(scan.accept(answers));
  }
  return catalog::Snapshot::build(scan.take_contents());
}

}  // namespace

std::vector<std::string> split_script(std::string_view script) {
  std::vector<std::string> lines;
  while (!script.empty()) {
    lines.emplace_back(script.substr(0, script.find('|')));
    script.remove_prefix(std::min(lines.back().size() + 1, script.size()));
  }
  return lines;
}

std::string encode(std::string_view script) {
  Buffer out;
  for (const std::string& line : split_script(script)) encode_one(out, line);
  return std::string(out.view());
}

std::vector<std::string> take_lines(std::string& bytes) {
  std::vector<std::string> lines;
  std::string_view rest = bytes;
  for (auto frame = wire::peek_frame(rest); frame.whole(); frame = wire::peek_frame(rest)) {
    rest.remove_prefix(frame.size);
    const bool error = frame.type == 'E' && frame.body().starts_with('S');
    std::string text(frame.body().substr(frame.type == 'D' && frame.size > 11 ? 6 : 0));
    if (error) text = wire::read_error(frame.body()).code;
    std::erase_if(text, [](char c) { return c < ' ' || c > '~'; });
    lines.push_back(frame.type + (text.empty() ? "" : " " + text));
  }
  bytes.erase(0, bytes.size() - rest.size());
  return lines;
}

std::string join(const std::vector<std::string>& lines) {
  std::string joined;
  for (const std::string& line : lines) joined.append(joined.empty() ? "" : "|").append(line);
  return joined;
}

std::vector<wire::Row> scan_answer(std::string_view question, bool migrated) {
  const auto has = [question](std::string_view text) {
    return question.find(text) != question.npos;
  };
  const std::string mark = migrated ? "4" : "3";
  if (has("txid_current_snapshot() AS now"))
    return {{mark + ":" + mark + ":", mark, "f", "0", "0", "0", "0", "t"}};
  if (has("WITH TIES")) return {{mark, "0", std::nullopt}};
  if (!has("UNION ALL SELECT NULL")) return {};

  std::vector<wire::Row> rows;
  const auto add = [&rows](std::optional<std::string> oid, std::string name,
                           std::string tags = {}) {
    rows.push_back({std::move(oid), {}, {}, {}, std::move(name), std::move(tags), {}, {}, {}, {}});
  };
  if (has("FROM pg_class AS c")) {
    add("20001", "t");
    add("20002", "scoped");
  } else if (has("FROM pg_proc AS c") && has("BETWEEN '0'")) {
    add("1", "abs", "immutable");
    add("2", "set_config");
    add("3", "pg_advisory_lock");
    add("4", "pg_advisory_unlock_all");
  } else if (has("FROM pg_proc AS c")) {
    add("20003", "sneak");
    if (migrated) add("20004", "abs");
  }
  add(std::nullopt, mark);
  return rows;
}

TestContext::TestContext() {
  static const auto kSnapshot = draw_snapshot();
  classifier = &own_classifier;
  counters = &own_counters;
  facts = &own_facts;
  snapshot = kSnapshot;
  snapshot_current = true;
}

const RowSets& set_up_answers() {
  static const RowSets kAnswers = [] {
    RowSets answers(7);
    answers[1].push_back({Model::defaults().at("statement_timeout")});
    for (const auto& [name, value] : Model::defaults()) {
      constexpr std::string_view kDigits = "0123456789abcdef";
      std::string hex;
      for (const unsigned char byte : value) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
      answers[3].push_back({name, hex, "user", "f", value});
    }
    return answers;
  }();
  return kAnswers;
}

const DefaultsRef& TestContext::defaults() {
  static const DefaultsRef kDefaults = std::make_shared<const Defaults>(set_up_answers());
  return kDefaults;
}

ClientSession TestContext::client(std::uint64_t id, std::vector<Setting> startup) {
  ClientSession client;
  client.id = id;
  client.baseline = client.settings = Settings::make(std::move(startup));
  Report report;
  report.set("application_name", client.settings->value("application_name").value_or(""));
  client.report = std::make_shared<const Report>(report);
  return client;
}

}  // namespace pgbraid::exec::test
