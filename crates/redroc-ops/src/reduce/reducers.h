// The reducers, which say what reduce.hip and scan.hip compute. Each is named after its variant of `Reduction` or
// `Scan` in Rust, and takes the compute type C and the index type I. A reducer has:
//
//   Value                  the type that elements are converted to: C
//   State                  what is known of the elements so far
//   identity()             the state for no elements
//   add(state, x, index)   takes in one element; a thread adds its elements in the order of their indices
//   merge(a, b)            the state for the elements of both
//   finish(state, count)   the result, for a state that covers `count` elements
#pragma once
#include "group.h"

// The base of a reducer `Self` whose state is one value, so that adding an element is merging with it.
template <class C, class Self> struct Folding {
    using Value = C;
    using State = C;
    template <class I> static INLINE void add(C& state, C x, I) { state = Self::merge(state, x); }
    static INLINE C finish(C state, i64) { return state; }
};

template <class C, class I> struct Sum : Folding<C, Sum<C, I>> {
    static INLINE C identity() { return 0; }
    static INLINE C merge(C a, C b) { return Plus{}(a, b); }
};

template <class C, class I> struct Mean : Sum<C, I> {
    static INLINE C finish(C state, i64 count) { return state / C(count); }
};

template <class C, class I> struct Product : Folding<C, Product<C, I>> {
    static INLINE C identity() { return 1; }
    // Arithmetic in Wrapping<T> wraps, where a signed T would overflow.
    static INLINE C merge(C a, C b) { return C(Wrapping<C>(a) * Wrapping<C>(b)); }
};

// Whether x is strictly higher, or lower, than the best so far. NaN beats every number, and nothing beats NaN.
template <bool Highest, class C> INLINE bool beats(C x, C best) {
    // A comparison with NaN is false, so the negation holds for a NaN x, and `best == best` fails for a NaN best.
    return !(Highest ? x <= best : x >= best) && best == best;
}

template <bool Highest, class C> struct Extreme : Folding<C, Extreme<Highest, C>> {
    static INLINE C identity() { return Highest ? lowest<C>() : highest<C>(); }
    static INLINE C merge(C a, C b) { return beats<Highest>(b, a) ? b : a; }
};

// An element and its index: the state of ArgMax and ArgMin.
template <class C, class I> struct Candidate {
    C value;
    I index;
};

// Lets `group_reduce` shuffle the state.
template <class C, class I> INLINE Candidate<C, I> exchange(Candidate<C, I> own, int mask) {
    return {exchange(own.value, mask), exchange(own.index, mask)};
}

// Finds the index of the highest or lowest element. Of equal elements, the one with the lowest index wins.
template <bool Highest, class C, class I> struct ArgExtreme {
    using Value = C;
    using State = Candidate<C, I>;
    // If no element beats the identity, all of them equal it, and index 0 is the right answer.
    static INLINE State identity() { return {Extreme<Highest, C>::identity(), 0}; }
    static INLINE void add(State& state, C x, I index) {
        const bool better = beats<Highest>(x, state.value);
        state = {better ? x : state.value, better ? index : state.index};
    }
    // `b` wins if it beats `a`, or if neither beats the other and `b` has the lower index.
    static INLINE State merge(State a, State b) {
        const bool better =
            beats<Highest>(b.value, a.value) || (!beats<Highest>(a.value, b.value) && b.index < a.index);
        return {better ? b.value : a.value, better ? b.index : a.index};
    }
    static INLINE I finish(State state, i64) { return state.index; }
};

// The boolean is `Highest`.
template <class C, class I> struct Max : Extreme<true, C> {};
template <class C, class I> struct Min : Extreme<false, C> {};
template <class C, class I> struct ArgMax : ArgExtreme<true, C, I> {};
template <class C, class I> struct ArgMin : ArgExtreme<false, C, I> {};
