#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

namespace pgbraid {

// A queue of bytes whose storage comes from the current thread's free lists.
//
// Invariant: a buffer emptied by consume() or clear() holds no storage, so an idle connection costs
// none. Returned storage is reused, so the steady state allocates nothing.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    other.clear();
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { clear(); }

  [[nodiscard]] bool empty() const { return begin_ == end_; }
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  // Valid until the next call that changes the buffer.
  [[nodiscard]] std::string_view view() const { return {storage_ + begin_, size()}; }
  [[nodiscard]] char* data() { return storage_ + begin_; }

  // Room for at least `size` more bytes; commit() says how many were written.
  [[nodiscard]] std::span<char> prepare(std::size_t size) {
    if (capacity_ - end_ < size) make_room(size);
    return {storage_ + end_, capacity_ - end_};
  }
  void commit(std::size_t size) { end_ += size; }

  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    std::memcpy(prepare(bytes.size()).data(), bytes.data(), bytes.size());
    end_ += bytes.size();
  }
  void consume(std::size_t size) {
    begin_ += size;
    if (empty()) clear();
  }
  void clear() {
    if (storage_ != nullptr) give_back();
  }
  // Moves a small remainder out of large storage, or returns unused storage.
  void shrink();

  void swap(Buffer& other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(capacity_, other.capacity_);
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
  }

  // Bytes of storage that buffers hold now, over all threads, to within a megabyte a thread.
  [[nodiscard]] static std::size_t bytes_lent();

 private:
  void make_room(std::size_t size);
  void move_to(std::size_t capacity);
  void give_back();

  char* storage_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace pgbraid
