// The kernel for products of many rows and quantized weights of the format F.
#include "blocks.h"
#include "tiled.h"

// The parameters after F are those of `multiply_blocks`.
template <class F, class G, class Offset, class Out, int V, bool IS_MIXTURE>
__global__ void __launch_bounds__(G::THREADS, G::OCCUPANCY)
    quantized_product(const Plan plan, const u8* x, const u8* w, Out* out, const Group* groups, const Slot* slots) {
    multiply_blocks<G, Offset, DecodedRows<F, G, Offset>, Out, V, IS_MIXTURE>(plan, x, w, out, groups, slots);
}
