#include <cstddef>
#include <optional>
#include <sagebrush/io/formats/json_object.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"

namespace {

std::vector<sb::detail::JsonMember> json_members_of(const std::string& json) {
  return sb::detail::read_json_object(sb::detail::Blob::in_memory("a.json", json))
      .value_or(std::vector<sb::detail::JsonMember>());
}

}  // namespace

TEST_CASE("A JSON object's members are read, and nothing nested is taken for one") {
  using Counts = std::vector<std::optional<std::size_t>>;
  const auto object =
      json_members_of(R"({"text": "caf\u00e9 \ud83d\ude00", "count": 7, "none": null,
      "inner": {"text": "no", "count": 8, "list": [9]}, "minus": -1, "quoted": "3", "real": 2.0,
      "list": [1, -1, null, [2, 3], {"a": 4}, "5", 18446744073709551615, 18446744073709551616]})");
  const auto member = [&](const char* key) { return sb::detail::json_member(object, key); };
  CHECK(object.size() == 8);
  CHECK(member("text").text == "caf\xC3\xA9 \xF0\x9F\x98\x80");
  CHECK(member("count").count == 7U);
  CHECK((member("none").is_null && member("absent").is_null));
  for (const char* key : {"inner", "minus", "quoted", "real", "list"})
    CHECK((!member(key).is_null && !member(key).count));
  CHECK((member("inner").counts.empty() && member("inner").text.empty()));
  CHECK((member("list").counts == Counts{1, {}, {}, {}, {}, {}, ~std::size_t{0}, {}}));
}

TEST_CASE("JSON that could be misread is refused") {
  for (const char* other : {"", " ", "[{}]", "3", "shape: {}"})
    CHECK(!sb::detail::read_json_object(sb::detail::Blob::in_memory("a.json", other)));
  CHECK_FAILS(json_members_of(R"({"a": 1, "a": 2})"), "a.json", "'a' is given twice");
  CHECK_FAILS(json_members_of("{\"a\":\n[1, 2}"), "a.json", "not valid JSON", "line 2", "']'");
  CHECK_FAILS(json_members_of(R"({"a": "b})"), "closing quote");
  CHECK_FAILS(json_members_of(R"({"a": 1e999})"), "overflow");
  CHECK_FAILS(json_members_of("{} {}"), "expected end of input");
  CHECK_FAILS(json_members_of(std::string("{}\0{}", 5)), "byte 2 is NUL");
  CHECK(json_members_of("{\"a\":" + std::string(31, '[') + std::string(31, ']') + "}").size() == 1);
  CHECK_FAILS(json_members_of("{\"a\":" + std::string(32, '[')), "32 deep");
  CHECK_FAILS(json_members_of(std::string(sb::MiB(1) + 1, ' ')), "1 MiB");
}
