// One workgroup's block of a matrix product: sums[row][column] = Σ left[row][k] · right[column][k].
//
// The workgroup's waves form a grid, and each has ROW_TILES × COLUMN_TILES tiles of the sums (tile.h) in registers. The
// workgroup goes along k in steps. In each it multiplies one panel of either factor (panel.h), and fetches the next.
//
// A factor is read by a source, which may compute it on the way. A source has two functions:
//
//   begin(panel, k, is_whole)   issues the loads for the panel that starts at element k. Unless it `is_whole`, the
//                               rows may end within it, and zeros then follow.
//   finish(panel)               completes that panel
#pragma once
#include "panel.h"

// M is a family of tile.h. A step has MULTIPLIES of its multiplications for each tile. There is room for BUFFERS panels
// of each factor, in the LDS_BYTES that the host provides.
template <class M, int ROW_WAVES, int COLUMN_WAVES, int ROW_TILES, int COLUMN_TILES, int MULTIPLIES, int BUFFERS,
          int LDS_BYTES>
struct Tiling {
    using Cores = M;
    using Sums = typename M::Sums[ROW_TILES][COLUMN_TILES];
    static constexpr int THREADS = ROW_WAVES * COLUMN_WAVES * M::LANES;
    // The least occupancy: workgroups for a multiprocessor on NVIDIA, and waves for a SIMD on AMD.
    static constexpr int OCCUPANCY = 2;
    static constexpr int ROWS = ROW_WAVES * ROW_TILES * TILE;
    static constexpr int COLUMNS = COLUMN_WAVES * COLUMN_TILES * TILE;
    static constexpr int STEP = MULTIPLIES * M::DEPTH;
    static constexpr int STEP_BYTES = MULTIPLIES * M::DEPTH_BYTES;
    static constexpr int PITCH = PITCH_OF<STEP_BYTES>;
    static constexpr int BUFFER_BYTES = (ROWS + COLUMNS) * PITCH;
    // At the end, each wave puts one row of its tiles at a time in a patch of LDS.
    static constexpr int PATCH_PITCH = PITCH_OF<COLUMN_TILES * TILE * sizeof(f32)>;
    static_assert(BUFFERS * BUFFER_BYTES <= LDS_BYTES && THREADS / M::LANES * TILE * PATCH_PITCH <= LDS_BYTES);

    static INLINE u32 wave() { return threadIdx.x / M::LANES; }
    static INLINE u32 wave_row() { return wave() / COLUMN_WAVES * ROW_TILES * TILE; }
    static INLINE u32 wave_column() { return wave() % COLUMN_WAVES * COLUMN_TILES * TILE; }

    static INLINE void multiply_panels(const u8* buffer, Sums& sums) {
        const u8* const left_rows = buffer + wave_row() * PITCH;
        const u8* const right_rows = buffer + (ROWS + wave_column()) * PITCH;
        UNROLL for (int byte = 0; byte < STEP_BYTES; byte += M::DEPTH_BYTES) {
            typename M::Right right[COLUMN_TILES];
            UNROLL for (int c = 0; c < COLUMN_TILES; c++)
                right[c] = M::load_right(right_rows + c * TILE * PITCH + byte, PITCH);
            UNROLL for (int r = 0; r < ROW_TILES; r++) {
                const typename M::Left left = M::load_left(left_rows + r * TILE * PITCH + byte, PITCH);
                UNROLL for (int c = 0; c < COLUMN_TILES; c++) M::multiply(sums[r][c], left, right[c]);
            }
            // A lane of RDNA has too few registers for the factors of two multiplications.
            if constexpr (M::LANES == 32 && M::DEPTH == TILE) settle_all(sums);
        }
    }

    // Adds the products for k from `first` up to `end`, which is above it. No thread may still be using LDS.
    //
    // The last step comes first. It alone may be partial, and so the loop needs no test for that.
    template <class Left, class Right>
    static INLINE void multiply(Left& left, Right& right, u32 first, u32 end, Sums& sums) {
        const u32 last = first + (end - first - 1) / STEP * STEP;
        u8* buffer = workgroup_memory();
        left.begin(buffer, last, false);
        right.begin(buffer + ROWS * PITCH, last, false);
        NO_UNROLL for (u32 next = first;; next += STEP) {
            right.finish(buffer + ROWS * PITCH);
            left.finish(buffer);
            __syncthreads();
            const u8* const current = buffer;
            if (BUFFERS == 2) buffer += buffer == workgroup_memory() ? BUFFER_BYTES : -BUFFER_BYTES;
            if (next != last) {
                left.begin(buffer, next, true);
                right.begin(buffer + ROWS * PITCH, next, true);
            }
            multiply_panels(current, sums);
            if (next == last) break;
            if (BUFFERS == 1) __syncthreads();
        }
    }

    // Calls `store(row, column, compute(row, column, values))` with each V adjacent sums of the block's first `rows`
    // and `columns`, the second of which is a multiple of V. Neighbouring lanes get neighbouring columns, so that their
    // accesses are coalesced. Several results are computed before any is stored, so that their loads overlap.
    template <int V, class Compute, class Store>
    static INLINE void for_each_sum(const Sums& sums, u32 rows, u32 columns, Compute compute, Store store) {
        constexpr int WAVE_COLUMNS = COLUMN_TILES * TILE;
        constexpr int LANES_ACROSS = WAVE_COLUMNS / V < M::LANES ? WAVE_COLUMNS / V : M::LANES;
        constexpr int ROW_STEP = M::LANES / LANES_ACROSS;
        constexpr int TOGETHER = ROW_STEP >= TILE ? 1 : ROW_STEP * 4 > TILE ? 2 : 4;
        constexpr int LEN = V < 4 ? V : 4;
        const u32 lane = computed_here(threadIdx.x % M::LANES);
        u8* const patch = workgroup_memory() + wave() * TILE * PATCH_PITCH;
        const auto place = [&](u32 row, u32 column) {
            return reinterpret_cast<f32*>(patch + row * PATCH_PITCH) + column;
        };

        // `row` and `column` are in the patch, whose first `patch_rows` rows are wanted.
        const auto finish_rows = [&](u32 first_row, u32 patch_rows, u32 row, u32 column) {
            const auto result_of = [&](int i) {
                const u32 own_row = smaller(row + i * ROW_STEP, patch_rows - 1);
                f32 values[V];
                UNROLL for (int v = 0; v < V; v++) {
                    values[v] = Pack::load<LEN>(place(own_row, column + v / LEN * LEN)).template get<f32>(v % LEN);
                }
                return compute(first_row + own_row, wave_column() + column, values);
            };
            decltype(result_of(0)) results[TOGETHER];
            UNROLL for (int i = 0; i < TOGETHER; i++) results[i] = result_of(i);
            UNROLL for (int i = 0; i < TOGETHER; i++) {
                if (row + i * ROW_STEP < patch_rows)
                    store(first_row + row + i * ROW_STEP, wave_column() + column, results[i]);
            }
        };

        NO_UNROLL for (int tile_row = 0; tile_row < ROW_TILES; tile_row++) {
            __syncthreads();
            UNROLL for (int r = 0; r < ROW_TILES; r++) {
                if (r != tile_row) continue;
                UNROLL for (int c = 0; c < COLUMN_TILES; c++) {
                    UNROLL for (int i = 0; i < M::COLUMNS * M::ROWS; i++) {
                        *place(M::row(i % M::ROWS), c * TILE + M::column(i / M::ROWS)) = sums[r][c][i];
                    }
                }
            }
            __syncthreads();

            const u32 first_row = wave_row() + tile_row * TILE;
            const u32 patch_rows = first_row < rows ? smaller<u32>(rows - first_row, TILE) : 0;
            NO_UNROLL for (u32 column = lane % LANES_ACROSS * V; column < WAVE_COLUMNS; column += LANES_ACROSS * V) {
                if (wave_column() + column >= columns) break;
                NO_UNROLL for (u32 row = lane / LANES_ACROSS; row < patch_rows; row += TOGETHER * ROW_STEP) {
                    finish_rows(first_row, patch_rows, row, column);
                }
            }
        }
        __syncthreads();
    }
};

// An offset that a loop adds to a pointer which all lanes share. AMD's loads can do that addition themselves, but not
// once the compiler has widened the offset to 64 bits before the loop.
template <class Offset> INLINE Offset kept_narrow(Offset& offset) {
#ifdef __AMDGCN__
    if constexpr (same<Offset, u32>) offset = computed_here(offset);
#endif
    return offset;
}

// The source for ROWS rows that are stored as they are multiplied, in the tiling G. Offset is an unsigned type that
// holds the distance of any row from `first`, in bytes.
template <class G, int ROWS, class Offset> struct StoredRows {
    using M = typename G::Cores;
    // A chunk is a pack, unless a multiplication takes an odd number of them.
    static constexpr int CHUNK_BYTES = M::DEPTH_BYTES % 32 == 0 ? 16 : M::DEPTH_BYTES;
    static constexpr int CHUNK_LEN = M::DEPTH * CHUNK_BYTES / M::DEPTH_BYTES;
    using Copy = PanelCopy<ROWS, G::STEP_BYTES, G::THREADS, CHUNK_BYTES>;

    const u8* first;
    // The elements in a row, with any zeros that fill its last chunk.
    u32 len;
    Offset offsets[Copy::PASSES];
    Copy copy;

    // `locate(row)` gives a row's offset. For a row past the last, it gives that of any other.
    template <class Locate> INLINE StoredRows(const u8* first, u32 len, Locate locate) : first(first), len(len) {
        UNROLL for (int pass = 0; pass < Copy::PASSES; pass++) {
            offsets[pass] = Offset(locate(Copy::row(pass))) + Copy::chunk() * CHUNK_BYTES;
        }
    }

    INLINE void begin(u8* panel, u32 k, bool is_whole) {
        const u8* const start = first + u64(k / CHUNK_LEN) * CHUNK_BYTES;
        const bool exists = is_whole || k + Copy::chunk() * CHUNK_LEN < len;
        copy.begin(panel, [&](int pass) { return Origin{start + kept_narrow(offsets[pass]), exists}; });
    }

    INLINE void finish(u8* panel) const { copy.finish(panel); }
};
