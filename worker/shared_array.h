#pragma once

#include <sys/mman.h>

#include <memory>
#include <span>

#include "common/error.h"

namespace pilot {

/// Values in memory that forked children share. They must be made of lock-free atomics.
template <typename T>
class SharedArray {
public:
    explicit SharedArray(std::size_t size) {
        void* const pages = ::mmap(nullptr, size * sizeof(T), PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) fail_errno("cannot share memory with the workers");
        values_ = {static_cast<T*>(pages), size};
        std::ranges::uninitialized_value_construct(values_);
    }
    SharedArray(const SharedArray&) = delete;
    SharedArray& operator=(const SharedArray&) = delete;
    ~SharedArray() { ::munmap(values_.data(), values_.size_bytes()); }

    T& operator[](std::size_t index) const { return values_[index]; }

private:
    std::span<T> values_;
};

}  // namespace pilot
