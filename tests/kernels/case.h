// What the kernels of the differential test are written against. The test compiles each for the host and for the GPU.
//
// A case is a function of one thread's inputs that records values. The test compares the records.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef _Float16 f16;

// One thread's seeded inputs: four integers, and four floats of each width.
struct Inputs {
    u64 n[4];
    double d[4];
    float f[4];
    f16 h[4];
};

// One recorded value. `check` holds the source line from bit 32, the width from bit 16 if the value is a float, and in
// the low 16 bits the ulps that it may be off.
struct Record {
    u64 bits;
    u64 check;
};

// The room for each thread's records. Nothing checks it, so a case must record no more.
constexpr int RECORDS = 512;

template <class To, class From>
__device__ To bits_as(From value) {
    return __builtin_bit_cast(To, value);
}

// Appends to one thread's records. A case calls it through SAME and NEAR.
struct Recorder {
    Record* next;

    __device__ void add(u64 bits, u64 width, u64 line, u64 ulps) { *next++ = {bits, line << 32 | width << 16 | ulps}; }
    template <class T>
    __device__ void operator()(T value, int line, int) { add((u64)value, 0, line, 0); }
    __device__ void operator()(f16 value, int line, int ulps) { add(bits_as<u16>(value), 16, line, ulps); }
    __device__ void operator()(float value, int line, int ulps) { add(bits_as<u32>(value), 32, line, ulps); }
    __device__ void operator()(double value, int line, int ulps) { add(bits_as<u64>(value), 64, line, ulps); }
};

// Record a value that must be the same on both sides, or within `ulps` units in the last place.
#define SAME(...) out((__VA_ARGS__), __LINE__, 0)
#define NEAR(ulps, ...) out((__VA_ARGS__), __LINE__, ulps)

// The thread's index in its block, and the number of threads in a block.
#define THREAD (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define THREADS (blockDim.x * blockDim.y * blockDim.z)

// Defines the kernel `name`, whose body follows the macro and reads the inputs at `index`.
// `memory` is zeroed, shared by the whole grid, and compared afterwards.
#define CASE_OF(name, index)                                                                      \
    __device__ static void name##_body(const Inputs& in, Recorder& out, u64* memory);             \
    extern "C" __global__ void name(const Inputs* __restrict__ in, Record* records, u64* memory) { \
        Recorder out = {records + (blockIdx.x * THREADS + THREAD) * RECORDS};                     \
        name##_body(in[index], out, memory);                                                      \
    }                                                                                             \
    __device__ static void name##_body(const Inputs& in, Recorder& out, u64* memory)

// Each thread gets inputs of its own.
#define CASE(name) CASE_OF(name, blockIdx.x * THREADS + THREAD)
// All threads of a block get the same inputs, so the compiler uses the scalar unit.
#define UNIFORM_CASE(name) CASE_OF(name, blockIdx.x)
