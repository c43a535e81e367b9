#pragma once

// https://github.com/huggingface/safetensors: the header's length in 8 bytes, a JSON header, data.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "sagebrush/core/half.hpp"
#include "sagebrush/io/detail/array_pieces.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/formats/array.hpp"
#include "sagebrush/io/weights.hpp"

namespace sagebrush {

using Metadata = std::map<std::string, std::string>;

/// All of a file. The library's own large arrays stay there, as `tensors.streamed`.
struct Safetensors {
  std::filesystem::path path{};
  Weights tensors{};
  Metadata metadata{};
};

namespace detail {

inline constexpr std::size_t longest_safetensors_header = 100'000'000;
inline constexpr const char* metadata_key = "__metadata__";

/// Finds what a parser would let pass: a key that repeats, and nesting that would fill the stack.
class JsonAudit final : public nlohmann::json::json_sax_t {
 public:
  /// Empty if there is none.
  static std::string fault_in(const std::string& json, std::size_t depth) {
    if (json.find('\0') != std::string::npos) return "is not JSON";
    JsonAudit audit(depth);
    nlohmann::json::sax_parse(json, &audit);
    return audit.fault_;
  }

  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    return keys_.back().insert(name).second || stop(text("has \"", printable(name), "\" twice"));
  }
  bool parse_error(std::size_t at, const std::string&, const nlohmann::json::exception&) override {
    return stop(text("is not JSON, at its byte ", at));
  }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(binary_t&) override { return true; }

 private:
  explicit JsonAudit(std::size_t depth) : depth_(depth) {}

  bool enter() {
    keys_.emplace_back();
    return keys_.size() <= depth_ || stop(text("is nested more than ", depth_, " deep"));
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }
  bool stop(std::string fault) {
    fault_ = std::move(fault);
    return false;
  }

  std::size_t depth_;
  std::vector<std::set<std::string>> keys_;
  std::string fault_;
};

class SafetensorsReader {
 public:
  /// Reads and checks the header.
  explicit SafetensorsReader(Blob file) : file_(std::move(file)) {
    const Json header = read_header();
    for (const auto& item : header.items()) {
      if (item.key() == metadata_key) {
        metadata_ = parse_metadata(item.value());
      } else {
        entries_.push_back(parse_entry(item.key(), item.value()));
      }
    }
    check_tiling(entries_);
  }

  std::vector<NamedArray> arrays() const {
    std::vector<NamedArray> all;
    all.reserve(entries_.size());
    for (const Entry& entry : entries_) {
      all.push_back(
          {entry.name, [entry, bytes = file_.slice(data_ + entry.begin, entry.end - entry.begin)] {
             return Array(bytes.labelled(entry.name), entry.type, entry.shape);
           }});
    }
    return all;
  }

  Safetensors read_floats() const {
    Safetensors out{file_.path(), {}, metadata_};
    for (const Entry& entry : entries_) {
      if (is_streamed(entry)) {
        const Blob bytes = file_.slice(data_ + entry.begin, entry.end - entry.begin);
        out.tensors.streamed[entry.name] = {
            file_.path(), entry.dtype == "U8" ? DType::uint8 : DType::float32, entry.shape,
            [bytes](std::size_t offset, std::span<std::byte> to) { bytes.read(offset, to); }};
      } else if (entry.dtype.find('F') == std::string::npos &&
                 !entry.name.ends_with("num_batches_tracked")) {
        fail(file_.path(), ": \"", printable(entry.name), "\" has the dtype ", entry.dtype,
             "; save only F32, F16, BF16 or F64");
      }
    }
    for (const auto& [name, open] : arrays()) {
      if (out.tensors.streamed.contains(name)) continue;
      const Array array = open();
      out.tensors[name] = {array.shape(), array.read_all<float>()};
    }
    return out;
  }

 private:
  using Json = nlohmann::json;

  struct Entry {
    std::string name;
    std::string dtype;
    NpyType type;
    Extents shape;
    std::size_t begin;
    std::size_t end;
  };

  /// Of the library's own tensors, those of bytes and the matrices may exceed memory.
  static bool is_streamed(const Entry& entry) {
    return entry.name.starts_with("sagebrush.") &&
           (entry.dtype == "U8" || (entry.dtype == "F32" && entry.shape.size() == 2));
  }

  static std::optional<NpyType> type_named(const std::string& dtype) {
    if (dtype == "BOOL") return NpyType::parse("b1");
    if (dtype == "BF16") return NpyType::of<bf16>();
    for (const auto& [theirs, ours] : {std::pair("F", "f"), {"I", "i"}, {"U", "u"}}) {
      for (const int size : {1, 2, 4, 8}) {
        if (dtype == text(theirs, 8 * size)) return NpyType::parse(text(ours, size));
      }
    }
    return std::nullopt;
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... problem) const {
    fail(file_.path(), ": ", problem..., "; copy or save it again");
  }

  Json read_header() {
    std::uint64_t length = 0;
    if (file_.starts_with("PK\3\4")) {
      fail(file_.path(), ": this is a zip file, as torch.save writes, and not safetensors; ",
           "save it with safetensors.torch.save_file(model.state_dict(), path)");
    }
    file_.read(0, std::as_writable_bytes(std::span(&length, 1)));
    if (length > longest_safetensors_header) {
      fail(file_.path(), ": this is not a safetensors file, whose header has at most ",
           longest_safetensors_header, " bytes; check the path");
    }
    data_ = sizeof(length) + length;
    if (data_ > file_.size()) refuse("the file ends within its header of ", length, " bytes");
    const std::string header = file_.read_text(sizeof(length), length);
    if (const std::string fault = JsonAudit::fault_in(header, 3); !fault.empty())
      refuse("the safetensors header ", fault);
    Json json = Json::parse(header);
    if (!json.is_object()) refuse("the safetensors header is not a JSON object");
    return json;
  }

  Metadata parse_metadata(const Json& json) const {
    if (json.is_null()) return {};
    const auto is_string = [](const Json& value) { return value.is_string(); };
    if (!json.is_object() || !std::all_of(json.begin(), json.end(), is_string))
      refuse(metadata_key, " must map names to strings");
    return json.get<Metadata>();
  }

  Extents parse_counts(const std::string& shown, const Json& entry, const char* key) const {
    const auto list = entry.find(key);
    const auto is_count = [](const Json& value) { return value.is_number_unsigned(); };
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), is_count)) {
      refuse(shown, " needs a list of whole numbers for its ", key);
    }
    return list->get<Extents>();
  }

  Entry parse_entry(const std::string& name, const Json& json) const {
    const std::string shown = text("\"", printable(name), "\"");
    const auto dtype = json.find("dtype");
    if (dtype == json.end() || !dtype->is_string()) refuse(shown, " names no dtype");
    const auto& spelling = dtype->get_ref<const std::string&>();
    const std::optional<NpyType> type = type_named(spelling);
    if (!type) {
      fail(file_.path(), ": ", shown, " has the dtype ", printable(spelling),
           "; save it as F32, F16, BF16 or F64");
    }
    const Extents shape = parse_counts(shown, json, "shape");
    const Extents range = parse_counts(shown, json, "data_offsets");
    if (range.size() != 2 || range[0] > range[1])
      refuse(shown, " has the offsets ", shape_text(range), ", which are not a start and an end");
    const std::size_t bytes = saturating_mul(element_count(shape), type->size);
    if (bytes == too_large) refuse(shown, " has a shape whose size overflows");
    if (bytes != range[1] - range[0]) {
      refuse(shown, " has ", range[1] - range[0], " bytes, but its shape ",
             printable(shape_text(shape)), " needs ", bytes);
    }
    return {name, spelling, *type, shape, range[0], range[1]};
  }

  /// Every byte must be in one tensor.
  void check_tiling(std::vector<Entry>& entries) const {
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
      return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
    });
    std::size_t end = 0;
    for (const Entry& entry : entries) {
      if (entry.begin < end) refuse("\"", printable(entry.name), "\" overlaps another tensor");
      if (entry.begin > end) refuse("there is a hole before \"", printable(entry.name), "\"");
      end = entry.end;
    }
    const std::size_t present = file_.size() - data_;
    if (present < end) refuse("it is truncated to ", present, " of ", end, " bytes of data");
    if (present > end) refuse(present - end, " bytes follow the last tensor");
  }

  Blob file_;
  std::size_t data_ = 0;
  std::vector<Entry> entries_;
  Metadata metadata_;
};

/// A FloatArray whose values lie elsewhere.
struct FloatView {
  Extents shape;
  std::span<const float> values;
};
using WeightViews = std::map<std::string, FloatView>;

inline WeightViews views_of(const Weights& weights) {
  WeightViews views;
  for (const auto& [name, array] : weights) views[name] = {array.shape, array.values};
  return views;
}

inline std::string json_text(const nlohmann::json& json, const std::filesystem::path& path) {
  try {
    return json.dump();
  } catch (const nlohmann::json::type_error&) {
    fail(path, ": a name or a note to save is not UTF-8; rename it");
  }
}

inline void write_views(const std::filesystem::path& path, const WeightViews& tensors,
                        const Metadata& metadata, const StreamedArrays& streamed) {
  auto json = nlohmann::json::object();
  if (!metadata.empty()) json[metadata_key] = metadata;
  std::size_t offset = 0;
  for (const auto& [name, array] : tensors) {
    if (name == metadata_key) fail(path, ": the format reserves the name ", name, "; pick another");
    if (array.values.size() != element_count(array.shape)) {
      fail(path, ": \"", name, "\" has ", array.values.size(), " values for the shape ",
           shape_text(array.shape), "; make them agree");
    }
    const std::size_t begin = std::exchange(offset, offset + array.values.size_bytes());
    json[name] = {{"dtype", "F32"}, {"shape", array.shape}, {"data_offsets", {begin, offset}}};
  }
  // Floats come before bytes, so that they stay aligned.
  std::vector<const StreamedArray*> order;
  for (const DType dtype : {DType::float32, DType::uint8}) {
    for (const auto& [name, array] : streamed) {
      if (array.dtype != dtype) continue;
      const std::size_t begin = std::exchange(offset, offset + array.bytes());
      json[name] = {{"dtype", dtype == DType::uint8 ? "U8" : "F32"},
                    {"shape", array.shape},
                    {"data_offsets", {begin, offset}}};
      order.push_back(&array);
    }
  }
  if (order.size() != streamed.size())
    fail(path, ": a streamed array is neither float32 nor uint8; convert it");
  std::string header = json_text(json, path);
  header.resize(round_up(header.size(), 8), ' ');
  const std::uint64_t length = header.size();
  if (length > longest_safetensors_header)
    fail(path, ": the header would have ", length, " bytes; keep large data in tensors");
  header.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));

  check_replaceable(path);
  AtomicFile file(path);
  offset = header.size();
  for (const auto& entry : tensors) {
    file.write(offset, std::as_bytes(entry.second.values));
    offset += entry.second.values.size_bytes();
  }
  for (const StreamedArray* array : order) {
    for_each_piece(*array, [&](std::size_t, std::span<const std::byte> piece) {
      file.write_behind(std::exchange(offset, offset + piece.size()), piece);
    });
  }
  file.commit(std::as_bytes(std::span(header)));
}

}  // namespace detail

/// Converts F16, BF16 and F64 to float, and refuses other dtypes.
inline Safetensors read_safetensors(const std::filesystem::path& path) {
  return detail::SafetensorsReader(detail::Blob(path)).read_floats();
}

/// As F32. The file appears whole or not at all.
inline void write_safetensors(const std::filesystem::path& path, const Weights& tensors,
                              const Metadata& metadata = {}) {
  detail::write_views(path, detail::views_of(tensors), metadata, tensors.streamed);
}

}  // namespace sagebrush
