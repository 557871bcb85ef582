#include "rank/api/spans.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "rank/guest/guest.h"

/* A thread that has begun a span. */
struct span_thread {
    LIST_ENTRY(span_thread) link;
    struct span_totals totals;
    bool cleared;         /* its totals are an earlier trace's */
    uint64_t interrupted; /* the ticks at which its open spans ended, or 0 */
};

static struct span_registry {
    pthread_mutex_t mutex; /* guards the rest, and every thread but for what its totals hold */
    LIST_HEAD(, span_thread) threads;
    struct span_totals ended; /* the sums of the threads that have ended */
} registry = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static _Atomic uint64_t interruptions;
static pthread_key_t exit_key;

__thread struct span_totals spans_own __attribute__((tls_model("initial-exec")));
static __thread struct span_thread *own_thread __attribute__((tls_model("initial-exec")));
static __thread uint64_t own_interruptions __attribute__((tls_model("initial-exec")));

/* Returns false if memory ran out. */
static bool grow(struct span_totals *totals, uint32_t size)
{
    if (size <= totals->size)
        return true;
    size = MAX(size, 2 * totals->size);
    struct span_total *grown = realloc(totals->by_number, size * sizeof(*grown));
    if (!grown)
        return false;
    memset(grown + totals->size, 0, (size - totals->size) * sizeof(*grown));
    *totals = (struct span_totals){grown, size};
    return true;
}

/* Counts the time of an open span up to `now`, and adds to `sum->depth` if `is_open`. */
static void add_total(struct span_total *sum, const struct span_total *total, uint64_t now,
                      bool is_open)
{
    uint64_t ticks, depth, since;
    do {
        ticks = total->ticks;
        depth = total->depth;
        since = total->since;
    } while (ticks != total->ticks);
    sum->count += total->count;
    sum->ticks += ticks + (depth && now > since ? now - since : 0);
    sum->depth += is_open ? depth : 0;
}

static void add_thread(struct span_totals *sums, const struct span_thread *thread, uint64_t now,
                       bool lives)
{
    if (thread->cleared || !grow(sums, thread->totals.size))
        return;
    for (uint32_t number = 0; number < thread->totals.size; number++)
        add_total(&sums->by_number[number], &thread->totals.by_number[number],
                  thread->interrupted ? thread->interrupted : now, lives && !thread->interrupted);
}

static void remove_own_thread(void *unused)
{
    (void)unused;
    if (!own_thread)
        return;
    pthread_mutex_lock(&registry.mutex);
    add_thread(&registry.ended, own_thread, runtime_ticks(), false);
    LIST_REMOVE(own_thread, link);
    pthread_mutex_unlock(&registry.mutex);
    free(own_thread->totals.by_number);
    free(own_thread);
    own_thread = NULL;
    spans_own = (struct span_totals){0};
}

static void create_exit_key(void)
{
    pthread_key_create(&exit_key, remove_own_thread);
}

void spans_begin_first(rankfs_type type, uint64_t ticks)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    AS_GUEST;
    pthread_once(&once, create_exit_key);
    pthread_mutex_lock(&registry.mutex);
    if (!own_thread && (own_thread = calloc(1, sizeof(*own_thread)))) {
        LIST_INSERT_HEAD(&registry.threads, own_thread, link);
        pthread_setspecific(exit_key, own_thread);
    }
    bool grown = own_thread && grow(&own_thread->totals, type_span_number(type) + 1);
    if (grown) {
        spans_own = own_thread->totals;
        struct span_total *total = &spans_own.by_number[type_span_number(type)];
        total->since = ticks;
        total->depth = total->count = 1;
    }
    pthread_mutex_unlock(&registry.mutex);
}

void spans_interrupt(uint64_t ticks)
{
    pthread_mutex_lock(&registry.mutex);
    for (struct span_thread *each = LIST_FIRST(&registry.threads); each;
         each = LIST_NEXT(each, link))
        if (!each->interrupted)
            each->interrupted = ticks;
    interruptions++;
    pthread_mutex_unlock(&registry.mutex);
}

static void clear(void)
{
    pthread_mutex_lock(&registry.mutex);
    for (struct span_thread *each = LIST_FIRST(&registry.threads); each;
         each = LIST_NEXT(each, link))
        each->cleared = true;
    if (registry.ended.size)
        memset(registry.ended.by_number, 0, registry.ended.size * sizeof(struct span_total));
    interruptions++;
    pthread_mutex_unlock(&registry.mutex);
}

void spans_catch_up(void)
{
    if (!own_thread || own_interruptions == interruptions)
        return;
    pthread_mutex_lock(&registry.mutex);
    own_interruptions = interruptions;
    if (own_thread->cleared || own_thread->interrupted) {
        for (uint32_t number = 0; number < spans_own.size; number++) {
            struct span_total closed = {0};
            if (!own_thread->cleared)
                add_total(&closed, &spans_own.by_number[number], own_thread->interrupted, false);
            memcpy(&spans_own.by_number[number], &closed, sizeof(closed));
        }
    }
    own_thread->cleared = false;
    own_thread->interrupted = 0;
    pthread_mutex_unlock(&registry.mutex);
}

/* An open span's time grows, so while there is one the totals change every second. */
static uint64_t count_changes(const struct span_totals *totals, uint64_t second)
{
    uint64_t changes = 0;
    for (uint32_t number = 1; number < totals->size; number++)
        changes += totals->by_number[number].count + (totals->by_number[number].depth ? second : 0);
    return changes;
}

static struct activity look(const struct tick_scale *scale)
{
    pthread_mutex_lock(&registry.mutex);
    struct activity activity = {.totals = count_changes(&registry.ended, 0)};
    for (struct span_thread *each = LIST_FIRST(&registry.threads); each;
         each = LIST_NEXT(each, link))
        activity.totals +=
            count_changes(&each->totals, each->interrupted ? 0 : (uint64_t)(scale->time / SECOND));
    pthread_mutex_unlock(&registry.mutex);
    return activity;
}

/* The profile keeps its text, so each name is added once. Only the helper calls this. */
static uint32_t add_name(struct snapshot *profile, const struct definition *definition)
{
    static struct buffer names; /* of uint32_t, by span number */
    uint32_t number = type_span_number(definition->type);
    while (BUFFER_COUNT(&names, uint32_t) <= number && !names.failed)
        buffer_append(&names, &(uint32_t){0}, sizeof(uint32_t));
    if (names.failed)
        return 0;
    uint32_t *name = &BUFFER_ITEMS(&names, uint32_t)[number];
    if (!*name)
        *name = snapshot_add_text(profile, definition->text);
    return *name;
}

static void add_to_profile(struct snapshot *profile, const struct tick_scale *scale)
{
    struct span_totals sums = {0};
    pthread_mutex_lock(&registry.mutex);
    add_thread(&sums, &(struct span_thread){.totals = registry.ended}, 0, false);
    for (struct span_thread *each = LIST_FIRST(&registry.threads); each;
         each = LIST_NEXT(each, link))
        add_thread(&sums, each, scale->ticks, true);
    pthread_mutex_unlock(&registry.mutex);

    for (uint32_t type = 1, types = sums.size ? types_count() : 0; type <= types; type++) {
        const struct definition *definition = types_defined[type];
        uint32_t number = type_span_number(definition->type);
        if (!number || number >= sums.size || !sums.by_number[number].count)
            continue;
        const struct span_total *sum = &sums.by_number[number];
        struct snapshot_total row = {
            .call = add_name(profile, definition),
            .under_way = (uint32_t)sum->depth,
            .count = sum->count,
            .time = ticks_between(scale, 0, sum->ticks),
        };
        snapshot_add(profile, SNAPSHOT_TOTALS, &row);
    }
    free(sums.by_number);
}

const struct observer spans_observer = {.look = look, .profile = add_to_profile, .clear = clear};

/* It frees nothing: another thread may have been half way through a change. */
void spans_forget_after_fork(void)
{
    registry = (struct span_registry){.mutex = PTHREAD_MUTEX_INITIALIZER};
    own_thread = NULL;
    spans_own = (struct span_totals){0};
}
