#pragma once

// What the importer shares with the plugins that read and write images.

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sagebrush::detail {

/// Where an image lies in the world: the fields of its format, by name.
using ImageGeometry = std::map<std::string, std::vector<double>>;

/// How an unpacked image lies in its file, in the host's byte order.
struct ImageLayout {
  std::string type;                  ///< As NumPy spells it, such as "u2".
  std::vector<std::size_t> size;     ///< Two or three axes, in the order that Python shows them.
  std::vector<std::size_t> strides;  ///< In elements.
  std::size_t channels = 1;
  std::size_t channel_stride = 1;
  double slope = 1;  ///< A stored value stands for `slope * value + intercept`.
  double intercept = 0;
  ImageGeometry geometry{};
  std::optional<double> no_data{};  ///< The value that the file declares to be no measurement.
  bool has_alpha = false;           ///< As the last channel.
  bool has_pages = false;  ///< As channels. They may instead be the rows of [height, width, bands].
  std::string note{};      ///< For the user: what was left out or assumed.
};

/// Asks a plugin to unpack an image. It calls `start` once, and then writes every byte.
struct ImageRequest {
  std::string path;
  std::size_t memory{};
  std::size_t axes{};  ///< Of the patches. It settles whether pages are slices or channels.
  bool is_mask{};      ///< A mask keeps its palette's indices, and a scan takes the colours.
  std::function<void(const ImageLayout&)> start{};
  std::function<void(std::size_t offset, const void* bytes, std::size_t count)> write{};
  std::function<void(std::size_t offset, void* bytes, std::size_t count)> read_back{};
};

/// An image for a plugin to write.
struct ImageOutput {
  std::string path;     ///< For messages.
  std::string draft{};  ///< The file to fill.
  std::vector<std::size_t> size{};
  std::size_t width = 1;  ///< Of an element: uint8, uint16, or int32 for 4.
  bool is_rgb = false;    ///< For PNG only.
  bool is_gzip = false;   ///< For NIfTI only.
  ImageGeometry geometry{};

  /// Gives the lines in the file's order. They run along the first axis for NIfTI, and along the
  /// last for the others.
  std::function<void(std::size_t index, void* out)> line{};
};

using ReadImage = void(const ImageRequest&);
using WriteImage = void(const ImageOutput&);

}  // namespace sagebrush::detail

// The number changes with this interface, so that another release's plugin is refused.
extern "C" {
[[gnu::visibility("default")]] sagebrush::detail::ReadImage sagebrush_read_image_1;
[[gnu::visibility("default")]] sagebrush::detail::WriteImage sagebrush_write_image_1;
}
