// What each reduction does. A reducer has a State, which it starts, adds an element to, and merges.
// One thread adds its elements in the order of their indices.
#pragma once
#include "group.h"

// For the reducers whose state is one value of the computed type C.
template <class C, class Self> struct Folding {
    using Value = C;
    using State = C;
    template <class I> static INLINE void add(C& state, C x, I) { state = Self::merge(state, x); }
    static INLINE C finish(C state, i64) { return state; }
};

template <class C, class I> struct Sum : Folding<C, Sum<C, I>> {
    static INLINE C start() { return 0; }
    static INLINE C merge(C a, C b) { return Plus{}(a, b); }
};

template <class C, class I> struct Mean : Sum<C, I> {
    static INLINE C finish(C state, i64 count) { return state / C(count); }
};

template <class C, class I> struct Product : Folding<C, Product<C, I>> {
    static INLINE C start() { return 1; }
    static INLINE C merge(C a, C b) { return C(Wrapping<C>(a) * Wrapping<C>(b)); }
};

// Whether x displaces the best so far. NaN beats every number.
template <bool Highest, class C> INLINE bool beats(C x, C best) {
    return !(Highest ? x <= best : x >= best) && best == best;
}

template <bool Highest, class C> struct Extreme : Folding<C, Extreme<Highest, C>> {
    static INLINE C start() { return Highest ? lowest<C>() : highest<C>(); }
    static INLINE C merge(C a, C b) { return beats<Highest>(b, a) ? b : a; }
};

template <class C, class I> struct Placed {
    C value;
    I index;
};

template <class C, class I> INLINE Placed<C, I> exchange(Placed<C, I> own, int mask) {
    return {exchange(own.value, mask), exchange(own.index, mask)};
}

template <bool Highest, class C, class I> struct ArgExtreme {
    using Value = C;
    using State = Placed<C, I>;
    // If nothing beats the start, all elements are equal and the first wins.
    static INLINE State start() { return {Extreme<Highest, C>::start(), 0}; }
    static INLINE void add(State& state, C x, I index) {
        const bool better = beats<Highest>(x, state.value);
        state = {better ? x : state.value, better ? index : state.index};
    }
    static INLINE State merge(State a, State b) {
        const bool better =
            beats<Highest>(b.value, a.value) || (!beats<Highest>(a.value, b.value) && b.index < a.index);
        return {better ? b.value : a.value, better ? b.index : a.index};
    }
    static INLINE I finish(State state, i64) { return state.index; }
};

template <class C, class I> struct Max : Extreme<true, C> {};
template <class C, class I> struct Min : Extreme<false, C> {};
template <class C, class I> struct ArgMax : ArgExtreme<true, C, I> {};
template <class C, class I> struct ArgMin : ArgExtreme<false, C, I> {};
