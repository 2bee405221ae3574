// Replaces each uniform word by `first` plus the index of the first bound above it.
// The bounds never decrease, and the last is 2^32.
__global__ void look_up(uint32_t* words, uint64_t len, const uint64_t* bounds, uint32_t last, uint32_t first) {
    uint64_t stride = uint64_t(gridDim.x) * blockDim.x;
    for (uint64_t i = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < len; i += stride) {
        uint32_t word = words[i], low = 0, high = last;
        while (low < high) {
            uint32_t middle = low + (high - low) / 2;
            if (word < bounds[middle]) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        words[i] = first + low;
    }
}
