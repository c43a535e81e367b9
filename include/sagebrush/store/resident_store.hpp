#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <utility>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush::detail {

/// A store that is read in place, with all of its pages charged to a budget. When the last copy
/// goes, they are unmapped, and so stop counting as the process's.
class ResidentStore : public AnyFeatureStore {
 public:
  ResidentStore(Budget& budget, const AnyFeatureStore& store)
      : AnyFeatureStore(store), charge_(std::make_shared<const Charge>(budget, store)) {}

  static std::size_t bytes_for(const AnyFeatureStore& store) {
    return StoreAccess::map(store).size();
  }

 private:
  struct Charge {
    Charge(Budget& budget, AnyFeatureStore rows)
        : store(std::move(rows)), held(budget, "the features", bytes_for(store)) {}
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge() { StoreAccess::map(store).advise(MADV_DONTNEED); }

    AnyFeatureStore store;
    Reservation held;
  };

  std::shared_ptr<const Charge> charge_;
};

}  // namespace sagebrush::detail
