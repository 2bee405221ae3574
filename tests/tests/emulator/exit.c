/* A HIP program that knows nothing of redroc. Its first argument is a code object, and each further one is a
 * step to take. It ignores HIP's errors unless a step says otherwise. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void *hip, *module, *memory;

/* Calls a HIP function by name, so that no header is needed. */
#define HIP(name, ...) ((int (*)())dlsym(hip, #name))(__VA_ARGS__)

static void launch(const char *name, void *stream) {
    void *function, *arguments[] = {&memory};
    if (HIP(hipModuleGetFunction, &function, module, name) == 0)
        HIP(hipModuleLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

static void expect_error(int status) {
    if (status == 0) puts("HIP reported no error"), exit(2);
}

static void pause_stream(void *unused) { usleep(500000); }

static void wait_for_gpu(void) { HIP(hipDeviceSynchronize); }

static void *keep_launching(void *unused) {
    void *stream;
    HIP(hipStreamCreate, &stream);
    for (;;) launch("harmless", stream), usleep(100);
}

/* Takes one step. Any other word is the name of a kernel to launch. Of HIP's numbers, 2 is hipMemcpyDeviceToHost and
 * 600 is hipErrorNotReady. */
static void take(const char *step) {
    int value;
    pthread_t thread;
    if (!strcmp(step, "free")) HIP(hipFree, memory);
    else if (!strcmp(step, "sleep")) sleep(2);
    else if (!strcmp(step, "pause_stream")) HIP(hipLaunchHostFunc, NULL, pause_stream, NULL);
    else if (!strcmp(step, "wait_at_exit")) atexit(wait_for_gpu);
    else if (!strcmp(step, "busy_thread")) pthread_create(&thread, NULL, keep_launching, NULL), usleep(100000);
    else if (!strcmp(step, "exit_3")) exit(3);
    else if (!strcmp(step, "check_synchronize")) expect_error(HIP(hipDeviceSynchronize));
    else if (!strcmp(step, "check_copy")) expect_error(HIP(hipMemcpy, &value, memory, sizeof value, 2));
    else if (!strcmp(step, "check_last_error")) expect_error(HIP(hipGetLastError));
    else if (!strcmp(step, "check_query")) {
        while ((value = HIP(hipStreamQuery, NULL)) == 600) usleep(1000);
        expect_error(value);
    } else if (!strcmp(step, "fork")) {
        if (fork() == 0) exit(0);
        wait(&value);
        printf("the child's status is %d\n", value);
    } else launch(step, NULL);
}

int main(int count, char **arguments) {
    /* With core dumps on, HIP aborts at a fault. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    hip = dlopen("libamdhip64.so.7", RTLD_NOW);
    if (!hip || HIP(hipModuleLoad, &module, arguments[1]) || HIP(hipMalloc, &memory, (size_t)64)) return 1;
    for (int index = 2; index < count; index++) take(arguments[index]);
    puts("main returns");
    return 0;
}
