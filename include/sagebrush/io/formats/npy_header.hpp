#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/formats/npy_type.hpp"

namespace sagebrush::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  NpyType type{};
  bool fortran_order = false;  ///< False wherever the two orders agree.
  Extents shape{};
  std::size_t data_offset = 0;

  std::size_t count() const { return element_count(shape); }
};

/// Text is read as an array of characters, whose last axis runs along each string.
enum class NpyContents : std::uint8_t { numbers, text };

/// Reads the Python dictionary in a header. It evaluates nothing, and does not recurse.
class NpyHeaderParser {
 public:
  NpyHeaderParser(const std::filesystem::path& path, std::string_view dictionary,
                  NpyContents contents = NpyContents::numbers)
      : path_(path), rest_(dictionary), length_(dictionary.size()), contents_(contents) {}

  NpyHeader parse() {
    std::optional<NpyType> type;
    std::optional<bool> fortran_order;
    std::optional<Extents> shape;
    expect("{");
    while (!take("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !type) {
        type = contents_ == NpyContents::text ? character_type() : element_type();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape" && !shape) {
        shape = tuple();
      } else {
        damaged("descr, fortran_order and shape, once each");
      }
      if (!take(",") && !rest_.starts_with('}')) damaged("',' or '}'");
    }
    skip_space();
    if (!rest_.empty()) damaged("only spaces");
    if (!type || !fortran_order || !shape) damaged("descr, fortran_order and shape");
    const auto long_axes =
        std::count_if(shape->begin(), shape->end(), [](auto n) { return n > 1; });
    if (contents_ == NpyContents::text) shape->push_back(characters_);
    return {*type, *fortran_order && long_axes > 1, *shape};
  }

 private:
  [[noreturn]] void damaged(std::string_view expected) const {
    fail(path_, ": the .npy header is damaged: at its byte ", length_ - rest_.size(),
         " there should be ", expected, "; copy or save the file again");
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[gnu::noinline]] bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[gnu::noinline]] void expect(std::string_view token) {
    if (!take(token)) damaged(text("'", token, "'"));
  }

  std::string_view string() {
    const bool single = take("'");
    const std::size_t end =
        single || take("\"") ? rest_.find(single ? '\'' : '"') : std::string_view::npos;
    if (end == std::string_view::npos) damaged("a quoted string");
    const std::string_view contents = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return contents;
  }

  NpyType element_type() {
    if (take(NpyType::bfloat_descriptor)) return NpyType::of<bf16>();
    if (take("[")) fail(path_, ": the array holds records; save one numeric field of it instead");
    const std::string_view descriptor = string();
    if (const auto type = NpyType::parse(descriptor)) return *type;
    if (descriptor.find('O') <= 1) {
      fail(path_,
           ": the array holds pickled Python objects, such as a SciPy matrix or rows of unequal ",
           "length; if you trust it, convert it in Python: x = numpy.load(path, "
           "allow_pickle=True), or ",
           "its [name]; then numpy.save(new_path, x.astype('float32')) or, for a matrix, ",
           "scipy.sparse.save_npz(new_path, x.item())");
    }
    if (descriptor.ends_with("V2")) {
      fail(path_, ": the elements are 2 untyped bytes; if they are bfloat16, say so by saving ",
           "array.view(", NpyType::bfloat_descriptor, ")");
    }
    fail(path_, ": the element type '", printable(descriptor),
         "' is not an integer or a float of up to 64 bits; save array.astype('float32') instead");
  }

  NpyType character_type() {
    const std::string_view descriptor = string();
    const char* const last = descriptor.data() + descriptor.size();
    if (descriptor.find_first_of("US") != 1 ||
        std::from_chars(descriptor.data() + 2, last, characters_).ptr != last || characters_ == 0)
      fail(path_, ": the array does not hold text; save array.astype(str) instead");
    return {NpyType::Kind::natural, descriptor[1] == 'U' ? 4U : 1U, descriptor.starts_with(">U")};
  }

  Extents tuple() {
    Extents extents;
    expect("(");
    while (!take(")")) {
      std::int64_t extent = -1;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0) damaged("the length of an axis");
      extents.push_back(static_cast<std::size_t>(extent));
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      take("L");  // Python 2's long integers
      if (!take(",") && !rest_.starts_with(')')) damaged("',' or ')'");
    }
    return extents;
  }

  const std::filesystem::path& path_;
  std::string_view rest_;
  std::size_t length_;
  NpyContents contents_;
  std::size_t characters_ = 0;
};

/// Throws unless the data is exactly as long as the header says.
inline void check_npy_size(const Blob& file, const NpyHeader& header) {
  const std::size_t promised = saturating_mul(header.count(), header.type.size);
  const std::size_t present = file.size() - header.data_offset;
  if (promised == present) return;
  const std::string claim = text(file.path(), ": the header promises ", shape_text(header.shape),
                                 " of ", header.type.name(), ", ");
  if (promised == too_large) fail(claim, "which no file can hold; save the file again");
  if (promised < present) {
    fail(claim, promised, " bytes, but ", present, " follow it; save one array to a file");
  }
  const std::size_t row_bytes = promised / (header.shape.empty() ? 1 : header.shape[0]);
  fail(claim, promised, " bytes, but the file ends after ", present, ", in row ",
       present / row_bytes, "; copy it again");
}

/// Reads and checks the header of an .npy file of version 1, 2 or 3.
inline NpyHeader read_npy_header(const Blob& file, NpyContents contents = NpyContents::numbers) {
  constexpr std::size_t longest = MiB(1);
  if (!file.starts_with(npy_magic)) {
    fail(file.path(), file.size() == 0 ? ": the file is empty; " : ": this is not an .npy file; ",
         file.starts_with("PK") ? "it is a zip archive (.npz or .pt), so take the array out and "
                                : "",
         "save the array with numpy.save or sagebrush::save_npy");
  }
  const auto version = static_cast<std::uint8_t>(file.read_text(npy_magic.size(), 1)[0]);
  if (version < 1 || version > 3) {
    fail(file.path(), ": .npy version ", version, " is unknown; save it as version 1, 2 or 3");
  }
  const std::size_t start = version == 1 ? 10 : 12;
  std::uint32_t length = 0;
  file.read(8, std::as_writable_bytes(std::span(&length, 1)).first(start - 8));
  if (length > longest) {
    fail(file.path(), ": the .npy header claims ", length, " bytes, and the limit is ", longest,
         "; copy or save the file again");
  }
  NpyHeader header = NpyHeaderParser(file.path(), file.read_text(start, length), contents).parse();
  header.data_offset = start + length;
  check_npy_size(file, header);
  return header;
}

inline NpyHeader read_npy_header(const File& file) {
  return read_npy_header(
      Blob(file.path(), file.size(),
           [&](std::size_t offset, std::span<std::byte> out) { file.read(offset, out); }));
}

/// A version 1 header for a C-order array, padded so that the data starts on a page.
inline std::string format_npy_header(NpyType type, std::span<const std::size_t> shape) {
  constexpr std::size_t page = 4096;
  constexpr std::size_t start = 10;
  std::string header =
      text(npy_magic, "vvnn{'descr': ", type.descriptor(), ", 'fortran_order': False, 'shape': (");
  for (const std::size_t extent : shape) header += text(extent, ", ");
  header += "), }";
  if (header.size() >= page) fail("an array cannot have ", shape.size(), " axes; merge some");
  header.resize(page, ' ');
  header.back() = '\n';
  header.replace(npy_magic.size(), 4,
                 {1, 0, static_cast<char>((page - start) % 256), (page - start) / 256});
  return header;
}

}  // namespace sagebrush::detail
