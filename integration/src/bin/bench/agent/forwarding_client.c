// A floor for any client whose batches stand alone. It steps through the records, and writes to a
// socket each one's times, and each kernel's name and launch once in a batch's 100 ms. It tells
// kernels apart by name alone, encodes nothing and has no protocol. At exit it prints its CPU time.
#include <cupti.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 20, WRITE_BYTES = 256 << 10, NAME_BYTES = 64 << 10, SEEN = 1 << 10 };
enum { BATCH_NS = 100 * 1000 * 1000 };

static int sockets[2];
static char outgoing[WRITE_BYTES + 2 * NAME_BYTES];
static size_t used;
static const char *seen[SEEN];
static long long batch;
static atomic_llong cpu_ns;

static long long now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void append(const void *bytes, size_t size) {
    memcpy(outgoing + used, bytes, size);
    used += size;
}

static void send_outgoing(void) {
    if (write(sockets[0], outgoing, used) != (ssize_t)used) abort();
    used = 0;
}

// Copies and memsets have their times in the same place as kernels.
static void forward(const CUpti_ActivityKernel10 *record) {
    append((uint32_t[]){record->start, record->end}, 2 * sizeof(uint32_t));
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        const char **slot = &seen[(uintptr_t)record->name * 0x9e3779b97f4a7c15u >> 54];
        if (*slot != record->name) {
            append(record->name, strnlen(record->name, NAME_BYTES));
            append(&record->streamId, 7 * sizeof(uint32_t)); // With the grid and the block.
        }
        *slot = record->name;
    }
    if (used >= WRITE_BYTES) send_outgoing();
}

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t valid) {
    (void)context, (void)stream, (void)size;
    long long began = now_ns(CLOCK_THREAD_CPUTIME_ID), now = now_ns(CLOCK_MONOTONIC) / BATCH_NS;
    CUpti_Activity *record = NULL;
    while (cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS)
        forward((const void *)record);
    if (now != batch) {
        send_outgoing();
        memset(seen, 0, sizeof seen);
        batch = now;
    }
    cpu_ns += now_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    free(buffer);
}

static void *receive(void *unused) {
    static char incoming[WRITE_BYTES];
    while (read(sockets[1], incoming, sizeof incoming) > 0) {
    }
    return unused;
}

static void at_exit(void) {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    printf("{\"client_cpu_ns\": %lld}\n", (long long)cpu_ns);
}

int InitializeInjection(void) {
    pthread_t receiver;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0) return 0;
    if (pthread_create(&receiver, NULL, receive, NULL) != 0) return 0;
    cuptiActivityRegisterCallbacks(on_request, on_complete);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
    atexit(at_exit);
    return 1;
}
