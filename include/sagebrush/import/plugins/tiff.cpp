// Reads and writes TIFF files with libtiff.

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <locale>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/plugins/image_interface.hpp"

namespace sagebrush::detail {
namespace {

/// libtiff's first error since a file was opened.
thread_local std::string complaint;

[[gnu::format(printf, 2, 0)]] void on_error(const char*, const char* format, std::va_list values) {
  std::array<char, 200> words{};
  std::vsnprintf(words.data(), words.size(), format, values);
  if (complaint.empty()) complaint = words.data();
}

/// An open file. libtiff prints nothing while it lasts.
class TiffFile {
 public:
  TiffFile(const std::string& path, const std::string& label, const char* mode)
      : label_(label), writes_(*mode == 'w'), tiff_(TIFFOpen(path.c_str(), mode)) {}
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() {
    if (tiff_ != nullptr) TIFFClose(tiff_);
    TIFFSetErrorHandler(errors_);
    TIFFSetWarningHandler(warnings_);
    complaint.clear();
  }

  TIFF* get() const {
    check(tiff_ != nullptr);
    return tiff_;
  }

  void check(bool succeeded) const {
    if (succeeded) return;
    const std::string reason = complaint.empty() ? "" : text(" (", printable(complaint), ")");
    if (writes_)
      fail(label_, ": cannot write to it", reason, "; make room, or choose another disk");
    fail(label_, ": the TIFF file ends early, or is damaged", reason, "; copy it again");
  }

  /// 0 if the page lacks it, and it has no default.
  template <class T>
  T field(ttag_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  /// False after the last.
  bool next_page() const {
    if (TIFFLastDirectory(get()) != 0) return false;
    check(TIFFReadDirectory(get()) == 1);
    return true;
  }

 private:
  const std::string& label_;
  bool writes_;
  TIFFErrorHandler errors_ = TIFFSetErrorHandler(&on_error);
  TIFFErrorHandler warnings_ = TIFFSetWarningHandler(nullptr);
  TIFF* tiff_;
};

/// GeoTIFF's tags, which libtiff passes on without knowing them.
struct GeoTag {
  ttag_t tag;
  TIFFDataType type;
  const char* name;
};

constexpr std::array<GeoTag, 6> geo_tags = {{{33550, TIFF_DOUBLE, "ModelPixelScale"},
                                             {33922, TIFF_DOUBLE, "ModelTiepoint"},
                                             {34264, TIFF_DOUBLE, "ModelTransformation"},
                                             {34735, TIFF_SHORT, "GeoKeyDirectory"},
                                             {34736, TIFF_DOUBLE, "GeoDoubleParams"},
                                             {34737, TIFF_ASCII, "GeoAsciiParams"}}};

/// Empty if it is too long to be a placement or a coordinate system.
template <class T>
std::vector<double> read_list(TIFF* tiff, ttag_t tag) {
  std::uint32_t count = 0;
  const T* values = nullptr;
  if (TIFFGetField(tiff, tag, &count, &values) != 1 || count * sizeof(T) > 2048) return {};
  return {values, values + count};
}

ImageGeometry read_geometry(TIFF* tiff) {
  ImageGeometry geometry;
  for (const auto& [tag, type, name] : geo_tags) {
    const TIFFField* const field = TIFFFindField(tiff, tag, type);
    if (field == nullptr || TIFFFieldReadCount(field) != TIFF_VARIABLE2) continue;
    std::vector<double> values;
    if (type == TIFF_DOUBLE) values = read_list<double>(tiff, tag);
    if (type == TIFF_SHORT) values = read_list<std::uint16_t>(tiff, tag);
    if (type == TIFF_ASCII) values = read_list<unsigned char>(tiff, tag);
    if (!values.empty()) geometry[name] = std::move(values);
  }
  return geometry;
}

/// GDAL's tag holds a number as text, often with too few digits for the largest float.
std::optional<double> read_no_data(TIFF* tiff, bool is_float32) {
  constexpr ttag_t tag = 42113;
  const TIFFField* const field = TIFFFindField(tiff, tag, TIFF_ASCII);
  const char* words = nullptr;
  std::uint32_t count = 0;
  if (field == nullptr) return std::nullopt;
  if (TIFFFieldPassCount(field) == 0) {
    TIFFGetField(tiff, tag, &words);
  } else if (TIFFFieldReadCount(field) == TIFF_VARIABLE2) {
    TIFFGetField(tiff, tag, &count, &words);
  }
  if (words == nullptr) return std::nullopt;
  std::istringstream in(count == 0 ? std::string(words) : std::string(words, count));
  in.imbue(std::locale::classic());
  double value = 0;
  if (!(in >> value) || value == 0) return std::nullopt;
  if (!is_float32) return value;
  if (std::abs(value) < 3.4028e38) return static_cast<float>(value);
  return std::copysign(std::numeric_limits<float>::max(), value);
}

bool has_alpha(TIFF* tiff) {
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  return TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) == 1 && count == 1 &&
         kinds[0] != EXTRASAMPLE_UNSPECIFIED;
}

template <class T>
bool write_list(TIFF* tiff, ttag_t tag, const std::vector<double>& values) {
  std::vector<T> list;
  list.reserve(values.size());
  for (const double value : values) list.push_back(static_cast<T>(value));
  return TIFFSetField(tiff, tag, static_cast<std::uint32_t>(list.size()), list.data()) == 1;
}

void write_geometry(const TiffFile& file, const ImageGeometry& geometry) {
  for (const auto& [tag, type, name] : geo_tags) {
    const auto found = geometry.find(name);
    if (found == geometry.end()) continue;
    const TIFFFieldInfo info{tag, TIFF_VARIABLE2,         TIFF_VARIABLE2, type, FIELD_CUSTOM, 1,
                             1,   const_cast<char*>(name)};
    file.check(TIFFMergeFieldInfo(file.get(), &info, 1) == 0);
    if (type == TIFF_DOUBLE) file.check(write_list<double>(file.get(), tag, found->second));
    if (type == TIFF_SHORT) file.check(write_list<std::uint16_t>(file.get(), tag, found->second));
    if (type == TIFF_ASCII) file.check(write_list<unsigned char>(file.get(), tag, found->second));
  }
}

/// What the pages of one image share.
struct PageFormat {
  explicit PageFormat(const TiffFile& file)
      : height(file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH)),
        width(file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)),
        samples(file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        bits(file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        kind(file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)),
        planes(file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? samples
                                                                                        : 1),
        subfile(file.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) &
                std::uint32_t{FILETYPE_REDUCEDIMAGE | FILETYPE_MASK}) {}

  /// Empty if it is none of NumPy's. Samples of less than a byte become bytes.
  std::string type() const {
    if (bits == 1 || bits == 2 || bits == 4) return kind == SAMPLEFORMAT_UINT ? "u1" : "";
    if (bits != 8 && bits != 16 && bits != 32 && bits != 64) return "";
    if (kind == SAMPLEFORMAT_IEEEFP) return bits == 8 ? "" : text("f", bits / 8);
    if (kind == SAMPLEFORMAT_INT) return text("i", bits / 8);
    return kind == SAMPLEFORMAT_UINT ? text("u", bits / 8) : "";
  }

  /// Of a pixel in one plane, once it is unpacked.
  std::size_t pixel_bytes() const { return samples / planes * ((bits + 7) / 8); }

  bool operator==(const PageFormat&) const = default;

  std::size_t height;
  std::size_t width;
  std::size_t samples;
  std::size_t bits;
  std::size_t kind;
  std::size_t planes;
  std::size_t subfile;
};

/// Unpacks the pages that are like the first, one after another.
class TiffReader {
 public:
  explicit TiffReader(const ImageRequest& request)
      : request_(request), file_(request.path, request.path, "rm"), format_(file_) {}

  void read() {
    request_.start(find_layout());
    std::size_t plane = 0;
    for (bool more = true; more; more = file_.next_page()) {
      if (PageFormat(file_) != format_) continue;
      prepare_page();
      for (std::uint16_t sample = 0; sample < format_.planes; ++sample, ++plane)
        TIFFIsTiled(file_.get()) != 0 ? read_tiles(sample, plane) : read_lines(sample, plane);
    }
  }

 private:
  std::string_view description() const {
    const char* const found = file_.field<const char*>(TIFFTAG_IMAGEDESCRIPTION);
    return found == nullptr ? "" : found;
  }

  bool has(std::string_view part) const { return description().find(part) != std::string::npos; }

  /// Whether ImageJ's or tifffile's description promises more than one page.
  bool describes_stack() const {
    return (has("\nimages=") && !has("\nimages=1\n")) || has("\"truncated\": true");
  }

  /// Whether ImageJ's, OME's or tifffile's description gives the pages channels or two axes.
  bool mixes_pages() const {
    const std::string_view words = description();
    if (words.starts_with("{\"shape\"")) {
      const std::string_view shape = words.substr(0, words.find(']'));
      const auto is_one_band = format_.samples == 1 && !shape.ends_with(" 1");
      return std::count(shape.begin(), shape.end(), ',') > (is_one_band ? 2 : 3);
    }
    if (has("SizeC=\"")) {
      return !has(text("SizeC=\"", format_.samples, "\"")) ||
             (!has("SizeT=\"1\"") && !has("SizeZ=\"1\""));
    }
    return has("\nchannels=") || (has("\nslices=") && has("\nframes="));
  }

  ImageLayout find_layout() const {
    const PageFormat& f = format_;
    file_.check(f.height != 0 && f.width != 0 && f.samples != 0);
    const std::size_t step = f.samples / f.planes;
    ImageLayout layout{f.type(), {f.height, f.width}, {f.width * step, step}, f.samples};
    if (layout.type.empty()) refuse(text("has samples of ", f.bits, " bits in format ", f.kind));
    if (f.planes > 1) layout.channel_stride = f.height * f.width;
    layout.geometry = read_geometry(file_.get());
    layout.no_data = read_no_data(file_.get(), layout.type == "f4");
    layout.has_alpha = f.samples > 1 && has_alpha(file_.get());

    const bool is_mixed = mixes_pages();
    const bool is_stack = describes_stack();
    std::size_t pages = 1;
    std::size_t others = 0;
    while (file_.next_page()) ++(PageFormat(file_) == f ? pages : others);
    file_.check(TIFFSetDirectory(file_.get(), 0) == 1);
    if (others != 0)
      layout.note = text("pages that are unlike the first, and were left out: ", others);
    if (pages == 1 && is_stack)
      refuse("keeps a stack behind its first page, as ImageJ does above 4 GiB");
    if (pages == 1) return layout;
    if (request_.axes == 3 && is_mixed) refuse("has pages that are not all slices of one volume");
    if (request_.axes == 2 && f.samples == 1) {
      layout.channels = pages;
      layout.channel_stride = f.height * f.width;
      layout.has_pages = true;
    } else {
      layout.size.insert(layout.size.begin(), pages);
      layout.strides.insert(layout.strides.begin(), f.height * f.width * f.samples);
    }
    return layout;
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    fail(request_.path, ": this TIFF file ", problem,
         "; convert it in Python: numpy.save(new_path, tifffile.imread(path))");
  }

  void prepare_page() {
    TIFF* const tiff = file_.get();
    const auto compression = file_.field<std::uint16_t>(TIFFTAG_COMPRESSION);
    if (TIFFIsCODECConfigured(compression) == 0)
      refuse(text("has the compression ", compression, ", which libtiff lacks"));
    if (file_.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR) {
      if (compression != COMPRESSION_JPEG) refuse("has YCbCr colours");
      TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    }
    if (file_.field<std::uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) refuse("has tiles of three axes");

    // libtiff holds a tile or a strip as it is stored. Some codecs also unpack all of a strip.
    const bool is_tiled = TIFFIsTiled(tiff) != 0;
    const std::uint32_t pieces = is_tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    std::size_t stored = 0;
    for (std::uint32_t i = 0; i < pieces; ++i)
      stored = std::max<std::size_t>(stored, TIFFGetStrileByteCount(tiff, i));
    const std::size_t bytes = is_tiled ? TIFFTileSize64(tiff) : TIFFScanlineSize64(tiff);
    const bool unpacks_strips = compression == COMPRESSION_LERC || compression == COMPRESSION_WEBP;
    const std::size_t held = !is_tiled && unpacks_strips ? TIFFStripSize64(tiff) : bytes;
    file_.check(bytes != 0);
    if (std::max({stored, held, format_.width * format_.pixel_bytes()}) > request_.memory / 4) {
      fail(request_.path, ": its ", is_tiled ? "tiles" : "strips", " of ", std::max(stored, held),
           " bytes do not fit the budget; raise it (--memory), or save it with small tiles");
    }
    buffer_.resize(bytes);
  }

  void read_lines(std::uint16_t sample, std::size_t plane) {
    for (std::uint32_t y = 0; y < format_.height; ++y) {
      file_.check(TIFFReadScanline(file_.get(), buffer_.data(), y, sample) == 1);
      put(buffer_.data(), format_.width, plane, y, 0);
    }
  }

  void read_tiles(std::uint16_t sample, std::size_t plane) {
    const std::size_t height = file_.field<std::uint32_t>(TIFFTAG_TILELENGTH);
    const std::size_t width = file_.field<std::uint32_t>(TIFFTAG_TILEWIDTH);
    for (std::size_t y = 0; y < format_.height; y += height) {
      for (std::size_t x = 0; x < format_.width; x += width) {
        file_.check(TIFFReadTile(file_.get(), buffer_.data(), static_cast<std::uint32_t>(x),
                                 static_cast<std::uint32_t>(y), 0, sample) > 0);
        for (std::size_t row = 0; row < std::min(height, format_.height - y); ++row) {
          put(&buffer_[row * (buffer_.size() / height)], std::min(width, format_.width - x), plane,
              y + row, x);
        }
      }
    }
  }

  void put(const std::uint8_t* line, std::size_t pixels, std::size_t plane, std::size_t y,
           std::size_t x) {
    const std::size_t bytes = pixels * format_.pixel_bytes();
    if (const std::size_t bits = format_.bits; bits < 8) {
      widened_.resize(bytes);
      for (std::size_t i = 0; i < bytes; ++i) {
        const std::size_t byte = line[i * bits / 8];
        widened_[i] =
            static_cast<std::uint8_t>((byte >> (8 - bits - (i * bits % 8))) % (1U << bits));
      }
      line = widened_.data();
    }
    const std::size_t pixel = (((plane * format_.height) + y) * format_.width) + x;
    request_.write(pixel * format_.pixel_bytes(), line, bytes);
  }

  const ImageRequest& request_;
  TiffFile file_;
  PageFormat format_;
  std::vector<std::uint8_t> buffer_;
  std::vector<std::uint8_t> widened_;
};

/// A volume gets a page for each index of its first axis.
void write_tiff(const ImageOutput& image) {
  const std::size_t pages = image.size.size() == 3 ? image.size[0] : 1;
  const auto height = static_cast<std::uint32_t>(image.size[image.size.size() - 2]);
  const auto width = static_cast<std::uint32_t>(image.size.back());
  std::vector<char> line(width * image.width);
  const bool is_big = pages * height * line.size() > std::size_t{1} << 31U;
  const TiffFile file(image.draft, image.path, is_big ? "w8" : "w");
  TIFF* const tiff = file.get();
  for (std::size_t page = 0; page < pages; ++page) {
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, height);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, width);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * image.width));
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 image.width == 4 ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    const std::size_t rows = std::max<std::size_t>((std::size_t{1} << 18U) / line.size(), 1);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, static_cast<std::uint32_t>(rows));
    if (page == 0) write_geometry(file, image.geometry);
    for (std::uint32_t y = 0; y < height; ++y) {
      image.line((page * height) + y, line.data());
      file.check(TIFFWriteScanline(tiff, line.data(), y, 0) == 1);
    }
    file.check(TIFFWriteDirectory(tiff) == 1);
  }
}

}  // namespace
}  // namespace sagebrush::detail

void sagebrush_read_image_1(const sagebrush::detail::ImageRequest& request) {
  sagebrush::detail::TiffReader(request).read();
}

void sagebrush_write_image_1(const sagebrush::detail::ImageOutput& image) {
  sagebrush::detail::write_tiff(image);
}
