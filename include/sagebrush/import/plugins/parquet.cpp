// Reads Parquet files with Arrow.

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/plugins/interface.hpp"
#include "sagebrush/import/text/table_writer.hpp"

// NOLINTBEGIN(misc-no-recursion): lists and structs nest.
namespace sagebrush::detail {
namespace {

using arrow::Type;
using Arrays = std::vector<std::shared_ptr<arrow::Array>>;

/// Refuses to hold more than `limit` bytes.
class LimitedPool : public arrow::MemoryPool {
 public:
  arrow::Status Allocate(std::int64_t size, std::int64_t alignment, std::uint8_t** out) override {
    return fits(size) ? pool_.Allocate(size, alignment, out) : refusal();
  }
  arrow::Status Reallocate(std::int64_t old_size, std::int64_t size, std::int64_t alignment,
                           std::uint8_t** out) override {
    return fits(size) ? pool_.Reallocate(old_size, size, alignment, out) : refusal();
  }
  void Free(std::uint8_t* buffer, std::int64_t size, std::int64_t alignment) override {
    pool_.Free(buffer, size, alignment);
  }
  std::int64_t bytes_allocated() const override { return pool_.bytes_allocated(); }
  std::int64_t total_bytes_allocated() const override { return pool_.total_bytes_allocated(); }
  std::int64_t num_allocations() const override { return pool_.num_allocations(); }
  std::string backend_name() const override { return pool_.backend_name(); }

  std::size_t limit = 0;
  bool refused = false;

 private:
  bool fits(std::int64_t size) const {
    return saturating_add(static_cast<std::size_t>(size),
                          static_cast<std::size_t>(bytes_allocated())) <= limit;
  }
  arrow::Status refusal() {
    refused = true;
    return arrow::Status::OutOfMemory("over the budget");
  }

  arrow::ProxyMemoryPool pool_{arrow::system_memory_pool()};
};

bool is_spark_vector(const arrow::DataType& type) {
  return type.id() == Type::STRUCT && type.num_fields() == 4 && type.field(0)->name() == "type" &&
         type.field(0)->type()->id() == Type::INT8 && type.field(1)->name() == "size" &&
         type.field(1)->type()->id() == Type::INT32 && type.field(2)->name() == "indices" &&
         type.field(2)->type()->id() == Type::LIST &&
         type.field(2)->type()->field(0)->type()->id() == Type::INT32 &&
         type.field(3)->name() == "values" && type.field(3)->type()->id() == Type::LIST &&
         type.field(3)->type()->field(0)->type()->id() == Type::DOUBLE;
}

bool is_readable(const arrow::DataType& type) {
  const Type::type id = type.id();
  if (id == Type::EXTENSION)
    return is_readable(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  if (id == Type::DICTIONARY)
    return is_readable(*static_cast<const arrow::DictionaryType&>(type).value_type());
  if (id == Type::LIST || id == Type::LARGE_LIST || id == Type::FIXED_SIZE_LIST)
    return is_readable(*type.field(0)->type());
  return id == Type::NA || id == Type::BOOL || id == Type::STRING || id == Type::LARGE_STRING ||
         id == Type::DECIMAL128 || id == Type::DECIMAL256 || id == Type::DATE32 ||
         id == Type::TIMESTAMP || id == Type::DURATION || id == Type::TIME32 ||
         id == Type::TIME64 || arrow::is_numeric(id) || is_spark_vector(type);
}

/// Appends an integer's digits with the last `scale` of them after the point.
void append_scaled(std::string digits, int scale, std::string& out) {
  if (digits[0] == '-') out += '-';
  std::erase(digits, '-');
  const auto places = static_cast<std::size_t>(std::max(scale, 0));
  if (digits.size() <= places) digits.insert(0, places + 1 - digits.size(), '0');
  digits.insert(digits.size() - places, 1, '.');
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.back() == '.') digits.pop_back();
  out += digits;
}

/// Appends the text of one of an array's values, which is not null.
using Speller = std::function<void(std::int64_t index, std::string& out)>;

/// Calls `visit` with the values, if the array is of plain numbers.
template <class Visitor>
bool visit_numbers(const arrow::Array& array, Visitor visit) {
  const auto offer = [&]<class T>(Type::type id, T) {
    if (array.type_id() == id) visit(array.data()->GetValues<T>(1));
    return array.type_id() == id;
  };
  return offer(Type::INT64, std::int64_t{}) || offer(Type::INT32, std::int32_t{}) ||
         offer(Type::INT16, std::int16_t{}) || offer(Type::INT8, std::int8_t{}) ||
         offer(Type::UINT64, std::uint64_t{}) || offer(Type::UINT32, std::uint32_t{}) ||
         offer(Type::UINT16, std::uint16_t{}) || offer(Type::UINT8, std::uint8_t{}) ||
         offer(Type::FLOAT, float{}) || offer(Type::DOUBLE, double{});
}

template <class Strings>
Speller string_speller(const Strings& array, bool in_list) {
  if (!in_list) return [&array](std::int64_t i, std::string& out) { out += array.GetView(i); };
  return [&array](std::int64_t i, std::string& out) {
    const std::string_view words = array.GetView(i);
    const char quote = words.find('\'') == std::string_view::npos ? '\'' : '"';  // As Python does.
    ((out += quote) += words) += quote;
  };
}

template <class Decimal>
Speller decimal_speller(const arrow::Array& array) {
  const int scale = static_cast<const arrow::DecimalType&>(*array.type()).scale();
  return [&array, scale](std::int64_t i, std::string& out) {
    const auto* bytes = static_cast<const arrow::FixedSizeBinaryArray&>(array).GetValue(i);
    append_scaled(Decimal(bytes).ToIntegerString(), scale, out);
  };
}

/// In seconds, so that files with different units agree.
template <class Time>
Speller time_speller(const arrow::Array& array) {
  const int scale = 3 * static_cast<int>(static_cast<const Time&>(*array.type()).unit());
  return [ticks = array.data()->GetValues<typename Time::c_type>(1), scale](std::int64_t i,
                                                                            std::string& out) {
    append_scaled(std::to_string(ticks[i]), scale, out);
  };
}

class ParquetFile {
 public:
  ParquetFile(std::string path, std::size_t memory, TableWriter& table)
      : path_(std::move(path)), memory_(memory), table_(table) {}

  void convert(std::vector<std::string>& unread) {
    try {
      open();
      for (const auto& field : reader_->manifest().schema_fields) add_columns(field, "");
      place_columns();
      for (const Column& column : columns_) {
        if (!column.is_read) unread.push_back(column.name);
      }
      for (int group = 0; group < reader_->num_row_groups(); ++group) convert_group(group);
    } catch (const parquet::ParquetException& error) {
      refuse(error.what());
    }
  }

 private:
  struct Column {
    std::string name;
    bool is_read;
    std::size_t place = 0;
  };

  /// A pandas index that is kept only in the metadata.
  struct Range {
    std::size_t place;
    std::int64_t next;
    std::int64_t step;
  };

  [[noreturn]] void refuse_size(std::string_view what) const {
    fail(path_, ": ", what, " more memory than the budget leaves; raise it (--memory), or save ",
         "fewer columns, or smaller pages");
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    if (pool_.refused) refuse_size("a page of each column needs");
    fail(path_, ": the Parquet file is damaged, cut short or too new for this Arrow (",
         printable(reason),
         "); copy it again, or convert it in Python: pandas.read_parquet(path).to_csv(new_path, "
         "index=False)");
  }

  void check(const arrow::Status& status) const {
    if (!status.ok()) refuse(status.message());
  }

  template <class T>
  T checked(arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

  void open() {
    // Parsed, the footer takes about ten times its size, and not from the pool.
    const Blob file(path_);
    if (file.size() < 12 || file.read_text(file.size() - 4, 4) != "PAR1")
      refuse("it has no footer");
    const std::size_t footer = little_endian(file.read_text(file.size() - 8, 4));
    if (footer > file.size()) refuse("its footer is longer than the file");
    if (footer > memory_ / 12) refuse_size("its list of columns and row groups needs");
    pool_.limit = (memory_ - (footer * 12)) / 4 * 3;
    longest_cell_ = pool_.limit / 32;

    parquet::ReaderProperties pages(&pool_);
    pages.enable_buffered_stream();
    pages.set_buffer_size(1 << 14);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(false);
    batches.set_pre_buffer(false);
    // Spark's nanoseconds would overflow after the year 2262.
    batches.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(checked(arrow::io::ReadableFile::Open(path_, &pool_)), pages));
    reader_ = checked(builder.memory_pool(&pool_)->properties(batches)->Build());
  }

  void add_columns(const parquet::arrow::SchemaField& field, const std::string& prefix) {
    const std::string name = prefix + field.field->name();
    const arrow::DataType& type = *field.field->type();
    if (type.id() == Type::STRUCT && !is_spark_vector(type)) {
      for (const auto& child : field.children) add_columns(child, name + ".");
      return;
    }
    columns_.push_back({name, is_readable(type)});
    if (columns_.back().is_read) add_leaves(field);
  }

  void add_leaves(const parquet::arrow::SchemaField& field) {
    if (field.is_leaf()) leaves_.push_back(field.column_index);
    for (const auto& child : field.children) add_leaves(child);
  }

  /// pandas saves its index last. It comes first here, as in the CSV that pandas would write.
  void place_columns() {
    const auto metadata = reader_->parquet_reader()->metadata();
    const auto& notes = metadata->key_value_metadata();
    const auto pandas =
        nlohmann::json::parse(notes ? notes->Get("pandas").ValueOr("") : "", nullptr, false);
    const auto is_listed = pandas.is_object() && pandas.contains("index_columns");
    for (const auto& index : is_listed ? pandas["index_columns"] : nlohmann::json::array()) {
      if (index.is_object()) add_range(index, metadata->num_rows());
      for (const Column& column : columns_) {
        if (index == column.name) place_of(column.name);
      }
    }
    for (const Column& column : columns_) {
      if (column.name == unnamed_index) place_of(column.name);
    }
    std::set<std::size_t> taken;
    for (Column& column : columns_) {
      column.place = place_of(column.name);
      if (!taken.insert(column.place).second)
        fail(path_, ": several columns are called '", printable(column.name), "'; rename them");
    }
  }

  std::size_t place_of(std::string_view name) {
    return table_.column(name == unnamed_index ? "" : name);
  }

  /// An unnamed index that counts from 0 says nothing, and one of another length is stale.
  void add_range(nlohmann::json index, std::int64_t rows) {
    for (const char* key : {"start", "stop", "step"}) {
      if (!index[key].is_number_integer() || std::abs(index[key].get<double>()) > 0x1p61) return;
    }
    const std::int64_t start = index["start"];
    const std::int64_t step = index["step"];
    const std::int64_t span = index["stop"].get<std::int64_t>() - start;
    const std::string name = index["name"].is_string() ? index["name"].get<std::string>() : "";
    if (step == 0 || (span + step - (step > 0 ? 1 : -1)) / step != rows) return;
    // The slices of one table have indices that go on from the first's, so the first part decides.
    const std::vector<std::string>& earlier = table_.names();
    const bool says_something = earlier.empty() ? start != 0 || step != 1 : earlier[0].empty();
    if (!name.empty() || says_something) range_ = {table_.column(name), start, step};
  }

  void convert_group(int group) {
    const auto metadata = reader_->parquet_reader()->metadata()->RowGroup(group);
    if (metadata->num_rows() <= 0) return;
    if (leaves_.empty()) fail(path_, ": no column holds numbers, text or lists; save some that do");
    double bytes = 1;
    for (const int leaf : leaves_) {
      const auto chunk = metadata->ColumnChunk(leaf);
      bytes += std::max({0.0, 16 * static_cast<double>(chunk->num_values()),
                         static_cast<double>(chunk->total_uncompressed_size())});
    }
    const auto target = static_cast<double>(std::min(pool_.limit / 32, MiB(4)));
    const auto size_batches = [&](double text_per_row, double most) {
      const double row = std::max(bytes / static_cast<double>(metadata->num_rows()), text_per_row);
      reader_->set_batch_size(static_cast<std::int64_t>(std::clamp(target / row, 1.0, most)));
    };
    // The metadata does not show how long the strings from a dictionary are. Each batch does.
    size_batches(0, 64);

    std::shared_ptr<arrow::RecordBatchReader> batches;
    check(reader_->GetRecordBatchReader({group}, leaves_, &batches));
    std::int64_t done = 0;
    while (const auto batch = checked(batches->Next())) {
      check(batch->ValidateFull());
      text_bytes_ = 0;
      write_rows(*batch);
      const auto rows = static_cast<double>(batch->num_rows());
      size_batches(static_cast<double>(text_bytes_) / rows, std::min(8 * rows, 32768.0));
      done += batch->num_rows();
    }
    if (done != metadata->num_rows()) refuse("a row group lacks rows");
  }

  void flatten(const std::shared_ptr<arrow::Array>& array, Arrays& out) {
    if (array->type_id() != Type::STRUCT || is_spark_vector(*array->type())) {
      out.push_back(array);
      return;
    }
    for (const auto& field :
         checked(static_cast<const arrow::StructArray&>(*array).Flatten(&pool_)))
      flatten(field, out);
  }

  void write_rows(const arrow::RecordBatch& batch) {
    Arrays arrays;
    for (const auto& array : batch.columns()) flatten(array, arrays);
    std::vector<std::function<void(std::int64_t)>> setters;
    for (const Column& column : columns_) {
      if (column.is_read) setters.push_back(setter(*arrays.at(setters.size()), column.place));
    }
    for (std::int64_t row = 0; row < batch.num_rows(); ++row) {
      if (range_)
        table_.set_number(range_->place, std::exchange(range_->next, range_->next + range_->step));
      for (std::size_t i = 0; i < setters.size(); ++i) {
        if (arrays[i]->IsValid(row)) setters[i](row);
      }
      table_.end_row();
    }
  }

  std::function<void(std::int64_t)> setter(const arrow::Array& array, std::size_t place) {
    std::function<void(std::int64_t)> set;
    const auto of_numbers = [&](const auto* values) {
      set = [this, place, values](std::int64_t row) { table_.set_number(place, values[row]); };
    };
    if (visit_numbers(array, of_numbers)) return set;
    return [this, place, spell = speller(array, false)](std::int64_t row) {
      cell_.clear();
      spell(row, cell_);
      check_cell(cell_.size());
      text_bytes_ += cell_.size();
      table_.set(place, cell_);
    };
  }

  void check_cell(std::size_t bytes) const {
    if (bytes > longest_cell_) refuse_size("one of its cells needs");
  }

  template <class Lists>
  Speller list_speller(const Lists& lists) const {
    const arrow::Array& items = *lists.values();
    return [this, &lists, &items, spell = speller(items, true)](std::int64_t i, std::string& out) {
      out += '[';
      for (std::int64_t at = 0; at < lists.value_length(i); ++at) {
        if (at != 0) out += ',';
        const std::int64_t item = lists.value_offset(i) + at;
        items.IsValid(item) ? spell(item, out) : void(out += "nan");
        check_cell(out.size());
      }
      out += ']';
    };
  }

  /// A sparse vector is written out. It is of type 0, and its indices ascend.
  Speller spark_speller(const arrow::StructArray& vectors) const {
    const auto& indices = static_cast<const arrow::ListArray&>(*vectors.field(2));
    const auto& values = static_cast<const arrow::ListArray&>(*vectors.field(3));
    return [&, this, dense = list_speller(values)](std::int64_t i, std::string& out) {
      if (vectors.field(0)->data()->GetValues<std::int8_t>(1)[i] != 0) {
        dense(i, out);
        return;
      }
      const auto* places =
          indices.values()->data()->GetValues<std::int32_t>(1) + indices.value_offset(i);
      const auto* numbers = values.values()->data()->GetValues<double>(1) + values.value_offset(i);
      const std::int32_t count = std::min(indices.value_length(i), values.value_length(i));
      std::int32_t used = 0;
      out += '[';
      for (std::int32_t at = 0; at < vectors.field(1)->data()->GetValues<std::int32_t>(1)[i];
           ++at) {
        if (at != 0) out += ',';
        append_number(used < count && places[used] == at ? numbers[used++] : 0, out);
        check_cell(out.size());
      }
      out += ']';
      if (used != values.value_length(i)) refuse("a sparse vector's indices do not fit it");
    };
  }

  /// For each type that is_readable() accepts.
  Speller speller(const arrow::Array& array, bool in_list) const {
    Speller spell;
    const auto of_numbers = [&](const auto* values) {
      spell = [values](std::int64_t i, std::string& out) { append_number(values[i], out); };
    };
    if (visit_numbers(array, of_numbers)) return spell;
    switch (array.type_id()) {
      case Type::NA: return {};
      case Type::BOOL:
        return [&array](std::int64_t i, std::string& out) {
          out += static_cast<const arrow::BooleanArray&>(array).Value(i) ? "true" : "false";
        };
      case Type::HALF_FLOAT:
        return
            [bits = array.data()->GetValues<std::uint16_t>(1)](std::int64_t i, std::string& out) {
              append_number(arrow::util::Float16::FromBits(bits[i]).ToFloat(), out);
            };
      case Type::DATE32:
        return [days = array.data()->GetValues<std::int32_t>(1)](std::int64_t i, std::string& out) {
          append_number(std::int64_t{days[i]} * 86'400, out);
        };
      case Type::TIMESTAMP: return time_speller<arrow::TimestampType>(array);
      case Type::DURATION: return time_speller<arrow::DurationType>(array);
      case Type::TIME32: return time_speller<arrow::Time32Type>(array);
      case Type::TIME64: return time_speller<arrow::Time64Type>(array);
      case Type::DECIMAL128: return decimal_speller<arrow::Decimal128>(array);
      case Type::DECIMAL256: return decimal_speller<arrow::Decimal256>(array);
      case Type::STRING:
        return string_speller(static_cast<const arrow::StringArray&>(array), in_list);
      case Type::LARGE_STRING:
        return string_speller(static_cast<const arrow::LargeStringArray&>(array), in_list);
      case Type::LIST: return list_speller(static_cast<const arrow::ListArray&>(array));
      case Type::LARGE_LIST: return list_speller(static_cast<const arrow::LargeListArray&>(array));
      case Type::FIXED_SIZE_LIST:
        return list_speller(static_cast<const arrow::FixedSizeListArray&>(array));
      case Type::STRUCT: return spark_speller(static_cast<const arrow::StructArray&>(array));
      case Type::EXTENSION:
        return speller(*static_cast<const arrow::ExtensionArray&>(array).storage(), in_list);
      case Type::DICTIONARY: {
        const auto& codes = static_cast<const arrow::DictionaryArray&>(array);
        return [&codes, word = speller(*codes.dictionary(), in_list)](
                   std::int64_t i, std::string& out) { word(codes.GetValueIndex(i), out); };
      }
      default: refuse("a column is not of the type that it states");
    }
  }

  static constexpr std::string_view unnamed_index = "__index_level_0__";

  std::string path_;
  std::size_t memory_;
  TableWriter& table_;
  LimitedPool pool_;
  std::size_t longest_cell_ = 0;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::vector<Column> columns_;
  std::vector<int> leaves_;  ///< Parquet's own columns that are read.
  std::optional<Range> range_;
  std::string cell_;
  std::size_t text_bytes_ = 0;  ///< In this batch.
};

}  // namespace
}  // namespace sagebrush::detail
// NOLINTEND(misc-no-recursion)

void sagebrush_convert_table_1(const std::string& path, std::size_t memory,
                               sagebrush::detail::TableWriter& table,
                               std::vector<std::string>& unread) {
  sagebrush::detail::ParquetFile(path, memory, table).convert(unread);
}
