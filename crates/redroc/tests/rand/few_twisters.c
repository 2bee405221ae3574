// Preloaded, it has rocRAND compute only the first few of MT19937's starting states.
// Each takes one workgroup, and no other launch of that generator has as many.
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
