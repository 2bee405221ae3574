// Weights that are plain floats, for the matrix product of product.h. A piece is one pack, of x and of w alike.
#include "dot.h"
#include "product.h"

template <class T> struct Dense {
    static constexpr int LEN = 16 / sizeof(T);
    using Weights = Pack;
    using Staged = AlignedPack;

    static INLINE void stage(Staged* pieces, u32 index, const T (&x)[8], bool is_in_row) {
        if (!is_in_row) return;
        UNROLL for (int piece = 0; piece < 8 / LEN; piece++) {
            Pack pack{};
            UNROLL for (int v = 0; v < LEN; v++) pack.set(v, x[piece * LEN + v]);
            pieces[index * (8 / LEN) + piece] = {pack};
        }
    }

    static INLINE Pack load(const u8* row, u32 lane, u32 step) { return Pack::load<16>(row + 16 * u64(lane + step)); }

    static INLINE f32 add_product(const Pack& w, const Staged& x, f32 sum) { return add_dot<T>(w, x.pack, sum); }
};
