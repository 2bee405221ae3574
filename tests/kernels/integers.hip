// Differential tests of integer arithmetic at every width, per lane and per wave.
//
// Many expressions are patterns for which the GPU has a single instruction, such as a shift with an add.
//
// Each CASE (see `case.h`) runs on the host and on the GPU with the seeded inputs `in`, and what SAME records must be
// equal in both runs. `in.n` holds integers.

// Clamps to the range of T.
template <class T>
__device__ T saturate(__int128 exact) {
    constexpr bool is_signed = T(-1) < 0;
    constexpr __int128 most = (__int128(1) << (8 * sizeof(T) - is_signed)) - 1, least = is_signed ? -most - 1 : 0;
    return T(exact > most ? most : exact < least ? least : exact);
}

// U is the unsigned form of T. Whatever could overflow is computed on the unsigned x, y and z, where it wraps.
template <class T, class U>
__device__ void arithmetic(const Inputs& in, Recorder& out) {
    constexpr int BITS = 8 * sizeof(T);
    const T a = T(in.n[0]), b = T(in.n[1]), c = T(in.n[2]);
    const u64 x = U(a), y = U(b), z = U(c);
    const int by = in.n[3] % BITS;
    SAME(T(x + y)), SAME(T(x - y)), SAME(T(x * y)), SAME(T(x * y + z)), SAME(T(x + y + z)), SAME(T(77 - x));
    SAME(T(a & b)), SAME(T(a | b)), SAME(T(a ^ b)), SAME(T(~a)), SAME(T(~(a ^ b))), SAME(T(~(a & b))), SAME(T(~(a | b)));
    SAME(T(a & ~b)), SAME(T(a | ~b)), SAME(T(a | b | c)), SAME(T(a ^ b ^ c)), SAME(T((a & b) | c)), SAME(T((a & b) | (~a & c)));
    SAME(T(x << by)), SAME(T(a >> by)), SAME(T((x << by) + z)), SAME(T((x + y) << by)), SAME(T(x << by | z)), SAME(T((x ^ y) + z));
    SAME(T(x << by | x >> (-by & (BITS - 1)))), SAME(T(T(x << 3) >> 5)), SAME(T(x >> 2 & 31)), SAME(T(x & ((1ull << by) - 1)));
    SAME(T(4 * x + y)), SAME(T(x | 1ull << by)), SAME(T(x & ~(1ull << by))), SAME(x >> by & 1 ? b : c);
    SAME(a < b), SAME(a <= b), SAME(a > c), SAME(a >= c), SAME(a == b), SAME(b != c), SAME(a < T(1000) ? b : c);
    const T low = a < b ? a : b, high = a < b ? b : a;
    SAME(low), SAME(high), SAME(low < c ? low : c), SAME(high > c ? high : c), SAME(low > c ? low : high < c ? high : c);
    SAME(a < T(5) ? T(5) : a > T(99) ? T(99) : a), SAME(T(a < 0 ? 0 - x : x)), SAME(T(U(high) - U(low)));
    SAME(saturate<T>(__int128(a) + b)), SAME(saturate<T>(__int128(a) - b));
    SAME(T((unsigned __int128)(__int128)a * (unsigned __int128)(__int128)b >> BITS));
    // Division by -1 overflows for the least signed value.
    if (b != 0 && b != T(-1)) SAME(T(a / b)), SAME(T(a % b));
    SAME(T(a / 7)), SAME(T(a % 10)), SAME(T(a / 16));
    T result;
    SAME(__builtin_add_overflow(a, b, &result)), SAME(__builtin_sub_overflow(a, b, &result)), SAME(__builtin_mul_overflow(a, b, &result));
    SAME(__builtin_popcountll(x)), SAME(x ? __builtin_clzll(x) : -1), SAME(x ? __builtin_ctzll(x) : -1);
    SAME(i64(i8(a))), SAME(i64(i16(a))), SAME(i64(i32(a)));
}

__device__ void narrow_widths(const Inputs& in, Recorder& out) {
    arithmetic<i8, u8>(in, out), arithmetic<u8, u8>(in, out), arithmetic<i16, u16>(in, out), arithmetic<u16, u16>(in, out);
}

__device__ void wide_widths(const Inputs& in, Recorder& out) {
    arithmetic<i32, u32>(in, out), arithmetic<u32, u32>(in, out), arithmetic<i64, u64>(in, out), arithmetic<u64, u64>(in, out);
    const u32 a = in.n[0], b = in.n[1], c = in.n[2];
    // Products of 24-bit values, unsigned and signed, and of 32-bit ones with a 64-bit sum.
    SAME((a & 0xffffff) * (b & 0xffffff) + c), SAME(u64(a & 0xffffff) * (b & 0xffffff));
    SAME(i64(i32(a << 8) >> 8) * (i32(b << 8) >> 8)), SAME(u64(a) * b + in.n[3]), SAME(u64(i64(i32(a)) * i32(b)) + in.n[3]);
    SAME(__builtin_bswap32(a)), SAME(__builtin_bswap16(a));
    // Without optimisation, LLVM 22 copies only 16 bits of each half. The test defines OPTIMISED, as false at `-O0`.
    if (OPTIMISED) SAME(__builtin_bswap64(in.n[0]));
    SAME(a & 0xff00 | b >> 24 | c << 16), SAME(a >> 16 | b & 0xffff0000), SAME(u32((u64(a) << 32 | b) >> (c & 31)));
    SAME(__builtin_ffs(a)), SAME(__builtin_clrsb(a)), SAME(__builtin_parity(a));
    u32 reversed = 0;
#pragma unroll
    for (int bit = 0; bit < 32; bit++) reversed |= (a >> bit & 1) << (31 - bit);
    SAME(reversed);
    const unsigned __int128 p = (unsigned __int128)in.n[0] << 64 | in.n[1], q = (unsigned __int128)in.n[2] << 64 | in.n[3];
    SAME(u64((p + q) >> 64)), SAME(u64((p - q) >> 64)), SAME(u64(p * q >> 64)), SAME(u64(p >> (c & 127))), SAME(p < q);
}

CASE(narrow) { narrow_widths(in, out); }
CASE(wide) { wide_widths(in, out); }
// In these two, a block's threads share their inputs, so the compiler uses scalar instructions.
UNIFORM_CASE(narrow_uniform) { narrow_widths(in, out); }
UNIFORM_CASE(wide_uniform) { wide_widths(in, out); }

// Packed arithmetic on two 16-bit integers.
template <class Pair>
__device__ void pairs_of(const Inputs& in, Recorder& out) {
    typedef u16 Bits __attribute__((vector_size(4)));
    const Pair a = bits_as<Pair>(u32(in.n[0])), b = bits_as<Pair>(u32(in.n[1])), c = bits_as<Pair>(u32(in.n[2]));
    const Bits x = Bits(a), y = Bits(b), swapped = {x[1], x[0]};
    SAME(bits_as<u32>(x + y)), SAME(bits_as<u32>(x - y)), SAME(bits_as<u32>(x * y)), SAME(bits_as<u32>(x * y + Bits(c)));
    SAME(bits_as<u32>(x << (y & 15))), SAME(bits_as<u32>(a >> (b & 15))), SAME(bits_as<u32>(swapped + y));
    SAME(bits_as<u32>(a < b ? a : b)), SAME(bits_as<u32>(a > c ? a : c)), SAME(bits_as<u32>(x + 3)), SAME(bits_as<u32>(x * 1000));
}

CASE(pairs) {
    typedef i16 Signed __attribute__((vector_size(4)));
    typedef u16 Unsigned __attribute__((vector_size(4)));
    pairs_of<Signed>(in, out), pairs_of<Unsigned>(in, out);
    u32 dot = in.n[2], signed_dot = in.n[3];
    for (int low = 0; low < 32; low += 8) dot += u8(in.n[0] >> low) * u8(in.n[1] >> low);
    for (int low = 0; low < 32; low += 8) signed_dot += i8(in.n[0] >> low) * i8(in.n[1] >> low);
    SAME(dot), SAME(signed_dot);
}
