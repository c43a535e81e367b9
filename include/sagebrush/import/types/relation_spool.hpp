#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

/// Keeps the edges of all relations in a scratch file, until every type's nodes have numbers.
class RelationSpool {
 public:
  struct Edge {
    NodeId from = 0;  ///< Each end by its code within its type.
    NodeId to = 0;
    float weight = 1;
    std::uint32_t name = 0;  ///< Among those of its file.
  };

  explicit RelationSpool(const std::filesystem::path& scratch) : file_(scratch_file(scratch)) {}

  std::size_t size() const { return written_ + held_.size(); }

  void add(const Edge& edge) {
    held_.push_back(edge);
    if (held_.size() == batch) flush();
  }

  void replay(std::size_t first, std::size_t count,
              FunctionRef<void(std::span<const Edge>)> visit) {
    flush();
    std::vector<Edge> edges;
    for (std::size_t done = 0; done < count; done += edges.size()) {
      edges.resize(std::min(batch, count - done));
      file_.read((first + done) * sizeof(Edge), std::as_writable_bytes(std::span(edges)));
      visit(edges);
    }
  }

 private:
  static constexpr std::size_t batch = 1U << 12U;

  void flush() {
    file_.write(written_ * sizeof(Edge), std::as_bytes(std::span(held_)));
    written_ += held_.size();
    held_.clear();
  }

  File file_;
  std::size_t written_ = 0;
  std::vector<Edge> held_;
};

}  // namespace sagebrush::detail
