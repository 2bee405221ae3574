// The kernels of src/lib.rs, as they would be written in HIP C++.

extern "C" __global__ void hip_axpy(float a, const float* __restrict__ x, float* __restrict__ y, size_t n) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] += a * x[i];
}

__device__ float wave_sum(float value) {
    for (int distance = warpSize / 2; distance > 0; distance /= 2) value += __shfl_down(value, distance);
    return value;
}

extern "C" __global__ void hip_sum(const float* __restrict__ x, size_t n, float* total) {
    __shared__ float of_waves[32];
    float own = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) own += x[i];
    own = wave_sum(own);

    if (threadIdx.x % warpSize == 0) of_waves[threadIdx.x / warpSize] = own;
    __syncthreads();
    if (threadIdx.x < warpSize) {
        const float all = wave_sum(threadIdx.x < blockDim.x / warpSize ? of_waves[threadIdx.x] : 0);
        if (threadIdx.x == 0) atomicAdd(total, all);
    }
}

constexpr unsigned TILE = 16;

extern "C" __global__ __launch_bounds__(256) void hip_matmul(unsigned n, const float* a, const float* b, float* c) {
    __shared__ float tiles[2][TILE][TILE];
    auto &of_a = tiles[0], &of_b = tiles[1];
    const unsigned x = threadIdx.x, y = threadIdx.y;
    const unsigned column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float sum = 0;
    for (unsigned start = 0; start < n; start += TILE) {
        of_a[y][x] = a[row * n + start + x];
        of_b[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (unsigned k = 0; k < TILE; k++) sum += of_a[y][k] * of_b[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}
