/* A HIP program that knows nothing of redroc. It opens ROCm's libraries by their sonames, compiles
 * a kernel, and checks its results. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define N 1000

/* Ends the program if a library or a symbol was not found. */
static void *need(void *found) {
    if (!found) fprintf(stderr, "%s\n", dlerror()), exit(2);
    return found;
}

/* Calls a function by name, so that no header is needed, and ends the program if it fails. */
#define CALL(library, name, parameters, ...)                                 \
    do {                                                                     \
        int status = ((int(*) parameters)need(dlsym(library, #name)))(__VA_ARGS__); \
        if (status) fprintf(stderr, #name " gave %d\n", status), exit(3);    \
    } while (0)

int main(void) {
    void *hip = need(dlopen("libamdhip64.so.7", RTLD_NOW)), *rtc = need(dlopen("libhiprtc.so.7", RTLD_NOW));
    const char *source = "extern \"C\" __global__ void cube(long* x) { long i = blockIdx.x * 100 + threadIdx.x; x[i] *= i * i; }";
    void *program, *module, *function, *device;
    size_t size;
    CALL(rtc, hiprtcCreateProgram, (void **, const char *, const char *, int, void *, void *), &program, source, "cube.hip", 0, 0, 0);
    CALL(rtc, hiprtcCompileProgram, (void *, int, void *), program, 0, 0);
    CALL(rtc, hiprtcGetCodeSize, (void *, size_t *), program, &size);
    char *code = malloc(size);
    CALL(rtc, hiprtcGetCode, (void *, char *), program, code);
    CALL(hip, hipModuleLoadData, (void **, void *), &module, code);
    CALL(hip, hipModuleGetFunction, (void **, void *, const char *), &function, module, "cube");

    long values[N];
    for (int i = 0; i < N; i++) values[i] = i;
    void *arguments[] = {&device};
    CALL(hip, hipMalloc, (void **, size_t), &device, sizeof values);
    /* hipMemcpy's last argument is the direction: 1 to the device, and 2 to the host. */
    CALL(hip, hipMemcpy, (void *, void *, size_t, int), device, values, sizeof values, 1);
    /* After the function come the grid (N / 100 blocks), the block (100 threads, as the kernel assumes), the bytes
     * of shared memory, and the stream. */
    CALL(hip, hipModuleLaunchKernel, (void *, int, int, int, int, int, int, int, void *, void **, void **), function, N / 100, 1, 1, 100, 1, 1, 0, 0, arguments, 0);
    CALL(hip, hipMemcpy, (void *, void *, size_t, int), values, device, sizeof values, 2);
    for (long i = 0; i < N; i++)
        if (values[i] != i * i * i) return fprintf(stderr, "element %ld is %ld\n", i, values[i]), 1;
    puts("the cubes are right");
    return 0;
}
