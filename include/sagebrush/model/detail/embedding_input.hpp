#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "sagebrush/model/detail/embedding_rows.hpp"
#include "sagebrush/model/detail/node_identity.hpp"
#include "sagebrush/model/detail/streamed_names.hpp"
#include "sagebrush/nn/detail/optimizer_base.hpp"
#include "sagebrush/train/detail/external_state.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush::detail {

/// A Network's trainable embedding, apart from the tape.
///
/// It has no table until fit() starts, which knows the optimizer, the ranks and the memory. Until
/// then a row is read from the array that was loaded, or else is computed from the seed.
class EmbeddingInput final : public ExternalState {
 public:
  /// With `has_types`, the graph may have more nodes than there are rows.
  EmbeddingInput(Budget& budget, RandomKey key, std::size_t rows, std::size_t width,
                 bool has_types = false)
      : budget_(budget),
        rows_(rows),
        width_(width),
        most_nodes_(has_types ? no_node : rows),
        start_{stream(key, Stream::embeddings).derive(0), true},
        trained_for_(rows),
        attached_(rows) {
    check_embedding_size("Network's embedding", rows, width);
  }

  std::size_t width() const { return width_; }

  /// Throws unless `graph`, whose identity is `found`, has the nodes that the rows stand for.
  void attach(std::string_view name, const Graph& graph, NodeIdentity found) {
    if (const std::string why = trained_for_.difference(found, graph); !why.empty()) {
      fail(name, ": ", why, "; an embedding knows only its own nodes, so give the model those, in ",
           "the same order, or train a new model");
    }
    attached_ = std::move(found);
  }

  /// Leaves every later lookup to `reader`, which may know more nodes than there are rows.
  void read_with(std::function<void(EmbeddingRows::Ids, EmbeddingRows::Visit)> reader) {
    reader_ = std::move(reader);
  }

  /// Whether load() kept the rows in memory.
  bool is_loaded_in_memory() const { return loaded_copy_ != nullptr; }

  void look_up(EmbeddingRows::Ids ids, EmbeddingRows::Visit visit) const {
    if (reader_) {
      reader_(ids, visit);
      return;
    }
    for (const NodeId id : ids) {
      if (id < rows_) continue;
      fail("the model's embedding has ", rows_, " rows, and none for node ", id_text(id),
           "; give the model the nodes that it was made for");
    }
    if (table_) {
      table_->look_up(ids, visit);
    } else if (loaded_copy_) {
      loaded_copy_->read<float>(ids, visit);
    } else {
      read_untrained(ids, visit);
    }
  }

  void add_gradients(EmbeddingRows::Ids ids, EmbeddingRows::AddGradient add) {
    if (phase_ == Phase::planning) return;
    if (phase_ == Phase::idle) {
      fail("Network: its embedding got a gradient that no optimizer would take; train the Network ",
           "itself with fit(), or use an Embedding in a loop or a model of your own");
    }
    table_->add_gradients(ids, add);
  }

  /// What each rank's gradients must be multiplied by, so that they add up to the batch's.
  float gradient_share() const { return gradient_share_; }

  /// The rows as they are now, and the record of their nodes.
  StreamedArrays arrays() const {
    return {{streamed_names::embedding, values()},
            {streamed_names::embedding_nodes, trained_for_.array()}};
  }

  /// Throws unless load() can take `arrays`. Errors begin with `source`.
  void check(const StreamedArrays& arrays, std::string_view source) const {
    array_in(arrays, streamed_names::embedding, source);
    identity_in(arrays);
  }

  /// Takes on the rows in `arrays`, and keeps them in memory if a quarter of the free budget is
  /// enough. Dropping a sharded table waits for the other ranks.
  void load(const StreamedArrays& arrays) {
    trained_for_ = attached_ = identity_in(arrays);
    drop_table(arrays.at(streamed_names::embedding));
    const RowTableSize size{rows_, row_bytes(), (budget_.limit() - budget_.used()) / 4};
    if (!size.is_in_memory()) return;
    auto copy = std::make_unique<RowTable>(budget_, "the embedding's rows", size, "");
    arrays.at(streamed_names::embedding).read(0, {copy->data(), size.bytes()});
    loaded_copy_ = std::move(copy);
  }

  void start(const FitOptions& options, const Ranks& ranks, std::size_t dataset_bytes) override {
    const SparseRule rule = rule_for(options);
    together(ranks, [&] { check_start(options, ranks, rule); });
    SharedSettings settings;
    add_sparse_rule(settings, "embedding's ", rule);
    settings.add("embedding's rows", rows_);
    settings.add("embedding's width", width_);
    settings.add("embedding's origin", !options.resume && (table_ || loaded_) ? "trained" : "new");
    settings.check(ranks, "fit");

    together(ranks, [&] {
      drop_table(table_ && !options.resume ? table_->snapshot(EmbeddingRows::values) : loaded_);
    });
    const std::size_t taken = budget_.nominal_used() + dataset_bytes;
    auto table = std::make_unique<EmbeddingRows>(
        budget_, ranks,
        EmbeddingRows::Setup{rows_, width_, rule, start_, options.embedding.memory,
                             budget_.limit() - std::min(budget_.limit(), taken),
                             options.storage.scratch});
    steps_ = 0;
    together(ranks, [&] {
      if (options.resume) {
        resume(*table, *options.resume);
      } else if (loaded_) {
        table->load(EmbeddingRows::values, *loaded_);
      }
    });
    table_ = std::move(table);
    loaded_.reset();
    keeps_best_ = table_->on_any_rank(options.keep_best || options.on_checkpoint);
    // Ranks that step alone scale their gradients up to stand for the whole batch.
    ranks_step_alone_ = options.parallel.average_every != 0 && ranks.size() > 1;
    gradient_share_ = ranks_step_alone_ ? 1 / static_cast<float>(ranks.size()) : 1;
    phase_ = Phase::planning;
  }

  void start_part(bool /*ends_step*/) override {
    if (std::exchange(phase_, Phase::training) == Phase::planning) trained_for_ = attached_;
  }

  void step(float lr_factor, bool is_skipped) override {
    if (ranks_step_alone_) is_skipped = table_->on_any_rank(is_skipped);
    table_->step(is_skipped ? std::nullopt : std::optional(++steps_), lr_factor);
  }

  void keep_best() override {
    if (keeps_best_) table_->copy(EmbeddingRows::values, EmbeddingRows::best);
  }

  void add_to(TrainingState& state) override {
    namespace names = streamed_names;
    const bool has_best = !state.best_parameters.empty();
    state.streamed[names::embedding] =
        table_->snapshot(has_best ? EmbeddingRows::best : EmbeddingRows::values);
    if (has_best) state.streamed[names::embedding_last] = table_->snapshot(EmbeddingRows::values);
    for (std::size_t i = 0; i < table_->moments(); ++i)
      state.streamed[names::embedding_moments.at(i)] = table_->snapshot(moment(i));
    state.streamed[names::embedding_nodes] = attached_.array();
    state.optimizer.numbers[steps_name] = static_cast<double>(steps_);
    state.optimizer.numbers[rule_name] = static_cast<double>(table_->rule().kind);
  }

  void finish(bool restores_best) override {
    if (restores_best) table_->copy(EmbeddingRows::best, EmbeddingRows::values);
    table_->end_training();
    trained_for_ = attached_;
    phase_ = Phase::idle;
  }

 private:
  enum class Phase : std::uint8_t { idle, planning, training };

  // Among the numbers of a checkpoint's optimizer.
  static constexpr const char* steps_name = "embedding_steps";
  static constexpr const char* rule_name = "embedding_optimizer";

  std::size_t row_bytes() const { return width_ * sizeof(float); }

  static EmbeddingRows::Array moment(std::size_t i) {
    return i == 0 ? EmbeddingRows::square : EmbeddingRows::mean;
  }

  /// Plain SGD gets the rate at which SGD with momentum settles.
  static SparseRule rule_for(const FitOptions& options) {
    if (options.embedding.optimizer) return SparseRule::of(*options.embedding.optimizer);
    if (const auto* adam = std::get_if<AdamOptions>(&options.optimizer))
      return SparseRule::of(SparseAdam{adam->lr, adam->beta1, adam->beta2, adam->epsilon});
    const auto& sgd = std::get<SgdOptions>(options.optimizer);
    check_setting("Sgd", "the momentum", sgd.momentum, 1);
    return SparseRule::of(SparseSgd{sgd.lr / (1 - sgd.momentum)});
  }

  /// Throws before start() has changed anything.
  void check_start(const FitOptions& options, const Ranks& ranks, const SparseRule& rule) const {
    check_sparse_rule("the embedding's optimizer", rule);
    if (table_ && table_->is_sharded() && table_->ranks().size() != ranks.size()) {
      fail("fit: the model's embedding is spread over ", table_->ranks().size(), " ranks, but ",
           ranks.size(), " would train it; use the same ranks, or save the model and load it");
    }
    if (!options.resume) return;
    const TrainingState& state = *options.resume;
    array_in(state.streamed, streamed_names::embedding, "fit: the run to resume");
    const auto& numbers = state.optimizer.numbers;
    if (!numbers.contains(rule_name) || numbers.at(rule_name) != static_cast<double>(rule.kind) ||
        !numbers.contains(steps_name) || numbers.at(steps_name) < 0 ||
        numbers.at(steps_name) > static_cast<double>(state.steps)) {
      fail("fit: the run to resume did not train its embedding with ", name_of(rule.kind),
           "; resume with the optimizer that saved it");
    }
  }

  void resume(EmbeddingRows& table, const TrainingState& state) {
    namespace names = streamed_names;
    const auto load = [&](EmbeddingRows::Array to, const char* name) {
      table.load(to, array_in(state.streamed, name, "fit: the run to resume"));
    };
    const bool has_best = state.streamed.contains(names::embedding_last);
    load(EmbeddingRows::values, has_best ? names::embedding_last : names::embedding);
    if (has_best) load(EmbeddingRows::best, names::embedding);
    for (std::size_t i = 0; i < table.moments(); ++i)
      load(moment(i), names::embedding_moments.at(i));
    steps_ = static_cast<std::uint64_t>(state.optimizer.numbers.at(steps_name));
  }

  const StreamedArray& array_in(const StreamedArrays& arrays, const char* name,
                                std::string_view source) const {
    constexpr const char* cure = "; make the model that the weights are for";
    const auto found = arrays.find(name);
    if (found == arrays.end()) fail(source, ": there is no \"", name, "\"", cure);
    const StreamedArray& array = found->second;
    if (array.dtype != DType::float32 || array.shape != Extents{rows_, width_}) {
      fail(source, ": \"", name, "\" is ", shape_text(array.shape), " of ", name_of(array.dtype),
           ", but the model's embedding is ", shape_text(Extents{rows_, width_}), " of float32",
           cure);
    }
    return array;
  }

  NodeIdentity identity_in(const StreamedArrays& arrays) const {
    const auto found = arrays.find(streamed_names::embedding_nodes);
    return found == arrays.end() ? NodeIdentity(rows_)
                                 : NodeIdentity(rows_, found->second, most_nodes_);
  }

  /// Gives back all memory. Lookups read `rows` from now on, or the seed's values.
  void drop_table(std::optional<StreamedArray> rows) {
    loaded_ = std::move(rows);
    loaded_copy_.reset();
    if (table_) table_->detach_snapshots();
    table_.reset();
    phase_ = Phase::idle;
  }

  StreamedArray values() const {
    if (table_) return table_->snapshot(EmbeddingRows::values);
    if (loaded_) return *loaded_;
    const auto read = [start = start_, width = width_](std::size_t offset,
                                                       std::span<std::byte> out) {
      std::vector<float> row(width);
      const auto bytes = std::as_bytes(std::span(row));
      for (std::size_t done = 0, count = 0; done < out.size(); done += count) {
        const std::size_t within = (offset + done) % bytes.size();
        start.fill(static_cast<NodeId>((offset + done) / bytes.size()), row);
        count = std::min(bytes.size() - within, out.size() - done);
        std::copy_n(&bytes[within], count, &out[done]);
      }
    };
    return {"the model's embedding", DType::float32, {rows_, width_}, read};
  }

  /// Reads each run of consecutive ids in one piece.
  void read_untrained(EmbeddingRows::Ids ids, EmbeddingRows::Visit visit) const {
    const StreamedArray array = values();
    const std::size_t most = ceil_div(KiB(64), row_bytes());
    std::vector<float> run;
    for (std::size_t first = 0, count = 0; first < ids.size(); first += count) {
      count = 1;
      while (count < most && first + count < ids.size() && ids[first + count] == ids[first] + count)
        ++count;
      run.resize(count * width_);
      array.read(ids[first] * row_bytes(), std::as_writable_bytes(std::span(run)));
      for (std::size_t i = 0; i < count; ++i) visit(first + i, &run[i * width_]);
    }
  }

  Budget& budget_;
  std::size_t rows_;
  std::size_t width_;
  std::size_t most_nodes_;
  EmbeddingStart start_;
  NodeIdentity trained_for_;
  NodeIdentity attached_;  // The last dataset's, which training makes the model's own.
  std::optional<StreamedArray> loaded_;
  std::unique_ptr<RowTable> loaded_copy_;
  std::unique_ptr<EmbeddingRows> table_;
  std::function<void(EmbeddingRows::Ids, EmbeddingRows::Visit)> reader_;

  Phase phase_ = Phase::idle;
  std::uint64_t steps_ = 0;
  bool keeps_best_ = false;
  bool ranks_step_alone_ = false;
  float gradient_share_ = 1;
};

}  // namespace sagebrush::detail
