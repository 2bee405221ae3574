// The steps of a fused kernel's program, as C++ templates. mod.rs names them, and explains what a program is.
//
// A program is a type, such as Program<1, Load<…>, Apply<…>, Store<…>>. Step number R leaves its result in register R,
// as the bits of the element that a separate kernel would have stored. Everything that may change without a new
// compilation is in the kernel's one argument, `Words`, and each step's parameter AT says where its own words start.
//
// A step has up to four functions, and `Step` has the defaults:
//
//   compute   gives the step's result for one element
//   measure   finds what the step must know of a whole row, before any of the row's elements is computed
//   store     writes V adjacent results to memory
//
// Every call runs all the steps before it again, and the compiler removes what is repeated or unused.
#pragma once
#include "expr.h"
#include "group.h"
#include "pack.h"
#include "rescaling.h"
#include "walk.h"

// The most axes outside a row. `MAX_OUTER_AXES` in mod.rs is the same.
constexpr int MAX_OUTER_AXES = 4;

// Every index into `at` must be a constant, so that the compiler reads the word from the kernel's arguments.
template <int N> struct Words {
    u64 at[N];

    // The first word is always zero, which the compiler cannot know.
    INLINE u64 unknown_zero() const { return at[0]; }

    // A pointer into global memory. Saying which memory it is in selects faster instructions.
    template <class T> INLINE T* pointer(int index) const {
#ifdef __AMDGCN__
        return (T*)(__attribute__((address_space(1))) T*)at[index];
#else
        T* const address = reinterpret_cast<T*>(at[index]);
        __builtin_assume(__isGlobal(address));
        return address;
#endif
    }

    INLINE f32 float_at(int index) const { return from_bits<f32>(u32(at[index])); }

    // A divisor takes two words.
    INLINE Divisor divisor(int index) const { return {i64(at[index]), u32(at[index + 1]), u32(at[index + 1] >> 32)}; }
};

// What a step has found out about a row. A norm's result is (x · factor − centre) · scale, and a reduction's is
// `scale`.
struct RowMeasures {
    f32 factor;
    f32 centre;
    f32 scale;
};

// The row that a thread runs the program P on. I is the type of indices and offsets, and V is the number of adjacent
// elements that the thread takes at a time.
template <class P, class I, int V, int N> struct Row {
    using Steps = P;
    using Index = I;
    static constexpr int WIDTH = V;

    const Words<N>& words;
    // The row's index along each outer axis.
    I outer[MAX_OUTER_AXES];
    // Values that the kernel has computed itself, such as the sums of a matrix product: V of the first, and then V
    // of the second.
    f32 given[2 * V];
    RowMeasures measures[P::STEPS];

    // The words of a tensor are its address, its stride along each outer axis, and its stride along a row.
    template <class T, int AT> INLINE T* start() const {
        I offset = 0;
        UNROLL for (int axis = 0; axis < P::OUTER_AXES; axis++) offset += outer[axis] * I(words.at[AT + 1 + axis]);
        return words.template pointer<T>(AT) + offset;
    }
    template <int AT> INLINE I column_stride() const { return words.at[AT + 1 + P::OUTER_AXES]; }

    // The result of step R, as a T, at the column `column + v`. `column` is a multiple of V, and `v` is below V.
    template <int R, class T> INLINE T result(I column, int v) const {
        u64 registers[P::STEPS];
        P::template compute<R + 1>(*this, column, v, registers);
        return from_bits<T>(registers[R]);
    }

    // Runs the whole program on V columns, and stores the results.
    INLINE void store(I column) const {
        u64 registers[V][P::STEPS];
        UNROLL for (int v = 0; v < V; v++) P::template compute<P::STEPS>(*this, column, v, registers[v]);
        P::store(*this, column, registers);
    }
};

// The threads that measure a row together: 32 of them, or the whole workgroup.
template <class I> struct RowGroup {
    int size;
    int lane;
    I row_len;

    // Merges `term` of each of step X's results along the row, and gives every thread the outcome.
    template <int X, class T, class C, class Term, class Merge>
    INLINE f32 fold(const C& row, f32 identity, Term term, Merge merge) const {
        f32 state = identity;
        for (I column = lane * C::WIDTH; column < row_len; column += size * C::WIDTH) {
            UNROLL for (int v = 0; v < C::WIDTH; v++) {
                state = merge(state, term(widen(row.template result<X, T>(column, v))));
            }
        }
        return group_reduce(state, size, merge);
    }
};

// The signatures of a step's functions. C is a `Row`, and R is the step's own number.
#define COMPUTE                \
    template <int R, class C> \
    static INLINE u64 compute(const C& row, typename C::Index column, int v, const u64* registers)
#define MEASURE template <int R, class C> static INLINE void measure(C& row, const RowGroup<typename C::Index>& group)
#define STORE                   \
    template <class C, int N> \
    static INLINE void store(const C& row, typename C::Index column, const u64 (&registers)[C::WIDTH][N])

struct Step {
    COMPUTE { return 0; }
    MEASURE {}
    STORE {}
};

// A step's result, as bits that the compiler knows nothing about. It could otherwise fuse one step's product with the
// next step's sum, and so skip a rounding. The narrow floats are safe, since they are rounded by a conversion.
template <class T, class C> INLINE u64 rounded_bits(const C& row, T value) {
    constexpr bool MAY_BE_FUSED = same<T, f32> || same<T, f64>;
    return to_bits(value) ^ (MAY_BE_FUSED ? Bits<T>(row.words.unknown_zero()) : 0);
}

// How many of V elements one vector access moves.
template <class T, int V> constexpr int PER_PACK = V * sizeof(T) > 16 ? 16 / sizeof(T) : V;

// Reads a tensor. With V above 1, its stride along a row is 0 if it REPEATS one element, and otherwise 1.
template <class T, int AT, bool REPEATS> struct Load : Step {
    COMPUTE {
        constexpr int LEN = PER_PACK<T, C::WIDTH>;
        const T* start = row.template start<const T, AT>();
        if constexpr (REPEATS) return to_bits(*start);
        else if constexpr (C::WIDTH == 1) return to_bits(start[column * row.template column_stride<AT>()]);
        else return to_bits(Pack::load<LEN>(start + column + v / LEN * LEN).template get<T>(v % LEN));
    }
};

// Writes the results of step X. If the tensor REPEATS one element along a row, only the first column is written.
template <class T, int X, int AT, bool REPEATS> struct Store : Step {
    STORE {
        constexpr int COUNT = REPEATS ? 1 : C::WIDTH;
        constexpr int LEN = PER_PACK<T, COUNT>;
        if (REPEATS && column != 0) return;
        T* to = row.template start<T, AT>() + (C::WIDTH > 1 ? column : column * row.template column_stride<AT>());
        UNROLL for (int first = 0; first < COUNT; first += LEN) {
            Pack pack{};
            UNROLL for (int v = 0; v < LEN; v++) pack.set(v, from_bits<T>(registers[first + v][X]));
            pack.template store<LEN>(to + first);
        }
    }
};

// The kernel's own value number K, rounded to T.
template <class T, int K> struct Given : Step {
    COMPUTE { return rounded_bits(row, convert<T>(row.given[K * C::WIDTH + v])); }
};

// An input of `Apply`: the result of step X, read as a T.
template <class T, int X> struct From {
    template <class Compute> static INLINE Compute read(const u64* registers) {
        return convert<Compute>(from_bits<T>(registers[X]));
    }
};

// The elementwise expression E (expr.h), computed exactly as map.hip does. Its words are its CONSTANTS.
template <class Out, class Compute, class E, int AT, int CONSTANTS, class... Inputs> struct Apply : Step {
    COMPUTE {
        u64 constants[MAX_CONSTANTS];
        UNROLL for (int k = 0; k < CONSTANTS; k++) constants[k] = row.words.at[AT + k];
        const Values<Compute, sizeof...(Inputs)> values{{Inputs::template read<Compute>(registers)...}, constants};
        return rounded_bits(row, round_result<Out>(E::template evaluate<is_narrow_float<Out>>(values)));
    }
};

// The ways to reduce a row. As in reduce.hip, a NaN beats every number.
struct RowSum : Plus {
    static INLINE f32 identity() { return 0; }
};
template <bool HIGHEST> struct RowExtreme {
    static INLINE f32 identity() { return HIGHEST ? lowest<f32>() : highest<f32>(); }
    INLINE f32 operator()(f32 a, f32 b) const { return (HIGHEST ? a >= b : a <= b) || a != a ? a : b; }
};

// A reduction of step X's results along the row. Every column gets its outcome.
template <class Reducer, class T, int X> struct Reduce : Step {
    MEASURE {
        row.measures[R].scale = group.template fold<X, T>(row, Reducer::identity(), [](f32 x) { return x; }, Reducer{});
    }
    COMPUTE { return rounded_bits(row, convert<T>(row.measures[R].scale)); }
};

// An RMS norm of step X's results, or a layer norm if there is a BIAS. WEIGHT and BIAS are steps too, and -1 is none.
// Its words are epsilon, as an f64, and the smallest sum of squares that has lost nothing to underflow.
template <class T, int X, int WEIGHT, int BIAS, int AT> struct Norm : Step {
    MEASURE {
        const f32 len = group.row_len;
        f32 factor = 1;
        f32 centre = 0;
        f32 total;
        // If the squares leave the range of f32, a second attempt scales the row by a power of two.
        _Pragma("unroll 1") for (;;) {
            if constexpr (BIAS >= 0) {
                // Summing the differences from the first element makes the mean of a constant row exact.
                const f32 pivot = widen(row.template result<X, T>(0, 0)) * factor;
                const auto difference = [&](f32 x) { return x * factor - pivot; };
                centre = pivot + group.template fold<X, T>(row, 0, difference, Plus{}) / len;
            }
            const auto square = [&](f32 x) { return (x * factor - centre) * (x * factor - centre); };
            total = group.template fold<X, T>(row, 0, square, Plus{});

            const bool too_large = !(total < highest<f32>());
            const bool too_small = total < row.words.float_at(AT + 1) && fabsf(centre) < Rescaling<f32>::SMALL_MEAN;
            if (factor != 1 || !(too_large || too_small)) break;
            factor = too_large ? Rescaling<f32>::DOWN : Rescaling<f32>::UP;
        }
        const f32 epsilon = Rescaling<f32>::scaled_epsilon(from_bits<f64>(row.words.at[AT]), factor);
        row.measures[R] = {factor, centre, rsqrtf(total / len + epsilon)};
    }
    COMPUTE {
        const RowMeasures& measures = row.measures[R];
        const f32 x = widen(from_bits<T>(registers[X])) * measures.factor;
        f32 y = (BIAS >= 0 ? x - measures.centre : x) * measures.scale * widen(from_bits<T>(registers[WEIGHT]));
        if constexpr (BIAS >= 0) y += widen(from_bits<T>(registers[BIAS]));
        return rounded_bits(row, convert<T>(y));
    }
};

// A rotary embedding of step X's results, for V of 1. The partner of an element is its neighbour if pairs are ADJACENT,
// and otherwise half a row away. COS and SIN are tensors with a column for each pair, and the word AT is their number.
template <class T, int X, bool ADJACENT, int COS, int SIN, int AT> struct Rotate : Step {
    COMPUTE {
        using I = typename C::Index;
        const I pairs = row.words.at[AT];
        const bool is_second = ADJACENT ? column & 1 : column >= pairs;
        const I pair = ADJACENT ? column / 2 : is_second ? column - pairs : column;
        const I partner = ADJACENT ? column ^ 1 : is_second ? pair : pair + pairs;

        const f32 own = widen(from_bits<T>(registers[X]));
        const f32 other = widen(row.template result<X, T>(partner, 0));
        const f32 cosine = widen(row.template start<const T, COS>()[pair * row.template column_stride<COS>()]);
        const f32 sine = widen(row.template start<const T, SIN>()[pair * row.template column_stride<SIN>()]);
        return rounded_bits(row, round_result<T>(fmaf(own, cosine, (is_second ? other : -other) * sine)));
    }
};

// The steps from number R on. Each function calls its namesake in every step, in order.
template <int R, class... All> struct StepsFrom {
    template <int END, class C> static INLINE void compute(const C&, typename C::Index, int, u64*) {}
    template <class C> static INLINE void measure(C&, const RowGroup<typename C::Index>&) {}
};
template <int R, class First, class... Rest> struct StepsFrom<R, First, Rest...> {
    // Fills the registers of the steps before number END.
    template <int END, class C>
    static INLINE void compute(const C& row, typename C::Index column, int v, u64* registers) {
        if constexpr (R < END) {
            registers[R] = First::template compute<R>(row, column, v, registers);
            StepsFrom<R + 1, Rest...>::template compute<END>(row, column, v, registers);
        }
    }
    template <class C> static INLINE void measure(C& row, const RowGroup<typename C::Index>& group) {
        First::template measure<R>(row, group);
        StepsFrom<R + 1, Rest...>::measure(row, group);
    }
};

template <int OuterAxes, class... All> struct Program : StepsFrom<0, All...> {
    static constexpr int OUTER_AXES = OuterAxes;
    static constexpr int STEPS = sizeof...(All);

    STORE { (All::store(row, column, registers), ...); }
};
