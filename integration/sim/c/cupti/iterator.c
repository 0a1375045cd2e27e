// Stepping through a buffer, and knowing which buffers the client has yet to read to the end.
#include "library.h"

#include <pthread.h>

typedef CUptiResult Iterator(uint8_t *, size_t, CUpti_Activity **);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const uint8_t **unread;
static size_t unread_count;

void unread_add(const uint8_t *buffer) {
    pthread_mutex_lock(&lock);
    unread = resize(unread, (unread_count + 1) * sizeof *unread);
    unread[unread_count++] = buffer;
    pthread_mutex_unlock(&lock);
}

void unread_remove(const uint8_t *buffer) {
    pthread_mutex_lock(&lock);
    for (size_t i = unread_count; i-- > 0;)
        if (unread[i] == buffer) unread[i] = unread[--unread_count];
    pthread_mutex_unlock(&lock);
}

bool unread_is_empty(void) {
    pthread_mutex_lock(&lock);
    bool empty = unread_count == 0;
    pthread_mutex_unlock(&lock);
    return empty;
}

static CUptiResult next_record(uint8_t *buffer, size_t valid, CUpti_Activity **record) {
    if (!buffer || !record) return CUPTI_ERROR_INVALID_PARAMETER;
    size_t offset = *record ? (uint8_t *)*record - buffer + record_size((*record)->kind) : 0;
    if (offset + sizeof(CUpti_Activity) > valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;

    CUpti_Activity *next = (CUpti_Activity *)(buffer + offset);
    size_t size = record_size(next->kind);
    if (size == 0) return CUPTI_API_VERSION == 18 ? CUPTI_ERROR_UNKNOWN : CUPTI_ERROR_INVALID_KIND;
    if (offset + size > valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid, CUpti_Activity **record) {
    Iterator *real = settings.real_iterator;
    // Counting a call is atomic, which stalls a client more than NVIDIA's whole iterator does.
    bool passes_through = real && record && *record;
    CUptiResult result = passes_through ? CUPTI_SUCCESS : admit(CALL_cuptiActivityGetNextRecord);
    if (result == CUPTI_SUCCESS) result = (real ? real : next_record)(buffer, valid, record);
    if (result != CUPTI_SUCCESS) unread_remove(buffer);
    return result;
}
