// The kernels with which `cargo redroc selftest` checks and times the HIP runtime.

// Repeating this step gives another value each time, so a step that is lost, repeated or out of order shows.
extern "C" __global__ void advance(unsigned* x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = 3 * x[i] + i;
}

// Adds the first `n` elements of `x` to `total`: within each wave, then within the workgroup, and then across them.
extern "C" __global__ void sum(const unsigned* x, unsigned* total, unsigned n) {
    __shared__ unsigned of_wave[32];
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned value = i < n ? x[i] : 0;
    for (int distance = warpSize / 2; distance > 0; distance /= 2) {
#ifdef __AMDGCN__
        value += __shfl_down(value, distance);
#else
        value += __shfl_down_sync(~0u, value, distance);
#endif
    }
    if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned wave = 1; wave < blockDim.x / warpSize; wave++) value += of_wave[wave];
        atomicAdd(total, value);
    }
}

// The table is volatile and its index is not a constant, so it lies in scratch memory, which the runtime must supply.
extern "C" __global__ void look_up(unsigned* x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    volatile unsigned table[301];
    for (unsigned entry = 0; entry < 301; entry++) table[entry] = entry * entry + i;
    x[i] = table[x[i] % 301];
}
