#include "rank/log/rings.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "host/host.h"
#include "host/spools.h"
#include "rank/guest/wakeup.h"

/* How long a thread waits for the helper before it takes storage to be stuck. */
#define RING_PATIENCE (5 * SECOND)

#define FIRST_RINGS 2 /* the shared one, and one for the first thread */

/*
 * A store to a mapped file raises SIGBUS once the file has been cut short, and can stall on a
 * network filesystem. So the spool is never in SOURCE, which scripts clean and hosts share. It is
 * in a folder of the host's own, with all of its space allocated, and may be opened only to read.
 */
struct spool_file {
    struct spool_head *head; /* mapped; NULL while there is no spool */
    int lock_holder;         /* the file, where its mappings would not keep its lock; or -1 */
};

/* The job may need the folder itself: MPI keeps segments in /dev/shm, and containers' is small. */
#define ROOM_LEFT (32 << 20)

static int allocate(int fd, uint64_t offset, size_t size)
{
    struct statvfs folder;
    if (!fstatvfs(fd, &folder) && folder.f_blocks &&
        (uint64_t)folder.f_bavail * folder.f_frsize < size + ROOM_LEFT)
        return -ENOSPC;
    return -posix_fallocate(fd, (off_t)offset, (off_t)size);
}

/* Maps part of the spool, or with `fd` -1 plain memory. Returns NULL and sets errno on failure. */
static void *map_part(int fd, uint64_t offset, size_t size)
{
    if (fd >= 0 && (errno = -allocate(fd, offset, size)))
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

static int map_head(struct spool_file *spool, const struct trace *trace, int fd)
{
    struct header header = trace->state.header;
    header.kind = FILE_SPOOL;
    spool->head = map_part(fd, 0, SPOOL_RINGS);
    if (!spool->head)
        return -errno;
    spool->head->header.trace = header.trace;
    spool->head->host_id = trace->state.identity.host_id;
    spool->head->slot = trace->store.slot;
    memcpy(spool->head->run_path, trace->path, sizeof(trace->path));
    return fd < 0 ? 0 : header_commit(fd, header);
}

/* Makes the spool in `folder`, or with NULL in memory. Close it even if this fails. */
static int spool_file_create(struct spool_file *spool, struct trace *trace, const char *folder)
{
    struct identity *identity = &trace->state.identity;
    *spool = (struct spool_file){.lock_holder = -1};
    identity->spool_home = folder ? SPOOL_ON_HOST : SPOOL_IN_MEMORY;
    if (!folder)
        return map_head(spool, trace, -1);

    snprintf(identity->spool_folder, sizeof(identity->spool_folder), "%s", folder);
    /* The folder is open to all, so SOURCE's permissions would not protect the events. */
    int fd = open(spool_path(&trace->state).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    int error = fd < 0 ? -errno : writer_lock_take(fd, 0);
    if (!error)
        error = map_head(spool, trace, fd);
    if (!error && !host_mappings_keep_locks(fd))
        spool->lock_holder = fd;
    else
        file_close(&fd);
    return error;
}

/* `keep` leaves the file for a sealer. Rings that are mapped stay so. */
static void spool_file_close(struct spool_file *spool, const struct trace *trace, bool keep)
{
    if (!keep && trace->state.identity.spool_home == SPOOL_ON_HOST)
        unlink(spool_path(&trace->state).text);
    if (spool->head)
        munmap(spool->head, SPOOL_RINGS);
    spool->head = NULL;
    file_close(&spool->lock_holder);
}

/* Write permission is checked only at the open, and is given for no longer. */
static int open_to_write(const char *path)
{
    struct stat status;
    int found = file_open(AT_FDCWD, path, O_RDONLY, &status);
    if (found < 0)
        return found;
    int fd = -EPERM;
    if (status.st_uid == geteuid() && !fchmod(found, S_IRUSR | S_IWUSR)) {
        fd = file_open(AT_FDCWD, path, O_RDWR, NULL);
        fchmod(found, S_IRUSR);
    }
    close(found);
    return fd;
}

/* Maps a new ring, which the caller unmaps. Returns NULL if there is no room for it. */
static struct ring_memory *spool_file_add_ring(const struct trace *trace, uint32_t number)
{
    int fd = -1;
    if (trace->state.identity.spool_home == SPOOL_ON_HOST &&
        (fd = open_to_write(spool_path(&trace->state).text)) < 0)
        return NULL;
    void *ring = map_part(fd, spool_ring_offset(number, RING_WORDS), sizeof(struct ring_memory));
    file_close(&fd);
    return ring;
}

static struct ring_pool {
    pthread_mutex_t mutex; /* guards the next four; the program changes only `demand` */
    struct ring *rings[RING_LIMIT];
    uint32_t count;
    uint32_t refusals;
    bool demand;

    _Atomic bool stuck;

    /* The helper's own. */
    struct spool_file spool;
    bool is_protected;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void free_ring(struct ring *ring)
{
    munmap(ring->memory, sizeof(*ring->memory));
    munmap(ring, sizeof(*ring));
}

static int add_ring(const struct trace *trace, struct checkpoint *checkpoint)
{
    uint32_t number = checkpoint->rings;
    struct ring *ring =
        mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ring == MAP_FAILED)
        return -ENOMEM;
    ring->memory = spool_file_add_ring(trace, number);
    if (!ring->memory) {
        munmap(ring, sizeof(*ring));
        return -ENOMEM;
    }
    ring->memory->oldest = pool.is_protected ? RING_PROTECTED : 0;

    /* Recovery must know of the ring before anything is put in it. */
    checkpoint->cursors[checkpoint->rings++] = (struct ring_cursor){.ring = number};
    spool_save_checkpoint(pool.spool.head, checkpoint);
    pthread_mutex_lock(&pool.mutex);
    pool.rings[pool.count++] = ring;
    pthread_mutex_unlock(&pool.mutex);
    return 0;
}

static int create_in(const char *folder, struct trace *trace, struct checkpoint *checkpoint)
{
    int error = spool_file_create(&pool.spool, trace, folder);
    for (checkpoint->rings = 0; !error && checkpoint->rings < FIRST_RINGS;)
        error = add_ring(trace, checkpoint);
    if (error)
        rings_destroy(trace, false);
    return error;
}

static bool spare_folder_is_safe(void)
{
    int spare = open(SPARE_SPOOL_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_safe = spare >= 0 && host_mappings_are_safe(spare);
    file_close(&spare);
    return is_safe;
}

int rings_create(struct trace *trace, const struct launch *launch, struct checkpoint *checkpoint)
{
    pool.stuck = false;
    pool.is_protected = true;
    checkpoint->lap = RING_WORDS;
    /* A folder that the user has chosen has no stand-in. */
    bool is_default = !strcmp(launch->spool_folder, DEFAULT_SPOOL_FOLDER);
    int error = create_in(launch->spool_folder, trace, checkpoint);
    if (error && is_default && spare_folder_is_safe()) {
        if (trace->state.identity.lock_home == LOCKS_BESIDE_SPOOL)
            trace->state.identity.lock_home = LOCKS_IN_DEFAULT_FOLDER;
        error = create_in(SPARE_SPOOL_FOLDER, trace, checkpoint);
    }
    return error ? create_in(NULL, trace, checkpoint) : 0;
}

void rings_destroy(const struct trace *trace, bool keep_spool)
{
    spool_file_close(&pool.spool, trace, keep_spool);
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

    bool added = checkpoint && checkpoint->rings < RING_LIMIT && !add_ring(trace, checkpoint);
    pthread_mutex_lock(&pool.mutex);
    pool.demand = false;
    pool.refusals += !added;
    pthread_mutex_unlock(&pool.mutex);
}

void rings_commit(struct checkpoint *checkpoint)
{
    spool_save_checkpoint(pool.spool.head, checkpoint);
    /* Pairs with ring_limit: the records have been read before their room is used again. */
    for (uint32_t ring = 0; ring < checkpoint->rings; ring++)
        atomic_store_explicit(&pool.rings[ring]->tail, checkpoint->cursors[ring].position,
                              memory_order_release);
}

void rings_protect(bool protect)
{
    if (protect == pool.is_protected)
        return;
    pool.is_protected = protect;
    /* Pairs with give_up_oldest: either a thread sees the flag, or the helper sees its change. */
    for (uint32_t ring = 0; ring < pool.count; ring++)
        pool.rings[ring]->memory->oldest ^= RING_PROTECTED;
}

bool rings_are_protected(void)
{
    return pool.is_protected;
}

uint64_t rings_version(void)
{
    uint64_t version = rings_dropped();
    for (uint32_t ring = 0; ring < pool.count; ring++)
        version += atomic_load_explicit(&rings_memory(ring)->head, memory_order_relaxed);
    return version;
}

uint64_t rings_backlog(void)
{
    uint64_t most = 0;
    for (uint32_t ring = 0; ring < pool.count; ring++) {
        uint64_t head = atomic_load_explicit(&rings_memory(ring)->head, memory_order_relaxed);
        most = MAX(most, head - pool.rings[ring]->tail);
    }
    return most;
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

/* The position before which any record may start. */
static uint64_t ring_limit(const struct ring *ring)
{
    /* Pairs with rings_commit. */
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
    return MAX(tail, ring->memory->oldest & ~RING_PROTECTED) + RING_WORDS - RECORD_MOST_WORDS;
}

/* Frees the room for a stride at `head`, unless the ring is protected. */
static void give_up_oldest(struct ring *ring, uint64_t head)
{
    uint64_t oldest = ring->memory->oldest;
    if (oldest & RING_PROTECTED || ring_limit(ring) >= head + STRIDE_WORDS)
        return;
    uint64_t needed = head + STRIDE_WORDS + RECORD_MOST_WORDS - RING_WORDS;
    uint64_t first_kept = UINT64_MAX;
    for (uint32_t i = 0; i < STRIDES_KEPT; i++)
        if (ring->strides[i] >= needed)
            first_kept = MIN(first_kept, ring->strides[i]);
    if (first_kept != UINT64_MAX)
        atomic_compare_exchange_strong(&ring->memory->oldest, &oldest, first_kept);
}

uint64_t ring_start_stride(struct ring *ring, uint64_t head)
{
    struct patience patience = patience_start(RING_PATIENCE);
    uint64_t limit;
    for (give_up_oldest(ring, head); head >= (limit = ring_limit(ring)); give_up_oldest(ring, head))
        if (ring->retired || !wait_for_helper(&patience))
            return 0;

    /* Short strides are not noted, so that those which are reach back over a whole lap. */
    if (head >= ring->strides[ring->stride_count % STRIDES_KEPT] + STRIDE_WORDS) {
        ring->strides[++ring->stride_count % STRIDES_KEPT] = head;
        if (ring->memory->oldest & RING_PROTECTED && head - ring->tail >= BACKLOG_WORDS)
            wakeup_helper();
    }
    return MIN(limit, head + STRIDE_WORDS);
}

/* It frees nothing: not every allocator is safe this soon after a fork. */
void rings_forget_after_fork(void)
{
    pthread_mutex_init(&pool.mutex, NULL);
    pool.count = 0;
    pool.demand = false;
}
