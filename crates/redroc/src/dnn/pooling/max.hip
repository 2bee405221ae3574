// The kernels of maximum pooling and its gradient, over row-major tensors, for `max.rs`. They build on
// `kernels/common.h`.
//
// These replace MIOpen's kernels, which drop a NaN and start from the lowest finite number in place of -∞.
//
// A tensor is a sequence of volumes, one for each sample and channel; an image is a volume of depth 1. The forward pass
// saves the offset of each maximum. The backward pass gathers: a thread owns some elements of `dx`, and looks at every
// window over them, so overlapping windows need no atomics.

// The coordinates from `begin` up to, but not including, `end`.
struct Interval {
    u32 begin;
    u32 end;
};

// The pooling along one spatial axis. It has the layout of `PoolingAxis` in `max.rs`. A `Divisor` divides quickly by
// its `value`.
struct PoolingAxis {
    Divisor input_size;
    Divisor output_size;
    Divisor stride;
    u32 window;
    u32 padding;

    // The input coordinates in the window of an output coordinate. There is at least one, since the padding is at most
    // half a window.
    INLINE Interval inputs_of(u32 output) const {
        const u32 padded_start = output * stride.value;
        // The start is clamped before the subtraction, which is unsigned.
        return {max(padded_start, padding) - padding, min(padded_start + window - padding, input_size.value)};
    }

    // The output coordinates whose windows hold an input coordinate.
    INLINE Interval outputs_of(u32 input) const {
        const u32 padded = input + padding;
        // In padded coordinates, output `o` covers from o × stride up to, but not including, o × stride + window.
        const u32 begin = padded < window ? 0 : stride.divide(padded - window) + 1;
        return {begin, min(stride.divide(padded) + 1, output_size.value)};
    }
};

// The pooling along all three spatial axes. This has the layout of `Geometry` in `max.rs`.
struct Geometry {
    PoolingAxis depth;
    PoolingAxis height;
    PoolingAxis width;
    // A row of the input is cut into this many vectors of VECTOR_WIDTH elements, of which the last may be partial.
    Divisor vectors_per_row;
};

// Calls `visit` with the offset of each element in a box within one volume. Volumes are `depth` × `height` × `width`.
template <class Visit>
INLINE void for_each_in_box(u32 volume, u32 depth, u32 height, u32 width, Interval slices, Interval rows,
                            Interval columns, Visit visit) {
    NO_UNROLL for (u32 slice = slices.begin; slice < slices.end; slice++) {
        NO_UNROLL for (u32 row = rows.begin; row < rows.end; row++) {
            const u32 start = ((volume * depth + slice) * height + row) * width;
            NO_UNROLL for (u32 offset = start + columns.begin; offset < start + columns.end; offset++) visit(offset);
        }
    }
}

// Each thread computes one of the `len` elements of `y`: its window's last NaN, or else its first maximum. Unless
// `argmax` is null, `argmax` gets the chosen element's offset in `x`.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    max_pool(const Geometry geometry, u32 len, const T* x, T* y, u32* argmax) {
    const u32 index = thread_index();
    if (index >= len) return;

    // `take_coordinate` divides the index in place by an axis's size, and returns the remainder. Taking all three
    // coordinates out leaves the number of the volume.
    u32 volume = index;
    const Interval columns = geometry.width.inputs_of(geometry.width.output_size.take_coordinate(volume));
    const Interval rows = geometry.height.inputs_of(geometry.height.output_size.take_coordinate(volume));
    const Interval slices = geometry.depth.inputs_of(geometry.depth.output_size.take_coordinate(volume));
    const u32 depth = geometry.depth.input_size.value;
    const u32 height = geometry.height.input_size.value;
    const u32 width = geometry.width.input_size.value;

    // A window of only -∞ chooses its first element.
    f32 best = -INF;
    u32 best_offset = ((volume * depth + slices.begin) * height + rows.begin) * width + columns.begin;
    for_each_in_box(volume, depth, height, width, slices, rows, columns, [&](u32 offset) {
        const f32 value = x[offset];
        // Only a NaN differs from itself. Once `best` is a NaN, no number is greater, so only a later NaN replaces it.
        if (value > best || value != value) {
            best = value;
            best_offset = offset;
        }
    });

    y[index] = T(best);
    if (argmax) argmax[index] = best_offset;
}

// Each thread computes one vector of a row of `dx`, which has `vectors` of them in all. An element's gradient is the
// sum of `dy` over the windows that chose the element.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    max_pool_backward(const Geometry geometry, u32 vectors, const u32* argmax, const T* dy, T* dx) {
    // This index goes from counting vectors to counting rows, slices and at last volumes, as coordinates are taken out.
    u32 index = thread_index();
    if (index >= vectors) return;

    const u32 column = geometry.vectors_per_row.take_coordinate(index) * VECTOR_WIDTH;
    const u32 start = index * geometry.width.input_size.value + column;
    const u32 count = min(VECTOR_WIDTH, geometry.width.input_size.value - column);

    // The box of outputs whose windows hold any of this thread's `count` elements.
    const Interval columns = {geometry.width.outputs_of(column).begin,
                              geometry.width.outputs_of(column + count - 1).end};
    const Interval rows = geometry.height.outputs_of(geometry.height.input_size.take_coordinate(index));
    const Interval slices = geometry.depth.outputs_of(geometry.depth.input_size.take_coordinate(index));
    const u32 volume = index;
    const u32 depth = geometry.depth.output_size.value;
    const u32 height = geometry.height.output_size.value;
    const u32 width = geometry.width.output_size.value;

    f32 sums[VECTOR_WIDTH] = {};
    for_each_in_box(volume, depth, height, width, slices, rows, columns, [&](u32 offset) {
        // For a maximum before `start`, this wraps round, and so matches no `i`.
        const u32 chosen = argmax[offset] - start;
        const f32 gradient = dy[offset];
        UNROLL for (u32 i = 0; i < VECTOR_WIDTH; i++) sums[i] += chosen == i ? gradient : 0;
    });

    // A whole vector is written with one store, and the shorter end of a row element by element.
    if (count == VECTOR_WIDTH) return Range<VECTOR_WIDTH>{start}.store(dx, [&](u32 i) { return sums[i]; });
    UNROLL for (u32 i = 0; i < VECTOR_WIDTH; i++) {
        if (i < count) dx[start + i] = T(sums[i]);
    }
}
