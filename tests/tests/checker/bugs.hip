// Planted bugs. Each kernel is wrong if BUG is 1, and its corrected twin if BUG is 0.
//
// All run as one workgroup of 256 threads. `fresh` has 1,001 floats that nothing has written, and
// `out` has 1,001 zeros, which the test downloads. A report must name the line marked with the kernel.

#define KERNEL(name) template <class T> __global__ void name(T* fresh, T* out)
#define THREAD threadIdx.x

KERNEL(vector_over_the_end) {
    if (THREAD > (BUG ? 250 : 249)) return;
    const float4 four = ((float4*)out)[THREAD];  // vector_over_the_end
    fresh[THREAD] = four.x + four.y + four.z + four.w;
}

KERNEL(shared_over_the_end) {
    __shared__ T values[256];
    values[THREAD] = THREAD;
    __syncthreads();
    out[THREAD] = values[BUG ? THREAD + 1 : (THREAD + 1) % 256];  // shared_over_the_end
}

KERNEL(uninitialised_address) {
    if (!BUG) fresh[THREAD] = 3;
    __syncthreads();
    out[THREAD + (((unsigned*)fresh)[255 - THREAD] & 1) * 256] = 1;  // uninitialised_address
}

KERNEL(uninitialised_branch) {
    if (THREAD < (BUG ? 255 : 256)) fresh[THREAD] = THREAD;
    __syncthreads();
    // Neither zero nor all ones is above 100.
    if (fresh[255 - THREAD] > 100) out[THREAD] = 1;  // uninitialised_branch
}

// Zero times what may be a NaN, as in a product that scales its output by zero.
KERNEL(uninitialised_result) {
    const T beta = out[1000];
    out[THREAD] = 2 + (BUG || beta != 0 ? beta * fresh[THREAD] : 0);
}

// A reduction that takes a wave to have 32 lanes, and so expects twice as many sums as 64-lane waves leave.
KERNEL(assumes_32_lanes) {
    __shared__ T sums[8];
    T sum = THREAD;
    for (int step = warpSize / 2; step > 0; step /= 2) sum += __shfl_down(sum, step);
    if (THREAD % warpSize == 0) sums[THREAD / warpSize] = sum;
    __syncthreads();
    if (THREAD < 256 / (BUG ? 32 : warpSize)) atomicAdd(out, sums[THREAD]);
}

KERNEL(uninitialised_private_array) {
    volatile T own[16];
    for (int index = 0; index < (BUG ? 15 : 16); index++) own[index] = index;
    out[THREAD] = fmaxf(own[THREAD % 16], 1);
}

KERNEL(read_before_the_barrier) {
    __shared__ T values[256];
    values[THREAD] = 0;
    __syncthreads();
    values[THREAD] = THREAD + 1;
    if (BUG) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "wavefront"); else __syncthreads();
    out[THREAD] = values[THREAD / 2];  // read_before_the_barrier
}

KERNEL(written_again_too_soon) {
    __shared__ volatile T values[256];
    values[THREAD] = THREAD;
    __syncthreads();
    out[THREAD] = values[(THREAD + 64) % 256];
    if (!BUG) __syncthreads();
    if (THREAD >= 64) values[THREAD] = -1;  // written_again_too_soon
}

KERNEL(lanes_write_one_place) {
    __shared__ T winner;
    if (THREAD < 8) winner = BUG ? THREAD : 5;  // lanes_write_one_place
    __syncthreads();
    out[THREAD] = winner;
}

KERNEL(histogram_read_too_soon) {
    __shared__ unsigned counts[4];
    __shared__ float most;
    if (THREAD < 4) counts[THREAD] = 0, most = 0;
    __syncthreads();
    // The second is a loop that starts with a plain load, which is no race.
    atomicAdd(&counts[THREAD % 4], 1), atomicMax(&most, float(THREAD));
    if (!BUG) __syncthreads();
    if (THREAD >= 192) out[THREAD] = ((volatile unsigned*)counts)[THREAD % 4];  // histogram_read_too_soon
}

KERNEL(barrier_for_some_lanes) {
    __shared__ T values[256];
    values[THREAD] = THREAD;
    if (!BUG) __syncthreads();
    if (THREAD % 2 == 0) {
        if (BUG) __syncthreads();  // barrier_for_some_lanes
        out[THREAD] = values[THREAD ^ 1];
    }
}

KERNEL(barrier_after_return) {
    __shared__ T values[256];
    if (BUG && THREAD >= 128) return;
    values[THREAD] = THREAD;
    __syncthreads();  // barrier_after_return
    out[THREAD] = values[THREAD ^ 64];
}

// Right either way: uninitialised data is copied, masked off and selected away, and padding is carried along.
KERNEL(harmless) {
    struct alignas(8) Padded { char tag; T value; };
    __shared__ Padded shared[256];
    Padded* global = (Padded*)fresh;
    global[THREAD].tag = 1, global[THREAD].value = THREAD;
    __syncthreads();
    *(volatile long long*)&shared[THREAD] = *(volatile long long*)&global[255 - THREAD];
    __syncthreads();
    const long long bits = *(volatile long long*)&shared[THREAD ^ 1];
    const T unknown = ((volatile T*)fresh)[700 + THREAD];
    out[THREAD] = (bits & 0xff) + (out[1000] == 0 ? __int_as_float(bits >> 32) : unknown * 2);
}

KERNEL(endless) {
    while (((volatile T*)out)[0] == (BUG ? 0 : 1)) {}  // endless
}
