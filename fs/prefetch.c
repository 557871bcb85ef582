#include "prefetch.h"

#include <stdlib.h>

#include "base/task.h"

#define LEAST_IN_ORDER (4 << 20)
#define WAIT_INTERVAL (100 * MILLISECOND)
#define STEP (256 << 10)
#define RING_SIZE (10 * STEP) /* two of the kernel's largest reads, and room to go on */

struct prefetch_ring {
    struct stream_reader *reader;
    pthread_t thread;
    struct task task; /* that thread's */
    uint64_t origin;  /* the offset in the file of the first byte that `data` ever held */

    pthread_mutex_t mutex; /* guards the rest, but for the bytes outside `tail` to `head` */
    pthread_cond_t changed;
    uint64_t tail, head; /* offsets in the file */
    uint64_t awaited;    /* the head that the reader last waited for */
    atomic_bool ended;
    char data[RING_SIZE];
};

static size_t ring_index(const struct prefetch_ring *ring, uint64_t offset)
{
    return (offset - ring->origin) % RING_SIZE;
}

static bool ring_has_room(const struct prefetch_ring *ring)
{
    return ring->head + STEP - ring->tail <= RING_SIZE;
}

static bool ring_is_unwanted(struct task *task)
{
    return CONTAINER_OF(task, struct prefetch_ring, task)->ended;
}

/* An error just ends it: the reader meets that for itself. */
static void *ring_fill(void *context)
{
    struct prefetch_ring *ring = context;
    task_begin(&ring->task);
    pthread_mutex_lock(&ring->mutex);
    while (!ring->ended) {
        if (!ring_has_room(ring)) {
            pthread_cond_wait(&ring->changed, &ring->mutex);
            continue;
        }
        uint64_t head = ring->head;
        pthread_mutex_unlock(&ring->mutex);
        char *room = ring->data + ring_index(ring, head);
        ssize_t count = stream_reader_read(ring->reader, room, STEP, head);
        pthread_mutex_lock(&ring->mutex);
        ring->head += (uint64_t)MAX(count, 0);
        ring->ended = ring->ended || count < STEP;
        if (ring->ended || ring->head >= ring->awaited)
            pthread_cond_signal(&ring->changed);
    }
    pthread_mutex_unlock(&ring->mutex);
    return NULL;
}

static struct prefetch_ring *ring_create(struct stream_reader *reader, uint64_t offset)
{
    struct prefetch_ring *ring = calloc(1, sizeof(*ring));
    if (!ring)
        return NULL;
    ring->reader = reader;
    ring->task = (struct task){ring_is_unwanted, .bulk = true};
    ring->origin = ring->tail = ring->head = offset;
    pthread_mutex_init(&ring->mutex, NULL);
    pthread_cond_init(&ring->changed, NULL);
    if (!pthread_create(&ring->thread, NULL, ring_fill, ring))
        return ring;
    free(ring);
    return NULL;
}

static void ring_destroy(struct prefetch_ring *ring)
{
    pthread_mutex_lock(&ring->mutex);
    ring->ended = true;
    pthread_cond_signal(&ring->changed);
    pthread_mutex_unlock(&ring->mutex);
    pthread_join(ring->thread, NULL);
    free(ring);
}

/* Returns false if the ring ends before `end`, or the reader gives up. */
static bool ring_await(struct prefetch_ring *ring, uint64_t end)
{
    pthread_mutex_lock(&ring->mutex);
    ring->awaited = end;
    while (ring->head < end && !ring->ended && !task_check()) {
        struct timespec deadline = time_to_timespec(time_now(CLOCK_REALTIME) + WAIT_INTERVAL);
        pthread_cond_timedwait(&ring->changed, &ring->mutex, &deadline);
    }
    bool reached = ring->head >= end;
    pthread_mutex_unlock(&ring->mutex);
    return reached;
}

static void start_over(struct prefetch *prefetch)
{
    if (prefetch->ring)
        ring_destroy(prefetch->ring);
    prefetch->ring = NULL;
    prefetch->in_order = 0;
}

bool prefetch_borrow(struct prefetch *prefetch, struct stream_reader *reader, size_t size,
                     uint64_t offset, struct iovec parts[2])
{
    pthread_mutex_lock(&prefetch->mutex);
    if (offset != prefetch->next || size > RING_SIZE - STEP)
        start_over(prefetch);
    else if (!prefetch->ring && prefetch->in_order >= LEAST_IN_ORDER)
        prefetch->ring = ring_create(reader, offset);
    prefetch->next = offset + size;
    prefetch->in_order += size;

    struct prefetch_ring *ring = prefetch->ring;
    if (ring && ring_await(ring, offset + size)) {
        size_t start = ring_index(ring, offset), first = MIN(size, RING_SIZE - start);
        parts[0] = (struct iovec){ring->data + start, first};
        parts[1] = (struct iovec){ring->data, size - first};
        return true;
    }
    if (ring)
        start_over(prefetch);
    pthread_mutex_unlock(&prefetch->mutex);
    return false;
}

void prefetch_return(struct prefetch *prefetch)
{
    struct prefetch_ring *ring = prefetch->ring;
    pthread_mutex_lock(&ring->mutex);
    ring->tail = prefetch->next;
    if (ring_has_room(ring))
        pthread_cond_signal(&ring->changed);
    pthread_mutex_unlock(&ring->mutex);
    pthread_mutex_unlock(&prefetch->mutex);
}

void prefetch_free(struct prefetch *prefetch)
{
    /* A file can be closed as soon as its last read is answered, before the bytes are returned. */
    pthread_mutex_lock(&prefetch->mutex);
    start_over(prefetch);
    pthread_mutex_unlock(&prefetch->mutex);
}
