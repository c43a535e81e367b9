#pragma once

// What torch.save writes: a zip archive with a pickle, `data.pkl`, and a member for each storage.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/formats/array.hpp"
#include "sagebrush/io/formats/pickle.hpp"
#include "sagebrush/io/formats/pickled_bytes.hpp"
#include "sagebrush/io/formats/zip.hpp"

namespace sagebrush::detail {

/// `saved` is the Python for what to save instead, in terms of the loaded object `x`.
[[noreturn, gnu::noinline]] inline void fail_torch(const std::filesystem::path& path,
                                                   std::string_view problem,
                                                   std::string_view saved) {
  fail(path, ": ", problem, "; if you trust the file, convert it in Python: ",
       "x = torch.load(path, weights_only=False); torch.save(", saved, ", new_path)");
}

/// Throws if `file` is a bare pickle, as PyTorch wrote before version 1.6.
inline void refuse_bare_pickle(const Blob& file) {
  if (file.starts_with("\x80\x02\x8A\x0A\x6C\xFC\x9C\x46"))
    fail_torch(file.path(), "this is PyTorch's legacy format, from before version 1.6", "x");
}

/// PyTorch can be told to leave the checksums out.
inline bool lacks_checksum(const ZipMember& member) { return member.crc == 0 && !member.deflated; }

/// The plain tensors and NumPy arrays of a .pt file: the one that it is, or those in its dicts,
/// lists and tuples. An integer called `num_nodes` is an array with no axes. Other integers are
/// passed over, so that a tensor beside a few settings is still the file's only array.
class TorchFile {
 public:
  using Unpack = std::function<Blob(const ZipMember&)>;

  static constexpr std::size_t deepest = 16;
  static constexpr std::size_t longest_name = 1024;

  /// The folder in the archive that has the pickle. Nothing if this is no .pt file.
  static std::optional<std::string> folder_in(const ZipArchive& archive) {
    for (const auto& entry : archive.entries()) {
      std::string folder = entry.first.substr(0, entry.first.find('/') + 1);
      if (entry.first == folder + "data.pkl") return folder;
    }
    return std::nullopt;
  }

  [[gnu::cold]] TorchFile(ZipArchive archive, Unpack unpack)
      : archive_(std::move(archive)),
        unpack_(std::move(unpack)),
        folder_(folder_in(archive_).value_or("")),
        pickle_(member("data.pkl", "")),
        big_endian_(says_big_endian()) {
    const PickleValue& root = pickle_.root();
    if (root.kind == Kind::call && !is_dict(root) && !is_numpy(root))
      plain_tensor(root, "");  // Says what the object is, if it is not one.
    collect(root, "", 0);
    if (leaves_.empty()) fail_torch(archive_.path(), "it holds no tensor", "torch.as_tensor(x)");
  }

  /// Such as "x", "split.train" or "0.y", in the file's order. A lone tensor's is empty.
  std::size_t size() const { return leaves_.size(); }
  const std::string& name(std::size_t index) const { return leaves_[index].first; }

  [[gnu::cold]] Array open(std::size_t index) const {
    const auto& [name, value] = leaves_[index];
    if (value->kind == Kind::integer) return integer_array(value->number, name);
    if (is_numpy(*value)) return numpy_array(*value, name);
    const PickleValue& call = plain_tensor(*value, name);
    // (storage, offset, shape, strides, requires_grad, hooks[, dtype][, flags])
    const bool has_dtype = call.callee->text.ends_with('3');
    const std::size_t fixed = has_dtype ? 7 : 6;
    const auto& arguments = call.argument->items;
    if (arguments.size() < fixed || arguments[0]->kind != Kind::persistent) damaged();
    if (arguments.size() > fixed && !arguments[fixed]->items.empty())
      refuse(name, "a lazily negated tensor", "x.resolve_neg()");
    // ("storage", type, key, device, length)
    const auto& id = arguments[0]->argument->items;
    if (id.size() < 3 || id[2]->kind != Kind::string) damaged();

    const NpyType type = type_named(has_dtype ? arguments[6]->text : id[1]->text, name);
    const Blob storage = member(text("data/", id[2]->text), name);
    const std::size_t offset = saturating_mul(count(*arguments[1]), type.size);
    Extents shape = counts(*arguments[2]);
    Extents strides = counts(*arguments[3]);
    if (shape.size() != strides.size() || offset > storage.size()) damaged();
    return {storage.slice(offset, storage.size() - offset), type, std::move(shape),
            std::move(strides)};
  }

 private:
  using Kind = PickleValue::Kind;

  static bool calls(const PickleValue& value, std::string_view module, std::string_view name) {
    return value.kind == Kind::call && value.callee->module == module && value.callee->text == name;
  }

  static bool is_dict(const PickleValue& value) {
    return value.kind == Kind::dict || calls(value, "collections", "OrderedDict") ||
           calls(value, "collections", "defaultdict");
  }

  /// NumPy 2 renamed `numpy.core` to `numpy._core`.
  static bool is_numpy(const PickleValue& value) {
    if (value.kind != Kind::call) return false;
    const std::string_view module = value.callee->module;
    const std::string_view name = value.callee->text;
    return (module.starts_with("numpy.core.") || module.starts_with("numpy._core.")) &&
           (name == "_reconstruct" || name == "_frombuffer" || name == "scalar");
  }

  [[gnu::noinline]] Blob member(const std::string& name, std::string_view label) const {
    return unpack_(archive_.member(folder_ + name, label));
  }

  bool says_big_endian() const {
    if (!archive_.entries().contains(folder_ + "byteorder")) return false;
    return member("byteorder", "").leading(3).starts_with("big");
  }

  // NOLINTNEXTLINE(misc-no-recursion): at most `deepest` deep
  [[gnu::cold]] void collect(const PickleValue& value, const std::string& name, std::size_t depth) {
    if (depth > deepest || name.size() > longest_name) {
      fail(archive_.path(), ": it passes the limit of ", deepest, " nested containers, or of ",
           longest_name, " bytes in a name; save a flat dict of tensors");
    }
    const bool keyed = is_dict(value);
    const bool is_node_count =
        value.kind == Kind::integer && (name == "num_nodes" || name.ends_with(".num_nodes"));
    if ((!keyed && value.kind == Kind::call) || is_node_count) {
      if (leaves_.size() == 1U << 16U)
        fail(archive_.path(), ": it passes the limit of 65536 tensors; torch.stack them into one");
      leaves_.emplace_back(name, &value);
    } else if (!value.items.empty() && visited_.insert(&value).second) {
      const std::string prefix = depth == 0 ? "" : name + ".";
      const std::size_t step = keyed ? 2 : 1;
      for (std::size_t i = step - 1; i < value.items.size(); i += step)
        collect(*value.items[i], prefix + (keyed ? key_text(*value.items[i - 1]) : text(i)),
                depth + 1);
    }
  }

  /// A tuple, such as a relation of PyG's, is joined as OGB joins it: `user___rates___movie`.
  static std::string key_text(const PickleValue& key) {
    if (key.items.size() == 3)
      return text(key.items[0]->text, "___", key.items[1]->text, "___", key.items[2]->text);
    return key.kind == Kind::integer ? text(key.number) : text(key.text);
  }

  /// The call that rebuilds the tensor, beneath any Parameter around it.
  [[gnu::cold]] const PickleValue& plain_tensor(const PickleValue& value,
                                                const std::string& name) const {
    constexpr std::string_view utils = "torch._utils";
    const bool wrapped =
        calls(value, utils, "_rebuild_parameter") && !value.argument->items.empty();
    const PickleValue& call = wrapped ? *value.argument->items[0] : value;
    if (call.kind != Kind::call || (call.state != nullptr && call.callee->module == utils))
      damaged();
    if (calls(call, utils, "_rebuild_tensor_v2") || calls(call, utils, "_rebuild_tensor_v3"))
      return call;
    const PickleValue& callee = *call.callee;
    if (callee.text == "_rebuild_sparse_tensor") refuse(name, "a sparse tensor", "x.to_dense()");
    if (callee.text == "_rebuild_qtensor") refuse(name, "a quantised tensor", "x.dequantize()");
    refuse(name, printable(text("an object made by ", callee.module, ".", callee.text)),
           callee.module.starts_with("torch_geometric") ? "x.to_dict()"
                                                        : "torch.as_tensor(x).detach().clone()");
  }

  [[gnu::cold]] Array integer_array(std::int64_t number, const std::string& name) const {
    const std::string bytes(reinterpret_cast<const char*>(&number), sizeof number);
    return {
        Blob::in_memory(archive_.path(), bytes).labelled(name), NpyType::of<std::int64_t>(), {}};
  }

  /// NumPy pickles an array in one of three ways:
  ///   _reconstruct(ndarray, ...), with the state (1, shape, dtype, is_fortran, bytes)
  ///   _frombuffer(bytes, dtype, shape, "C" or "F"), from protocol 5 on
  ///   scalar(dtype, bytes)
  [[gnu::cold]] Array numpy_array(const PickleValue& call, const std::string& name) const {
    const auto& arguments = call.argument->items;
    if (call.callee->text == "scalar") {
      if (arguments.size() != 2) damaged();
      return numpy_array(*arguments[0], *arguments[1], {}, false, name);
    }
    if (call.callee->text == "_frombuffer") {
      if (arguments.size() < 4) damaged();
      const std::string_view order = arguments[3]->text;
      if (order != "C" && order != "F")
        refuse(name, "a NumPy array with permuted axes", "torch.as_tensor(x)");
      return numpy_array(*arguments[1], *arguments[0], counts(*arguments[2]), order == "F", name);
    }
    if (arguments.empty() || call.state == nullptr) damaged();
    if (arguments[0]->text != "ndarray")
      refuse(name, "of a subclass of NumPy's arrays", "torch.as_tensor(x)");
    const auto& state = call.state->items;
    if (state.size() != 5) damaged();
    return numpy_array(*state[2], *state[4], counts(*state[1]), count(*state[3]) != 0, name);
  }

  [[gnu::cold]] Array numpy_array(const PickleValue& dtype, const PickleValue& data, Extents shape,
                                  bool is_fortran, const std::string& name) const {
    // dtype("f4", ...), with the state (3, byte order, ...)
    if (!calls(dtype, "numpy", "dtype") || dtype.argument->items.empty() ||
        dtype.state == nullptr || dtype.state->items.size() < 2)
      damaged();
    const std::string_view code = dtype.argument->items[0]->text;
    const auto type = NpyType::parse(text(dtype.state->items[1]->text, code));
    if (!type) {
      refuse(name, text("a NumPy array of the type ", printable(code)),
             "torch.as_tensor(x.astype(float))");
    }
    const Blob bytes = pickled_bytes(data, name);
    if (bytes.size() != saturating_mul(element_count(shape), type->size)) damaged();
    Extents strides;
    for (std::size_t axis = 0; is_fortran && axis < shape.size(); ++axis)
      strides.push_back(axis == 0 ? 1 : saturating_mul(strides.back(), shape[axis - 1]));
    return {bytes, *type, std::move(shape), std::move(strides)};
  }

  [[gnu::cold]] Blob pickled_bytes(const PickleValue& value, const std::string& name) const {
    if (value.kind == Kind::string) return pickle_.bytes_of(value).labelled(name);
    if (value.kind != Kind::call) damaged();
    const auto& arguments = value.argument->items;
    if (calls(value, "__builtin__", "bytes") && arguments.empty())
      return Blob::in_memory(archive_.path(), "").labelled(name);
    if (!calls(value, "_codecs", "encode") || arguments.size() != 2 ||
        arguments[0]->kind != Kind::string || arguments[1]->text != "latin1")
      damaged();
    return Latin1Reader::decoded(pickle_.bytes_of(*arguments[0]).labelled(name));
  }

  /// From a storage's class, or a dtype that has none.
  NpyType type_named(std::string_view spelling, const std::string& name) const {
    constexpr std::array<std::array<std::string_view, 2>, 12> types = {{{"FloatStorage", "f4"},
                                                                        {"DoubleStorage", "f8"},
                                                                        {"HalfStorage", "f2"},
                                                                        {"LongStorage", "i8"},
                                                                        {"IntStorage", "i4"},
                                                                        {"ShortStorage", "i2"},
                                                                        {"CharStorage", "i1"},
                                                                        {"ByteStorage", "u1"},
                                                                        {"BoolStorage", "b1"},
                                                                        {"uint16", "u2"},
                                                                        {"uint32", "u4"},
                                                                        {"uint64", "u8"}}};
    if (spelling == "BFloat16Storage") return {NpyType::Kind::bfloat, 2, big_endian_};
    for (const auto& [known, descriptor] : types) {
      const auto type = NpyType::parse(text(big_endian_ ? ">" : "<", descriptor));
      if (spelling == known && type) return *type;
    }
    refuse(name, text("a tensor of the type ", printable(spelling)), "x.float()");
  }

  std::size_t count(const PickleValue& value) const {
    if (value.kind != Kind::integer || value.number < 0) damaged();
    return static_cast<std::size_t>(value.number);
  }

  [[gnu::noinline]] Extents counts(const PickleValue& tuple) const {
    if (tuple.kind != Kind::list) damaged();
    Extents numbers;
    for (const PickleValue* item : tuple.items) numbers.push_back(count(*item));
    return numbers;
  }

  [[noreturn, gnu::noinline]] void refuse(const std::string& name, std::string_view what,
                                          std::string saved) const {
    if (!name.empty()) saved.insert(saved.find('x') + 1, text("['", printable(name), "']"));
    fail_torch(archive_.path(),
               text(name.empty() ? "it" : printable(name), " is ", what, ", not a plain tensor"),
               saved);
  }

  [[noreturn, gnu::noinline]] void damaged() const {
    fail(archive_.path(), ": a tensor's description is damaged; copy or save the file again");
  }

  ZipArchive archive_;
  Unpack unpack_;
  std::string folder_;
  Pickle pickle_;
  bool big_endian_;
  std::set<const PickleValue*> visited_;
  std::vector<std::pair<std::string, const PickleValue*>> leaves_;
};

}  // namespace sagebrush::detail
