#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/detail/nodes.hpp"

namespace sagebrush::detail {

/// Given some unknown ids, says which flag would make them known. It may return nothing.
using IdAdvice = std::function<std::string(const std::set<std::string, std::less<>>&)>;

/// Accounts for the lines or rows of a file that name a node which is not there.
class Strays {
 public:
  /// `unit` is "line" or "row". If they may not be dropped, a few still are where the nodes were
  /// listed, as in a crawl that stopped somewhere. `cure` is the likeliest one, if the caller
  /// knows.
  Strays(std::filesystem::path path, const char* unit, const Nodes& nodes, bool may_drop,
         std::string cure = {})
      : path_(std::move(path)),
        part_(path_),
        unit_(unit),
        nodes_(nodes),
        may_drop_(may_drop),
        cure_(std::move(cure)) {}

  std::size_t count() const { return count_; }

  /// A few may then be dropped in any case.
  void expect_few(bool does) { expects_few_ = does; }

  /// The next places are in this part of the file.
  void enter(const std::filesystem::path& part) {
    if (count_ < shown) part_ = part;
  }

  /// Throws if such an id cannot be dropped.
  void check(std::size_t place, const Name& id) const {
    if (may_drop_ || expects_few_) return;
    if (nodes_.are_graphs()) refuse_graph(place, id);
    if (nodes_.is_counted()) refuse(place, id);
  }

  [[gnu::noinline]] void add(std::size_t place, const Name& id) {
    check(place, id);
    if (++count_ > shown) return;
    ids_.insert(id.spelling());
    examples_ += text(count_ == 1 ? "" : ", ", id.shown(), " in ", unit_, " ", place,
                      part_ == path_ ? "" : text(" of ", part_));
  }

  /// `what` is such as "edges". To drop them all is never what the user wants.
  void report(ImportJob& job, std::size_t total, const char* what,
              const IdAdvice& advice = {}) const {
    if (count_ == 0) return;
    const std::string facts =
        text(count_, " of ", total, " ", what, " name a ", nodes_.unit(), " that is not in ",
             nodes_.origin(), " (", examples_, count_ > shown ? ", ...)" : ")");
    if (count_ < total && (may_drop_ || 2 * count_ <= total)) {
      job.note(path_, ": ", facts, ", and were dropped");
      return;
    }
    const std::string better = advice ? advice(ids_) : "";
    fail(path_, ": ", facts, "; ", first_cure(),
         better.empty() ? "check the columns of ids (--features-id, --edges-columns, --labels-id)"
                        : better,
         count_ < total ? ", or drop them (--drop-unknown)" : "");
  }

 private:
  static constexpr std::size_t shown = 20;

  std::string first_cure() const { return cure_.empty() ? "" : cure_ + "; otherwise "; }

  [[noreturn]] void refuse_graph(std::size_t place, const Name& id) const {
    fail(part_, ": ", unit_, " ", place, " names the graph ", id.shown(), ", which has no node in ",
         nodes_.origin(), "; use its ids, such as ", nodes_.id(0).shown(),
         id.is_number() && id.number == 0
             ? ", or say that an array counts the graphs from 0 (as in --train-id none)"
             : "",
         ", or drop what names unknown graphs (--drop-unknown)");
  }

  [[noreturn]] void refuse(std::size_t place, const Name& id) const {
    const std::int64_t first = nodes_.first_id();
    const auto end = first + static_cast<std::int64_t>(nodes_.size());
    const char* cure = nodes_.were_listed()
                           ? "give it a row there, name another column of ids (--features-id)"
                           : "give the features a column of ids (--features-id)";
    if (id.is_number() && id.number == end && first == 0)
      cure = "if they count from 1, say --first-id 1";
    if (id.is_number() && id.number == 0) cure = "if they count from 0, say --first-id 0";
    fail(part_, ": ", unit_, " ", place, " names node ", id.shown(), ", but by ", nodes_.origin(),
         " the ids go from ", first, " to ", end - 1, "; ", first_cure(), cure,
         ", or drop what names unknown nodes (--drop-unknown)");
  }

  std::filesystem::path path_;
  std::filesystem::path part_;
  const char* unit_;
  const Nodes& nodes_;
  bool may_drop_;
  std::string cure_;
  bool expects_few_ = false;
  std::size_t count_ = 0;
  std::string examples_;
  std::set<std::string, std::less<>> ids_;
};

}  // namespace sagebrush::detail
