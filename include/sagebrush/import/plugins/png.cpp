// Reads and writes PNG files with libpng.

#include <png.h>

#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/plugins/image_interface.hpp"

namespace sagebrush::detail {
namespace {

/// An open file, and libpng's state for it. libpng's errors are thrown.
class PngFile {
 public:
  PngFile(const std::string& path, const std::string& label, bool writes)
      : label_(label),
        writes_(writes),
        file_(std::fopen(path.c_str(), writes ? "wbe" : "rbe")),
        png_((writes ? png_create_write_struct : png_create_read_struct)(
            PNG_LIBPNG_VER_STRING, this, &on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngFile(const PngFile&) = delete;
  PngFile& operator=(const PngFile&) = delete;
  ~PngFile() {
    writes_ ? png_destroy_write_struct(&png_, &info_)
            : png_destroy_read_struct(&png_, &info_, nullptr);
  }

  void read(const ImageRequest& request) {
    start();
    png_read_info(png_, info_);
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE && !request.is_mask)
      png_set_palette_to_rgb(png_);
    png_set_packing(png_);
    png_set_swap(png_);
    const auto passes = static_cast<std::size_t>(png_set_interlace_handling(png_));
    const std::size_t height = png_get_image_height(png_, info_);
    const std::size_t width = png_get_image_width(png_, info_);
    // Three rows are held, of up to 8 bytes a pixel.
    if (width > request.memory / 24)
      fail(label_, ": its rows of ", width, " pixels do not fit the budget; raise it (--memory)");
    png_read_update_info(png_, info_);
    const std::size_t channels = png_get_channels(png_, info_);
    request.start({.type = png_get_bit_depth(png_, info_) == 16 ? "u2" : "u1",
                   .size = {height, width},
                   .strides = {width * channels, channels},
                   .channels = channels,
                   .has_alpha = channels % 2 == 0});
    std::vector<png_byte> row(png_get_rowbytes(png_, info_));
    for (std::size_t i = 0; i < passes * height; ++i) {
      const std::size_t offset = i % height * row.size();
      // Each pass of an interlaced file adds pixels to the earlier ones.
      if (i >= height) request.read_back(offset, row.data(), row.size());
      png_read_row(png_, row.data(), nullptr);
      request.write(offset, row.data(), row.size());
    }
    png_read_end(png_, nullptr);
  }

  void write(const ImageOutput& image) {
    start();
    png_set_IHDR(png_, info_, static_cast<png_uint_32>(image.size[1]),
                 static_cast<png_uint_32>(image.size[0]), static_cast<int>(8 * image.width),
                 image.is_rgb ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png_, info_);
    png_set_swap(png_);
    std::vector<png_byte> row(png_get_rowbytes(png_, info_));
    for (std::size_t i = 0; i < image.size[0]; ++i) {
      image.line(i, row.data());
      png_write_row(png_, row.data());
    }
    png_write_end(png_, nullptr);
    if (std::fclose(file_.release()) != 0) on_error(png_, "Write Error");
  }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  void start() {
    if (!file_ || info_ == nullptr)
      fail(label_, ": cannot open it; check the path and the permissions");
    png_init_io(png_, file_.get());
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }

  [[noreturn]] static void on_error(png_structp png, png_const_charp reason) {
    const auto& self = *static_cast<const PngFile*>(png_get_error_ptr(png));
    if (self.writes_) {
      fail(self.label_, ": cannot write to it (", printable(reason),
           "); make room, or choose another disk");
    }
    fail(self.label_, ": the PNG file ends early, or is damaged (", printable(reason),
         "); copy it again");
  }

  const std::string& label_;
  bool writes_;
  std::unique_ptr<std::FILE, Closer> file_;
  png_structp png_;
  png_infop info_;
};

}  // namespace
}  // namespace sagebrush::detail

void sagebrush_read_image_1(const sagebrush::detail::ImageRequest& request) {
  sagebrush::detail::PngFile(request.path, request.path, false).read(request);
}

void sagebrush_write_image_1(const sagebrush::detail::ImageOutput& image) {
  sagebrush::detail::PngFile(image.draft, image.path, true).write(image);
}
