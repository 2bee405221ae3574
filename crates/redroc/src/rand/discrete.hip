// Turns rocRAND's uniform integers into samples of a discrete distribution for `discrete.rs`, since rocRAND's host
// interface cannot sample one.
//
// `bounds[i]` is the number of 32-bit words (a generator's uniform integers) that give the value `first_value + i` or a
// smaller one. The bounds never decrease, and `bounds[last_index]` is 2^32, so every word has a bound above it. A
// binary search finds the first such bound, and the word is replaced in place by that bound's value.
__global__ void look_up(uint32_t* words, uint64_t len, const uint64_t* bounds, uint32_t last_index,
                        uint32_t first_value) {
    const uint64_t stride = uint64_t(gridDim.x) * blockDim.x;
    for (uint64_t i = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < len; i += stride) {
        const uint32_t word = words[i];

        // The index that is sought is always from `low` to `high`, both included.
        uint32_t low = 0;
        uint32_t high = last_index;
        while (low < high) {
            const uint32_t middle = low + (high - low) / 2;
            if (word < bounds[middle]) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        words[i] = first_value + low;
    }
}
