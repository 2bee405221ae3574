// Preloaded, it has rocSOLVER report that member 1 of a batch did not converge, and the same of each
// second attempt. No finite matrix is known that makes both fail.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

typedef void* Lookup(void*, const char*);
typedef long Word;  // On x86-64, each integer or pointer argument takes one.

static void *solver, *eigen, *svd, *tridiagonal, *bidiagonal;

static void* look_up(void* library, const char* name) {
    return ((Lookup*)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"))(library, name);
}

static int spoil(int status, void* handle, int* info) {
    void* stream;
    ((int (*)(void*, void**))look_up(solver, "rocblas_get_stream"))(handle, &stream);
    ((int (*)(void*, int, size_t, void*))look_up(solver, "hipMemsetD32Async"))(info, 2, 1, stream);
    return status;
}

#define NINE(x) Word x##1, Word x##2, Word x##3, Word x##4, Word x##5, Word x##6, Word x##7, Word x##8, Word x##9
#define PASS(x) x##1, x##2, x##3, x##4, x##5, x##6, x##7, x##8, x##9

static int spoilt_eigen(void* handle, NINE(a), Word b, int* info, Word count) {
    return spoil(((__typeof__(spoilt_eigen)*)eigen)(handle, PASS(a), b, info, count), handle, info + 1);
}

static int spoilt_svd(void* handle, NINE(a), NINE(b), int* info, Word count) {
    return spoil(((__typeof__(spoilt_svd)*)svd)(handle, PASS(a), PASS(b), info, count), handle, info + 1);
}

static int spoilt_tridiagonal(void* handle, Word n, Word d, Word e, int* info) {
    return spoil(((__typeof__(spoilt_tridiagonal)*)tridiagonal)(handle, n, d, e, info), handle, info);
}

static int spoilt_bidiagonal(void* handle, NINE(a), Word b1, Word b2, Word b3, Word b4, int* info) {
    return spoil(((__typeof__(spoilt_bidiagonal)*)bidiagonal)(handle, PASS(a), b1, b2, b3, b4, info), handle, info);
}

void* dlsym(void* library, const char* name) {
    if (!strcmp(name, "rocsolver_ssyev_strided_batched")) return eigen = look_up(solver = library, name), spoilt_eigen;
    if (!strcmp(name, "rocsolver_sgesvd_strided_batched")) return svd = look_up(solver = library, name), spoilt_svd;
    if (!strcmp(name, "rocsolver_ssterf")) return tridiagonal = look_up(library, name), spoilt_tridiagonal;
    if (!strcmp(name, "rocsolver_sbdsqr")) return bidiagonal = look_up(library, name), spoilt_bidiagonal;
    return look_up(library, name);
}
