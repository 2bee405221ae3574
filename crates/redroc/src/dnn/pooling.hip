// Maximum pooling of row-major tensors, and its gradient. An image is a volume of depth 1.

// The places from `begin` up to `end` along one axis.
struct Span {
    u32 begin, end;
};

struct Side {
    Divisor input, output, stride;
    u32 window, padding;

    // The input under a window. It is never empty, since the padding is at most half a window.
    INLINE Span covered_by(u32 position) const {
        const u32 start = position * stride.value;
        return {max(start, padding) - padding, min(start + window - padding, input.value)};
    }

    // The windows over a place of the input.
    INLINE Span covering(u32 place) const {
        const u32 padded = place + padding;
        return {padded < window ? 0 : stride.divide(padded - window) + 1, min(stride.divide(padded) + 1, output.value)};
    }
};

struct Sides {
    Side depth, height, width;
    // A row of the input has this many runs of up to RUN elements.
    Divisor runs_per_row;
};

// Calls `visit` with each offset in a box of one volume, whose sizes are given.
template <class Visit>
INLINE void for_each_in_box(u32 volume, u32 depth, u32 height, u32 width, Span slices, Span rows, Span columns,
                            Visit visit) {
    ROLLED for (u32 slice = slices.begin; slice < slices.end; slice++) {
        ROLLED for (u32 row = rows.begin; row < rows.end; row++) {
            const u32 start = ((volume * depth + slice) * height + row) * width;
            ROLLED for (u32 offset = start + columns.begin; offset < start + columns.end; offset++) visit(offset);
        }
    }
}

// Each thread makes one element of `y`: its window's last NaN, or else its first maximum. `sources` may be
// null, or else gets that element's offset in `x`.
template <class T>
__global__ void __launch_bounds__(BLOCK) max_pool(const Sides sides, u32 len, const T* x, T* y, u32* sources) {
    const u32 index = thread_index();
    if (index >= len) return;
    u32 volume = index;
    const Span columns = sides.width.covered_by(sides.width.output.take_digit(volume));
    const Span rows = sides.height.covered_by(sides.height.output.take_digit(volume));
    const Span slices = sides.depth.covered_by(sides.depth.output.take_digit(volume));
    const u32 depth = sides.depth.input.value, height = sides.height.input.value, width = sides.width.input.value;

    f32 best = -INF;
    u32 source = ((volume * depth + slices.begin) * height + rows.begin) * width + columns.begin;
    for_each_in_box(volume, depth, height, width, slices, rows, columns, [&](u32 offset) {
        const f32 value = x[offset];
        if (value > best || value != value) best = value, source = offset;
    });
    y[index] = T(best);
    if (sources) sources[index] = source;
}

// Each thread makes one run of a row of `dx`, from the windows that chose its elements.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    max_pool_backward(const Sides sides, u32 runs, const u32* sources, const T* dy, T* dx) {
    u32 volume = thread_index();
    if (volume >= runs) return;
    const u32 column = sides.runs_per_row.take_digit(volume) * RUN;
    const u32 start = volume * sides.width.input.value + column;
    const u32 count = min(RUN, sides.width.input.value - column);
    const Span columns = {sides.width.covering(column).begin, sides.width.covering(column + count - 1).end};
    const Span rows = sides.height.covering(sides.height.input.take_digit(volume));
    const Span slices = sides.depth.covering(sides.depth.input.take_digit(volume));
    const u32 depth = sides.depth.output.value, height = sides.height.output.value, width = sides.width.output.value;

    f32 sums[RUN] = {};
    for_each_in_box(volume, depth, height, width, slices, rows, columns, [&](u32 offset) {
        const u32 place = sources[offset] - start;
        const f32 gradient = dy[offset];
        UNROLL for (u32 i = 0; i < RUN; i++) sums[i] += place == i ? gradient : 0;
    });
    if (count == RUN) return Share<RUN>{start}.store(dx, [&](u32 i) { return sums[i]; });
    UNROLL for (u32 i = 0; i < RUN; i++) {
        if (i < count) dx[start + i] = T(sums[i]);
    }
}
