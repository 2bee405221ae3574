// Reductions over groups of a tensor's elements. `groups.rs` plans them, and describes the scheme.

struct Groups {
    // From a group's number to its first element, and from a member's number to its offset from that.
    Axes starts, members;
    u32 count, length;
    // Each group is cut into `splits` chunks of `chunk` members, which different blocks take.
    Divisor splits;
    u32 chunk;
    // 1 << lane_bits threads share a chunk.
    u32 lane_bits;
    // A thread takes 1 << run_bits members at a time: one, or RUN that are neighbours in memory.
    u32 run_bits;
    // Whether those threads are neighbours. If not, neighbouring threads take neighbouring groups.
    u32 lanes_are_adjacent;
    // Whether the members are the partial results of an earlier launch.
    u32 merges_partials;
};

// One thread's place in a reduction. Every thread of a block must call `merge` alike.
struct Lane {
    const Groups& groups;
    u32 group, split;
    // The offset of the group's first element.
    u32 start;
    // The thread's runs of members start at `first`, `first + step` and so on, below `end`.
    u32 first, end, step;
    u32 lanes;
    bool is_leader;

    INLINE explicit Lane(const Groups& groups) : groups(groups) {
        lanes = 1u << groups.lane_bits;
        const u32 slots = BLOCK >> groups.lane_bits;
        const u32 slot = groups.lanes_are_adjacent ? threadIdx.x >> groups.lane_bits : threadIdx.x & (slots - 1);
        const u32 lane = groups.lanes_are_adjacent ? threadIdx.x & (lanes - 1) : threadIdx.x >> __builtin_ctz(slots);
        u32 tile = blockIdx.x;
        split = groups.splits.take_digit(tile);
        group = tile * slots + slot;
        const bool exists = group < groups.count;
        start = exists ? groups.starts.offset(group) : 0;
        first = split * groups.chunk + (lane << groups.run_bits);
        step = lanes << groups.run_bits;
        end = exists ? min(groups.length, (split + 1) * groups.chunk) : 0;
        is_leader = exists && lane == 0;
    }

    INLINE u32 offset(u32 member) const { return start + groups.members.offset(member); }

    // How many members this thread has, if it has any.
    INLINE u32 member_count() const {
        const u32 runs = ((end - first - 1) >> (groups.lane_bits + groups.run_bits)) + 1;
        return runs << groups.run_bits;
    }

    // Calls `visit` with the offset and the number of each of this thread's members.
    template <class Visit> INLINE void for_each(Visit visit) const {
        ROLLED for (u32 member = first; member < end; member += step) {
            // In 64 bits, the compiler can tell that a run's elements are neighbours, and joins their loads.
            const u64 run = offset(member);
            if (groups.run_bits == 0) {
                visit(run, member);
            } else {
                UNROLL for (u32 i = 0; i < RUN; i++) visit(run + i, member + i);
            }
        }
    }

    // Combines the states of the threads that share a chunk, and gives each of them the result.
    template <class State, class Combine> INLINE State merge(State state, Combine combine) const {
        __shared__ State states[BLOCK];
        const u32 spacing = groups.lanes_are_adjacent ? 1 : BLOCK >> groups.lane_bits;
        for (u32 distance = spacing; distance < spacing * lanes; distance *= 2) {
            states[threadIdx.x] = state;
            __syncthreads();
            state = combine(state, states[threadIdx.x ^ distance]);
            __syncthreads();
        }
        return state;
    }
};

struct Plus {
    template <class State> INLINE State operator()(State a, State b) const { return a + b; }
};

// Two sums that are gathered together.
struct Sums {
    f64 first, second;

    INLINE Sums operator+(Sums other) const { return {first + other.first, second + other.second}; }
};

// `fold` gives the state of a thread's members, of which there is at least one, and `finish` takes a whole
// group's state. `combine` must be commutative.
template <class State, class Fold, class Combine, class Finish>
INLINE void reduce_groups(const Lane& lane, State* partials, State identity, Fold fold, Combine combine,
                          Finish finish) {
    State state = identity;
    if (lane.groups.merges_partials) {
        lane.for_each([&](u64 offset, u32) { state = combine(state, partials[offset]); });
    } else if (lane.first < lane.end) {
        state = fold();
    }
    state = lane.merge(state, combine);
    if (!lane.is_leader) return;
    const u32 splits = lane.groups.splits.value;
    if (splits == 1) finish(state);
    else partials[lane.group * splits + lane.split] = state;
}

// Whether a sum of squares in f32 has neither overflowed nor lost digits to underflow.
INLINE bool is_trustworthy(f32 squares) { return squares > 0x1p-100f && squares < INF; }
