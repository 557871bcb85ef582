#include "rank/writer/rings.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "rank/writer/guest.h"
#include "rank/writer/wakeup.h"
#include "store/host.h"
#include "store/layout.h"

/* How long a thread waits for the helper before it takes storage to be stuck. */
#define RING_PATIENCE (5 * SECOND)

#define FIRST_RINGS 2 /* the shared one, and one for the first thread */

static struct pool {
    pthread_mutex_t mutex; /* guards the next four; the program changes only `demand` */
    struct ring *rings[RING_LIMIT];
    uint32_t count;
    uint32_t refusals;
    bool demand;

    _Atomic bool stuck;
    struct spool_head *head; /* the helper's own */
    int lock_holder; /* likewise: the spool, where its mappings would not keep its lock, or -1 */
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER, .lock_holder = -1};

/* Maps part of the spool, or with `fd` -1 plain memory. Returns NULL and sets errno on failure. */
static void *map_part(int fd, uint64_t offset, size_t size)
{
    /* Space that is allocated now cannot run out, and raise SIGBUS, when it is first written. */
    if (fd >= 0 && (errno = posix_fallocate(fd, (off_t)offset, (off_t)size)))
        return NULL;
    void *part =
        mmap(NULL, size, PROT_READ | PROT_WRITE, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED,
             fd, fd < 0 ? 0 : (off_t)offset);
    if (part == MAP_FAILED)
        return NULL;
    /* A child's copy would hold the lock, and keep a dead rank looking alive. */
    madvise(part, size, MADV_DONTFORK);
    return part;
}

static void free_ring(struct ring *ring)
{
    munmap(ring->memory, sizeof(*ring->memory));
    free(ring);
}

static int add_ring(int fd, struct checkpoint *checkpoint)
{
    uint32_t number = checkpoint->rings;
    struct ring *ring = aligned_alloc(_Alignof(struct ring), sizeof(*ring));
    if (!ring)
        return -ENOMEM;
    *ring = (struct ring){.memory = map_part(fd, spool_ring_offset(number), sizeof(*ring->memory))};
    if (!ring->memory) {
        int error = -errno;
        free(ring);
        return error;
    }
    /* Recovery must know of the ring before anything is put in it. */
    checkpoint->cursors[checkpoint->rings++] = (struct ring_cursor){.ring = number};
    spool_save_checkpoint(pool.head, checkpoint);
    pthread_mutex_lock(&pool.mutex);
    pool.rings[pool.count++] = ring;
    pthread_mutex_unlock(&pool.mutex);
    return 0;
}

static int fill_spool(int fd, const struct trace *trace, struct checkpoint *checkpoint)
{
    struct header header = trace->state.header;
    header.kind = FILE_SPOOL;
    int error = fd < 0 ? 0 : spool_claim(fd);
    if (error)
        return error;
    pool.head = map_part(fd, 0, SPOOL_RINGS);
    if (!pool.head)
        return -errno;
    pool.head->header.trace = header.trace;
    pool.head->host_id = trace->state.identity.host_id;
    memcpy(pool.head->run_path, trace->path, sizeof(trace->path));

    for (checkpoint->rings = 0; !error && checkpoint->rings < FIRST_RINGS;)
        error = add_ring(fd, checkpoint);
    return error || fd < 0 ? error : header_commit(fd, header);
}

/* Gives -1 for a spool in memory. */
static int open_spool(const struct trace *trace, int flags, int *fd)
{
    *fd = -1;
    if (trace->state.identity.spool_home == SPOOL_IN_MEMORY)
        return 0;
    if (flags & O_CREAT && trace->state.identity.spool_home == SPOOL_ON_HOST)
        /* The folder is open to all, so SOURCE's permissions would not protect it. */
        *fd = open(spool_path(&trace->state).text, flags | O_CLOEXEC, 0600);
    else
        *fd = openat(trace->run, spool_path(&trace->state).text, flags | O_CLOEXEC | O_NOFOLLOW,
                     0666);
    return *fd < 0 ? -errno : 0;
}

static int create_at(enum spool_home home, struct trace *trace, struct checkpoint *checkpoint)
{
    int fd;
    trace->state.identity.spool_home = home;
    int error = open_spool(trace, O_RDWR | O_CREAT | O_EXCL, &fd);
    if (error)
        return error;
    error = fill_spool(fd, trace, checkpoint);
    if (fd >= 0 && !host_mappings_keep_locks(fd))
        pool.lock_holder = fd;
    else
        file_close(&fd);
    if (error)
        rings_destroy(trace, false);
    return error;
}

int rings_create(struct trace *trace, const struct launch *launch, struct checkpoint *checkpoint)
{
    pool.stuck = false;
    /* Elsewhere, a store to a mapping can stall the program or raise SIGBUS. */
    if (host_filesystem(trace->run) == FILESYSTEM_IN_PLACE &&
        !create_at(SPOOL_IN_SOURCE, trace, checkpoint))
        return 0;
    memcpy(trace->state.identity.spool_folder, launch->spool_folder, sizeof(launch->spool_folder));
    return create_at(SPOOL_ON_HOST, trace, checkpoint)
               ? create_at(SPOOL_IN_MEMORY, trace, checkpoint)
               : 0;
}

void rings_destroy(const struct trace *trace, bool keep_spool)
{
    if (!keep_spool && trace->state.identity.spool_home != SPOOL_IN_MEMORY)
        unlinkat(trace->run, spool_path(&trace->state).text, 0);
    if (pool.head)
        munmap(pool.head, SPOOL_RINGS);
    pool.head = NULL;
    file_close(&pool.lock_holder);

    pthread_mutex_lock(&pool.mutex);
    while (pool.count) {
        struct ring *ring = pool.rings[--pool.count];
        ring->retired = true;
        if (!ring->taken)
            free_ring(ring);
    }
    pthread_mutex_unlock(&pool.mutex);
}

void rings_provide(const struct trace *trace, struct checkpoint *checkpoint)
{
    pthread_mutex_lock(&pool.mutex);
    bool demand = pool.demand;
    pthread_mutex_unlock(&pool.mutex);
    if (!demand)
        return;

    int fd = -1;
    bool added = checkpoint && checkpoint->rings < RING_LIMIT && !open_spool(trace, O_RDWR, &fd) &&
                 !add_ring(fd, checkpoint);
    file_close(&fd);
    pthread_mutex_lock(&pool.mutex);
    pool.demand = false;
    pool.refusals += !added;
    pthread_mutex_unlock(&pool.mutex);
}

void rings_commit(const struct checkpoint *checkpoint)
{
    spool_save_checkpoint(pool.head, checkpoint);
    /* Pairs with ring_limit: the records have been read before their room is used again. */
    for (uint32_t ring = 0; ring < checkpoint->rings; ring++)
        atomic_store_explicit(&pool.rings[ring]->tail, checkpoint->cursors[ring].position,
                              memory_order_release);
}

const struct ring_memory *rings_memory(uint32_t ring)
{
    return pool.rings[ring]->memory;
}

uint64_t rings_dropped(void)
{
    uint64_t dropped = 0;
    for (uint32_t ring = 0; ring < pool.count; ring++)
        dropped += atomic_load_explicit(&rings_memory(ring)->dropped, memory_order_relaxed);
    return dropped;
}

void rings_set_stuck(bool stuck)
{
    atomic_store_explicit(&pool.stuck, stuck, memory_order_relaxed);
}

static bool wait_for_helper(struct patience *patience)
{
    if (atomic_load_explicit(&pool.stuck, memory_order_relaxed))
        return false;
    wakeup_helper();
    if (patience_wait(patience))
        return true;
    rings_set_stuck(true);
    trace_warn(-ETIMEDOUT);
    return false;
}

/* The caller holds the mutex. */
static struct ring *take_free(uint32_t first, uint32_t end)
{
    for (uint32_t number = first; number < MIN(end, pool.count); number++) {
        if (!pool.rings[number]->taken) {
            pool.rings[number]->taken = true;
            return pool.rings[number];
        }
    }
    return NULL;
}

struct ring *ring_take(void)
{
    struct patience patience = patience_start(RING_PATIENCE);
    struct ring *ring = NULL;
    pthread_mutex_lock(&pool.mutex);
    uint32_t refusals = pool.refusals;
    for (bool hope = true; hope && !(ring = take_free(1, RING_LIMIT));) {
        if (pool.count == 0 || pool.count == RING_LIMIT || pool.refusals != refusals)
            break;
        pool.demand = true;
        pthread_mutex_unlock(&pool.mutex);
        hope = wait_for_helper(&patience);
        pthread_mutex_lock(&pool.mutex);
    }
    pthread_mutex_unlock(&pool.mutex);
    return ring;
}

struct ring *ring_take_shared(void)
{
    pthread_mutex_lock(&pool.mutex);
    struct ring *ring = take_free(0, 1);
    pthread_mutex_unlock(&pool.mutex);
    return ring;
}

void ring_give_back(struct ring *ring)
{
    pthread_mutex_lock(&pool.mutex);
    ring->taken = false;
    if (ring->retired)
        free_ring(ring);
    pthread_mutex_unlock(&pool.mutex);
}

uint64_t ring_limit(const struct ring *ring)
{
    /* Pairs with rings_commit. */
    return atomic_load_explicit(&ring->tail, memory_order_acquire) + RING_WORDS - RECORD_MOST_WORDS;
}

bool ring_wait_for_room(const struct ring *ring, uint64_t head)
{
    struct patience patience = patience_start(RING_PATIENCE);
    while (head >= ring_limit(ring))
        if (ring->retired || !wait_for_helper(&patience))
            return false;
    return true;
}

/* It frees nothing: not every allocator is safe this soon after a fork. */
void rings_forget_after_fork(void)
{
    pthread_mutex_init(&pool.mutex, NULL);
    pool.count = 0;
    pool.demand = false;
    pool.head = NULL;
    pool.lock_holder = -1;
}
