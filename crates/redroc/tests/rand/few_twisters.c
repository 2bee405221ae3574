// A library that twister.rs preloads, so that rocRAND computes only the first two of MT19937's 8192 starting states.
// It shrinks the grid of that launch. Each state takes one workgroup, and no other launch of the generator has as many.
#include <dlfcn.h>
#include <stddef.h>

typedef struct {
    unsigned x, y, z;
} dim3;
typedef int Launch(const void*, dim3, dim3, void**, size_t, void*);

int hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, void* stream) {
    // Looking in rocRAND searches the HIP that it uses, and not this library.
    Launch* launch = (Launch*)dlsym(dlopen("librocrand.so.1", RTLD_LAZY | RTLD_NOLOAD), "hipLaunchKernel");
    if (grid.x == 8192) grid.x = 2;
    return launch(kernel, grid, block, arguments, shared, stream);
}
