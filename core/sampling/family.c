#include "sampling/family.h"

#include <stdlib.h>

#include "symbols/owner.h"

/* Threads of these names move the runtime's messages, or watch over it. */
#define RUNTIME_THREADS "pt_nccl_* pt_gloo_* pt_tcpstore* gloo_* NCCL* cuda[-0]*"

/* The sampler holds up whichever thread's processor it takes, so a tick must be short. */
#define OTHERS_IN_A_TICK 3

/* Each thread takes three descriptors, and each child opens its binaries anew. */
#define THREAD_LIMIT 256
#define CHILD_LIMIT 32
#define YOUNGEST_CHILD (100 * MILLISECOND)
#define TICKS_BETWEEN_LISTINGS 24

/* A process is updated at any sign of change, but that may take only this part of the time. */
#define UPDATE_BUDGET 300
#define LONGEST_UPDATE_INTERVAL (60 * SECOND)

#define ACTIVE_PART 50 /* of the time, for which a thread must want a processor to be active */
#define LATELY (500 * MILLISECOND)

static struct family_thread *next_thread(const struct family_process *process,
                                         const struct family_thread *thread)
{
    return family_thread_at(process, (size_t)(thread - family_thread_at(process, 0)) + 1);
}

#define FOR_EACH_PROCESS(family)                                                     \
    for (struct family_process *process = LIST_FIRST(&(family)->processes); process; \
         process = LIST_NEXT(process, link))

#define FOR_EACH_THREAD(owner)                                              \
    for (struct family_thread *thread = family_thread_at(owner, 0); thread; \
         thread = next_thread(owner, thread))

static uint64_t find_free_bit(const struct family *family, pid_t tid)
{
    uint64_t used = 0;
    FOR_EACH_PROCESS (family)
        FOR_EACH_THREAD (process)
            used |= process->has_ended ? 0 : thread->sampled.bit;
    return ~used & (used + 1) ?: UINT64_C(1) << (unsigned)tid % 64;
}

/* Slot 0 is the main thread's. Once all are taken, threads share them. */
static size_t find_free_slot(const struct family_process *process, pid_t tid)
{
    bool used[SAMPLER_SLOTS] = {true};
    FOR_EACH_THREAD (process)
        used[thread->sampled.slot] = true;
    const bool *free_one = memchr(used, false, sizeof(used));
    return free_one ? (size_t)(free_one - used) : 1 + (size_t)tid % (SAMPLER_SLOTS - 1);
}

static void give_role(const struct family *family, const struct family_process *process,
                      struct sampled_thread *thread)
{
    const struct process *found = &process->home.inspection.process;
    const struct process_thread *own = &thread->view.thread;
    const struct process_thread *main_thread =
        process_find_thread(found, family->main_tid) ?: process_thread_at(found, 0);
    bool is_first = own->tid == found->pid;
    if (process == family->rank && own->tid == main_thread->tid)
        thread->role = SAMPLE_MAIN;
    else if (!is_first && (own->is_rankfs || owner_matches(RUNTIME_THREADS, own->name)))
        thread->role = 0;
    else
        thread->role = process == family->rank ? SAMPLE_THREAD : SAMPLE_CHILD;
    if (thread->role && !thread->bit) {
        thread->bit = find_free_bit(family, own->tid);
        thread->slot = thread->role == SAMPLE_MAIN ? 0 : find_free_slot(process, own->tid);
    }
}

static struct family_thread *find_thread(const struct family_process *process, pid_t tid)
{
    FOR_EACH_THREAD (process)
        if (thread->sampled.view.thread.tid == tid)
            return thread;
    return NULL;
}

static void drop_ended_threads(struct family_process *process)
{
    const struct process *found = &process->home.inspection.process;
    size_t kept = 0;
    FOR_EACH_THREAD (process) {
        if (process_find_thread(found, thread->sampled.view.thread.own_tid))
            *family_thread_at(process, kept++) = *thread;
        else
            sampled_thread_close(&thread->sampled);
    }
    process->threads.size = kept * sizeof(struct family_thread);
}

static struct family_thread *add_thread(struct family_process *process,
                                        const struct process_thread *found)
{
    size_t count = BUFFER_COUNT(&process->threads, struct family_thread);
    struct family_thread fresh = {0};
    if (count == THREAD_LIMIT || !buffer_append(&process->threads, &fresh, sizeof(fresh)))
        return NULL;
    struct family_thread *thread = family_thread_at(process, count);
    sampled_thread_open(&thread->sampled, &process->home, found);
    thread->is_active = found->state == 'R' || !count;
    return thread;
}

/* Without the right to read its memory, a process still has its times counted. */
static void update(struct family *family, struct family_process *process, long thread_count)
{
    struct inspection *inspection = &process->home.inspection;
    int64_t cost_before = time_now(CLOCK_THREAD_CPUTIME_ID);
    int error = inspection_update(inspection);
    process->has_ended = error == -ESRCH;
    process->is_unreadable = error == -EPERM || error == -EACCES || error == -ENOSYS;
    if (process->has_ended)
        return;
    drop_ended_threads(process);
    uint32_t own_threads = 0;
    const struct process_thread *found;
    for (size_t i = 0; (found = process_thread_at(&inspection->process, i)); i++) {
        struct family_thread *thread =
            find_thread(process, found->tid) ?: add_thread(process, found);
        own_threads += !i || !found->is_rankfs;
        if (thread) {
            thread->sampled.view.thread = *found;
            thread->sampled.view.thread.is_rankfs &= i > 0;
            give_role(family, process, &thread->sampled);
        }
    }
    if (process == family->rank)
        family->most_threads = MAX(family->most_threads, own_threads);
    process->thread_count = thread_count;
    process->home.needs_update = false;
    process->updated_at = time_now(CLOCK_MONOTONIC);
    process->update_cost = time_now(CLOCK_THREAD_CPUTIME_ID) - cost_before;
}

/* A young process changes most, so it has the budget of a second from the start. */
static bool is_update_due(const struct family_process *process, long thread_count, int64_t now)
{
    int64_t since = now - process->updated_at, age = now - process->opened_at;
    if (since >= MIN(MAX(age / 2, SECOND / 4), LONGEST_UPDATE_INTERVAL))
        return true;
    return (process->home.needs_update || thread_count != process->thread_count) &&
           (age < SECOND || since >= process->update_cost * UPDATE_BUDGET);
}

static struct family_process *add_process(struct family *family, pid_t pid, long thread_count)
{
    struct family_process *process = calloc(1, sizeof(*process));
    if (!process)
        return NULL;
    process->home.intake = &family->intake;
    process->home.is_child = family->rank;
    process->opened_at = time_now(CLOCK_MONOTONIC);
    family->rank = family->rank ?: process;
    inspection_open(&process->home.inspection, pid, NULL);
    sampler_stay(&process->home.inspection.sampler);
    LIST_INSERT_HEAD(&family->processes, process, link);
    update(family, process, thread_count);
    return process;
}

static void remove_process(struct family_process *process)
{
    LIST_REMOVE(process, link);
    FOR_EACH_THREAD (process)
        sampled_thread_close(&thread->sampled);
    buffer_free(&process->threads);
    inspection_close(&process->home.inspection);
    free(process);
}

static struct family_process *find_process(const struct family *family, pid_t pid)
{
    FOR_EACH_PROCESS (family)
        if (!process->has_ended && process->home.inspection.process.pid == pid)
            return process;
    return NULL;
}

/* A rank may start the others, as Lightning's first does. They and theirs are not its own. */
static void find_children(struct family *family)
{
    struct buffer pids = {0};
    size_t count = 0;
    FOR_EACH_PROCESS (family)
        count += process->home.is_child;
    proc_list_descendants(&pids, family->rank->home.inspection.process.pid);
    for (size_t i = 0; i < BUFFER_COUNT(&pids, pid_t) && count < CHILD_LIMIT; i++) {
        pid_t pid = BUFFER_ITEMS(&pids, pid_t)[i];
        struct proc_stat stat;
        if (!find_process(family, pid) && !proc_stat(pid, 0, &stat) && stat.state != 'Z' &&
            time_now(CLOCK_BOOTTIME) - stat.started >= YOUNGEST_CHILD &&
            find_process(family, stat.parent) && !process_is_rank(pid))
            count += add_process(family, pid, stat.threads) != NULL;
    }
    buffer_free(&pids);
}

static bool has_become_rank(const struct family_process *process)
{
    FOR_EACH_THREAD (process)
        if (thread->sampled.view.thread.is_rankfs)
            return true;
    return false;
}

static void review_thread(struct family_thread *thread, int64_t passed)
{
    struct sampled_thread *sampled = &thread->sampled;
    int64_t counted_before = sampled->counted_at;
    if (sampled->role == SAMPLE_MAIN)
        return;
    sampled_thread_count(sampled);
    if (!thread->is_active && sampled->woke_at > counted_before)
        sampled_thread_look(sampled);
    bool is_loader = sampled->home->is_loader &&
                     sampled->view.thread.tid == sampled->home->inspection.process.pid;
    thread->is_active =
        sampled->role && (sampled->wanted - thread->wanted_at_review > passed / ACTIVE_PART ||
                          is_loader || sampled_thread_sleeps_at_work(sampled));
    thread->wanted_at_review = sampled->wanted;
}

static void count_busy_threads(struct family *family, int64_t now)
{
    uint32_t count = 0;
    FOR_EACH_THREAD (family->rank) {
        int64_t wanted = thread->sampled.wanted - thread->wanted_before_lately;
        thread->is_busy = wanted > (now - family->lately_since) / 4;
        thread->wanted_before_lately = thread->sampled.wanted;
        count += thread->is_busy;
    }
    family->most_busy_threads = MAX(family->most_busy_threads, count);
    family->lately_since = now;
}

void family_review(struct family *family, const struct proc_stat *rank)
{
    int64_t now = time_now(CLOCK_MONOTONIC);
    uint32_t loaders = 0;
    FOR_EACH_PROCESS (family) {
        struct proc_stat stat = *rank;
        if (process->home.is_child && !process->has_ended)
            process->has_ended = proc_stat(process->home.inspection.process.pid, 0, &stat) ||
                                 stat.state == 'Z' || has_become_rank(process);
        if (!process->has_ended && is_update_due(process, stat.threads, now))
            update(family, process, stat.threads);
        if (process->has_ended)
            continue;
        FOR_EACH_THREAD (process)
            review_thread(thread, now - family->reviewed_at);
        loaders += process->home.is_loader;
    }
    family->most_loaders = MAX(family->most_loaders, loaders);
    family->reviewed_at = now;
    if (now - family->lately_since >= LATELY)
        count_busy_threads(family, now);
    if (!family->intake.is_paused &&
        now - family->children_listed_at >= TICKS_BETWEEN_LISTINGS * family->intake.interval) {
        family->children_listed_at = now;
        find_children(family);
    }
}

static bool has_turns(const struct family_process *process, const struct family_thread *thread)
{
    return !process->has_ended && thread->is_active && thread->sampled.role != SAMPLE_MAIN;
}

void family_tick(struct family *family)
{
    size_t others = 0, position = 0;
    FOR_EACH_PROCESS (family)
        FOR_EACH_THREAD (process)
            others += has_turns(process, thread);
    size_t first = others ? family->next_turn % others : 0;
    family->next_turn = first + OTHERS_IN_A_TICK;

    FOR_EACH_PROCESS (family) {
        FOR_EACH_THREAD (process) {
            bool is_due = has_turns(process, thread)
                              ? (position++ + others - first) % MAX(others, 1) < OTHERS_IN_A_TICK
                              : thread->sampled.role == SAMPLE_MAIN && !process->has_ended;
            if (is_due) {
                sampled_thread_count(&thread->sampled);
                sampled_thread_look(&thread->sampled);
            } else if (!process->has_ended) {
                sampled_thread_collect(&thread->sampled);
            }
        }
    }
}

bool family_collect(struct family *family)
{
    bool is_urgent = false;
    FOR_EACH_PROCESS (family) {
        FOR_EACH_THREAD (process) {
            if (process->has_ended || !sampled_thread_is_urgent(&thread->sampled))
                continue;
            sampled_thread_collect(&thread->sampled);
            is_urgent |= thread->sampled.asked_at != 0;
        }
    }
    return is_urgent;
}

void family_tidy(struct family *family, bool forgets_code)
{
    for (struct family_process *process = LIST_FIRST(&family->processes), *next; process;
         process = next) {
        next = LIST_NEXT(process, link);
        if (forgets_code)
            FOR_EACH_THREAD (process)
                thread->sampled.sleep.state = 0;
        if (process->has_ended && process->home.is_child)
            remove_process(process);
    }
}

int family_open(struct family *family, pid_t pid)
{
    family->reviewed_at = family->lately_since = time_now(CLOCK_MONOTONIC);
    return add_process(family, pid, 0) ? 0 : -ENOMEM;
}

void family_close(struct family *family)
{
    for (struct family_process *process = LIST_FIRST(&family->processes), *next; process;
         process = next) {
        next = LIST_NEXT(process, link);
        remove_process(process);
    }
    family->rank = NULL;
}
