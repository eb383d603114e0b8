#include "harness/scenario.h"

namespace pgbraid::test {

Step& Step::gives(std::string_view expected_rows) {
  rows = expected_rows;
  return *this;
}

Step& Step::fails(std::string_view sqlstate) {
  code = sqlstate;
  return *this;
}

Step& Step::may_fail() {
  code.reset();
  return *this;
}

Step& Step::answers(std::string_view message_types) {
  types = message_types;
  return *this;
}

Step& Step::shows(std::string_view part_of_text) {
  part = part_of_text;
  return *this;
}

Step& Step::until(char type, int count) {
  last_type = type;
  last_count = count;
  return *this;
}

Step& Step::pins() {
  pinned = true;
  return *this;
}

Step& Step::unpins() {
  pinned = false;
  return *this;
}

Step& Step::in_other_words() {
  likeness = Likeness::kButForWording;
  return *this;
}

Step& Step::uncompared() {
  likeness = Likeness::kNone;
  return *this;
}

Step& Actor::add(Step::Kind kind, std::string_view text, Here here) {
  return steps_.emplace_back(Step{kind, index_, here, std::string(text)});
}

Step& Actor::login(Login login, Here here) {
  auto& step = add(Step::Kind::kLogin, "", here);
  step.login = std::move(login);
  return step;
}

Step& Actor::sql(std::string_view sql, Here here) { return send(msg::query(sql), here); }

Step& Actor::extended(std::string_view sql, const msg::Values& values, Here here) {
  return send(msg::extended(sql, values) + msg::sync(), here);
}

Step& Actor::prepare(std::string_view name, std::string_view sql, Here here) {
  return send(msg::parse(name, sql) + msg::sync(), here);
}

Step& Actor::run(std::string_view name, const msg::Values& values, Here here) {
  return send(msg::run(name, values) + msg::sync(), here);
}

Step& Actor::send(std::string_view messages, Here here) {
  return add(Step::Kind::kExchange, messages, here)
      .until(wire::back::kReadyForQuery, msg::readies(messages));
}

Step& Actor::eventually(std::string_view sql, std::string_view rows, Here here) {
  return add(Step::Kind::kRepeat, msg::query(sql), here).gives(rows);
}

Step& Actor::hears(std::string_view notification, Here here) {
  return add(Step::Kind::kHear, notification, here);
}

Step& Actor::leave(Here here) { return add(Step::Kind::kLeave, "", here); }

void Scenario::outside(std::string_view sql, Here here) {
  steps.push_back({Step::Kind::kOutside, 0, here, std::string(sql)});
}

}  // namespace pgbraid::test
