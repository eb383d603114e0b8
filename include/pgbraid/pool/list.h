#pragma once

namespace pgbraid::pool {

// The hook by which an object sits in at most one List.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

 private:
  template <typename>
  friend class List;
  Link* before_ = this;
  Link* after_ = this;
};

// A list that owns nothing and never allocates. Its accessors give null past either end.
template <typename T>
class List {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] T* front() const { return item(ends_.after_); }
  [[nodiscard]] T* back() const { return item(ends_.before_); }
  [[nodiscard]] T* after(const Link& link) const { return item(link.after_); }
  [[nodiscard]] T* before(const Link& link) const { return item(link.before_); }

  void push_back(Link& link) { insert_before(nullptr, link); }
  // A null `position` stands for the end.
  void insert_before(Link* position, Link& link) {
    link.after_ = position != nullptr ? position : &ends_;
    link.before_ = link.after_->before_;
    link.before_->after_ = &link;
    link.after_->before_ = &link;
    ++size_;
  }
  void erase(Link& link) {
    link.before_->after_ = link.after_;
    link.after_->before_ = link.before_;
    --size_;
  }

 private:
  T* item(Link* link) const { return link == &ends_ ? nullptr : static_cast<T*>(link); }

  Link ends_;
  int size_ = 0;
};

}  // namespace pgbraid::pool
