#include "rank/guest/heap.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

/* The linker's names for libc's own. */
void *libc_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *libc_realloc(void *memory, size_t size) __asm__("__real_realloc");
void libc_free(void *memory) __asm__("__real_free");

/* A small piece has one of these sizes, and is cut from a chunk. A large one is a mapping. */
#define SMALLEST 32
#define SIZE_CLASSES 12
#define LARGEST_SMALL (SMALLEST << (SIZE_CLASSES - 1))
#define CHUNK_SIZE (512 << 10)

/* A mapping is one word, so that it is read with no lock: its first unit, and how many it has. */
#define MAPPING_LIMIT 512
#define UNIT ((size_t)4096)
#define LENGTH_BITS 19

struct piece {
    _Alignas(16) size_t size; /* of what follows */
    struct piece *next;       /* while it is free */
};

static struct heap {
    pthread_mutex_t mutex; /* guards the rest, and every change to `mappings` */
    struct piece *free[SIZE_CLASSES];
    char *uncut; /* what is left of the last chunk */
    size_t uncut_size;
} heap = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static _Atomic uint64_t mappings[MAPPING_LIMIT]; /* 0 in a free slot */
static _Atomic uint32_t mapping_slots;           /* how many have ever been used */
static __thread bool is_adopted __attribute__((tls_model("initial-exec")));

/* The slot of the mapping that has `memory`, or NULL if that is libc's. */
static _Atomic uint64_t *find_mapping(const void *memory)
{
    for (uint32_t slot = 0, end = mapping_slots; slot < end; slot++) {
        uint64_t mapping = mappings[slot];
        if ((uintptr_t)memory / UNIT - (mapping >> LENGTH_BITS) < mapping % (1 << LENGTH_BITS))
            return &mappings[slot];
    }
    return NULL;
}

/* The caller holds the mutex. */
static void *add_mapping(size_t size)
{
    uint32_t slot = 0;
    while (slot < MAPPING_LIMIT && mappings[slot])
        slot++;
    if (slot == MAPPING_LIMIT || size / UNIT >> LENGTH_BITS)
        return NULL;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    mappings[slot] = (uintptr_t)start / UNIT << LENGTH_BITS | size / UNIT;
    mapping_slots = MAX(mapping_slots, slot + 1);
    return start;
}

static struct piece **free_list(size_t size)
{
    return &heap.free[__builtin_ctzll(size / SMALLEST)];
}

/* The caller holds the mutex. */
static struct piece *take_small(size_t size)
{
    struct piece *piece = *free_list(size);
    if (piece) {
        *free_list(size) = piece->next;
        return piece;
    }
    if (heap.uncut_size < sizeof(*piece) + size) {
        heap.uncut = add_mapping(CHUNK_SIZE);
        heap.uncut_size = heap.uncut ? CHUNK_SIZE : 0;
    }
    if (!heap.uncut)
        return NULL;
    heap.uncut_size -= sizeof(*piece) + size;
    return (struct piece *)(heap.uncut + heap.uncut_size);
}

void *heap_allocate(size_t size)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) /* which watch only their own */
    return libc_realloc(NULL, size);
#endif
    if (size > PTRDIFF_MAX)
        return NULL;
    size_t given = SMALLEST;
    if (size > LARGEST_SMALL)
        given = roundup(sizeof(struct piece) + size, UNIT) - sizeof(struct piece);
    while (given < size)
        given *= 2;

    pthread_mutex_lock(&heap.mutex);
    struct piece *piece =
        given > LARGEST_SMALL ? add_mapping(sizeof(*piece) + given) : take_small(given);
    pthread_mutex_unlock(&heap.mutex);
    if (!piece)
        return NULL;
    piece->size = given;
    return piece + 1;
}

void rankfs_runtime_free(void *memory)
{
    _Atomic uint64_t *mapping = memory ? find_mapping(memory) : NULL;
    if (!mapping) {
        libc_free(memory);
        return;
    }
    struct piece *piece = (struct piece *)memory - 1;
    pthread_mutex_lock(&heap.mutex);
    if (piece->size > LARGEST_SMALL) {
        *mapping = 0; /* first, since libc may be given the same addresses next */
        munmap(piece, sizeof(*piece) + piece->size);
    } else {
        piece->next = *free_list(piece->size);
        *free_list(piece->size) = piece;
    }
    pthread_mutex_unlock(&heap.mutex);
}

void *rankfs_runtime_realloc(void *memory, size_t size)
{
    if (memory ? !find_mapping(memory) : !is_adopted)
        return libc_realloc(memory, size);
    if (!memory)
        return heap_allocate(size);
    size_t old_size = ((struct piece *)memory - 1)->size;
    void *moved = size <= old_size ? memory : heap_allocate(size);
    if (moved && moved != memory) {
        memcpy(moved, memory, old_size);
        rankfs_runtime_free(memory);
    }
    return moved;
}

void *rankfs_runtime_calloc(size_t count, size_t size)
{
    size_t total;
    if (!is_adopted)
        return libc_calloc(count, size);
    void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : heap_allocate(total);
    return memory ? memset(memory, 0, total) : NULL;
}

void heap_adopt_thread(void)
{
    is_adopted = true;
}

/* What is given out stays valid. Another thread may have been changing the lists. */
void heap_forget_after_fork(void)
{
    heap = (struct heap){.mutex = PTHREAD_MUTEX_INITIALIZER};
}
