// The loss of connectionist temporal classification (CTC) and its gradient, for `ctc.rs`. `kernels/common.h` is put
// before this file. It replaces MIOpen's kernel, which clamps logarithms at -10^20, and so gives a finite loss for a
// NaN or an impossible target.
//
// The method is the forward-backward algorithm, on logarithms of probabilities. A target of n labels has 2n + 1 states:
// its labels, with a blank before, between and after them.
//
//     state    0      1   2      3   4
//     class    blank  a   blank  b   blank
//
// A path starts in one of the first two states, and ends in one of the last two. At each time step it stays, moves on
// by one state, or skips the blank between two different labels. The loss is -ln of the probability of all paths.
//
// 1. The forward pass fills a table of steps × states with alpha, the log-probability of reaching a state at a step.
// 2. The backward pass adds beta, the log-probability of going on from there to the end.
// 3. The softmax of a row of the table is then the posterior probability of each state at that step. The gradient of a
//    class's score is the class's probability, less the posteriors of the states that have that class.
//
// One workgroup takes each sequence. In both passes its threads share the states, with a barrier after each step.

// It has the layout of `KernelTarget` in `ctc.rs`.
struct Target {
    // Where this target's labels start in `all_labels`.
    u32 first_label;
    u32 label_count;
    u32 steps;
};

// ln(exp a + exp b + exp c). It is NaN if any of them is, and -∞ if all are.
INLINE f32 log_sum_exp(f32 a, f32 b, f32 c) {
    const f32 largest = fmaxf(fmaxf(a, b), c);
    const f32 shift = largest == -INF ? 0 : largest;
    return shift + logf(expf(a - shift) + expf(b - shift) + expf(c - shift));
}

// `log_probs` is the log-softmax of the scores. It and `dx` are time × batch × classes.
// The workspaces have rows of `max_states` values: `tables` has `time` rows for each sequence, and `beta_rows` two.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    ctc(u32 time, u32 batch, u32 classes, u32 blank, u32 max_states, const Target* targets, const u32* all_labels,
        const T* log_probs, f32* tables, f32* beta_rows, T* losses, T* dx) {
    for (u32 sequence = blockIdx.x; sequence < batch; sequence += gridDim.x) {
        const Target target = targets[sequence];
        const u32* labels = all_labels + target.first_label;
        const u32 states = 2 * target.label_count + 1;
        f32* table = tables + sequence * time * max_states;

        const auto class_of = [&](u32 state) { return state % 2 ? labels[state / 2] : blank; };
        // Where this sequence's classes at a step start, in `log_probs` and in `dx`.
        const auto row_of = [&](u32 step) { return (step * batch + sequence) * classes; };
        // Whether a path may reach a state from two states before, by skipping a blank.
        // A blank state never qualifies, since the state two before it is a blank too.
        const auto may_skip_to = [&](u32 state) { return state >= 2 && class_of(state) != class_of(state - 2); };

        // The forward pass. Alpha includes the probability of the state's class at its own step.
        for (u32 step = 0; step < target.steps; step++) {
            for (u32 state = threadIdx.x; state < states; state += WORKGROUP_SIZE) {
                // At step 0: probability 1 (logarithm 0) for the two starting states, and 0 (-∞) for the others.
                f32 reached = state < 2 ? 0 : -INF;
                if (step > 0) {
                    const f32* before = table + (step - 1) * max_states + state;
                    const bool may_skip = may_skip_to(state);
                    reached = log_sum_exp(before[0], state > 0 ? before[-1] : -INF, may_skip ? before[-2] : -INF);
                }
                table[step * max_states + state] = reached + log_probs[row_of(step) + class_of(state)];
            }
            __syncthreads();
        }

        // The last two states at the last step, in one of which every path ends.
        const f32* final_states = table + (target.steps - 1) * max_states + states - 2;
        const f32 loss = -log_sum_exp(final_states[0], final_states[1], -INF);
        if (threadIdx.x == 0) losses[sequence] = loss;
        // Every thread must have read the final states before the backward pass adds to them.
        __syncthreads();

        // The backward pass. Beta leaves out the class at its own step, which alpha has. A step needs only the values
        // of the step after it, with that step's class included, so two rows take turns to hold those.
        const auto beta_row = [&](u32 step) { return beta_rows + (2 * u64(sequence) + step % 2) * max_states; };
        for (u32 step = target.steps; step-- > 0;) {
            for (u32 state = threadIdx.x; state < states; state += WORKGROUP_SIZE) {
                // At the last step: probability 1 for the two final states, and 0 for the others.
                f32 beta = state + 2 >= states ? 0 : -INF;
                if (step + 1 < target.steps) {
                    const f32* after = beta_row(step + 1) + state;
                    const bool may_skip = state + 2 < states && may_skip_to(state + 2);
                    beta = log_sum_exp(after[0], state + 1 < states ? after[1] : -INF, may_skip ? after[2] : -INF);
                }
                table[step * max_states + state] += beta;
                beta_row(step)[state] = beta + log_probs[row_of(step) + class_of(state)];
            }
            __syncthreads();
        }

        // The gradient starts as each class's probability. It is 0 after the sequence's end, and NaN if the loss is not
        // finite.
        for (u32 index = threadIdx.x; index < time * classes; index += WORKGROUP_SIZE) {
            const u32 step = index / classes;
            const u32 offset = row_of(step) + index % classes;
            dx[offset] = step >= target.steps ? 0 : is_finite(loss) ? expf(log_probs[offset]) : __builtin_nanf("");
        }
        __syncthreads();

        // Several states can have one class, so a single thread subtracts all the posteriors of a step.
        for (u32 step = threadIdx.x; step < target.steps; step += WORKGROUP_SIZE) {
            const f32* row = table + step * max_states;
            f32 largest = -INF;
            f32 total = 0;
            for (u32 state = 0; state < states; state++) largest = fmaxf(largest, row[state]);
            for (u32 state = 0; state < states; state++) total += expf(row[state] - largest);
            for (u32 state = 0; state < states; state++) {
                dx[row_of(step) + class_of(state)] -= expf(row[state] - largest) / total;
            }
        }
    }
}
