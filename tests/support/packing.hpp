#pragma once

// Compressed files and archives, made without the library's help.

#include <zlib.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace test {

/// `window_bits` is zlib's: 31 gives a gzip member, and -15 a bare stream.
inline std::string deflated(std::string bytes, int window_bits) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&stream, bytes.size()) + 16, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

inline std::string gzipped(const std::string& bytes) { return deflated(bytes, 31); }

inline std::string little_endian(std::size_t number, std::size_t width) {
  std::string bytes;
  for (std::size_t i = 0; i < width; ++i) bytes += static_cast<char>(i < 8 ? number >> (8 * i) : 0);
  return bytes;
}

using Members = std::vector<std::pair<std::string, std::string>>;

/// With `zip64`, every size and offset is in the records for archives past 4 GiB.
inline std::string zip(const Members& members, bool deflate = false, bool zip64 = false) {
  const auto bytes = little_endian;
  const auto narrow = [&](std::size_t number) { return bytes(zip64 ? 0xFFFFFFFF : number, 4); };
  std::string file;
  std::string directory;
  for (const auto& [name, contents] : members) {
    const std::string packed = deflate ? deflated(contents, -15) : contents;
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size());
    const std::string extra = !zip64 ? ""
                                     : bytes(1, 2) + bytes(24, 2) + bytes(contents.size(), 8) +
                                           bytes(packed.size(), 8) + bytes(file.size(), 8);
    const std::string fields = bytes(45, 4) + bytes(deflate ? 8 : 0, 6) + bytes(crc, 4) +
                               narrow(packed.size()) + narrow(contents.size()) +
                               bytes(name.size(), 2) + bytes(extra.size(), 2);
    directory.append("PK\1\2--").append(fields).append(10, '\0').append(narrow(file.size()));
    directory.append(name).append(extra);
    file.append("PK\3\4").append(fields).append(name).append(extra).append(packed);
  }
  const std::size_t start = file.size();
  file += directory;
  if (zip64) {
    file += "PK\6\6" + bytes(44, 20) + bytes(members.size(), 8) + bytes(members.size(), 8) +
            bytes(directory.size(), 8) + bytes(start, 8) + "PK\6\7" + bytes(0, 4) +
            bytes(file.size(), 8) + bytes(1, 4);
  }
  return file + "PK\5\6" + bytes(0, 4) + bytes(members.size(), 2) + bytes(members.size(), 2) +
         narrow(directory.size()) + narrow(start) + bytes(0, 2);
}

/// The opcodes that push a view of the storage `data/0`, whose class is such as "FloatStorage".
inline std::string pickled_tensor(const std::string& storage, std::size_t offset,
                                  const std::vector<std::size_t>& shape,
                                  const std::vector<std::size_t>& strides) {
  const auto integer = [](std::size_t number) { return "\x8A\x08" + little_endian(number, 8); };
  const auto tuple = [&](const std::vector<std::size_t>& numbers) {
    std::string opcodes = "(";
    for (const std::size_t number : numbers) opcodes += integer(number);
    return opcodes + "t";
  };
  return "ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\n" + storage +
         "\nU\0010U\3cpuK\1tQ" + integer(offset) + tuple(shape) + tuple(strides) + "\x89}tR";
}

inline std::string torch_file(const std::string& opcodes, const std::string& storage,
                              bool deflate = false) {
  return zip({{"a/data.pkl", "\x80\2" + opcodes + "."}, {"a/data/0", storage}}, deflate);
}

}  // namespace test
