#include "rank/api/requests.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/api/recorder.h"
#include "rank/guest/guest.h"

#define TEXT_LIMIT 1000

/* A handle is a serial number above this many bits of slot number. */
#define SLOT_BITS 20
#define REQUEST_LIMIT (1 << SLOT_BITS)

#define WAIT_DEPTH_SHOWN 8
#define KNOWN_SITES 251

struct own_request {
    rankfs_request handle; /* 0 in a free slot */
    uint32_t next_free;    /* in a free slot: the next one's number plus 1, or 0 */
    uint64_t ticks;
    const void *site;
    char *text;
};

struct own_wait {
    char what[128];
    const void *site;
};

/* A thread that has waited. Waits nest, and the innermost is the one shown. */
struct own_waiter {
    LIST_ENTRY(own_waiter) link;
    int tid;
    uint32_t depth;
    struct own_wait waits[WAIT_DEPTH_SHOWN];
};

static struct request_registry {
    pthread_mutex_t mutex; /* guards the rest, and every waiter */
    struct buffer slots;   /* of struct own_request */
    uint32_t first_free;
    uint64_t serial;
    LIST_HEAD(, own_waiter) waiters;
    struct activity activity;
} registry = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static pthread_key_t waiter_key;
static __thread struct own_waiter *own_waiter __attribute__((tls_model("initial-exec")));

static void unlock_after_change(bool progress)
{
    registry.activity.version++;
    registry.activity.progress += progress;
    pthread_mutex_unlock(&registry.mutex);
}

__attribute__((format(printf, 1, 0))) static char *format_text(const char *format,
                                                               va_list arguments)
{
    char text[TEXT_LIMIT + 1] = "";
    if (format)
        vsnprintf(text, sizeof(text), format, arguments);
    return strdup(text);
}

static struct own_request *find_request(rankfs_request handle)
{
    size_t slot = handle % REQUEST_LIMIT;
    struct own_request *slots = BUFFER_ITEMS(&registry.slots, struct own_request);
    return slot < BUFFER_COUNT(&registry.slots, struct own_request) && slots[slot].handle == handle
               ? &slots[slot]
               : NULL;
}

static struct own_request *new_request(void)
{
    size_t slot = BUFFER_COUNT(&registry.slots, struct own_request);
    if (registry.first_free)
        slot = registry.first_free - 1;
    else if (slot < REQUEST_LIMIT)
        buffer_append(&registry.slots, &(struct own_request){0}, sizeof(struct own_request));
    if (slot == BUFFER_COUNT(&registry.slots, struct own_request))
        return NULL;
    struct own_request *request = &BUFFER_ITEMS(&registry.slots, struct own_request)[slot];
    registry.first_free = request->next_free;
    *request = (struct own_request){.handle = ++registry.serial << SLOT_BITS | slot};
    return request;
}

rankfs_request rankfs_request_start(const char *format, ...)
{
    if (!recorder_is_open())
        return 0;
    AS_GUEST;
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&registry.mutex);
    struct own_request *request = new_request();
    rankfs_request handle = request ? request->handle : 0;
    if (request) {
        request->ticks = runtime_ticks();
        request->site = __builtin_return_address(0);
        request->text = text;
    } else {
        free(text);
    }
    unlock_after_change(false);
    return handle;
}

void rankfs_request_update(rankfs_request request, const char *format, ...)
{
    if (!request || !recorder_is_open())
        return;
    AS_GUEST;
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&registry.mutex);
    struct own_request *found = find_request(request);
    free(found ? found->text : text);
    if (found)
        found->text = text;
    unlock_after_change(false);
}

void rankfs_request_done(rankfs_request request)
{
    if (!request || !recorder_is_open())
        return;
    AS_GUEST;
    pthread_mutex_lock(&registry.mutex);
    struct own_request *found = find_request(request);
    if (found) {
        free(found->text);
        *found = (struct own_request){.next_free = registry.first_free};
        registry.first_free = (uint32_t)(request % REQUEST_LIMIT) + 1;
    }
    unlock_after_change(found);
}

static void remove_waiter(void *unused)
{
    (void)unused;
    if (!own_waiter)
        return;
    pthread_mutex_lock(&registry.mutex);
    LIST_REMOVE(own_waiter, link);
    unlock_after_change(false);
    free(own_waiter);
    own_waiter = NULL;
}

static void create_waiter_key(void)
{
    pthread_key_create(&waiter_key, remove_waiter);
}

static bool add_waiter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_waiter_key);
    own_waiter = calloc(1, sizeof(*own_waiter));
    if (!own_waiter)
        return false;
    own_waiter->tid = (int)syscall(SYS_gettid);
    pthread_setspecific(waiter_key, own_waiter);
    pthread_mutex_lock(&registry.mutex);
    LIST_INSERT_HEAD(&registry.waiters, own_waiter, link);
    pthread_mutex_unlock(&registry.mutex);
    return true;
}

void rankfs_wait_begin(const char *what)
{
    if (!recorder_is_open())
        return;
    AS_GUEST;
    if (!own_waiter && !add_waiter())
        return;
    pthread_mutex_lock(&registry.mutex);
    if (own_waiter->depth < WAIT_DEPTH_SHOWN) {
        struct own_wait *wait = &own_waiter->waits[own_waiter->depth];
        if (!what)
            what = "a wait";
        *(char *)mempcpy(wait->what, what, strnlen(what, sizeof(wait->what) - 1)) = '\0';
        wait->site = __builtin_return_address(0);
    }
    own_waiter->depth++;
    unlock_after_change(false);
}

void rankfs_wait_end(void)
{
    if (!own_waiter || !recorder_is_open())
        return;
    pthread_mutex_lock(&registry.mutex);
    bool was_waiting = own_waiter->depth > 0;
    own_waiter->depth -= was_waiting;
    unlock_after_change(was_waiting);
}

static struct activity look(const struct tick_scale *scale)
{
    (void)scale;
    pthread_mutex_lock(&registry.mutex);
    struct activity activity = registry.activity;
    for (const struct own_waiter *waiter = LIST_FIRST(&registry.waiters); waiter;
         waiter = LIST_NEXT(waiter, link))
        activity.waiting |= waiter->depth > 0;
    pthread_mutex_unlock(&registry.mutex);
    return activity;
}

static void list_waiting(struct buffer *tids, const struct tick_scale *scale)
{
    (void)scale;
    pthread_mutex_lock(&registry.mutex);
    for (const struct own_waiter *waiter = LIST_FIRST(&registry.waiters); waiter;
         waiter = LIST_NEXT(waiter, link))
        if (waiter->depth)
            buffer_append(tids, &waiter->tid, sizeof(int));
    pthread_mutex_unlock(&registry.mutex);
}

/* A row without its call site: finding that is too slow to do while the program is locked out. */
struct note {
    rankfs_request handle; /* 0 for a wait */
    const void *site;
    uint32_t text; /* an offset in the copied texts */
    int tid;
    int64_t age;
};

static void copy_text(struct buffer *texts, const char *text)
{
    buffer_puts(texts, text ? text : "");
    buffer_putc(texts, '\0');
}

static void take_notes(struct buffer *notes, struct buffer *texts, const struct tick_scale *scale)
{
    pthread_mutex_lock(&registry.mutex);
    for (const struct own_waiter *waiter = LIST_FIRST(&registry.waiters); waiter;
         waiter = LIST_NEXT(waiter, link)) {
        if (!waiter->depth)
            continue;
        const struct own_wait *wait = &waiter->waits[MIN(waiter->depth, WAIT_DEPTH_SHOWN) - 1];
        struct note note = {.site = wait->site, .text = (uint32_t)texts->size, .tid = waiter->tid};
        buffer_append(notes, &note, sizeof(note));
        copy_text(texts, wait->what);
    }
    for (size_t slot = 0; slot < BUFFER_COUNT(&registry.slots, struct own_request); slot++) {
        const struct own_request *request =
            &BUFFER_ITEMS(&registry.slots, struct own_request)[slot];
        if (!request->handle)
            continue;
        struct note note = {
            .handle = request->handle,
            .site = request->site,
            .text = (uint32_t)texts->size,
            .age = MAX(0, ticks_between(scale, request->ticks, scale->ticks)),
        };
        buffer_append(notes, &note, sizeof(note));
        copy_text(texts, request->text);
    }
    pthread_mutex_unlock(&registry.mutex);
}

static int compare_notes(const void *left, const void *right)
{
    const struct note *a = left, *b = right;
    return (a->handle > b->handle) - (a->handle < b->handle);
}

/* Many requests come from few places, and finding a place is slow. */
struct known_site {
    const void *address;
    uint32_t site;
};

static uint32_t add_site(struct snapshot *snapshot, struct known_site *known, const void *address)
{
    known += (uintptr_t)address % KNOWN_SITES;
    if (known->address != address)
        *known = (struct known_site){address, snapshot_add_site(snapshot, address)};
    return known->site;
}

static bool describe(struct snapshot *snapshot, const struct tick_scale *scale)
{
    struct buffer notes = {0}, texts = {0};
    take_notes(&notes, &texts, scale);
    bool whole = !notes.failed && !texts.failed;
    size_t count = whole ? BUFFER_COUNT(&notes, struct note) : 0;
    if (count)
        qsort(notes.data, count, sizeof(struct note), compare_notes);

    struct known_site known[KNOWN_SITES] = {0};
    for (size_t i = 0; i < count; i++) {
        const struct note *note = &BUFFER_ITEMS(&notes, struct note)[i];
        if (note->handle && !snapshot_admits_request(snapshot, false))
            continue;
        uint32_t text = snapshot_add_text(snapshot, texts.data + note->text);
        uint32_t site = add_site(snapshot, known, note->site);
        struct snapshot_thread thread = {
            .tid = note->tid, .activity = SNAPSHOT_BLOCKED, .call = text, .site = site};
        struct snapshot_request request = {.kind = SNAPSHOT_OTHER,
                                           .site = site,
                                           .peer = SNAPSHOT_NONE,
                                           .tag = SNAPSHOT_NONE,
                                           .text = text,
                                           .age = note->age};
        if (note->handle)
            snapshot_add(snapshot, SNAPSHOT_REQUESTS, &request);
        else
            snapshot_add(snapshot, SNAPSHOT_THREADS, &thread);
    }
    buffer_free(&notes);
    buffer_free(&texts);
    return whole;
}

const struct observer requests_observer = {
    .look = look, .describe = describe, .list_waiting = list_waiting};

void requests_clear(void)
{
    pthread_mutex_lock(&registry.mutex);
    for (size_t slot = 0; slot < BUFFER_COUNT(&registry.slots, struct own_request); slot++)
        free(BUFFER_ITEMS(&registry.slots, struct own_request)[slot].text);
    buffer_free(&registry.slots);
    registry.first_free = 0;
    for (struct own_waiter *waiter = LIST_FIRST(&registry.waiters); waiter;
         waiter = LIST_NEXT(waiter, link))
        waiter->depth = 0;
    unlock_after_change(false);
}

void requests_forget_after_fork(void)
{
    /* Another thread may have been half way through a change, so nothing is safe to free. */
    registry =
        (struct request_registry){.mutex = PTHREAD_MUTEX_INITIALIZER, .serial = registry.serial};
    own_waiter = NULL;
}
