#pragma once

// GraphBolt's metadata.yaml. yaml-cpp parses it, but leaves aliases, merge keys and repeated keys
// to its caller.

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <cstddef>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/formats/json_object.hpp"

namespace sagebrush::detail {

/// Makes a plain tree of a YAML file, in which each alias is written out and each scalar is a
/// string. The tree's depth and size are limited, so an alias cannot loop or multiply.
class YamlExpander {
 public:
  using Tree = nlohmann::json;

  /// yaml-cpp takes several hundred bytes for each value, and a value may be two bytes of the file.
  static constexpr std::size_t longest = KiB(128);
  static constexpr std::size_t most_values = 100'000;
  static constexpr std::size_t most_text = MiB(1);

  static Tree read(const Blob& file) {
    if (file.size() > longest) {
      fail(file.path(), ": the file is larger than ", format_bytes(longest),
           "; check that this is the right file");
    }
    YamlExpander expander(file.path());
    try {
      return expander.expand(YAML::Load(metadata_text(file)), 0);
    } catch (const YAML::DeepRecursion& error) {
      expander.too_deep(error.mark);
    } catch (const YAML::Exception& error) {
      expander.refuse(error.mark, text("this is not valid YAML (", printable(error.msg), ")"));
    }
  }

 private:
  explicit YamlExpander(std::filesystem::path path) : path_(std::move(path)) {}

  // NOLINTBEGIN(misc-no-recursion): at most `deepest_metadata` deep
  Tree expand(const YAML::Node& node, std::size_t depth) {
    text_ += node.Scalar().size();
    if (++values_ > most_values || text_ > most_text) {
      refuse(node.Mark(), text("with its aliases written out, it passes the limit of ", most_values,
                               " values or ", format_bytes(most_text), " of text"));
    }
    if (node.IsScalar()) return node.Scalar();
    if (node.IsNull()) return nullptr;
    if (depth == deepest_metadata) too_deep(node.Mark());
    if (node.IsMap()) return expand_map(node, depth);
    Tree list = Tree::array();
    for (const YAML::Node& item : node) list.push_back(expand(item, depth + 1));
    return list;
  }

  Tree expand_map(const YAML::Node& node, std::size_t depth) {
    Tree map = Tree::object();
    for (const auto& entry : node) {
      if (expand(entry.first, depth + 1).is_structured())
        refuse(entry.first.Mark(), "a key is a list or a map");
      const std::string& key = entry.first.Scalar();
      if (!map.emplace(key, expand(entry.second, depth + 1)).second)
        refuse(entry.first.Mark(), text("'", printable(key), "' is given twice"));
    }
    // `<<: *base` or `<<: [*first, *second]` adds those of their keys that this map lacks.
    if (!map.contains("<<")) return map;
    Tree bases = std::move(map["<<"]);
    map.erase("<<");
    if (!bases.is_array()) bases = Tree::array({std::move(bases)});
    for (const Tree& base : bases) {
      if (!base.is_object()) refuse(node.Mark(), "'<<' merges something that is not a map");
      map.insert(base.begin(), base.end());
    }
    return map;
  }
  // NOLINTEND(misc-no-recursion)

  [[noreturn]] void too_deep(const YAML::Mark& mark) const {
    refuse(mark, text("it is nested more than ", deepest_metadata, " deep"));
  }

  [[noreturn]] void refuse(const YAML::Mark& mark, std::string_view problem) const {
    fail(path_, ": ", mark.is_null() ? "" : text("at line ", mark.line + 1, ", "), problem,
         "; correct the file");
  }

  std::filesystem::path path_;
  std::size_t values_ = 0;
  std::size_t text_ = 0;
};

}  // namespace sagebrush::detail
