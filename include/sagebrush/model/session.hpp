#pragma once

// A model whose backend and precision are chosen at run time. Link the target sagebrush::session.
//
//     const auto dataset = Dataset::open("cora");
//     Session session(spec_for(dataset, {.arch = Arch::gat}), {.seed = 7});
//     const FitResult result = session.fit(dataset, {.epochs = 20});
//     session.save("model.safetensors");
//     session.predict(dataset, "classes.csv");

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "sagebrush/backend/cpu/isa.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/infer/top_k_options.hpp"
#include "sagebrush/io/weights.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/model/spec_for.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/train/evaluate_options.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/layerwise.hpp"

namespace sagebrush {

class EdgeTask;
class LinkTask;
class NodeTask;
struct Link;
struct SavedModel;

namespace detail {
class AnyNetwork;
}

enum class BackendKind : std::uint8_t {
  cpu,
  reference,  ///< Plain, slow kernels to check the others against. It has only fp32.
  gpu,        ///< Needs a build that has the GPU backend.
};

/// The type of activations and their gradients.
enum class Precision : std::uint8_t { fp32, bf16, fp16 };

struct GpuOptions {
  std::size_t device = 0;
  std::size_t memory = 0;  ///< The budget on the GPU. 0: nine tenths of what is free there.
  bool tf32 = false;       ///< Lets fp32 products use tensor cores, with 10 bits of mantissa.
  /// This process's number among its machine's ranks, which take the GPUs in turn from `device`.
  std::size_t local_rank = 0;
};

struct SessionOptions {
  // As in ContextOptions.
  std::uint64_t seed = 0;
  std::size_t memory = 0;
  std::size_t threads = 0;

  BackendKind backend = BackendKind::cpu;
  Precision precision = Precision::fp32;
  Isa isa = Isa::best;  ///< For the CPU backend only.
  GpuOptions gpu{};     ///< For the GPU backend only.

  /// The bytes of `memory` that the calling program uses itself, such as its code and its stacks.
  std::size_t reserved = 0;
  /// More such bytes, whose number varies between runs. They never change how batches are split.
  std::size_t reserved_varying = 0;
};

/// A Network and its Context behind an interface with no template parameters. Each call does what
/// the library's function of the same name does, and gives the same bits.
///
/// A session serves one thread at a time, and must outlive all that is made from its budget.
class Session {
 public:
  /// What fit() and evaluate() work on. A Dataset stands for its NodeTask.
  class TaskRef {
   public:
    TaskRef(const Dataset& dataset) : task_(&dataset) {}
    TaskRef(const NodeTask& task);
    TaskRef(const LinkTask& task) : task_(&task) {}
    TaskRef(const EdgeTask& task) : task_(&task) {}

    /// The graph that messages pass along, and the features.
    const Dataset& dataset() const;

   private:
    friend class Session;

    std::variant<const Dataset*, const LinkTask*, const EdgeTask*> task_;
  };

  using Notes = std::map<std::string, std::string>;
  /// Receives the outputs for `nodes[index]`. Rows come in any order, and last only for the call.
  using RowCallback = std::function<void(std::size_t index, std::span<const float> row)>;

  /// Whether this build has that backend, in that precision. A GPU need not be present.
  static bool supports(BackendKind backend, Precision precision = Precision::fp32);

  /// Makes a new model, with random weights that follow from the seed.
  explicit Session(const ModelSpec& spec, const SessionOptions& options = {});
  /// Rebuilds a saved or an imported model, with its weights, its schema and its scaling.
  explicit Session(const SavedModel& saved, const SessionOptions& options = {});
  static Session open(const std::filesystem::path& file, const SessionOptions& options = {});

  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Trains with a NeighborSampler of `options.fanouts`.
  FitResult fit(TaskRef task, const FitOptions& options = {});
  /// `sampler` must be over `task.dataset().graph()`.
  FitResult fit(TaskRef task, const AnySampler& sampler, const FitOptions& options);

  Evaluation evaluate(TaskRef task, Split split, const EvaluateOptions& options = {}) const;
  Evaluation evaluate(const Dataset& dataset, std::span<const NodeId> nodes,
                      const EvaluateOptions& options = {}) const;

  /// Writes the outputs for `nodes`, in that order, to a .npy file. Among several ranks, here and
  /// in predict(), only rank 0 writes.
  void infer(const Dataset& dataset, std::span<const NodeId> nodes,
             const std::filesystem::path& out, const InferOptions& options = {}) const;
  void infer(const Dataset& dataset, std::span<const NodeId> nodes, const RowCallback& on_row,
             const InferOptions& options = {}) const;
  /// Returns them in memory. They count against budget() until then.
  FloatArray infer(const Dataset& dataset, std::span<const NodeId> nodes,
                   const InferOptions& options = {}) const;

  /// Writes every node's outputs, or every graph's of a set. A name that ends in .csv gets a table
  /// with the dataset's own ids and the model's class names, and .npy or no extension an array. It
  /// throws for any other extension. Returns what the outputs mean.
  Schema predict(const Dataset& dataset, const std::filesystem::path& out,
                 const InferOptions& options = {}) const;
  /// The same for `nodes`, in that order.
  Schema predict(const Dataset& dataset, std::span<const NodeId> nodes,
                 const std::filesystem::path& out, const InferOptions& options = {}) const;

  /// Writes what top_k() finds as a CSV table of `id,rank,target,score`, with the dataset's own
  /// ids. Returns the number of sources.
  std::size_t top_k(const Dataset& dataset, std::span<const NodeId> sources,
                    const std::filesystem::path& out, const TopKOptions& options = {}) const;

  /// Writes what predict_edges() gives as a CSV table of `source,target,class,probability` or
  /// `source,target,value`. Classes are numbered unless the dataset's edges have the model's.
  void predict_edges(const Dataset& dataset, std::span<const Link> pairs,
                     const std::filesystem::path& out, const InferOptions& options = {}) const;

  /// As attention_weights().
  std::vector<float> attention_weights(const Dataset& dataset, std::span<const NodeId> graphs,
                                       const InferOptions& options = {}) const;
  /// Writes those as a CSV table with the dataset's own ids, in the order of its nodes.
  void write_attention(const Dataset& dataset, std::vector<NodeId> graphs,
                       const std::filesystem::path& out, const InferOptions& options = {}) const;

  /// As save_model(). `notes` are the caller's own, and come back in ModelInfo::notes.
  void save(const std::filesystem::path& file, Notes notes = {}) const;
  void save_checkpoint(const std::filesystem::path& file, const TrainingState& state,
                       Notes notes = {}) const;
  /// Takes the weights, the schema and the scaling of a model that has the same parameters.
  void load(const SavedModel& saved);

  /// Makes fit() train through ControlVariates over `dataset`, which must outlive the session.
  void use_control_variates(const Dataset& dataset, const InferOptions& options = {});
  /// The fanouts to give a sampler: `wanted`, less what control variates make unnecessary.
  std::vector<int> fanouts(std::vector<int> wanted) const;

  /// A sampler that draws a uniform NeighborSampler's batches on the session's GPU. Throws on
  /// another backend. The session must outlive it.
  AnySampler gpu_sampler(const Graph& graph, const std::vector<int>& fanouts, bool replace = false);

  const ModelSpec& spec() const;
  /// What the model was trained on. Empty for a new model, and for most imported weights.
  const std::optional<Schema>& schema() const;
  /// Names what the model scales: "features", "edge features", "edge weights" or "targets".
  std::vector<std::string> scaled_values() const;
  /// The name of the backend's kernels, such as "avx2".
  std::string kernels() const;

  Budget& budget() const;
  /// The most that fit() takes from budget() for the optimizer, for checkpoints and for one
  /// thread's kernels. Leave that much free when you load a ShardedTable.
  std::size_t training_bytes() const;

 private:
  std::unique_ptr<detail::AnyNetwork> network_;
  // What load() knows of a model that has no schema.
  Task loaded_task_ = Task::multiclass;
  bool loaded_edge_weights_ = false;
  bool is_imported_ = false;
};

}  // namespace sagebrush
