#include "rank/tracker/thread_list.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "base/proc.h"

/*
 * Each is a sorted array of struct listed_thread. The first two do not change after the runtime has
 * started.
 */
static struct buffer before_start, after_start, current;
static _Atomic bool has_started;

static int compare_tids(const void *left, const void *right)
{
    const struct listed_thread *a = left, *b = right;
    return a->tid - b->tid;
}

static const struct listed_thread *find(const struct buffer *list, int tid)
{
    struct listed_thread key = {.tid = tid};
    return list->size
               ? bsearch(&key, list->data, list->size / sizeof(key), sizeof(key), compare_tids)
               : NULL;
}

static bool belongs_to_program(int tid)
{
    struct proc_stat stat;
    if (find(&after_start, tid) && !find(&before_start, tid))
        return false;
    proc_stat(PROC_SELF, tid, &stat);
    return strcmp(stat.name, "rankfs") && strcmp(stat.name, "rankfs-sync");
}

static int add_thread(pid_t tid, void *list)
{
    struct listed_thread entry = {.tid = tid};
    if (find(&current, entry.tid) || belongs_to_program(entry.tid))
        buffer_append(list, &entry, sizeof(entry));
    return 0;
}

/* If they cannot all be listed, one with the tid 0 stands for the rest. */
static struct buffer list_threads(void)
{
    struct buffer list = {0};
    if (proc_list_threads(PROC_SELF, add_thread, &list))
        buffer_append(&list, &(struct listed_thread){0}, sizeof(struct listed_thread));
    if (list.size)
        qsort(list.data, BUFFER_COUNT(&list, struct listed_thread), sizeof(struct listed_thread),
              compare_tids);
    return list;
}

void thread_list_before_start(void)
{
    buffer_free(&before_start);
    before_start = list_threads();
}

void thread_list_after_start(void)
{
    after_start = list_threads();
    has_started = true; /* pairs with the helper's load below: it sees both lists */
}

void thread_list_add_runtimes(struct buffer *tids)
{
    if (!has_started)
        return;
    const struct listed_thread *entries = BUFFER_ITEMS(&after_start, struct listed_thread);
    for (size_t i = 0; i < BUFFER_COUNT(&after_start, struct listed_thread); i++)
        if (!find(&before_start, entries[i].tid))
            buffer_append(tids, &entries[i].tid, sizeof(int));
}

static bool waits_for_a_thread(int tid, const struct buffer *threads)
{
    enum {
        ADDRESS,
        OPERATION,
        VALUE,
        TIMEOUT
    };
    struct proc_call call;
    const uint64_t *words = call.arguments;
    if (!tid || proc_call(PROC_SELF, tid, &call))
        return false;
    int command = (int)words[OPERATION] & FUTEX_CMD_MASK;
    if (call.number != SYS_futex || words[TIMEOUT] ||
        (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET))
        return false;
    /* pthread_join waits on a shared futex, which holds the other thread's tid. */
    return words[OPERATION] & FUTEX_PRIVATE_FLAG || find(threads, (int)words[VALUE]);
}

/* Threads that take turns can each be found asleep, so one must also not have run since before. */
bool thread_list_update(void)
{
    struct buffer list = list_threads();
    struct listed_thread *entries = BUFFER_ITEMS(&list, struct listed_thread);
    bool changed = list.size != current.size;
    for (size_t i = 0; i < BUFFER_COUNT(&list, struct listed_thread); i++) {
        struct listed_thread *entry = &entries[i];
        const struct listed_thread *last = find(&current, entry->tid);
        bool asleep = waits_for_a_thread(entry->tid, &list);
        entry->cpu_time = proc_own_thread_time(entry->tid);
        entry->parked = asleep && last && last->cpu_time == entry->cpu_time;
        changed |= !last || last->parked != entry->parked;
    }
    buffer_free(&current);
    current = list;
    return changed;
}

size_t thread_list_entries(const struct listed_thread **entries)
{
    *entries = BUFFER_ITEMS(&current, struct listed_thread);
    return BUFFER_COUNT(&current, struct listed_thread);
}
