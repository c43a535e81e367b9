#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <sagebrush/import/nodes/category_table.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/import/nodes/channel_order.hpp"
#include "sagebrush/import/nodes/feature_table.hpp"
#include "sagebrush/import/nodes/sparse_features.hpp"

namespace sagebrush::detail {

/// The nodes' features, in any format. Most formats say who the nodes are, as soon as they are
/// opened.
class FeatureFile {
 public:
  FeatureFile(Intake& intake, bool edges_have_words)
      : intake_(intake), source_(intake.sources.features) {
    if (!source_.path.empty()) is_array(source_.path) ? open_array(edges_have_words) : open_text();
    const ImportSources& sources = intake.sources;
    if (sources.channels_last == true && (!rows_ || rows_->shape().size() < 3))
      intake.job.warn("--channels was not used, because the features are not images or volumes");
    if (!table_ && !triples_ &&
        (!sources.categorical.empty() || sources.feature_format != FeatureFormat::automatic))
      fail(intake.job.out,
           ": --features-categorical and --features-format need a table; give --features one");
  }

  /// Null unless the features are a table with a row for each node.
  FeatureTable* table() const { return table_.get(); }

  /// Nothing if they can only be read once the nodes are known.
  const std::optional<Array>& rows() const { return rows_; }

  bool has_rows() const { return rows_ || triples_; }

  /// While the nodes are open.
  void add_nodes() const {
    if (triples_) triples_->add_nodes();
  }

  /// Call it once, when the nodes are known. It writes the features' names too.
  Array finish(const std::filesystem::path& draft, const std::string& names = feature_names_name) {
    if (triples_) rows_ = triples_->read();
    if (triples_) write_names(draft / names, triples_->names());
    if (table_) write_names(draft / names, table_->names());
    if (const PreparedSource* prepared = intake_.prepared_with(source_))
      prepared->copy(feature_names_name, draft);
    return rows_ ? *rows_ : ones();
  }

 private:
  void open_array(bool edges_have_words) {
    const Array array = intake_.arrays.open(source_, "features");
    if (array.shape().empty())
      fail(array.path(), ": this is one number, not rows; give it a shape [nodes, ...]");
    std::optional<bool> channels_last = intake_.sources.channels_last;
    if (intake_.prepared_with(source_) != nullptr) {
      if (channels_last == true)
        fail(array.path(),
             ": its rows are prepared already; give --channels the files that they came from");
      channels_last = false;
    }
    rows_ = with_channels_first(array, channels_last);
    const ArrayFile& file = intake_.arrays.file(source_);
    if (file.row_names().empty() || source_.id_column == "none") {
      intake_.count_nodes(array.path(), array.shape()[0]);
    } else {
      list_files(file, edges_have_words);
    }
  }

  /// A file's name is its node's id. If the edges have numbers, the one that ends the name is.
  void list_files(const ArrayFile& folder, bool in_words) {
    if (!intake_.nodes.is_open()) {
      fail(folder.path(), ": the nodes are those of ", intake_.nodes.origin(),
           " already; take the files in their order (--features-id none)");
    }
    for (const std::string_view name : folder.row_names()) {
      const auto number =
          in_words
              ? parse_whole(name)
              : parse_digits<std::int64_t>(name.substr(name.find_last_not_of("0123456789") + 1));
      const std::string words = normalised(name).value_or("");
      if (!can_be_name(words) || !intake_.nodes.list(number ? Name{*number} : Name{0, words})) {
        fail(folder.path(), ": the name ", in_quotes(name), " gives its node no id of its own; ",
             "rename it, or take the files in their order (--features-id none)");
      }
    }
    intake_.close_list(folder.path());
    intake_.has_ids = true;
  }

  /// The numbers wait in a scratch file.
  void open_text() {
    TableText text = open_with_categories(intake_, source_, "--features");
    if (text.parts.size() == 1 && MatrixMarket::recognises(text.parts[0])) {
      rows_ = read_feature_matrix(intake_, text.parts[0]);
      return;
    }
    Table table = intake_.table(std::move(text), source_, {"--features", 1, true});
    if (table.is_graph() && table.layout().rows.empty()) return;
    if (!table.is_graph() && source_.categories.empty() &&
        FeatureTriples::recognises(table, intake_.sources)) {
      triples_ = std::make_unique<FeatureTriples>(intake_, std::move(table));
      return;
    }
    table_ = std::make_unique<FeatureTable>(intake_, std::move(table));
    RowSpool spool(intake_.job.scratch, table_->width());
    table_->read([&](std::size_t node, std::span<const float> row) { spool.put(node, row); });
    if (table_->width() != 0) rows_ = spool.finish(source_.path, intake_.nodes.size());
  }

  Array ones() {
    intake_.job.note("no features were given, so every node has the one feature 1",
                     intake_.job.summary.graphs != 0
                         ? ""
                         : "; train will use a trainable embedding in its place");
    const auto read = [](std::size_t at, std::span<std::byte> out) {
      constexpr auto one = std::bit_cast<std::array<std::byte, sizeof(float)>>(1.0F);
      for (std::byte& byte : out) byte = one.at(at++ % one.size());
    };
    const std::size_t nodes = intake_.nodes.size();
    return {Blob("ones", nodes * sizeof(float), read), NpyType::of<float>(), {nodes, 1}};
  }

  Intake& intake_;
  const SourceFile& source_;
  std::optional<Array> rows_;
  std::unique_ptr<FeatureTable> table_;
  std::unique_ptr<FeatureTriples> triples_;
};

}  // namespace sagebrush::detail
