// The segmented reduction that softmax, batch normalisation and `reduce` share. `segments.rs` plans it. When a kernel
// is compiled, this header goes between `common.h` and the `.hip` file.
//
// A segment is a set of a tensor's elements that reduce to one result, and those elements are its members. A long
// segment is cut into chunks. A team of threads within one workgroup reduces a chunk: each thread folds its own
// members, and the team merges the threads' results in shared memory (LDS). With several chunks, each team writes a
// partial result, and a second launch of the same kernel merges the partial results.

// The plan of one launch. It has the layout of `Segments` in `segments.rs`.
struct Segments {
    // Maps a segment's number to the offset of its first member.
    Axes starts;
    // Maps a member's number to its offset from the first member.
    Axes members;
    // The number of segments.
    u32 count;
    // The number of members in each segment.
    u32 length;
    Divisor chunks_per_segment;
    u32 chunk_length;
    u32 log2_team_size;
    // A thread takes one member at a time, or VECTOR_WIDTH members that are consecutive in memory. The host chooses
    // vectors only if the members divide into whole ones, so there is no tail.
    u32 log2_vector_width;
    // Whether the threads of a team are neighbours. If not, neighbouring threads take neighbouring segments.
    u32 teams_are_contiguous;
    // Whether this is a second launch, whose members are the partial results of the first. It has one chunk.
    u32 merges_partials;
};

// The part of a reduction that falls to the calling thread.
struct SegmentThread {
    const Segments& plan;
    u32 segment;
    // The number of the chunk within the segment.
    u32 chunk;
    // The offset of the segment's first member.
    u32 start;
    // The thread's vectors of members start at the member numbers `first`, `first + step` and so on, below `end`.
    u32 first;
    u32 end;
    u32 step;
    u32 team_size;
    // Whether this thread is the one that writes its team's result.
    bool is_leader;

    INLINE explicit SegmentThread(const Segments& plan) : plan(plan) {
        team_size = 1u << plan.log2_team_size;
        const u32 teams = WORKGROUP_SIZE >> plan.log2_team_size;
        // Both counts are powers of two, so these split `threadIdx.x` into a quotient and a remainder. With two teams A
        // and B of two threads, contiguous teams are A A B B, and the other arrangement is A B A B.
        const u32 team = plan.teams_are_contiguous ? threadIdx.x >> plan.log2_team_size : threadIdx.x & (teams - 1);
        const u32 index_in_team =
            plan.teams_are_contiguous ? threadIdx.x & (team_size - 1) : threadIdx.x >> __builtin_ctz(teams);

        // A workgroup takes the same chunk of each segment of a tile, which is `teams` consecutive segments.
        u32 tile = blockIdx.x;
        // `take_coordinate` divides `tile` in place by the number of chunks, and returns the remainder.
        chunk = plan.chunks_per_segment.take_coordinate(tile);
        segment = tile * teams + team;

        // The last tile may have spare teams. Their threads get no members, but must still reach every barrier.
        const bool exists = segment < plan.count;
        start = exists ? plan.starts.offset(segment) : 0;
        first = chunk * plan.chunk_length + (index_in_team << plan.log2_vector_width);
        step = team_size << plan.log2_vector_width;
        end = exists ? min(plan.length, (chunk + 1) * plan.chunk_length) : 0;
        is_leader = exists && index_in_team == 0;
    }

    // The offset in the tensor of a member of this thread's segment.
    INLINE u32 offset(u32 member) const { return start + plan.members.offset(member); }

    // How many members this thread has. It must have at least one.
    INLINE u32 member_count() const {
        // This is (end - first) / step, rounded up.
        const u32 vectors = ((end - first - 1) >> (plan.log2_team_size + plan.log2_vector_width)) + 1;
        return vectors << plan.log2_vector_width;
    }

    // Calls `visit(offset, member)` with the offset and the number of each of this thread's members.
    template <class Visit> INLINE void for_each_member(Visit visit) const {
        NO_UNROLL for (u32 member = first; member < end; member += step) {
            // A 64-bit offset lets the compiler see that a vector's elements are consecutive, and join their loads.
            const u64 vector_start = offset(member);
            if (plan.log2_vector_width == 0) {
                visit(vector_start, member);
            } else {
                UNROLL for (u32 i = 0; i < VECTOR_WIDTH; i++) visit(vector_start + i, member + i);
            }
        }
    }

    // Combines the states of a team's threads by a butterfly exchange through LDS, and returns the result to each of
    // them. There are barriers in it, so every thread of the workgroup must call it.
    template <class State, class Combine> INLINE State merge_team(State state, Combine combine) const {
        __shared__ State states[WORKGROUP_SIZE];
        // How far apart the threads of a team are.
        const u32 spacing = plan.teams_are_contiguous ? 1 : WORKGROUP_SIZE >> plan.log2_team_size;
        for (u32 distance = spacing; distance < spacing * team_size; distance *= 2) {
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

// The state of a reduction that gathers two sums at once.
struct SumPair {
    f64 first;
    f64 second;

    INLINE SumPair operator+(SumPair other) const { return {first + other.first, second + other.second}; }
};

// The body of a reduction kernel, for both its first and its second launch.
//
// - `fold()` returns the state of this thread's members. It is only called if there is at least one.
// - `combine(a, b)` merges two states. It must be commutative, and `identity` must be its neutral element.
// - `finish(state)` gets the state of a whole segment, on one thread, and writes the result.
template <class State, class Fold, class Combine, class Finish>
INLINE void reduce_segments(const SegmentThread& thread, State* partials, State identity, Fold fold, Combine combine,
                            Finish finish) {
    State state = identity;
    if (thread.plan.merges_partials) {
        thread.for_each_member([&](u64 offset, u32) { state = combine(state, partials[offset]); });
    } else if (thread.first < thread.end) {
        state = fold();
    }

    state = thread.merge_team(state, combine);
    if (!thread.is_leader) return;

    const u32 chunks = thread.plan.chunks_per_segment.value;
    if (chunks == 1) {
        finish(state);
    } else {
        partials[thread.segment * chunks + thread.chunk] = state;
    }
}

// Whether a sum of squares in f32 has neither overflowed nor lost digits to underflow. If the sum has, the caller
// redoes it in f64. The lower limit is 2^26 times the smallest normal f32, 2^-126. An f32 has 24 significant bits, so a
// square that underflowed is below the sum's last digit.
INLINE bool squares_fit_f32(f32 sum_of_squares) { return sum_of_squares > 0x1p-100f && sum_of_squares < INF; }
