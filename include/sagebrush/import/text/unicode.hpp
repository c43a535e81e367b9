#pragma once

// UTF-8 text, through utf8proc.

#include <utf8proc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sagebrush::detail {

inline bool is_ascii(std::string_view words) {
  return std::none_of(words.begin(), words.end(), [](char c) { return (c & 0x80) != 0; });
}

inline std::optional<std::string> map_unicode(std::string_view words, int options) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(words.data()), std::ssize(words),
                   &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, &std::free);
  if (size < 0) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(mapped), static_cast<std::size_t>(size));
}

/// In Unicode's form NFC, so that an accent has one spelling. Nothing if `words` are not UTF-8.
inline std::optional<std::string> normalised(std::string_view words) {
  return map_unicode(words, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
}

/// Without letter case and invisible characters, so that words which look alike become equal.
inline std::string appearance_of(std::string_view words) {
  if (!is_ascii(words)) {
    return map_unicode(words,
                       UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE)
        .value_or("");
  }
  std::string lower(words);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

/// The start of some text, in quotes, for a message. Whatever could steer a terminal, or is not
/// UTF-8, becomes a question mark.
inline std::string in_quotes(std::string_view words) {
  std::string shown = "'";
  while (!words.empty() && shown.size() <= 160) {
    utf8proc_int32_t point = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(words.data()),
                                       std::ssize(words), &point);
    const std::size_t length = size > 0 ? static_cast<std::size_t>(size) : 1;
    // The categories from Zl on are line breaks, controls and private use.
    if (size > 0 && utf8proc_category(point) < UTF8PROC_CATEGORY_ZL) {
      shown += words.substr(0, length);
    } else {
      shown += point == '\t' ? ' ' : '?';
    }
    words.remove_prefix(length);
  }
  return shown + (words.empty() ? "'" : "...'");
}

/// Such as `'a', 'b' and 'c'`. Of a long list it shows the first few.
template <class Names>
std::string some_in_quotes(const Names& names) {
  constexpr std::size_t most = 12;
  std::string list;
  std::size_t count = 0;
  for (const auto& name : names) {
    if (++count > most) continue;
    if (count > 1) list += count == names.size() ? " and " : ", ";
    list += in_quotes(name);
  }
  return count > most ? list + " and " + std::to_string(count - most) + " more" : list;
}

}  // namespace sagebrush::detail
