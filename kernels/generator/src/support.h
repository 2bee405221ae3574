// The types and functions of the random C++ programs that test the GPU compiler. They compile on the host and on the
// GPU alike. Each function is defined for all arguments.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef __int128 i128;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef float f32;
typedef double f64;

#define FUNCTION __device__ static inline

// The limits of the integer types, including those of 128 bits.
template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);
// All ones, shifted down until only T's value bits remain: its width, less one bit if it has a sign.
template <class T> constexpr T MAX = T(~u128(0) >> (128 - 8 * sizeof(T) + IS_SIGNED<T>));
template <class T> constexpr T MIN = T(~MAX<T>);

// Rotates left. Both shifts are taken modulo 64, since a shift by 64 is undefined.
FUNCTION u64 rotate(u64 value, u32 bits) { return value << (bits & 63) | value >> (-bits & 63); }

// Adds a value to a program's checksum. The rotation, by an arbitrary 7 bits, makes the order of the values count.
FUNCTION u64 mix(u64 sum, u64 value) { return rotate(sum, 7) + value; }

// What goes into the checksum for a float or a 128-bit integer.
// All NaNs count as one, since their signs and payloads are not specified.
FUNCTION u64 digest_f32(f32 value) { return value != value ? 1 : __builtin_bit_cast(u32, value); }
FUNCTION u64 digest_f64(f64 value) { return value != value ? 1 : __builtin_bit_cast(u64, value); }
FUNCTION u64 digest_u128(u128 value) { return mix(u64(value >> 64), u64(value)); }

// A float with these bits.
FUNCTION f32 f32_from(u64 bits) { return __builtin_bit_cast(f32, u32(bits)); }
FUNCTION f64 f64_from(u64 bits) { return __builtin_bit_cast(f64, bits); }

template <class T> FUNCTION T smaller(T a, T b) { return a < b ? a : b; }
template <class T> FUNCTION T larger(T a, T b) { return a < b ? b : a; }
// The absolute difference. It subtracts in an unsigned type, where overflow wraps and is not undefined.
template <class Unsigned, class T> FUNCTION T distance(T a, T b) {
    return T(a < b ? Unsigned(b) - Unsigned(a) : Unsigned(a) - Unsigned(b));
}

// A division by zero, or one that overflows, gives 1.
template <class T> FUNCTION bool can_divide(T a, T b) { return b != 0 && !(IS_SIGNED<T> && a == MIN<T> && b == T(-1)); }
template <class T> FUNCTION T quotient(T a, T b) { return can_divide(a, b) ? T(a / b) : T(1); }
template <class T> FUNCTION T modulus(T a, T b) { return can_divide(a, b) ? T(a % b) : T(1); }

// On overflow, these two give the limit that was passed, which the sign of `b` tells.
template <class T> FUNCTION T saturating_add(T a, T b) {
    T sum;
    return __builtin_add_overflow(a, b, &sum) ? (b < 0 ? MIN<T> : MAX<T>) : sum;
}

template <class T> FUNCTION T saturating_sub(T a, T b) {
    T difference;
    return __builtin_sub_overflow(a, b, &difference) ? (b < 0 ? MAX<T> : MIN<T>) : difference;
}

// Converts a float that is well within the integer's range, and gives 0 for any other.
template <class T, class Float> FUNCTION T truncate(Float value) {
    return value > Float(MIN<T> / 2) && value < Float(MAX<T> / 2) ? T(value) : T(0);
}
