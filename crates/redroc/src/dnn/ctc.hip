// The CTC loss and its gradient, by the forward-backward algorithm on logarithms. One block takes each sequence.
//
// A target of n labels has 2n + 1 states: its labels, with a blank before, between and after them. The forward
// pass fills a table with the likelihood of reaching each state at each step. The backward pass adds that of
// going on from there to the end. A row of the table, normalised, is then each state's share of the paths.

struct Target {
    u32 first_label, labels, steps;
};

// ln(exp a + exp b + exp c). It is NaN if any of them is, and -∞ if all are.
INLINE f32 log_sum(f32 a, f32 b, f32 c) {
    const f32 largest = fmaxf(fmaxf(a, b), c);
    const f32 shift = largest == -INF ? 0 : largest;
    return shift + logf(expf(a - shift) + expf(b - shift) + expf(c - shift));
}

// `logs` is the log-softmax of the scores, time × batch × classes. Each sequence has `time` rows of `width` in
// `tables`, and two more in `spare_rows`.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    ctc(u32 time, u32 batch, u32 classes, u32 blank, u32 width, const Target* targets, const u32* all_labels,
        const T* logs, f32* tables, f32* spare_rows, T* losses, T* dx) {
    for (u32 sequence = blockIdx.x; sequence < batch; sequence += gridDim.x) {
        const Target target = targets[sequence];
        const u32* labels = all_labels + target.first_label;
        const u32 states = 2 * target.labels + 1;
        f32* table = tables + sequence * time * width;
        const auto class_of = [&](u32 state) { return state % 2 ? labels[state / 2] : blank; };
        const auto row_of = [&](u32 step) { return (step * batch + sequence) * classes; };
        // Whether a path may reach a state from two before it, with no blank between.
        const auto follows_label = [&](u32 state) { return state >= 2 && class_of(state) != class_of(state - 2); };

        for (u32 step = 0; step < target.steps; step++) {
            for (u32 state = threadIdx.x; state < states; state += BLOCK) {
                f32 reached = state < 2 ? 0 : -INF;
                if (step > 0) {
                    const f32* before = table + (step - 1) * width + state;
                    const bool may_skip = follows_label(state);
                    reached = log_sum(before[0], state > 0 ? before[-1] : -INF, may_skip ? before[-2] : -INF);
                }
                table[step * width + state] = reached + logs[row_of(step) + class_of(state)];
            }
            __syncthreads();
        }
        const f32* ends = table + (target.steps - 1) * width + states - 2;
        const f32 loss = -log_sum(ends[0], ends[1], -INF);
        if (threadIdx.x == 0) losses[sequence] = loss;
        __syncthreads();

        // The spare rows take turns to hold the likelihood of going on from a step, with that step's class.
        const auto spare_row = [&](u32 step) { return spare_rows + (2 * u64(sequence) + step % 2) * width; };
        for (u32 step = target.steps; step-- > 0;) {
            for (u32 state = threadIdx.x; state < states; state += BLOCK) {
                f32 onward = state + 2 >= states ? 0 : -INF;
                if (step + 1 < target.steps) {
                    const f32* after = spare_row(step + 1) + state;
                    const bool may_skip = state + 2 < states && follows_label(state + 2);
                    onward = log_sum(after[0], state + 1 < states ? after[1] : -INF, may_skip ? after[2] : -INF);
                }
                table[step * width + state] += onward;
                spare_row(step)[state] = onward + logs[row_of(step) + class_of(state)];
            }
            __syncthreads();
        }

        // The gradient is each class's probability, less its states' shares. A loss that is not finite has none.
        for (u32 index = threadIdx.x; index < time * classes; index += BLOCK) {
            const u32 step = index / classes;
            const u32 offset = row_of(step) + index % classes;
            dx[offset] = step >= target.steps ? 0 : is_finite(loss) ? expf(logs[offset]) : __builtin_nanf("");
        }
        __syncthreads();
        for (u32 step = threadIdx.x; step < target.steps; step += BLOCK) {
            const f32* row = table + step * width;
            f32 largest = -INF, total = 0;
            for (u32 state = 0; state < states; state++) largest = fmaxf(largest, row[state]);
            for (u32 state = 0; state < states; state++) total += expf(row[state] - largest);
            for (u32 state = 0; state < states; state++) {
                dx[row_of(step) + class_of(state)] -= expf(row[state] - largest) / total;
            }
        }
    }
}
