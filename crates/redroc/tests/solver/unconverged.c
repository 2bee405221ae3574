// Makes rocSOLVER report that an iteration did not converge, for the test `unconverged_members_are_named`.
//
// No finite matrix is known for which both rocSOLVER's driver and redroc's fallback fail. So the test preloads this
// library, whose `dlsym` hands redroc a wrapper for each of four routines. A wrapper calls the real routine, and then
// overwrites its `info` on the GPU: that of member 1 for a batched driver, and the only one for a fallback's routine.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

typedef void* Dlsym(void* library, const char* name);
typedef int GetStream(void* handle, void** stream);
typedef int MemsetD32Async(void* address, int value, size_t count, void* stream);

// On x86-64, each integer or pointer argument takes one word, so the wrappers can pass them on without their types.
// `NINE_WORDS(a)` declares the parameters a1 to a9, and `PASS_NINE(a)` lists them. Only the position of `info` matters.
typedef long Word;
#define NINE_WORDS(x) Word x##1, Word x##2, Word x##3, Word x##4, Word x##5, Word x##6, Word x##7, Word x##8, Word x##9
#define PASS_NINE(x) x##1, x##2, x##3, x##4, x##5, x##6, x##7, x##8, x##9

// Any positive `info` means that the iteration did not converge.
enum { NOT_CONVERGED = 2 };

// The loaded rocSOLVER, through which the functions of rocBLAS and HIP are found too.
static void* rocsolver;

// The batched drivers for eigenvalues (`syev`) and singular values (`gesvd`), and the iterations with which redroc
// retries one member of each (`sterf` and `bdsqr`).
typedef int Syev(void* handle, NINE_WORDS(a), Word b, int* info, Word batch);
typedef int Gesvd(void* handle, NINE_WORDS(a), NINE_WORDS(b), int* info, Word batch);
typedef int Sterf(void* handle, Word n, Word d, Word e, int* info);
typedef int Bdsqr(void* handle, NINE_WORDS(a), Word b1, Word b2, Word b3, Word b4, int* info);

static Syev* real_syev;
static Gesvd* real_gesvd;
static Sterf* real_sterf;
static Bdsqr* real_bdsqr;

// The C library's `dlsym`, which this file's own hides.
static void* real_dlsym(void* library, const char* name) {
    Dlsym* next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return next(library, name);
}

// Overwrites one `info` on the handle's stream, and so after the routine's own work.
static void report_failure(void* handle, int* info) {
    GetStream* get_stream = real_dlsym(rocsolver, "rocblas_get_stream");
    MemsetD32Async* memset_async = real_dlsym(rocsolver, "hipMemsetD32Async");
    void* stream;
    get_stream(handle, &stream);
    memset_async(info, NOT_CONVERGED, 1, stream);
}

static int failing_syev(void* handle, NINE_WORDS(a), Word b, int* info, Word batch) {
    int status = real_syev(handle, PASS_NINE(a), b, info, batch);
    report_failure(handle, &info[1]);
    return status;
}

static int failing_gesvd(void* handle, NINE_WORDS(a), NINE_WORDS(b), int* info, Word batch) {
    int status = real_gesvd(handle, PASS_NINE(a), PASS_NINE(b), info, batch);
    report_failure(handle, &info[1]);
    return status;
}

static int failing_sterf(void* handle, Word n, Word d, Word e, int* info) {
    int status = real_sterf(handle, n, d, e, info);
    report_failure(handle, info);
    return status;
}

static int failing_bdsqr(void* handle, NINE_WORDS(a), Word b1, Word b2, Word b3, Word b4, int* info) {
    int status = real_bdsqr(handle, PASS_NINE(a), b1, b2, b3, b4, info);
    report_failure(handle, info);
    return status;
}

void* dlsym(void* library, const char* name) {
    if (strcmp(name, "rocsolver_ssyev_strided_batched") == 0) {
        rocsolver = library;
        real_syev = real_dlsym(library, name);
        return failing_syev;
    }
    if (strcmp(name, "rocsolver_sgesvd_strided_batched") == 0) {
        rocsolver = library;
        real_gesvd = real_dlsym(library, name);
        return failing_gesvd;
    }
    if (strcmp(name, "rocsolver_ssterf") == 0) {
        real_sterf = real_dlsym(library, name);
        return failing_sterf;
    }
    if (strcmp(name, "rocsolver_sbdsqr") == 0) {
        real_bdsqr = real_dlsym(library, name);
        return failing_bdsqr;
    }
    return real_dlsym(library, name);
}
