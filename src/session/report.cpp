#include "pgbraid/session/report.h"

#include <algorithm>

#include "pgbraid/session/settings.h"
#include "pgbraid/session/statement.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::session {
namespace {

constexpr std::string_view kInHotStandby = "in_hot_standby";

}  // namespace

void Report::set(std::string_view name, std::string_view value) {
  const auto weight = [name](std::string_view text) { return chain(digest(name), text).low; };
  const auto found = std::find_if(items_.begin(), items_.end(),
                                  [name](const Item& item) { return item.first == name; });
  if (found == items_.end()) {
    items_.emplace_back(name, value);
  } else {
    sum_ -= weight(found->second);
    found->second = value;
  }
  sum_ += weight(value);
  if (name == "standard_conforming_strings") dialect_.standard_strings = value != "off";
  if (name == "client_encoding") dialect_.encoding = sql::encoding_named(value);
  if (name == kInHotStandby) note_role(value == "on");
}

void Report::set_standby(bool standby) {
  value(kInHotStandby).empty() ? note_role(standby) : set(kInHotStandby, standby ? "on" : "off");
}

void Report::note_role(bool standby) {
  standby_ = standby;
  role_serial_ = next_serial();
}

// Drivers check these two at login, and spell them in many ways.
void Report::assume(std::string_view name, std::string_view parameter) {
  std::string word = lower_case(parameter);
  std::erase_if(word, [](char c) { return c == '-' || c == '_' || c == '\''; });
  if (name == "client_encoding" && (word == "utf8" || word == "unicode")) return set(name, "UTF8");
  if (name == "DateStyle" && word == "iso") {
    const std::string_view before = value(name);
    return set(name, "ISO" + std::string(before.substr(std::min(before.find(','), before.size()))));
  }
  set(name, parameter);
}

std::string_view Report::value(std::string_view name) const {
  for (const Item& item : items_) {
    if (item.first == name) return item.second;
  }
  return {};
}

std::vector<Report::Item> write_news(Buffer& out, const Report& seen, const Report& now) {
  std::vector<Report::Item> news;
  for (const Report::Item& item : now.all()) {
    if (std::find(seen.all().begin(), seen.all().end(), item) != seen.all().end()) continue;
    wire::write_parameter_status(out, item.first, item.second);
    news.push_back(item);
  }
  return news;
}

}  // namespace pgbraid::session
