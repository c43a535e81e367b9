#pragma once

// A ModelSpec as JSON. A field that has its default is left out, and a missing field takes its
// default. So a new field needs no new version, and only the models that use it need a new reader.

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/model/detail/spec_fields.hpp"

namespace sagebrush::detail {

/// A user's name need not be UTF-8, so `%` and the bytes past ASCII are written as %XX.
inline std::string percent_encoded(std::string_view name) {
  constexpr std::string_view hex = "0123456789ABCDEF";
  std::string out;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    out +=
        c == '%' || byte > '~' ? std::string{'%', hex[byte / 16], hex[byte % 16]} : std::string{c};
  }
  return out;
}

inline std::string percent_decoded(std::string_view code) {
  std::string name;
  for (std::size_t i = 0; i < code.size(); ++i) {
    auto byte = static_cast<unsigned char>(code[i]);
    if (byte == '%' && i + 2 < code.size()) {
      std::from_chars(code.data() + i + 1, code.data() + i + 3, byte, 16);
      i += 2;
    }
    name.push_back(static_cast<char>(byte));
  }
  return name;
}

template <class T>
nlohmann::json spec_to_json(const T& value) {
  if constexpr (SpecPart<T>) {
    nlohmann::json object = nlohmann::json::object();
    T copy = value;
    visit_fields(copy,
                 [&](const char* name, const auto& own) { object[name] = spec_to_json(own); });
    T defaults;
    visit_fields(defaults, [&](const char* name, const auto& usual) {
      if (object.at(name) == spec_to_json(usual)) object.erase(name);
    });
    return object;
  } else if constexpr (SpecList<T>) {
    nlohmann::json list = nlohmann::json::array();
    for (const auto& item : value) list.push_back(spec_to_json(item));
    return list;
  } else if constexpr (std::is_enum_v<T>) {
    return value_names(value)[static_cast<std::size_t>(value)];
  } else if constexpr (std::same_as<T, std::string>) {
    return percent_encoded(value);
  } else {
    return value;
  }
}

/// Reads `json` into `value`, which has its defaults. `name` is its place in the file, for
/// messages. Throws UnknownInFile, another Error, or one of nlohmann's exceptions.
template <class T>
void spec_from_json(const nlohmann::json& json, const std::string& name, T& value) {
  if constexpr (SpecPart<T>) {
    if (!json.is_object()) fail(name, " is not an object");
    nlohmann::json unread = json;
    visit_fields(value, [&](const char* key, auto& field) {
      if (unread.erase(key) != 0) spec_from_json(json.at(key), text(name, ".", key), field);
    });
    if (!unread.empty()) fail<UnknownInFile>(name, ".", printable(unread.begin().key()));
  } else if constexpr (SpecList<T> || std::same_as<T, Extents>) {
    if (!json.is_array()) fail(name, " is not a list");
    value.resize(json.size());
    for (std::size_t i = 0; i < value.size(); ++i)
      spec_from_json(json[i], text(name, "[", i, "]"), value[i]);
  } else if constexpr (std::is_enum_v<T>) {
    const auto names = value_names(value);
    const auto given = json.get<std::string>();
    const auto found = std::find(names.begin(), names.end(), given);
    if (found == names.end()) fail<UnknownInFile>(name, " = \"", printable(given), "\"");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::same_as<T, std::string>) {
    value = percent_decoded(json.get<std::string>());
  } else {
    if (std::same_as<T, std::size_t> && !json.is_number_unsigned())
      fail(name, " is not a whole number");
    json.get_to(value);
  }
}

}  // namespace sagebrush::detail
