// Differential tests of divergent control flow, calls, and private memory.
//
// Each CASE (see `case.h`) runs on the host and on the GPU with the seeded inputs `in`, and what SAME records must be
// equal in both runs. `in.n` holds integers, and `in.d`, `in.f` and `in.h` floats of 64, 32 and 16 bits. Moduli and
// other constants are arbitrary.

// A Collatz walk, which each lane leaves at its own time, and a switch that falls through.
CASE(branches) {
    u64 value = in.n[0] % 1000 + 1;
    int steps = 0;
    for (; value != 1; steps++) {
        if (steps == int(in.n[1] % 200)) break;
        value = value & 1 ? 3 * value + 1 : value / 2;
        if (value % 5 == 0) continue;
        for (u32 inner = 0; inner < in.n[2] % 4; inner++) {
            if ((value + inner) % 61 == 0) goto done;
            // After 20 steps, each record overwrites the last, so that a long walk fits the thread's room for them.
            SAME(inner), out.next -= steps > 20;
        }
    }
done:
    SAME(value), SAME(steps);
    switch (in.n[3] % 9) {
        case 0: SAME(in.f[0] + 1); break;
        case 1: SAME(in.d[0] * 3);
        case 2: SAME(in.n[0] >> 3); break;
        case 5: return;
        case 7: SAME(in.h[1]); break;
        default: SAME(in.n[1] < in.n[2] && in.f[0] > 0 || steps & 1);
    }
    SAME(7);
}

__device__ __noinline__ u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

struct Large {
    double numbers[20];
    u8 tag;
};

__device__ __noinline__ Large reversed(Large large, int* calls) {
    for (int index = 0; index < 10; index++) {
        const double kept = large.numbers[index];
        large.numbers[index] = large.numbers[19 - index], large.numbers[19 - index] = kept;
    }
    ++*calls, ++large.tag;
    return large;
}

__device__ __noinline__ u64 twice(u64 value) { return 2 * value; }
__device__ __noinline__ u64 squared(u64 value) { return value * value; }
__device__ u64 (*functions[])(u64) = {twice, squared};

struct Shape {
    __device__ virtual u32 area(u32 side) const { return side * side; }
};
struct Triangle : Shape {
    __device__ u32 area(u32 side) const override { return side * side / 2; }
};
__device__ __noinline__ u32 area_of(const Shape& shape, u32 side) { return shape.area(side); }

// Recursion, a large struct passed by value, function pointers and virtual calls.
CASE(calls) {
    SAME(fibonacci(in.n[0] % 8));
    Large large = {{}, u8(in.n[1])};
    for (int index = 0; index < 20; index++) large.numbers[index] = in.d[index % 4] + index;
    int calls = 0;
    for (u32 round = 0; round < in.n[2] % 3; round++) large = reversed(large, &calls);
    SAME(large.numbers[in.n[3] % 20]), SAME(large.tag), SAME(calls);
    SAME(functions[in.n[0] & 1](in.n[1]));
    const Shape square;
    const Triangle triangle;
    SAME(area_of(in.n[2] & 1 ? square : static_cast<const Shape&>(triangle), in.n[3]));
}

// A private array with indices known only at run time. The sizes range from a few registers to scratch memory.
template <class T, int COUNT>
__device__ void indexed(const Inputs& in, Recorder& out) {
    T array[COUNT];
    for (int index = 0; index < COUNT; index++) array[index] = T(in.n[index % 4] + index);
    array[in.n[0] % COUNT] = T(in.n[1]);
    array[in.n[2] % COUNT] ^= T(in.n[3]);
    SAME(array[in.n[1] % COUNT]), SAME(array[in.n[2] % COUNT]), SAME(array[blockIdx.x % COUNT]);
}

__constant__ const i16 PRIMES[] = {2, -3, 5, -7, 11, -13, 17};

__device__ void arrays_of_all_sizes(const Inputs& in, Recorder& out) {
    indexed<i8, 100>(in, out), indexed<u8, 301>(in, out), indexed<i16, 90>(in, out), indexed<u16, 77>(in, out);
    indexed<u32, 16>(in, out), indexed<u32, 150>(in, out), indexed<u64, 8>(in, out), indexed<u64, 70>(in, out);
    SAME(PRIMES[in.n[0] % 7]);
}

CASE(arrays) { arrays_of_all_sizes(in, out); }
// Here a block's threads share their inputs.
UNIFORM_CASE(arrays_uniform) { arrays_of_all_sizes(in, out); }

CASE(indices) {
    SAME(threadIdx.x), SAME(threadIdx.y), SAME(threadIdx.z), SAME(blockIdx.x), SAME(blockIdx.y);
    SAME(blockDim.x), SAME(blockDim.y), SAME(blockDim.z), SAME(gridDim.x), SAME(__lane_id());
}
