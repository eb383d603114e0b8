#include "pgbraid/base/buffer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <new>

namespace pgbraid {
namespace {

constexpr std::size_t kSmallestBlock = 512;
constexpr std::size_t kLargestKeptBlock = std::size_t{1} << 20;
constexpr std::size_t kKeptBytesPerSize = std::size_t{4} << 20;
constexpr std::ptrdiff_t kReportStep = std::ptrdiff_t{1} << 20;

std::atomic<std::ptrdiff_t> lent_in_all{0};

// One thread's free blocks, by power-of-two size. A free block's first bytes link to the next.
class FreeLists {
 public:
  FreeLists() = default;
  FreeLists(const FreeLists&) = delete;
  FreeLists& operator=(const FreeLists&) = delete;
  ~FreeLists() {
    for (auto& list : lists_) {
      while (list.first != nullptr) ::operator delete(pop(list));
      // Marking the list as full makes buffers that outlive it free their storage directly.
      list.count = kKeptBytesPerSize;
    }
  }

  char* take(std::size_t size) {
    account(static_cast<std::ptrdiff_t>(size));
    if (size <= kLargestKeptBlock && list_for(size).first != nullptr) return pop(list_for(size));
    return static_cast<char*>(::operator new(size));
  }

  void put(char* block, std::size_t size) {
    account(-static_cast<std::ptrdiff_t>(size));
    if (size > kLargestKeptBlock || list_for(size).count * size >= kKeptBytesPerSize) {
      ::operator delete(block);
      return;
    }
    FreeList& list = list_for(size);
    std::memcpy(block, static_cast<void*>(&list.first), sizeof list.first);
    list.first = block;
    ++list.count;
  }

 private:
  struct FreeList {
    char* first = nullptr;
    std::size_t count = 0;
  };

  FreeList& list_for(std::size_t size) {
    return lists_[std::countr_zero(size | kLargestKeptBlock)];
  }

  static char* pop(FreeList& list) {
    char* block = list.first;
    std::memcpy(static_cast<void*>(&list.first), block, sizeof list.first);
    --list.count;
    return block;
  }

  void account(std::ptrdiff_t change) {
    unreported_ += change;
    if (std::abs(unreported_) < kReportStep) return;
    lent_in_all.fetch_add(std::exchange(unreported_, 0), std::memory_order_relaxed);
  }

  std::array<FreeList, std::countr_zero(kLargestKeptBlock) + 1> lists_{};
  std::ptrdiff_t unreported_ = 0;
};

thread_local FreeLists free_lists;

std::size_t block_size_for(std::size_t size) {
  return std::bit_ceil(std::max(size, kSmallestBlock));
}

}  // namespace

void Buffer::make_room(std::size_t size) {
  if (storage_ == nullptr) {
    const std::size_t capacity = block_size_for(size);
    storage_ = free_lists.take(capacity);
    capacity_ = capacity;
    return;
  }
  // Moving the content to the front copies no more than was consumed, so appends stay linear.
  if (begin_ >= this->size() && capacity_ - this->size() >= size) {
    std::memmove(storage_, storage_ + begin_, this->size());
    end_ -= std::exchange(begin_, 0);
    return;
  }
  move_to(block_size_for(this->size() + std::max(size, this->size() / 2)));
}

void Buffer::move_to(std::size_t capacity) {
  char* block = free_lists.take(capacity);
  const std::size_t held = size();
  if (held > 0) std::memcpy(block, storage_ + begin_, held);
  clear();
  storage_ = block;
  capacity_ = capacity;
  end_ = held;
}

void Buffer::shrink() {
  if (empty()) {
    clear();
  } else if (block_size_for(size()) * 8 <= capacity_) {
    move_to(block_size_for(size()));
  }
}

void Buffer::give_back() {
  free_lists.put(std::exchange(storage_, nullptr), capacity_);
  capacity_ = begin_ = end_ = 0;
}

std::size_t Buffer::bytes_lent() {
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(lent_in_all.load(), 0));
}

}  // namespace pgbraid
