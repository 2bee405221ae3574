// Quantized weights (formats.h) as the right factor of a tiled product (tiling.h). They are decoded on their way into
// LDS, once for all the rows of a workgroup, and into one of two forms:
//
// - With matrix cores they become bf16, as the activations have. That type has the range of f32.
// - Without, they stay bytes, since dot products of bytes are then the fastest instructions. See `ByteDots`.
#pragma once
#include "formats.h"
#include "tiling.h"

// 32 adjacent weights or activations, as two runs of signed bytes. An element is scale · code − offset.
struct alignas(16) BytePiece {
    Pack codes[2];
    f32 scales[2];
    // For weights, each run's offset. For activations, which have none, what the offsets multiply: the sum of each run,
    // or of both in the first place if the weights have one scale for both.
    f32 offsets[2];

    static INLINE BytePiece load(const u8* from) {
        const Pack rest = Pack::load<16>(from + 32);
        return {{Pack::load<16>(from), Pack::load<16>(from + 16)},
                {rest.get<f32>(0), rest.get<f32>(1)},
                {rest.get<f32>(2), rest.get<f32>(3)}};
    }
};

// A family of tiles, as in tile.h, for weights of the format F and activations that `round_rows` has rounded.
template <class F> struct ByteDots : LanewiseLayout<BytePiece, 1> {
    using Element = BytePiece;
    static constexpr int DEPTH = PIECE_LEN;
    // A centre is taken from the codes when they are decoded.
    static constexpr bool HAS_OFFSETS = F::HAS_OFFSETS && F::CENTRE == 0;

    static INLINE void multiply(Sums& sums, const Left& left, const Right& right) {
        UNROLL for (int i = 0; i < 8; i++) {
            const BytePiece& x = left.rows[i % 4];
            const BytePiece& w = right.columns[i / 4];
            f32 scaled_dot;
            if constexpr (F::SCALE_PER_RUN) {
                scaled_dot = w.scales[0] * add_byte_dot(x.codes[0], w.codes[0], 0);
                scaled_dot = fmaf(w.scales[1], add_byte_dot(x.codes[1], w.codes[1], 0), scaled_dot);
            } else {
                scaled_dot =
                    w.scales[0] * add_byte_dot(x.codes[1], w.codes[1], add_byte_dot(x.codes[0], w.codes[0], 0));
            }
            sums[i] = fmaf(x.scales[0], scaled_dot, sums[i]);
            UNROLL for (int run = 0; run < HAS_OFFSETS * (1 + F::SCALE_PER_RUN); run++) {
                sums[i] = fmaf(-w.offsets[run], x.offsets[run], sums[i]);
            }
        }
        settle(sums);
    }
};

// The source for a workgroup's rows of weights. It is made as `StoredRows` is. A thread decodes 32 weights in each
// pass.
template <class F, class G, class Offset> struct DecodedRows {
    using Element = typename G::Cores::Element;
    static constexpr int PIECES = G::STEP / PIECE_LEN;
    using Shares = PanelShares<G::COLUMNS, PIECES, G::THREADS>;

    const u8* first;
    u32 len;
    Offset offsets[Shares::PASSES];
    Piece held[Shares::PASSES];

    template <class Locate> INLINE DecodedRows(const u8* first, u32 len, Locate locate) : first(first), len(len) {
        UNROLL for (int pass = 0; pass < Shares::PASSES; pass++) offsets[pass] = locate(Shares::row(pass));
    }

    // A piece past the end is zeros.
    INLINE void begin(u8*, u32 k, bool is_whole) {
        const u32 number = k / PIECE_LEN + Shares::chunk();
        UNROLL for (int pass = 0; pass < Shares::PASSES; pass++) {
            if (!Shares::takes_part(pass)) continue;
            held[pass] =
                is_whole || number < len / PIECE_LEN ? decode_adjacent<F>(first + offsets[pass], number) : Piece{};
        }
    }

    INLINE void finish(u8* panel) const {
        UNROLL for (int pass = 0; pass < Shares::PASSES; pass++) {
            if (!Shares::takes_part(pass)) continue;
            u8* const to = panel + Shares::row(pass) * G::PITCH + Shares::chunk() * (G::STEP_BYTES / PIECES);
            if constexpr (same<Element, BytePiece>) store_bytes(held[pass], to);
            else store_floats(held[pass], to);
        }
    }

    static INLINE void store_bytes(const Piece& piece, u8* to) {
        Pack rest{};
        UNROLL for (int r = 0; r < 2; r++) {
            Pack codes = piece.runs[r].codes;
            // This subtracts the centre from each byte. Adding 0x80 first keeps a byte from borrowing from the next.
            UNROLL for (int i = 0; i < 4 * (F::CENTRE != 0); i++) {
                codes.words[i] = (codes.words[i] + (0x80 - F::CENTRE) * EACH_BYTE) ^ 0x80 * EACH_BYTE;
            }
            codes.store<16>(to + 16 * r);
            rest.set(r, piece.runs[F::SCALE_PER_RUN ? r : 0].scale);
            rest.set(2 + r, piece.runs[F::SCALE_PER_RUN ? r : 0].offset);
        }
        rest.store<16>(to + 32);
    }

    // Cutting the low half off an f32 takes away 0.28% of it on average. Weights that were made that much larger are so
    // rounded to within 0.7 of their last place, without bias and at no cost, and one that is exact stays so.
    static INLINE void store_floats(const Piece& piece, u8* to) {
        constexpr f32 ALLOWANCE = 1.0028f;
        UNROLL for (int part = 0; part < 4; part++) {
            const Run& scaling = piece.runs[F::SCALE_PER_RUN ? part / 2 : 0];
            // Only the formats without offsets have negative codes. Unsigned bytes convert faster.
            const u32 flip = F::HAS_OFFSETS ? 0 : 0x80 * EACH_BYTE;
            const f32 scale = scaling.scale * ALLOWANCE;
            const f32 offset = F::HAS_OFFSETS ? scaling.offset * ALLOWANCE : scale * 0x80;

            Pack pack;
            UNROLL for (int half = 0; half < 2; half++) {
                // The compiler has an instruction that converts any byte of a word, but not once it sees nibbles.
                const u32 codes = computed_here(piece.runs[part / 2].codes.words[part % 2 * 2 + half] ^ flip);
                const auto weight = [&](int i) { return to_bits(fmaf(scale, codes >> 8 * i & 0xff, -offset)); };
                pack.words[2 * half] = high_halves(weight(0), weight(1));
                pack.words[2 * half + 1] = high_halves(weight(2), weight(3));
            }
            pack.store<16>(to + 16 * part);
        }
    }
};
