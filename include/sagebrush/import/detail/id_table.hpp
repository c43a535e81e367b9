#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/huge_pages.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/import/text/name.hpp"

namespace sagebrush::detail {

/// A set of names, which gives each a code at once, and a number from 0 when all are known.
///
/// A small whole number is its own code and takes two bits, so that the usual ids stay in the
/// processor's cache. Other names go through a hash table.
class IdTable {
 public:
  using Code = std::uint32_t;

  /// `origin` is for the error of running out of `memory`.
  IdTable(std::string origin, std::size_t memory)
      : origin_(std::move(origin)),
        memory_(memory),
        small_limit_(static_cast<Code>(std::bit_floor(std::min<std::size_t>(memory, 1U << 28U)))) {}

  std::size_t size() const { return small_count_ + entries_.size(); }
  std::size_t word_count() const { return word_count_; }

  /// What is resident, with the nodes' order and numbers to come.
  std::size_t bytes() const {
    return (bits_.capacity() * sizeof(Bits)) + (slots_.capacity() * sizeof(Slot)) +
           (entries_.size() * sizeof(Entry)) + words_.size() + (size() * 2 * sizeof(Code));
  }

  Code add(const Name& name) {
    if (!is_small(name)) return add_hashed(name);
    const auto code = static_cast<Code>(name.number);
    if (!has_small(code)) add_small(code);
    return code;
  }

  /// `no_node` if it is absent.
  Code find(const Name& name) const {
    if (!is_small(name)) return slots_.empty() ? no_node : slots_[slot_of(name)].code;
    return has_small(static_cast<Code>(name.number)) ? static_cast<Code>(name.number) : no_node;
  }

  void add_all(std::span<const std::int64_t> numbers, std::span<Code> codes) {
    code_all(numbers, codes, [this](std::int64_t number) { return add({number}); });
  }

  void find_all(std::span<const std::int64_t> numbers, std::span<Code> codes) const {
    code_all(numbers, codes, [this](std::int64_t number) { return find({number}); });
  }

  /// It lasts until the next add().
  Name name(Code code) const {
    if (code < small_limit_) return {code};
    const Entry& entry = entries_[code - small_limit_];
    if (entry.length == 0) return {entry.value};
    return {0, {words_.data() + entry.value, entry.length}};
  }

  /// One of the names. There must be one.
  Name any() const {
    Code code = 0;
    while (entries_.empty() && !has_small(code)) ++code;
    return name(entries_.empty() ? code : small_limit_);
  }

  /// Every code: the numbers by value, then the words by their bytes.
  std::vector<Code> sorted() const {
    check_room(entries_.size() * sizeof(Slot));
    std::vector<Slot> slots(entries_.size());
    for (Code i = 0; i < slots.size(); ++i) {
      const auto biased = static_cast<std::uint64_t>(entries_[i].value) ^ (std::uint64_t{1} << 63U);
      slots[i] = {biased, small_limit_ + i, entries_[i].length == 0};
    }
    const auto words =
        std::partition(slots.begin(), slots.end(), [](const Slot& slot) { return slot.is_number; });
    sort_by_key({slots.begin(), words});
    sort_words({words, slots.end()}, 0);
    std::vector<Code> codes;
    codes.reserve(size());
    for (const Slot& slot : slots) codes.push_back(slot.code);
    const auto negatives = std::partition_point(codes.begin(), codes.end(),
                                                [&](Code code) { return name(code).number < 0; }) -
                           codes.begin();
    auto next = codes.insert(codes.begin() + negatives, small_count_, 0);
    for (Code i = 0; i < bits_.size(); ++i) {
      for (std::uint32_t left = bits_[i].present; left != 0; left &= left - 1)
        *next++ = (32 * i) + static_cast<Code>(std::countr_zero(left));
    }
    return codes;
  }

  /// Numbers the codes in this order, which has each once. Add nothing afterwards.
  void number(std::span<const Code> order) {
    std::uint32_t before = 0;
    for (Bits& bits : bits_) bits.before = std::exchange(before, before + ones(bits.present));
    resize_on_huge_pages(small_numbers_, small_count_);
    resize_on_huge_pages(hashed_numbers_, entries_.size());
    bool ascend = true;
    for (NodeId i = 0; i < order.size(); ++i) {
      const Code code = order[i];
      (code < small_limit_ ? small_numbers_[rank(code)] : hashed_numbers_[code - small_limit_]) = i;
      ascend = ascend && (code >= small_limit_ || rank(code) == i);
    }
    if (ascend) small_numbers_ = std::vector<NodeId>();
  }

  NodeId number_of(Code code) const {
    if (code >= small_limit_) return hashed_numbers_[code - small_limit_];
    return small_numbers_.empty() ? rank(code) : small_numbers_[rank(code)];
  }

  /// Replaces each code by its number.
  void renumber(std::span<Code> codes) const {
    for (; entries_.empty() && codes.size() >= block + ahead; codes = codes.subspan(block))
      renumber_small(codes.first<block + ahead>());
    for (std::size_t i = 0; i < codes.size(); ++i) {
      if (i + ahead < codes.size() && codes[i + ahead] < small_limit_)
        prefetch(&bits_[codes[i + ahead] / 32]);
      codes[i] = number_of(codes[i]);
    }
  }

 private:
  static constexpr std::size_t ahead = 32;  ///< How far loops over many names prefetch.
  static constexpr std::size_t block = 128;

  struct Bits {
    std::uint32_t present = 0;
    std::uint32_t before = 0;  ///< How many are present in those before.
  };

  struct Slot {
    std::uint64_t key = 0;  ///< A number, or a hash of words.
    Code code = no_node;
    bool is_number = false;
  };

  struct Entry {
    std::int64_t value;  ///< A number, or where the words start.
    std::size_t length;
  };

  /// Asks `otherwise` about each number but the small ones that are present.
  template <class Otherwise>
  void code_all(std::span<const std::int64_t> numbers, std::span<Code> codes,
                Otherwise otherwise) const {
    std::span<const Bits> bits = bits_;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (i + ahead < numbers.size()) {
        const auto later = static_cast<std::uint64_t>(numbers[i + ahead]);
        if (later / 32 < bits.size()) {
          prefetch(&bits[later / 32]);
        } else if (!slots_.empty()) {
          prefetch(&slots_[home_of(later)]);
        }
      }
      const auto number = static_cast<std::uint64_t>(numbers[i]);
      if (number / 32 < bits.size() && ((bits[number / 32].present >> (number % 32)) & 1U) != 0)
          [[likely]] {
        codes[i] = static_cast<Code>(number);
      } else {
        codes[i] = otherwise(numbers[i]);
        bits = bits_;
      }
    }
  }

  /// Renumbers a block. Apart from the lookups, the counting of bits compiles to vector code.
  void renumber_small(std::span<Code, block + ahead> codes) const {
    std::array<std::uint32_t, block> through;  // NOLINT(*-member-init): filled at once
    for (std::size_t i = 0; i < block; ++i) {
      prefetch(&bits_[codes[i + ahead] / 32]);
      const Bits bits = bits_[codes[i] / 32];
      through[i] = bits.present << (31 - (codes[i] % 32));
      codes[i] = bits.before;
    }
    for (std::size_t i = 0; i < block; ++i) codes[i] += ones(through[i]) - 1;
    if (small_numbers_.empty()) return;
    for (std::size_t i = 0; i < block; ++i) codes[i] = small_numbers_[codes[i]];
  }

  static void sort_by_key(std::span<Slot> slots) {
    std::sort(slots.begin(), slots.end(),
              [](const Slot& a, const Slot& b) { return a.key < b.key; });
  }

  /// Eight bytes at a time, from `depth` on, because comparing whole words would miss the cache.
  void sort_words(std::span<Slot> slots, std::size_t depth) const {  // NOLINT(misc-no-recursion)
    bool any_left = false;
    for (Slot& slot : slots) {
      const std::string_view words = name(slot.code).words;
      any_left = any_left || words.size() > depth;
      for (std::size_t i = depth; i < depth + 8; ++i)
        slot.key =
            (slot.key << 8U) | (i < words.size() ? static_cast<unsigned char>(words[i]) : 0U);
    }
    sort_by_key(slots);
    for (std::size_t first = 0, end = 0; any_left && first < slots.size(); first = end) {
      while (end < slots.size() && slots[end].key == slots[first].key) ++end;
      if (end - first > 1) sort_words(slots.subspan(first, end - first), depth + 8);
    }
  }

  /// Without a compiler flag, std::popcount is a call.
  static std::uint32_t ones(std::uint32_t x) {
    x -= (x >> 1U) & 0x55555555U;
    x = (x & 0x33333333U) + ((x >> 2U) & 0x33333333U);
    x = (x + (x >> 4U)) & 0x0F0F0F0FU;
    x += x >> 8U;
    return (x + (x >> 16U)) & 0x3FU;
  }

  bool is_small(const Name& name) const {
    return name.is_number() && name.number >= 0 && std::cmp_less(name.number, small_limit_);
  }

  bool has_small(Code code) const {
    return code / 32 < bits_.size() && ((bits_[code / 32].present >> (code % 32)) & 1U) != 0;
  }

  NodeId rank(Code code) const {
    const Bits& bits = bits_[code / 32];
    return bits.before + ones(bits.present & ((1U << (code % 32)) - 1));
  }

  [[gnu::noinline]] void add_small(Code code) {
    if (code / 32 >= bits_.size()) resize_on_huge_pages(bits_, std::bit_ceil((code / 32) + 1));
    bits_[code / 32].present |= 1U << (code % 32);
    if (++small_count_ % 4096 == 0) check_room(0);
  }

  static std::uint64_t key_of(const Name& name) {
    return name.is_number() ? static_cast<std::uint64_t>(name.number)
                            : std::hash<std::string_view>()(name.words);
  }

  std::size_t home_of(std::uint64_t key) const {
    return RandomKey().bits(key) & (slots_.size() - 1);
  }

  /// Where the name is, or would go.
  std::size_t slot_of(const Name& wanted) const {
    const std::uint64_t key = key_of(wanted);
    for (std::size_t at = home_of(key);; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.code == no_node) return at;
      if (slot.key == key && slot.is_number == wanted.is_number() &&
          (slot.is_number || name(slot.code).words == wanted.words)) {
        return at;
      }
    }
  }

  [[gnu::noinline]] Code add_hashed(const Name& name) {
    if (4 * entries_.size() >= 3 * slots_.size()) grow();
    Slot& slot = slots_[slot_of(name)];
    if (slot.code != no_node) return slot.code;
    if (entries_.size() >= no_node - small_limit_)
      fail(origin_, ": it has more than ", entries_.size(), " ids; number the nodes from 0");
    check_room(words_.size() + name.words.size() > words_.capacity() ? words_.size() : 0);
    slot = {key_of(name), small_limit_ + static_cast<Code>(entries_.size()), name.is_number()};
    entries_.push_back({name.is_number() ? name.number : std::ssize(words_), name.words.size()});
    words_ += name.words;
    word_count_ += name.is_number() ? 0U : 1U;
    return slot.code;
  }

  void grow() {
    const std::size_t size = std::max<std::size_t>(16, 2 * slots_.size());
    check_room(size * sizeof(Slot));
    entries_.reserve(size / 4 * 3);
    const std::vector<Slot> old = std::exchange(slots_, {});
    resize_on_huge_pages(slots_, size);
    for (const Slot& slot : old) {
      if (slot.code == no_node) continue;
      std::size_t at = home_of(slot.key);
      while (slots_[at].code != no_node) at = (at + 1) & (size - 1);
      slots_[at] = slot;
    }
  }

  void check_room(std::size_t more) const {
    if (bytes() + more <= memory_) return;
    fail(origin_, ": its first ", size(), " distinct names fill the ", format_bytes(memory_),
         " that the budget leaves them; raise it (--memory)");
  }

  std::string origin_;
  std::size_t memory_;
  Code small_limit_;
  std::size_t small_count_ = 0;
  std::size_t word_count_ = 0;
  std::vector<Bits> bits_;
  std::vector<Slot> slots_;
  std::vector<Entry> entries_;
  std::string words_;
  std::vector<NodeId> small_numbers_;  ///< By rank. Empty if each number is its rank.
  std::vector<NodeId> hashed_numbers_;
};

}  // namespace sagebrush::detail
