// The nodes of an elementwise expression, as C++ templates. An expression is a type, such as Add<Input<0>, Constant<0>>
// for `x + 1`.
//
// expr.rs prints that type's name, and map.hip calls its `evaluate` for each element, which inlines the whole tree.
// To add a function, define it here with UNARY or BINARY, and list it under the same name in expr.rs.
//
// No integer operation has undefined behaviour: arithmetic wraps, and division by zero gives 0.
#pragma once
#include "common.h"

// `MAX_CONSTANTS` in expr.rs is the same.
constexpr int MAX_CONSTANTS = 32;

// The leaves of the expression for one element, in the compute type C.
template <class C, int Inputs> struct Values {
    // The spare slot keeps the array from being empty.
    C inputs[Inputs + 1];
    const u64 (&constants)[MAX_CONSTANTS];
};

// The signature of every node's function, and a call to an operand's. `Approximate` allows fast intrinsics.
#define EVALUATE \
    template <bool Approximate, class C, int N> static INLINE C evaluate(const Values<C, N>& values)
#define VALUE_OF(Operand) Operand::template evaluate<Approximate>(values)

template <int K> struct Input {
    EVALUATE { return values.inputs[K]; }
};
template <int K> struct Constant {
    EVALUATE { return from_bits<C>(values.constants[K]); }
};
template <class Condition, class Yes, class No> struct Select {
    EVALUATE { return VALUE_OF(Condition) != 0 ? VALUE_OF(Yes) : VALUE_OF(No); }
};

// Define a node from a formula of its operands' values, `x` and `y`.
#define UNARY(Name, ...)                  \
    template <class X> struct Name {      \
        EVALUATE {                        \
            const C x = VALUE_OF(X);      \
            return C(__VA_ARGS__);        \
        }                                 \
    };
#define BINARY(Name, ...)                              \
    template <class X, class Y> struct Name {          \
        EVALUATE {                                     \
            const C x = VALUE_OF(X);                   \
            const C y = VALUE_OF(Y);                   \
            return C(__VA_ARGS__);                     \
        }                                              \
    };

// Arithmetic in Wrapping<T> wraps, where a signed T would overflow.
template <class C> INLINE C negated(C x) { return C(-Wrapping<C>(x)); }

template <class C> INLINE C magnitude(C x) {
    if constexpr (is_float<C>) return fabs(x);
    // This tests for a negative number without comparing an unsigned one with 0.
    else return x < C(1) && x != 0 ? negated(x) : x;
}

// Dividing the lowest signed integer by -1 would overflow. The second test rules out an unsigned type's highest value.
template <class C> INLINE bool is_minus_one(C x) { return x == C(-1) && x < C(1); }

template <class C> INLINE C divided(C x, C y) {
    if constexpr (is_float<C>) return x / y;
    else return y == 0 ? C(0) : is_minus_one(y) ? negated(x) : C(x / y);
}

template <class C> INLINE C remainder_of(C x, C y) {
    if constexpr (is_float<C>) return fmod(x, y);
    else return y == 0 || is_minus_one(y) ? C(0) : C(x % y);
}

// x·sigmoid(gate)
template <bool Approximate, class C> INLINE C gated(C x, C gate) {
    return quotient<Approximate>(x, 1 + exponential<Approximate>(-gate));
}

UNARY(Neg, negated(x))
UNARY(Abs, magnitude(x))
// Zero and NaN (`x != x`) are returned as they are.
UNARY(Sign, x > 0 ? C(1) : x != x || x == 0 ? x : C(-1))
UNARY(Square, Wrapping<C>(x) * Wrapping<C>(x))
UNARY(Relu, x <= 0 ? C(0) : x)
UNARY(Recip, 1 / x)
UNARY(Sqrt, sqrt(x))
UNARY(Exp, exponential<Approximate>(x))
UNARY(Ln, log(x))
UNARY(Sin, sin(x))
UNARY(Cos, cos(x))
UNARY(Tanh, tanh(x))
UNARY(Erf, erf(x))
UNARY(Floor, floor(x))
UNARY(Ceil, ceil(x))
UNARY(Round, round(x))
// `gated` is its first argument times the sigmoid of its second.
UNARY(Sigmoid, gated<Approximate>(C(1), x))
UNARY(Silu, gated<Approximate>(x, x))
// The approximation is x·(1 + tanh u)/2, which equals x·sigmoid(2u). Here 2u is √(8/π)·(x + 0.044715x³).
UNARY(Gelu, gated<Approximate>(x, x * (C(1.5957691216057308) + C(1.5957691216057308 * 0.044715) * x * x)))
// The constant is 1/√2.
UNARY(GeluErf, C(0.5) * x * (1 + erf(x * C(0.7071067811865476))))

BINARY(Add, Wrapping<C>(x) + Wrapping<C>(y))
BINARY(Sub, Wrapping<C>(x) - Wrapping<C>(y))
BINARY(Mul, Wrapping<C>(x) * Wrapping<C>(y))
BINARY(Div, divided(x, y))
BINARY(Rem, remainder_of(x, y))
BINARY(Pow, pow(x, y))
BINARY(Elu, x > 0 ? x : y * expm1(x))
// `x != x` tests for NaN, which wins from either side.
BINARY(Max, x >= y || x != x ? x : y)
BINARY(Min, x <= y || x != x ? x : y)
BINARY(Eq, x == y)
BINARY(Ne, x != y)
BINARY(Lt, x < y)
BINARY(Le, x <= y)
BINARY(Gt, x > y)
BINARY(Ge, x >= y)
