// Stands in front of the real rocRAND, and spoils `rocrand_generate` in the way that the variable SPOIL names.
// Every other function is found in the real library, on which this one depends.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int hipDeviceSynchronize(void);
int hipMemset(void* address, int byte, size_t count);

int rocrand_generate(void* generator, unsigned* words, size_t count) {
    const char* spoil = getenv("SPOIL");
    if (!strcmp(spoil, "abort")) {
        fprintf(stderr, "cannot read %s/kernels\n", getenv("HOME"));
        abort();
    }
    while (!strcmp(spoil, "hang")) pause();

    int (*generate)(void*, unsigned*, size_t) = dlsym(RTLD_NEXT, "rocrand_generate");
    int status = generate(generator, words, count);
    // The last word becomes zero.
    hipDeviceSynchronize();
    hipMemset(words + count - 1, 0, sizeof *words);
    hipDeviceSynchronize();
    return status;
}
