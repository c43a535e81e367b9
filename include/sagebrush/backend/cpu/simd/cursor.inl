// Walks arrays a vector at a time. The ragged end runs the same arithmetic on a padded vector, so
// an element's result never depends on where in the array it lies.

struct WholeVector {
  std::size_t index;

  [[gnu::always_inline]] Vec get(const float* array) const { return load(array + index); }
  [[gnu::always_inline]] void put(float* array, Vec v) const { store(array + index, v); }
  [[gnu::always_inline]] static Vec inside(Vec v) { return v; }
};

struct PartialVector {
  std::size_t index;
  std::size_t count;

  [[gnu::always_inline]] Vec get(const float* array) const {
    return load_first(array + index, count);
  }
  [[gnu::always_inline]] void put(float* array, Vec v) const {
    store_first(array + index, count, v);
  }
  /// `v`, with zeros in the padding.
  [[gnu::always_inline]] Vec inside(Vec v) const {
    return load_first(Reduction::ones.data(), count) != 0 ? v : Vec{};
  }
};

/// Calls `body` with a cursor at each vector of `[first, first + length)`.
template <class Body>
[[gnu::always_inline]] inline void for_each_vector(std::size_t first, std::size_t length,
                                                   Body body) {
  const std::size_t end = first + length;
  for (; first + lanes <= end; first += lanes) body(WholeVector{first});
  if (first < end) body(PartialVector{first, end - first});
}
