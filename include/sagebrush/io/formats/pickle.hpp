#pragma once

// Python's pickle format, protocols 2 to 5; its module `pickletools` describes the opcodes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

/// What a pickle describes. Nothing is imported or run: a call is only recorded.
struct PickleValue {
  enum class Kind : std::uint8_t { other, integer, string, global, list, dict, call, persistent };

  Kind kind = Kind::other;
  std::int64_t number = 0;    ///< Of an integer or a boolean.
  std::string_view text{};    ///< Of a string that is not long, or a global's name.
  std::string_view module{};  ///< Of a global.
  std::size_t offset = 0;     ///< Of a string, in the pickle.
  std::size_t length = 0;     ///< Of a string.

  const PickleValue* callee = nullptr;
  const PickleValue* argument = nullptr;  ///< A call's tuple, or a persistent id.
  const PickleValue* state = nullptr;     ///< What a call's result would be given afterwards.

  /// A list's or a tuple's items; for a dict or a call, keys and values by turns. They may form
  /// cycles.
  std::vector<const PickleValue*> items{};
};

/// Long strings, such as the bytes of NumPy arrays, stay in the file and count towards no limit.
class Pickle {
 public:
  static constexpr std::size_t longest = MiB(16);
  static constexpr std::size_t longest_kept_string = KiB(64);
  static constexpr std::size_t most_values = 1U << 20U;

  [[gnu::cold]] explicit Pickle(const Blob& blob) : blob_(blob) {
    bytes_.reserve(std::min(blob.size(), longest));  // Values point into it, so it must not move.
    for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) {
      if (!push_constant(opcode) && !build(opcode) && !move(opcode)) damaged("an unknown opcode");
      if (values_.size() > most_values || stack_.size() + marks_.size() > most_values)
        too_large_to_read(text(most_values, " objects"));
    }
    top();
    // A zip member's checksum is checked when its end is read.
    if (skipped_ + bytes_.size() < blob.size()) blob.leading(0);
  }
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *stack_.back(); }

  /// The bytes of a string of any length.
  Blob bytes_of(const PickleValue& string) const {
    return blob_.slice(string.offset, string.length);
  }

 private:
  using Kind = PickleValue::Kind;

  [[gnu::cold]] bool push_constant(char opcode) {
    switch (opcode) {
      case 'N': push(Kind::other); break;
      case '\x88': push(Kind::integer).number = 1; break;
      case '\x89': push(Kind::integer); break;
      case 'K': push(Kind::integer).number = static_cast<std::int64_t>(number(1)); break;
      case 'M': push(Kind::integer).number = static_cast<std::int64_t>(number(2)); break;
      case 'J': push_signed(take(4)); break;
      case '\x8A': push_signed(take(number(1))); break;
      case '\x8B': push_signed(take(number(4))); break;
      case 'G': push(Kind::other).text = take(8); break;
      case 'U':
      case 'C':
      case '\x8C': push_string(number(1)); break;
      case 'T':
      case 'B':
      case 'X': push_string(number(4)); break;
      case '\x8D':
      case '\x8E':
      case '\x96': push_string(number(8)); break;
      case ')':
      case ']':
      case '\x8F': push(Kind::list); break;
      case '}': push(Kind::dict); break;
      default: return false;
    }
    return true;
  }

  [[gnu::cold]] bool build(char opcode) {
    switch (opcode) {
      case 'c': {
        PickleValue& global = push(Kind::global);
        global.module = line();
        global.text = line();
        break;
      }
      case '\x93': {
        const std::string_view name = pop().text;
        const std::string_view module = pop().text;
        push(Kind::global).module = module;
        top().text = name;
        break;
      }
      case '\x85': push_tuple(1); break;
      case '\x86': push_tuple(2); break;
      case '\x87': push_tuple(3); break;
      case 't':
      case '\x91': push_tuple(since_mark()); break;
      case 'a': add_items(1); break;
      case 's': add_items(2); break;
      case 'e':
      case 'u':
      case '\x90': add_items(since_mark()); break;
      case '\x92': pop(); [[fallthrough]];  // Keyword arguments.
      case 'R':
      case '\x81': {
        const PickleValue& arguments = pop();
        const PickleValue& callee = pop();
        push(Kind::call).callee = &callee;
        top().argument = &arguments;
        break;
      }
      case 'Q': {
        const PickleValue& id = pop();
        push(Kind::persistent).argument = &id;
        break;
      }
      case 'b': {
        const PickleValue& state = pop();
        top().state = &state;
        break;
      }
      default: return false;
    }
    return true;
  }

  [[gnu::cold]] bool move(char opcode) {
    switch (opcode) {
      case '\x80': take(1); break;  // The protocol.
      case '\x95': take(8); break;  // A frame's length.
      case '(': marks_.push_back(stack_.size()); break;
      case '0': pop(); break;
      case '1': stack_.resize(stack_.size() - since_mark()); break;
      case 'q': remember(number(1)); break;
      case 'r': remember(number(4)); break;
      case '\x94': remember(memo_.size()); break;
      case 'h': recall(number(1)); break;
      case 'j': recall(number(4)); break;
      default: return false;
    }
    return true;
  }

  std::size_t position() const { return skipped_ + at_; }

  [[gnu::noinline]] std::string_view take(std::size_t count) {
    if (count > blob_.size() - position()) damaged("an early end");
    if (count > longest - at_) too_large_to_read(format_bytes(longest));
    if (const std::size_t held = bytes_.size(); at_ + count > held) {
      bytes_.resize(std::min({at_ + count + KiB(4), blob_.size() - skipped_, longest}));
      blob_.read(skipped_ + held, std::as_writable_bytes(std::span(bytes_).subspan(held)));
    }
    return std::string_view(bytes_).substr(std::exchange(at_, at_ + count), count);
  }

  [[gnu::noinline]] std::size_t number(std::size_t width) { return little_endian(take(width)); }

  std::string_view line() {
    const std::size_t start = at_;
    for (char c = 0; c != '\n';) c = take(1)[0];
    return std::string_view(bytes_).substr(start, at_ - start - 1);
  }

  [[gnu::noinline]] void push_string(std::size_t length) {
    if (length > blob_.size() - position()) damaged("an early end");
    PickleValue& string = push(Kind::string);
    string.offset = position();
    string.length = length;
    if (length <= longest_kept_string) {
      string.text = take(length);
    } else {
      bytes_.resize(at_);
      skipped_ += length;
    }
  }

  [[gnu::noinline]] PickleValue& push(Kind kind) {
    stack_.push_back(&values_.emplace_back());
    stack_.back()->kind = kind;
    return *stack_.back();
  }

  void push_signed(std::string_view bytes) {
    PickleValue& value = push(bytes.size() > 8 ? Kind::other : Kind::integer);
    if (bytes.empty() || bytes.size() > 8) return;
    const std::size_t spare = 64 - (8 * bytes.size());
    value.number = static_cast<std::int64_t>(little_endian(bytes) << spare) >> spare;
  }

  void push_tuple(std::size_t count) {
    PickleValue& tuple = values_.emplace_back();
    tuple.kind = Kind::list;
    move_items(count, tuple);
    stack_.push_back(&tuple);
  }

  void add_items(std::size_t count) {
    if (count >= stack_.size()) damaged("too few values");
    move_items(count, *stack_[stack_.size() - count - 1]);
  }

  [[gnu::noinline]] void move_items(std::size_t count, PickleValue& to) {
    if (count > stack_.size()) damaged("too few values");
    for (std::size_t i = stack_.size() - count; i < stack_.size(); ++i)
      to.items.push_back(stack_[i]);
    stack_.resize(stack_.size() - count);
  }

  [[gnu::noinline]] PickleValue& top() {
    if (stack_.empty()) damaged("too few values");
    return *stack_.back();
  }

  const PickleValue& pop() {
    const PickleValue& value = top();
    stack_.pop_back();
    return value;
  }

  [[gnu::noinline]] std::size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) damaged("no mark");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  [[gnu::noinline]] void remember(std::size_t slot) {
    if (slot >= most_values) too_large_to_read(text(most_values, " objects"));
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = &top();
  }

  void recall(std::size_t slot) {
    if (slot >= memo_.size() || memo_[slot] == nullptr) damaged("a reference to nothing");
    stack_.push_back(memo_[slot]);
  }

  [[noreturn, gnu::noinline]] void damaged(const char* problem) const {
    fail(blob_.path(), ": the pickle has ", problem, " at its byte ", position(),
         "; copy it again, or save it with torch.save's defaults");
  }

  [[noreturn, gnu::noinline]] void too_large_to_read(const std::string& limit) const {
    fail(blob_.path(), ": the pickle passes the limit of ", limit,
         "; save numbers in a few large tensors, not in lists");
  }

  Blob blob_;
  std::string bytes_;  ///< What has been read, without the long strings.
  std::size_t at_ = 0;
  std::size_t skipped_ = 0;  ///< The length of those strings.
  std::deque<PickleValue> values_;
  std::vector<PickleValue*> stack_;
  std::vector<PickleValue*> memo_;
  std::vector<std::size_t> marks_;
};

}  // namespace sagebrush::detail
