// What kernels use of <utility> and <algorithm>, which hipRTC lacks. A `constexpr` function needs no `__device__`.
#pragma once

#include "redroc/type_traits.h"

namespace std {

// NVIDIA's compiler has `move` and `forward` built in.
#ifndef __HIP_PLATFORM_NVIDIA__
template <class T> constexpr remove_reference_t<T>&& move(T&& value) noexcept {
    return static_cast<remove_reference_t<T>&&>(value);
}

template <class T> constexpr T&& forward(remove_reference_t<T>& value) noexcept { return static_cast<T&&>(value); }
#endif

template <class T> constexpr void swap(T& first, T& second) {
    T kept = std::move(first);
    first = std::move(second);
    second = std::move(kept);
}

template <class T> constexpr const T& min(const T& first, const T& second) { return second < first ? second : first; }
template <class T> constexpr const T& max(const T& first, const T& second) { return first < second ? second : first; }

template <class T> constexpr const T& clamp(const T& value, const T& lowest, const T& highest) {
    return std::min(std::max(value, lowest), highest);
}
}
