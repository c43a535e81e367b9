// Reads and writes NIfTI-1 and NIfTI-2 files with libnifti2.

#include <nifti2_io.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/plugins/image_interface.hpp"

namespace sagebrush::detail {
namespace {

using Header = std::unique_ptr<nifti_image, decltype(&nifti_image_free)>;

/// A file that may be gzipped.
class NiftiStream {
 public:
  NiftiStream(const std::string& path, const char* mode, bool gzip)
      : file_(znzopen(path.c_str(), mode, gzip ? 1 : 0)) {
    if (file_ == nullptr) fail(path, ": cannot open it; check the path and the permissions");
  }
  NiftiStream(const NiftiStream&) = delete;
  NiftiStream& operator=(const NiftiStream&) = delete;
  ~NiftiStream() { close(); }

  bool read(void* out, std::size_t count) { return znzread(out, 1, count, file_) == count; }
  bool write(const void* in, std::size_t count) { return znzwrite(in, 1, count, file_) == count; }
  bool seek(std::int64_t offset) { return znzseek(file_, offset, SEEK_SET) >= 0; }
  bool close() { return file_ == nullptr || Xznzclose(&file_) == 0; }

  /// Reads on to the end, where gzip has its checksum.
  bool finish(std::vector<char>& buffer) {
    std::size_t got = buffer.size();
    while (got == buffer.size()) got = znzread(buffer.data(), 1, buffer.size(), file_);
    return got < buffer.size() && close();
  }

 private:
  znzFile file_;
};

[[noreturn]] void fail_damaged(const std::string& path) {
  fail(path, ": the NIfTI file ends early, or is damaged; copy it again");
}

/// libnifti2 trusts the number of axes, so it is checked first.
template <class Stored>
Stored read_fields(NiftiStream& in, const std::string& path, int version, bool& is_swapped) {
  Stored fields{};
  if (!in.seek(0) || !in.read(&fields, sizeof(fields))) fail_damaged(path);
  is_swapped = std::cmp_not_equal(fields.sizeof_hdr, sizeof(fields));
  if (is_swapped) swap_nifti_header(&fields, version);
  if (fields.magic[1] != '+') {
    fail(path, ": its voxels are in another file; join the two in Python: ",
         "nibabel.save(nibabel.load(path), 'scan.nii.gz')");
  }
  if (fields.dim[0] < 1 || fields.dim[0] > 7) fail_damaged(path);
  for (int axis = 1; axis < 8; ++axis) {
    if (axis > fields.dim[0]) fields.dim[axis] = 1;
    if (fields.dim[axis] < 1) fail_damaged(path);
  }
  if (nifti_is_valid_datatype(fields.datatype) == 0) fail_damaged(path);
  return fields;
}

Header read_header(NiftiStream& in, const std::string& path, bool& is_swapped) {
  std::array<char, sizeof(nifti_1_header)> start{};
  if (!in.read(start.data(), start.size())) fail_damaged(path);
  nifti_image* header = nullptr;
  const int version = nifti_header_version(start.data(), start.size());
  if (version == 1) {
    header = nifti_convert_n1hdr2nim(read_fields<nifti_1_header>(in, path, 1, is_swapped), nullptr);
  } else if (version == 2) {
    header = nifti_convert_n2hdr2nim(read_fields<nifti_2_header>(in, path, 2, is_swapped), nullptr);
  } else {
    fail(path, ": this is not a NIfTI file; if it is another image, unpack it with gunzip");
  }
  if (header == nullptr) fail_damaged(path);
  return {header, &nifti_image_free};
}

const char* numpy_type(int datatype) {
  switch (datatype) {
    case DT_RGB24:
    case DT_RGBA32:
    case DT_UINT8: return "u1";
    case DT_UINT16: return "u2";
    case DT_UINT32: return "u4";
    case DT_UINT64: return "u8";
    case DT_INT8: return "i1";
    case DT_INT16: return "i2";
    case DT_INT32: return "i4";
    case DT_INT64: return "i8";
    case DT_FLOAT32: return "f4";
    case DT_FLOAT64: return "f8";
    default: return "";
  }
}

/// `affine` is the matrix that nibabel would choose.
ImageGeometry geometry_of(const nifti_image& h) {
  ImageGeometry geometry;
  const nifti_dmat44& affine = h.sform_code > 0 ? h.sto_xyz : h.qto_xyz;
  for (std::size_t i = 0; i < 12; ++i) {
    const double value = affine.m[i / 4][i % 4];
    geometry["affine"].push_back(std::isfinite(value) ? value : 0);  // As libnifti2 does elsewhere.
  }
  geometry["spacing"] = {h.dx, h.dy, h.dz};
  geometry["quaternion"] = {h.quatern_b, h.quatern_c, h.quatern_d, h.qoffset_x,
                            h.qoffset_y, h.qoffset_z, h.qfac};
  for (const int code : {h.qform_code, h.sform_code, h.xyz_units})
    geometry["codes"].push_back(code);
  return geometry;
}

void set_geometry(nifti_image& h, const ImageGeometry& geometry) {
  if (!geometry.contains("affine")) return;
  for (std::size_t i = 0; i < 12; ++i) h.sto_xyz.m[i / 4][i % 4] = geometry.at("affine").at(i);
  std::size_t i = 0;
  for (double* field : {&h.dx, &h.dy, &h.dz}) *field = geometry.at("spacing").at(i++);
  i = 0;
  for (double* field : {&h.quatern_b, &h.quatern_c, &h.quatern_d, &h.qoffset_x, &h.qoffset_y,
                        &h.qoffset_z, &h.qfac})
    *field = geometry.at("quaternion").at(i++);
  i = 0;
  for (int* field : {&h.qform_code, &h.sform_code, &h.xyz_units})
    *field = static_cast<int>(geometry.at("codes").at(i++));
}

ImageLayout layout_of(const nifti_image& h, const ImageRequest& request) {
  const bool is_colour = h.datatype == DT_RGB24 || h.datatype == DT_RGBA32;
  ImageLayout layout{numpy_type(h.datatype), {}, {}};
  std::size_t stride = is_colour ? static_cast<std::size_t>(h.nbyper) : 1;
  for (std::size_t axis = 1; axis < 8; ++axis) {
    const auto length = static_cast<std::size_t>(h.dim[axis]);
    if (axis > 3) {
      if (__builtin_mul_overflow(layout.channels, length, &layout.channels))
        fail_damaged(request.path);
    } else if (axis < 3 || length > 1 || (h.ndim > 2 && request.axes == 3)) {
      layout.size.push_back(length);
      layout.strides.push_back(std::exchange(stride, stride * length));
    }
  }
  if (layout.type.empty() || (is_colour && layout.channels != 1)) {
    fail(request.path, ": its voxels are ", nifti_datatype_string(h.datatype),
         "; save them as real numbers, with any channels on the fourth axis");
  }
  layout.channel_stride = is_colour ? 1 : stride;
  if (is_colour) layout.channels = static_cast<std::size_t>(h.nbyper);
  layout.has_alpha = h.datatype == DT_RGBA32;
  if (!is_colour && std::isnormal(h.scl_slope)) {
    layout.slope = h.scl_slope;
    layout.intercept = h.scl_inter;
  }
  layout.geometry = geometry_of(h);
  return layout;
}

void read_nifti(const ImageRequest& request) {
  NiftiStream in(request.path, "rb", true);  // zlib passes a plain file through.
  bool is_swapped = false;
  const Header header = read_header(in, request.path, is_swapped);
  request.start(layout_of(*header, request));
  if (!in.seek(header->iname_offset)) fail_damaged(request.path);
  std::vector<char> buffer(std::size_t{1} << 18U);
  const auto bytes = static_cast<std::size_t>(header->nvox * header->nbyper);
  for (std::size_t at = 0; at < bytes; at += buffer.size()) {
    const std::size_t count = std::min(buffer.size(), bytes - at);
    if (!in.read(buffer.data(), count)) fail_damaged(request.path);
    if (const int width = header->swapsize; is_swapped && width > 1)
      nifti_swap_Nbytes(static_cast<std::int64_t>(count) / width, width, buffer.data());
    request.write(at, buffer.data(), count);
  }
  if (!in.finish(buffer)) fail_damaged(request.path);
}

/// NIfTI-1, unless an axis is too long for it. Four zeros say that no extension follows.
bool write_header(NiftiStream& out, nifti_image& h) {
  constexpr std::int32_t zeros = 0;
  if (std::max({h.nx, h.ny, h.nz}) <= INT16_MAX) {
    nifti_1_header fields{};
    h.nifti_type = NIFTI_FTYPE_NIFTI1_1;
    h.iname_offset = sizeof(fields) + sizeof(zeros);
    return nifti_convert_nim2n1hdr(&h, &fields) == 0 && out.write(&fields, sizeof(fields)) &&
           out.write(&zeros, sizeof(zeros));
  }
  nifti_2_header fields{};
  h.nifti_type = NIFTI_FTYPE_NIFTI2_1;
  h.iname_offset = sizeof(fields) + sizeof(zeros);
  if (nifti_convert_nim2n2hdr(&h, &fields) != 0) return false;
  constexpr std::array magic = {'n', '+', '2', '\0', '\r', '\n', '\032', '\n'};
  std::memcpy(fields.magic, magic.data(), magic.size());  // libnifti2 3.0 writes only half of it.
  return out.write(&fields, sizeof(fields)) && out.write(&zeros, sizeof(zeros));
}

void write_nifti(const ImageOutput& image) {
  std::array<std::int64_t, 8> dims{
      static_cast<std::int64_t>(image.size.size()), 1, 1, 1, 1, 1, 1, 1};
  for (std::size_t axis = 0; axis < image.size.size(); ++axis)
    dims.at(axis + 1) = static_cast<std::int64_t>(image.size[axis]);
  const int narrow = image.width == 1 ? DT_UINT8 : DT_UINT16;
  const Header header(nifti_make_new_nim(dims.data(), image.width == 4 ? DT_INT32 : narrow, 0),
                      &nifti_image_free);
  if (!header) fail(image.path, ": libnifti2 cannot describe this image; choose another format");
  // libnifti2 leaves 0 for the axes that are not used, of which other readers complain.
  header->nz = dims[3];
  header->nt = header->nu = header->nv = header->nw = 1;
  header->dz = 1;
  header->intent_code = NIFTI_INTENT_LABEL;
  set_geometry(*header, image.geometry);

  NiftiStream out(image.draft, "wb", image.is_gzip);
  bool is_written = write_header(out, *header);
  std::vector<char> line(image.size[0] * image.width);
  for (std::size_t i = 0; is_written && std::cmp_less(i, dims[2] * dims[3]); ++i) {
    image.line(i, line.data());
    is_written = out.write(line.data(), line.size());
  }
  if (!is_written || !out.close())
    fail(image.path, ": cannot write to it; make room, or choose another disk");
}

}  // namespace
}  // namespace sagebrush::detail

void sagebrush_read_image_1(const sagebrush::detail::ImageRequest& request) {
  sagebrush::detail::read_nifti(request);
}

void sagebrush_write_image_1(const sagebrush::detail::ImageOutput& image) {
  sagebrush::detail::write_nifti(image);
}
