#pragma once

// A DeviceShardedTable's collective calls. They run on the backend's stream, in its scratch memory.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/detail/shards.hpp"

namespace sagebrush::detail::gpu {

inline void pack(Engine& engine, const std::vector<const std::byte*>& rows, std::size_t row_bytes,
                 std::byte* to, const void* base = nullptr) {
  pack_rows(engine.stream, engine.mirror(std::span(rows)), row_bytes, to, base);
}

/// Collective, inside an Engine::Call. Where kernels can read each row until that ends.
inline std::vector<const std::byte*> bring_rows(const Shards& shards, const Route& route) {
  const Ranks& ranks = shards.ranks();
  std::vector<const std::byte*> rows(route.indices.size());
  if (shards.exchange() == nullptr) {
    std::size_t k = 0;
    for (int owner = 0; owner < ranks.size(); ++owner) {
      for (const std::byte* row :
           shards.addresses(owner, route.of(static_cast<std::size_t>(owner))))
        rows[route.origins[k++]] = row;
    }
    return rows;
  }
  Engine& engine = shards.engine();
  const std::size_t row_bytes = shards.format().row_bytes();
  const Grouped asked = deliver(ranks, route);
  std::span<std::byte> out;
  std::span<std::byte> in;
  together(ranks, [&] {
    out = engine.temporary<std::byte>(asked.indices.size() * row_bytes);
    in = engine.temporary<std::byte>(rows.size() * row_bytes);
    pack(engine, shards.addresses(ranks.rank(), asked.indices), row_bytes, out.data());
  });
  shards.exchange()->move(asked, out, route, in, row_bytes);
  for (std::size_t k = 0; k < rows.size(); ++k) rows[route.origins[k]] = &in[k * row_bytes];
  return rows;
}

/// Queues writing `rows` to `out` as `wanted`, scaled, and in their stored order.
inline void convert_rows(const Shards& shards, const std::vector<const std::byte*>& rows,
                         std::byte* out, DType wanted) {
  const RowFormat& format = shards.format();
  if (wanted == format.dtype && shards.scales().empty()) {
    pack(shards.engine(), rows, format.row_bytes(), out);
    return;
  }
  std::vector<float> scales;  // One for each element, so that the row is not transposed.
  for (const float scale : shards.scales())
    scales.insert(scales.end(), format.row_size() / shards.scales().size(), scale);
  const StoredRows stored{rows.data(),
                          format.dtype,
                          {rows.size(), format.row_size()},
                          scales.empty() ? nullptr : scales.data(),
                          true};
  gather(shards.engine(), stored, rows.size(), {out, wanted});
}

/// Collective. `out` may be on either side.
inline void gather_shards(const Shards& shards, const Route& route, std::span<std::byte> out,
                          DType wanted) {
  Engine& engine = shards.engine();
  const Engine::Call call(engine, "gather shards");
  const std::vector<const std::byte*> rows = bring_rows(shards, route);
  together(shards.ranks(), [&] {
    if (out.empty()) return;
    std::byte* const to =
        is_on_device(out.data()) ? out.data() : engine.temporary<std::byte>(out.size()).data();
    convert_rows(shards, rows, to, wanted);
    if (to == out.data()) return;
    engine.stream.copy(out.data(), to, out.size());
    engine.stream.synchronize();
  });
}

/// One scatter. Each row has one writer at a time, and takes its writes by rank, so there are no
/// atomic sums, and the result is the host table's to the bit.
class ShardUpdate {
 public:
  ShardUpdate(const Shards& shards, DType given, bool add)
      : shards_(shards),
        engine_(shards.engine()),
        given_(given),
        add_(add),
        bytes_(shards.format().row_size() * size_of(given)) {}

  /// Collective. `values` may be on either side.
  void run(const Route& route, std::span<const std::byte> values) {
    const Engine::Call call(engine_, "scatter shards");
    std::vector<const std::byte*> rows;  // In the route's order.
    together(shards_.ranks(), [&] {
      values = engine_.mirror(values);
      for (const std::size_t origin : route.origins) rows.push_back(&values[origin * bytes_]);
      engine_.stream.synchronize();  // No rank may write while another's kernels read.
    });
    if (shards_.exchange() == nullptr) {
      write_in_place(route, rows);
    } else {
      send_to_owners(route, rows, values.data());
    }
    together(shards_.ranks(), [&] {
      if (!misfit_) return;
      fail(Shards::name, ": row ", *misfit_, " would hold a value that ",
           name_of(shards_.format().dtype),
           " cannot; scale or round the values, or store a wider type");
    });
  }

 private:
  /// A wave: each rank writes to a shard one step after the rank before it has.
  void write_in_place(const Route& route, std::span<const std::byte* const> rows) {
    const Ranks& ranks = shards_.ranks();
    for (int step = 0; step < (2 * ranks.size()) - 1; ++step) {
      together(ranks, [&] {
        const int owner = step - ranks.rank();
        if (owner < 0 || owner >= ranks.size()) return;
        const auto group = static_cast<std::size_t>(owner);
        write(owner, route.of(group), route.share(group, rows));
      });
    }
  }

  void send_to_owners(const Route& route, std::vector<const std::byte*> rows, const void* base) {
    const Ranks& ranks = shards_.ranks();
    const Grouped delivery = deliver(ranks, route);
    std::span<std::byte> out;
    std::span<std::byte> in;
    together(ranks, [&] {
      out = engine_.temporary<std::byte>(rows.size() * bytes_);
      in = engine_.temporary<std::byte>(delivery.indices.size() * bytes_);
      pack(engine_, rows, bytes_, out.data(), base);
    });
    shards_.exchange()->move(route, out, delivery, in, bytes_);
    rows.resize(delivery.indices.size());
    for (std::size_t k = 0; k < rows.size(); ++k) rows[k] = &in[k * bytes_];
    together(ranks, [&] { write(ranks.rank(), delivery.indices, rows); });
  }

  /// Blocks until they are written.
  void write(int owner, std::span<const NodeId> indices, std::span<const std::byte* const> rows) {
    if (indices.empty()) return;
    std::vector<std::size_t> order(indices.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](std::size_t a, std::size_t b) { return indices[a] < indices[b]; });
    std::vector<std::byte*> targets;
    std::vector<std::size_t> starts;
    std::vector<const std::byte*> values;
    for (const std::size_t k : order) {
      if (targets.empty() || indices[k] != indices[order[starts.back()]]) {
        targets.push_back(shards_.base(owner) + (indices[k] * shards_.format().row_bytes()));
        starts.push_back(values.size());
      }
      values.push_back(rows[k]);
    }
    starts.push_back(values.size());

    std::uint32_t misfit = no_node;
    std::uint32_t* const found = engine_.temporary<std::uint32_t>(1).data();
    engine_.upload_ring.upload(found, &misfit, sizeof(misfit));
    update_rows(engine_.stream, {.rows = engine_.mirror(std::span(targets)),
                                 .starts = engine_.mirror(std::span(starts)).data(),
                                 .values = engine_.mirror(std::span(values)).data(),
                                 .width = shards_.format().row_size(),
                                 .stored = shards_.format().dtype,
                                 .given = given_,
                                 .add = add_,
                                 .first_misfit = found});
    engine_.stream.copy(&misfit, found, sizeof(misfit));
    engine_.stream.synchronize();
    if (misfit != no_node && !misfit_) {
      misfit_ = shards_.ownership().id(owner, indices[order[starts[misfit]]]);
    }
  }

  const Shards& shards_;
  Engine& engine_;
  DType given_;
  bool add_;
  std::size_t bytes_;  // Of a row of values.
  std::optional<NodeId> misfit_;
};

}  // namespace sagebrush::detail::gpu
