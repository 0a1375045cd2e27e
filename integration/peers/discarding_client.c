// The least that tracing can cost: a CUPTI client that throws its buffers away unread.
// At exit it prints how many bytes of records that was.
//
// It uses the program's CUPTI or GPUAGENT_CUPTI, and traces graphs whole if GPUAGENT_GRAPHS says
// so. It needs no headers, as a GPU machine may have the library without them.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20, FLUSH_FORCED = 1 };
enum { MEMCPY = 1, MEMSET = 2, CONCURRENT_KERNEL = 10, MEMCPY2 = 22, GRAPH_TRACE = 51 };

static int (*flush_all)(uint32_t);
static _Atomic(uint8_t *) spare;
static atomic_llong discarded_bytes;

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
    uint8_t *used_before = atomic_exchange(&spare, NULL);
    *buffer = used_before ? used_before : malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void on_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t valid) {
    (void)context, (void)stream, (void)size;
    discarded_bytes += valid;
    free(atomic_exchange(&spare, buffer));
}

static void at_exit(void) {
    flush_all(FLUSH_FORCED);
    printf("{\"discarded_bytes\": %lld}\n", (long long)discarded_bytes);
}

static void *find_cupti(void) {
    const char *path = getenv("GPUAGENT_CUPTI");
    if (path) return dlopen(path, RTLD_LAZY);
    void *mapped = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    return mapped ? mapped : dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
}

int InitializeInjection(void) {
    void *cupti = find_cupti();
    if (!cupti) return 1;
    int (*register_callbacks)(void *, void *) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
    int (*enable)(uint32_t) = dlsym(cupti, "cuptiActivityEnable");
    flush_all = dlsym(cupti, "cuptiActivityFlushAll");

    const char *graphs = getenv("GPUAGENT_GRAPHS");
    int failed = register_callbacks(on_request, on_complete) || enable(MEMCPY) || enable(MEMCPY2) ||
                 enable(MEMSET) || enable(CONCURRENT_KERNEL) ||
                 (graphs && strcmp(graphs, "whole") == 0 && enable(GRAPH_TRACE));
    if (!failed) atexit(at_exit);
    return 1;
}
