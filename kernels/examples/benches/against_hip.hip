// The kernels of src/lib.rs, as they would be written in HIP C++. against_hip.rs compares the two.

extern "C" __global__ void hip_axpy(float a, const float* __restrict__ x, float* __restrict__ y, size_t n) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] += a * x[i];
}

// Adds up the values of a full wave. Only the first lane gets the whole sum.
__device__ float wave_sum(float value) {
    for (int distance = warpSize / 2; distance > 0; distance /= 2) value += __shfl_down(value, distance);
    return value;
}

extern "C" __global__ void hip_sum(const float* __restrict__ x, size_t n, float* total) {
    // One for each wave. A block has 1,024 threads at most, which is 32 waves of 32.
    __shared__ float wave_sums[32];
    float sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i];
    sum = wave_sum(sum);

    // Each wave leaves its sum in shared memory. The first wave then adds those up, and adds the result to `total`.
    if (threadIdx.x % warpSize == 0) wave_sums[threadIdx.x / warpSize] = sum;
    __syncthreads();
    if (threadIdx.x < warpSize) {
        const float block_sum = wave_sum(threadIdx.x < blockDim.x / warpSize ? wave_sums[threadIdx.x] : 0);
        if (threadIdx.x == 0) atomicAdd(total, block_sum);
    }
}

constexpr unsigned TILE = 16;

// C = A × B for row-major n × n matrices, where n is a multiple of TILE. A block of TILE × TILE threads makes one tile
// of C. In each round it loads a tile of A and one of B into shared memory, and each thread adds a row times a column.
extern "C" __global__ __launch_bounds__(256) void hip_matmul(unsigned n, const float* a, const float* b, float* c) {
    __shared__ float tiles[2][TILE][TILE];
    auto& tile_a = tiles[0];
    auto& tile_b = tiles[1];
    const unsigned x = threadIdx.x;
    const unsigned y = threadIdx.y;
    const unsigned column = blockIdx.x * TILE + x;
    const unsigned row = blockIdx.y * TILE + y;

    float sum = 0;
    for (unsigned start = 0; start < n; start += TILE) {
        tile_a[y][x] = a[row * n + start + x];
        tile_b[y][x] = b[(start + y) * n + column];
        __syncthreads();
        // The barrier above waits for both tiles. The one below keeps the next round from overwriting them too soon.
        for (unsigned k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}
