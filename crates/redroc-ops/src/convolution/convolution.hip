// The kernels for convolutions. plan.rs plans the launches. A program (program.h) gets each sum, and stores the
// results.
//
// The program's shape is [images, channels, positions], or [images, channels, down, across] where the positions of the
// output are not evenly spaced.
#include "program.h"
#include "tiling.h"

// The words that plan.rs writes, in order. A divisor takes two. Counts of channels and filters are for one group.
enum {
    X = 1,
    WEIGHT,
    // The blocks of the tiled kernel, or the elements of the direct one.
    ITEMS,
    FILTERS,
    IMAGES_TIMES_POSITIONS,
    // In elements: along the images, the channels (of the tiled kernel: the groups), the height and the width.
    X_STRIDES,
    // In elements: along the filters, the channels, the window's height and its width.
    WEIGHT_STRIDES = X_STRIDES + 4,
    // Each pair is for the height and the width. Tap t at the position p reads the coordinate
    // p · STRIDE + t · DILATION + ORIGIN. The last two may be negative.
    SIZE = WEIGHT_STRIDES + 4,
    TAPS = SIZE + 2,
    STRIDE = TAPS + 2,
    DILATION = STRIDE + 2,
    ORIGIN = DILATION + 2,
    // Divisors.
    CHANNELS = ORIGIN + 2,
    TAPS_ACROSS = CHANNELS + 2,
    POSITIONS = TAPS_ACROSS + 2,
    POSITIONS_ACROSS = POSITIONS + 2,
    // Of the tiled kernel: the blocks along the filters, and along the positions. Of the direct one: the filters of a
    // group, and of all groups.
    INNER_COUNT = POSITIONS_ACROSS + 2,
    OUTER_COUNT = INNER_COUNT + 2,
};

template <class I> struct Division {
    I quotient;
    I remainder;
};

template <class I, int N> INLINE Division<I> divide(const Words<N>& words, I number, int divisor) {
    const I quotient = words.divisor(divisor).divide(number);
    return {quotient, number - quotient * I(words.at[divisor])};
}

// The coordinates that the window's first tap reads at a position.
struct Corner {
    i32 down;
    i32 across;

    template <int N> static INLINE Corner of(const Words<N>& words, i32 position) {
        const Division<i32> place = divide(words, position, POSITIONS_ACROSS);
        return {place.quotient * i32(words.at[STRIDE]) + i32(words.at[ORIGIN]),
                place.remainder * i32(words.at[STRIDE + 1]) + i32(words.at[ORIGIN + 1])};
    }
};

// V adjacent elements of the result, for the program P.
template <class P, class I, int V, int N> struct Elements {
    struct Results {
        u64 registers[V][P::STEPS];
    };

    Row<P, I, V, N> row;
    I column;

    INLINE Elements(const Words<N>& words, I image, I channel, i32 position)
        : row{words, {image, channel}}, column(position) {
        if constexpr (P::OUTER_AXES == 3) {
            const Division<i32> place = divide(words, position, POSITIONS_ACROSS);
            row.outer[2] = place.quotient;
            column = place.remainder;
        }
    }

    INLINE Results compute(const f32 (&sums)[V]) {
        Results results;
        UNROLL for (int v = 0; v < V; v++) row.given[v] = sums[v];
        UNROLL for (int v = 0; v < V; v++) P::template compute<P::STEPS>(row, column, v, results.registers[v]);
        return results;
    }

    INLINE void store(const Results& results) const { P::store(row, column, results.registers); }
};

// The source (tiling.h) whose rows are what the window covers at some positions: tap by tap, and within a tap channel
// by channel. The channels of x are adjacent, and are whole packs, so each pack comes from one place or is padding.
template <class G, class I, int N> struct Patches {
    using T = typename G::Cores::Element;
    using Copy = PanelCopy<G::COLUMNS, G::STEP_BYTES, G::THREADS>;

    const Words<N>& words;
    const T* x;
    Corner corners[Copy::PASSES];
    // Of each corner. The arithmetic wraps, since a corner may lie far out in the padding.
    Bits<I> offsets[Copy::PASSES];
    Copy copy;

    INLINE Bits<I> offset_of(i32 down, i32 across) const {
        return Bits<I>(I(down)) * Bits<I>(words.at[X_STRIDES + 2]) +
               Bits<I>(I(across)) * Bits<I>(words.at[X_STRIDES + 3]);
    }

    // Positions are counted through all images. One past the last repeats the last.
    INLINE Patches(const Words<N>& words, u32 group, u32 first_position)
        : words(words), x(words.template pointer<const T>(X) + group * words.at[X_STRIDES + 1]) {
        UNROLL for (int pass = 0; pass < Copy::PASSES; pass++) {
            const i32 number = smaller<u32>(first_position + Copy::row(pass), words.at[IMAGES_TIMES_POSITIONS] - 1);
            const Division<i32> place = divide(words, number, POSITIONS);
            corners[pass] = Corner::of(words, place.remainder);
            offsets[pass] =
                place.quotient * Bits<I>(words.at[X_STRIDES]) + offset_of(corners[pass].down, corners[pass].across);
        }
    }

    INLINE void begin(u8* panel, u32 k, bool is_whole) {
        const Division<i32> tap = divide<i32>(words, k + Copy::chunk() * (16 / sizeof(T)), CHANNELS);
        const Division<i32> place = divide(words, tap.quotient, TAPS_ACROSS);
        // A tap past the last is given a place that is in no image.
        const bool is_tap = is_whole || place.quotient < i32(words.at[TAPS]);
        const u32 height = is_tap ? words.at[SIZE] : 0;
        const i32 down = (is_tap ? place.quotient : 0) * i32(words.at[DILATION]);
        const i32 across = place.remainder * i32(words.at[DILATION + 1]);
        const Bits<I> offset = offset_of(down, across) + tap.remainder;
        copy.begin(panel, [&](int pass) {
            const bool is_inside =
                u32(corners[pass].down + down) < height && u32(corners[pass].across + across) < u32(words.at[SIZE + 1]);
            return Origin{reinterpret_cast<const u8*>(x + Bits<I>(offsets[pass] + offset)), is_inside};
        });
    }

    INLINE void finish(u8* panel) const { copy.finish(panel); }
};

// A convolution as a matrix product that is never written out: the filters are its rows, and the positions its columns.
// Each filter is stored in the order of a patch. The three pointers are not read; see `product` in product.h.
template <int N, class G, class I, int V, class P>
__global__ void __launch_bounds__(G::THREADS, G::OCCUPANCY)
    tiled_convolution(const Words<N> words, const void*, const void*, const void*) {
    using T = typename G::Cores::Element;
    FOR_EACH_TILE(i32, block, words.at[ITEMS]) {
        const Division<i32> inner = divide(words, block, INNER_COUNT);
        const Division<i32> outer = divide(words, inner.quotient, OUTER_COUNT);
        const u32 group = outer.quotient;
        const u32 first_position = outer.remainder * G::COLUMNS;
        const u32 filters = u32(words.at[FILTERS]) - inner.remainder * G::ROWS;
        const u32 first_filter = group * u32(words.at[FILTERS]) + inner.remainder * G::ROWS;

        const u32 len = words.at[TAPS] * words.at[TAPS + 1] * words.at[CHANNELS];
        const u64 filter_bytes = words.at[WEIGHT_STRIDES] * sizeof(T);
        StoredRows<G, G::ROWS, Bits<I>> left(
            words.template pointer<const u8>(WEIGHT) + first_filter * filter_bytes, len,
            [&](u32 row) { return smaller(row, filters - 1) * Bits<I>(filter_bytes); });
        Patches<G, I, N> right(words, group, first_position);
        typename G::Sums sums = {};
        G::multiply(left, right, 0, len, sums);

        const u32 positions = u32(words.at[IMAGES_TIMES_POSITIONS]) - first_position;
        const auto elements_at = [&](u32 row, u32 column) {
            const Division<i32> place = divide<i32>(words, first_position + column, POSITIONS);
            return Elements<P, I, V, N>(words, place.quotient, first_filter + row, place.remainder);
        };
        G::template for_each_sum<V>(
            sums, filters, positions,
            [&](u32 row, u32 column, const f32(&values)[V]) { return elements_at(row, column).compute(values); },
            [&](u32 row, u32 column, const auto& results) { elements_at(row, column).store(results); });
    }
}

// For groups of very few filters, as in a depthwise convolution. Both operands may have any strides. A thread computes
// V adjacent positions of one filter, which lie in one row of the output.
template <int N, class T, class I, int V, class P>
__global__ void __launch_bounds__(BLOCK)
    direct_convolution(const Words<N> words, const void*, const void*, const void*) {
    const auto x_stride = [&](int axis) { return I(words.at[X_STRIDES + axis]); };
    const auto weight_stride = [&](int axis) { return I(words.at[WEIGHT_STRIDES + axis]); };
    const I channels = words.at[CHANNELS];

    FOR_EACH_INDEX(I, item, words.at[ITEMS]) {
        const Division<I> plane = divide<I>(words, item * V, POSITIONS);
        const Division<I> filter = divide(words, plane.quotient, OUTER_COUNT);
        const I group = divide(words, filter.remainder, INNER_COUNT).quotient;
        const Corner corner = Corner::of(words, plane.remainder);
        const T* x =
            words.template pointer<const T>(X) + filter.quotient * x_stride(0) + group * channels * x_stride(1);
        const T* weights = words.template pointer<const T>(WEIGHT) + filter.remainder * weight_stride(0);

        f32 sums[V] = {};
        for (I channel = 0; channel < channels; channel++, x += x_stride(1), weights += weight_stride(1)) {
            for (i32 tap_down = 0; tap_down < i32(words.at[TAPS]); tap_down++) {
                const i32 down = corner.down + tap_down * i32(words.at[DILATION]);
                const u32 width = u32(down) < u32(words.at[SIZE]) ? words.at[SIZE + 1] : 0;
                for (i32 tap_across = 0; tap_across < i32(words.at[TAPS + 1]); tap_across++) {
                    const f32 weight = widen(weights[tap_down * weight_stride(2) + tap_across * weight_stride(3)]);
                    UNROLL for (int v = 0; v < V; v++) {
                        const i32 across =
                            corner.across + v * i32(words.at[STRIDE + 1]) + tap_across * i32(words.at[DILATION + 1]);
                        const f32 value = u32(across) < width ? widen(x[down * x_stride(2) + across * x_stride(3)]) : 0;
                        sums[v] = fmaf(weight, value, sums[v]);
                    }
                }
            }
        }
        Elements<P, I, V, N> elements(words, filter.quotient, filter.remainder, plane.remainder);
        elements.store(elements.compute(sums));
    }
}
