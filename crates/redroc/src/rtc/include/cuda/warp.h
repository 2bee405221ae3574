// CUDA's shuffles, votes and lane masks. A warp has 32 lanes, so a wave of 64 is two warps:
//
//     lane of the wave   0 … 31 | 32 … 63
//     lane of the warp   0 … 31 |  0 … 31
//
// The lanes of a wave run in step, so a mask never has to wait for anyone. It only says whose values count.
#pragma once

namespace redroc_cuda {

REDROC_DEVICE unsigned lane() { return __lane_id() & 31; }

// The lane of the wave at which this thread's warp starts.
REDROC_DEVICE unsigned warp_start() { return __lane_id() & 32; }

REDROC_DEVICE unsigned lanemask_eq() { return 1u << lane(); }
REDROC_DEVICE unsigned lanemask_lt() { return lanemask_eq() - 1; }
REDROC_DEVICE unsigned lanemask_le() { return lanemask_lt() | lanemask_eq(); }
REDROC_DEVICE unsigned lanemask_gt() { return ~lanemask_le(); }
REDROC_DEVICE unsigned lanemask_ge() { return ~lanemask_lt(); }

// Orders the warp's accesses to memory.
REDROC_DEVICE void sync_warp(unsigned = ~0u) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// Votes.

REDROC_DEVICE unsigned ballot(unsigned mask, int vote) { return unsigned(__ballot(vote != 0) >> warp_start()) & mask; }
REDROC_DEVICE unsigned active_mask() { return ballot(~0u, true); }
REDROC_DEVICE int any(unsigned mask, int vote) { return ballot(mask, vote) != 0; }
REDROC_DEVICE int all(unsigned mask, int vote) { return ballot(mask, !vote) == 0; }

REDROC_DEVICE int unanimous(unsigned mask, int vote) {
    const unsigned in_favour = ballot(mask, vote);
    const unsigned against = ballot(mask, !vote);
    return in_favour == 0 || against == 0;
}

// Shuffles. `width` splits the warp into segments.

// A lane that only receives may pass a variable that it never set. Without this, clang may assume that none does.
#define REDROC_MAYBE_UNSET __attribute__((maybe_undef))

// A value of any type as 32-bit words, padded with zeros.
template <class T> struct Words {
    int words[(sizeof(T) + 3) / 4] = {};
    REDROC_DEVICE explicit Words(const T& value) { __builtin_memcpy(words, &value, sizeof value); }
};

// The value that lane `source` of this warp passes.
template <class T> REDROC_DEVICE T read_lane(REDROC_MAYBE_UNSET T value, unsigned source) {
    Words<T> parts(value);
    const int byte_address = 4 * (warp_start() + source);
    for (int& word : parts.words) word = __builtin_amdgcn_ds_bpermute(byte_address, word);
    __builtin_memcpy(&value, parts.words, sizeof value);
    return value;
}

template <class T> REDROC_DEVICE T shuffle(unsigned, REDROC_MAYBE_UNSET T value, int source, int width = 32) {
    const unsigned segment_start = lane() & -width;
    return read_lane(value, segment_start + (source & (width - 1)));
}

// Only the low five bits of a distance count. A lane whose source is outside its segment keeps its own value.
template <class T> REDROC_DEVICE T shuffle_up(unsigned, REDROC_MAYBE_UNSET T value, unsigned distance, int width = 32) {
    const unsigned place = lane() & (width - 1);
    distance &= 31;
    return read_lane(value, place >= distance ? lane() - distance : lane());
}

template <class T>
REDROC_DEVICE T shuffle_down(unsigned, REDROC_MAYBE_UNSET T value, unsigned distance, int width = 32) {
    const unsigned place = lane() & (width - 1);
    distance &= 31;
    return read_lane(value, place + distance < unsigned(width) ? lane() + distance : lane());
}

// This one may read an earlier segment, but not a later one.
template <class T> REDROC_DEVICE T shuffle_xor(unsigned, REDROC_MAYBE_UNSET T value, int bits, int width = 32) {
    const unsigned source = lane() ^ (bits & 31);
    const unsigned segment_last = lane() | (width - 1);
    return read_lane(value, source <= segment_last ? source : lane());
}

// Matches and reductions.

// The lanes whose value has the same bits as this lane's.
template <class T> REDROC_DEVICE unsigned match_any(unsigned mask, T value) {
    unsigned matches = mask & active_mask();
    const Words<T> parts(value);
    for (const int word : parts.words) {
        for (unsigned source = 0; source < 32; source++) {
            matches &= ~(unsigned(read_lane(word, source) != word) << source);
        }
    }
    return matches;
}

template <class T> REDROC_DEVICE unsigned match_all(unsigned mask, T value, int* all_match) {
    const unsigned members = mask & active_mask();
    *all_match = match_any(mask, value) == members;
    return *all_match ? mask : 0;
}

template <class T, class Combine> REDROC_DEVICE T reduce(unsigned mask, T value, Combine combine) {
    const unsigned members = mask & active_mask();
    if (members == ~0u) {
        for (unsigned bit = 16; bit > 0; bit /= 2) value = combine(value, read_lane(value, lane() ^ bit));
        return value;
    }
    const unsigned others = members & ~lanemask_eq();
    T total = value;
    for (unsigned source = 0; source < 32; source++) {
        const T other = read_lane(value, source);
        if (others >> source & 1) total = combine(total, other);
    }
    return total;
}

#define REDROC_REDUCTION(name, T, ...)                                       \
    REDROC_DEVICE T name(unsigned mask, T value) {                           \
        return reduce(mask, value, [](T a, T b) { return T(__VA_ARGS__); }); \
    }
REDROC_REDUCTION(reduce_add, int, unsigned(a) + unsigned(b))
REDROC_REDUCTION(reduce_min, int, a < b ? a : b)
REDROC_REDUCTION(reduce_max, int, a < b ? b : a)
REDROC_REDUCTION(reduce_add, unsigned, a + b)
REDROC_REDUCTION(reduce_min, unsigned, a < b ? a : b)
REDROC_REDUCTION(reduce_max, unsigned, a < b ? b : a)
REDROC_REDUCTION(reduce_and, unsigned, a & b)
REDROC_REDUCTION(reduce_or, unsigned, a | b)
REDROC_REDUCTION(reduce_xor, unsigned, a ^ b)
#undef REDROC_REDUCTION
}

// The macro gives a name, and not a number, so that source may still declare a `warpSize` of its own.
constexpr int redroc_warp_size = 32;
#define warpSize redroc_warp_size

#define __activemask redroc_cuda::active_mask
#define __lane_id redroc_cuda::lane
#define __lanemask_eq redroc_cuda::lanemask_eq
#define __lanemask_lt redroc_cuda::lanemask_lt
#define __lanemask_le redroc_cuda::lanemask_le
#define __lanemask_gt redroc_cuda::lanemask_gt
#define __lanemask_ge redroc_cuda::lanemask_ge
#define __syncwarp redroc_cuda::sync_warp
#define __ballot_sync redroc_cuda::ballot
#define __any_sync redroc_cuda::any
#define __all_sync redroc_cuda::all
#define __uni_sync redroc_cuda::unanimous
#define __shfl_sync redroc_cuda::shuffle
#define __shfl_up_sync redroc_cuda::shuffle_up
#define __shfl_down_sync redroc_cuda::shuffle_down
#define __shfl_xor_sync redroc_cuda::shuffle_xor
#define __match_any_sync redroc_cuda::match_any
#define __match_all_sync redroc_cuda::match_all
#define __reduce_add_sync redroc_cuda::reduce_add
#define __reduce_min_sync redroc_cuda::reduce_min
#define __reduce_max_sync redroc_cuda::reduce_max
#define __reduce_and_sync redroc_cuda::reduce_and
#define __reduce_or_sync redroc_cuda::reduce_or
#define __reduce_xor_sync redroc_cuda::reduce_xor

// The older forms have no mask. HIP's would span the whole wave.
#define __ballot(...) __ballot_sync(~0u, __VA_ARGS__)
#define __any(...) __any_sync(~0u, __VA_ARGS__)
#define __all(...) __all_sync(~0u, __VA_ARGS__)
#define __shfl(...) __shfl_sync(~0u, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(~0u, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(~0u, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(~0u, __VA_ARGS__)
