// Copies panels from global memory to LDS (shared memory). A panel is the part of a factor that a workgroup multiplies
// between two barriers: some rows, and a stretch of each.
//
// A copy has two halves, so that a workgroup can multiply one panel while the next is on its way. `begin` issues the
// loads, and after `finish` and a barrier every thread can read the panel. Nothing may read it in between, unless the
// GPU is one whose `Transfer` goes through registers.
#pragma once
#include "tile.h"

// A pack after each row of a panel puts neighbouring rows in different banks. `pitch` in cores.rs is the same.
template <int ROW_BYTES> constexpr int PITCH_OF = ROW_BYTES + 16;

// The workgroup's LDS, whose size the host gives at the launch.
INLINE u8* workgroup_memory() {
    extern __shared__ uint4 dynamic_memory[];
    return reinterpret_cast<u8*>(dynamic_memory);
}

// Where a chunk comes from. One that does not exist is zeros, and its address may be anything.
struct Origin {
    const u8* address;
    bool exists;
};

// How threads share a panel. Each takes the same chunk of one row in every pass:
//
//           chunk 0    chunk 1
//   row 0 | thread 0 | thread 1 |
//   row 1 | thread 2 | thread 3 |      and so on, until the threads run out and the next pass begins
template <int ROWS, int CHUNKS, int THREADS> struct PanelShares {
    static constexpr int PASS_ROWS = THREADS / CHUNKS;
    static constexpr int PASSES = (ROWS + PASS_ROWS - 1) / PASS_ROWS;

    static INLINE u32 chunk() { return threadIdx.x % CHUNKS; }
    static INLINE u32 row(int pass) { return threadIdx.x / CHUNKS + pass * PASS_ROWS; }
    static INLINE bool takes_part(int pass) {
        const bool is_spare = THREADS % CHUNKS != 0 && threadIdx.x >= PASS_ROWS * CHUNKS;
        return !is_spare && ((pass + 1) * PASS_ROWS <= ROWS || row(pass) < ROWS);
    }
};

// Copies a panel as it is, in chunks of one or more packs.
template <int ROWS, int ROW_BYTES, int THREADS, int CHUNK_BYTES = 16>
struct PanelCopy : PanelShares<ROWS, ROW_BYTES / CHUNK_BYTES, THREADS> {
    using Shares = PanelShares<ROWS, ROW_BYTES / CHUNK_BYTES, THREADS>;
    static constexpr int PITCH = PITCH_OF<ROW_BYTES>;
    static constexpr int BYTES = ROWS * PITCH;
    static constexpr int PACKS = CHUNK_BYTES / 16;

    Transfer transfers[Shares::PASSES][PACKS];

    static INLINE u8* place(u8* panel, int pass) {
        return panel + Shares::row(pass) * PITCH + Shares::chunk() * CHUNK_BYTES;
    }

    // `locate(pass)` gives the `Origin` of this thread's chunk.
    template <class Locate> INLINE void begin(u8* panel, Locate locate) {
        UNROLL for (int pass = 0; pass < Shares::PASSES; pass++) {
            if (!Shares::takes_part(pass)) continue;
            const Origin origin = locate(pass);
            UNROLL for (int i = 0; i < PACKS; i++) {
                transfers[pass][i].begin(place(panel, pass) + 16 * i, origin.address + 16 * i, origin.exists);
            }
        }
    }

    INLINE void finish(u8* panel) const {
        Transfer::wait();
        UNROLL for (int pass = 0; pass < Shares::PASSES; pass++) {
            if (!Shares::takes_part(pass)) continue;
            UNROLL for (int i = 0; i < PACKS; i++) transfers[pass][i].finish(place(panel, pass) + 16 * i);
        }
    }

    // Begins to copy a matrix whose rows are `stride` bytes apart, which is below 2^24. Past its `rows`, the last
    // repeats.
    INLINE void begin_matrix(u8* panel, const u8* first, u32 stride, u32 rows) {
        const u32 first_row = computed_here(Shares::row(0));
        begin(panel, [&](int pass) {
            const u32 row = smaller(first_row + pass * Shares::PASS_ROWS, rows - 1);
            return Origin{first + (row * stride + Shares::chunk() * CHUNK_BYTES), true};
        });
    }
};

// Copies ROWS rows of T into a panel that has them as its columns. A thread takes one pack from each of four rows.
template <class T, int ROWS, int ROW_BYTES, int THREADS> struct TransposingCopy {
    static constexpr int LEN = 16 / sizeof(T);
    static constexpr int PITCH = PITCH_OF<ROWS * sizeof(T)>;
    static constexpr int BYTES = ROW_BYTES / sizeof(T) * PITCH;
    // A "row" of these shares is a pack's place in the matrix's rows, and a "chunk" is four of those rows.
    using Shares = PanelShares<ROW_BYTES / 16, ROWS / 4, THREADS>;

    Pack held[Shares::PASSES][4];

    // As for `PanelCopy`.
    INLINE void begin_matrix(u8*, const u8* first, u32 stride, u32 rows) {
        const u32 first_row = computed_here(4 * Shares::chunk());
        UNROLL for (int pass = 0; pass < Shares::PASSES; pass++) {
            if (!Shares::takes_part(pass)) continue;
            UNROLL for (int i = 0; i < 4; i++) {
                held[pass][i] =
                    Pack::load<16>(first + (smaller(first_row + i, rows - 1) * stride + 16 * Shares::row(pass)));
            }
        }
    }

    INLINE void finish(u8* panel) const {
        UNROLL for (int pass = 0; pass < Shares::PASSES; pass++) {
            if (!Shares::takes_part(pass)) continue;
            UNROLL for (int element = 0; element < LEN; element++) {
                Pack four{};
                UNROLL for (int i = 0; i < 4; i++) four.set(i, held[pass][i].template get<T>(element));
                u8* const row = panel + (LEN * Shares::row(pass) + element) * PITCH;
                four.template store<4>(reinterpret_cast<T*>(row) + 4 * Shares::chunk());
            }
        }
    }
};
