#pragma once

#include <cstddef>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/nn/convolution.hpp"
#include "sagebrush/nn/flatten.hpp"

namespace sagebrush {

struct EncoderOptions {
  Extents shape{};             ///< A stored row's: its channels, then 1, 2 or 3 spatial axes.
  Extents channels = {8, 16};  ///< Each convolution's output.
  PerAxis kernel = 3;
  PerAxis stride = 2;
};

/// Turns each signal, image or volume into a vector: convolutions, each padded by half its kernel
/// and followed by ReLU, and then flatten().
template <class Ctx>
class Encoder {
 public:
  Encoder(Ctx& ctx, const EncoderOptions& options) : input_(Layout::of(0, options.shape)) {
    if (options.shape.size() < 2 || options.shape.size() > 4 || input_.row_size() == 0) {
      detail::fail("Encoder: rows of shape ", shape_text(options.shape),
                   "; give channels and then 1, 2 or 3 spatial axes, none of them empty");
    }
    if (options.channels.empty()) {
      detail::fail("Encoder: no channels; list each convolution's, such as {8, 16}");
    }
    const std::size_t axes = options.shape.size() - 1;
    const detail::CheckedWindow window("Encoder", options.kernel, options.stride, 0, axes, axes);
    Extents padding = window.extents(window.get().size);
    for (std::size_t& length : padding) length /= 2;

    Layout layout = input_;
    for (const std::size_t channels : options.channels) {
      convs_.emplace_back(ctx, ConvOptions{.in = layout.channels,
                                           .out = channels,
                                           .kernel = options.kernel,
                                           .stride = options.stride,
                                           .padding = padding});
      layout = convs_.back().output(layout);
    }
    out_ = layout.row_size();
  }

  Tensor<Ctx> operator()(Tensor<Ctx> x) const {
    if (x.layout().with_rows(0) != input_) {
      detail::fail("Encoder: the input is ", detail::layout_text(x.layout()), ", not ",
                   detail::layout_text(input_.with_rows(x.rows())),
                   "; make it with the store's row shape");
    }
    for (const Conv<Ctx>& conv : convs_) x = conv(x, {.relu = true});
    return flatten(x);
  }

  /// The length of the vectors that it gives.
  std::size_t out() const { return out_; }

  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all;
    for (std::size_t i = 0; i < convs_.size(); ++i) {
      append_parameters(all, detail::text("convs.", i, "."), convs_[i].named_parameters());
    }
    return all;
  }

 private:
  Layout input_;
  std::vector<Conv<Ctx>> convs_;
  std::size_t out_ = 0;
};

}  // namespace sagebrush
