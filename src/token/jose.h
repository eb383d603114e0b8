#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "pgbraid/token/jwt.h"

// What reading keys and verifying tokens have in common.
namespace pgbraid::token {

using Json = nlohmann::json;

// The member of that name; null if `object` is no object, or lacks it.
[[nodiscard]] inline const Json* member(const Json& object, const std::string& name) {
  const auto found = object.find(name);
  return found == object.end() ? nullptr : &*found;
}

// Empty unless there is such a member, and it is a string.
[[nodiscard]] inline std::string text_member(const Json& object, const std::string& name) {
  const Json* value = member(object, name);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

// Whether the token, in compact form, bears this key's signature.
[[nodiscard]] bool is_signed_by(std::string_view token, const PublicKey& key);

}  // namespace pgbraid::token
