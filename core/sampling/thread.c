#include "sampling/thread.h"

#include <ctype.h>

#include "base/file.h"
#include "inspect/system_calls.h"
#include "symbols/call.h"

/*
 * Sleep that so many looks have all missed was none: the scheduler's sums lag by a tick, and leave
 * out interrupts and what a hypervisor takes.
 */
#define MISSED_LOOKS 6
#define SCHEDULER_LAG (10 * MILLISECOND)

/* Time that is not looked at for this long, as when the whole job is frozen, has no place. */
#define LONGEST_GAP (5 * SECOND)

/* A thread may stay in the kernel, or without a processor, for longer than a sample can wait. */
#define ANSWER_PATIENCE SECOND

/* Time outside calls for which so many samples have all been in calls has no place. */
#define MISS_LIMIT 24

/* A helper that stays in one read for longer than this waits for work. */
#define LONGEST_TRANSFER (2 * SECOND)

#define WAKING_SLOT (SAMPLER_SLOTS - 1)

void sampled_thread_open(struct sampled_thread *thread, struct sampled_home *home,
                         const struct process_thread *found)
{
    pid_t pid = home->inspection.process.pid;
    int64_t now = time_now(CLOCK_MONOTONIC);
    *thread = (struct sampled_thread){
        .home = home,
        .view.thread = *found,
        .schedule_file = proc_open(pid, found->tid, "schedstat"),
        .call_file = proc_open(pid, found->tid, "syscall"),
        .counted_at = now,
        .woke_at = now,
        .running.since = now,
        .asleep.since = now,
    };
    proc_schedule_read(thread->schedule_file, &thread->schedule);
}

void sampled_thread_close(struct sampled_thread *thread)
{
    if (thread->asked_at)
        sampler_cancel(&thread->home->inspection.sampler, thread->slot);
    thread_view_free(&thread->view);
    thread_view_free(&thread->waking);
    buffer_free(&thread->sleep.entries);
    file_close(&thread->schedule_file);
    file_close(&thread->call_file);
}

/* Gives all that is owed to a sample of `stack` at `time`, or with NULL to no place. */
static void pay(struct sampled_thread *thread, struct owed_time *owed,
                const struct unnamed_stack *stack, int64_t time)
{
    struct taken_sample sample = {
        .weight.state = owed == &thread->asleep ? SAMPLE_BLOCKED : SAMPLE_RUNNING,
        .weight.role = thread->role,
        .weight.thread = thread->bit,
        .weight.span = {owed->since, thread->counted_at},
        .weight.time = MAX(owed->time, 0),
        .weight.count = stack != NULL,
        .time = time,
        .tid = thread->view.thread.tid,
        .is_asleep = owed == &thread->asleep,
        .looks = owed->looks,
    };
    owed->looks = 0;
    sample.weight.ready = MIN(owed->ready, sample.weight.time);
    owed->time -= sample.weight.time;
    owed->ready -= sample.weight.ready;
    owed->since = thread->counted_at;
    if (stack) {
        sample.weight.state = stack->state;
        sample.stack = *stack;
        sample.stack.entries = (struct buffer){0};
        buffer_append(&sample.stack.entries, stack->entries.data, stack->entries.size);
    }
    if (!buffer_append(&thread->home->intake->taken, &sample, sizeof(sample)))
        buffer_free(&sample.stack.entries);
}

static bool are_of_one_pool(const struct taken_sample *a, const struct taken_sample *b)
{
    return a->looks && b->looks && a->tid == b->tid && a->is_asleep == b->is_asleep;
}

/* Left as they are, the first code after each sleep would have the last before it too. */
void taken_samples_even_out(struct buffer *taken)
{
    struct taken_sample *first = BUFFER_ITEMS(taken, struct taken_sample);
    for (size_t left = BUFFER_COUNT(taken, struct taken_sample); left; left--, first++) {
        struct owed_time pool = {0};
        for (size_t i = 0; first->looks && i < left; i++) {
            if (!are_of_one_pool(first, &first[i]))
                continue;
            pool.time += first[i].weight.time;
            pool.ready += first[i].weight.ready;
            pool.looks += first[i].looks;
        }
        for (size_t i = left; first->looks && i--;) {
            if (!are_of_one_pool(first, &first[i]))
                continue;
            double share = (double)first[i].looks / (double)pool.looks;
            first[i].weight.time = (int64_t)((double)pool.time * share);
            first[i].weight.ready = (int64_t)((double)pool.ready * share);
            first[i].looks = 0;
        }
    }
}

static void add_to_rank(const struct sampled_thread *thread, int64_t running, int64_t ready)
{
    struct sample_intake *intake = thread->home->intake;
    if (thread->home->is_child) {
        intake->children_running += running;
    } else if (thread->view.thread.is_rankfs) {
        intake->rankfs_running += running;
    } else {
        intake->used.running += running;
        intake->used.ready += ready;
    }
    if (thread->role == SAMPLE_MAIN) {
        intake->used.main_running += running;
        intake->used.main_ready += ready;
    }
}

static void owe(struct sampled_thread *thread, int64_t passed, int64_t running, int64_t ready)
{
    thread->running.time += running + ready;
    thread->running.ready += ready;
    thread->asleep.time += passed - running - ready;
    int64_t most = MISSED_LOOKS * MAX(passed, thread->home->intake->interval) + SCHEDULER_LAG;
    int64_t excess = thread->asleep.time - MIN(MAX(thread->asleep.time, -SCHEDULER_LAG), most);
    thread->asleep.time -= excess;
    /* Nobody looks for the sleep of a helper that only waits for work. */
    if (thread->role == SAMPLE_MAIN)
        thread->running.time += excess;
}

void sampled_thread_count(struct sampled_thread *thread)
{
    struct proc_schedule schedule, before = thread->schedule;
    int64_t now = time_now(CLOCK_MONOTONIC), passed = now - thread->counted_at;
    if (proc_schedule_read(thread->schedule_file, &schedule) && thread->schedule_file >= 0)
        return;
    /* Where the kernel keeps no such sums, all the time goes to the state that is seen. */
    if (!schedule.turns)
        schedule.running = before.running + proc_call_says_running(thread->call_file) * passed;
    int64_t running = MAX(schedule.running - before.running, 0),
            ready = MAX(schedule.ready - before.ready, 0);
    thread->schedule = schedule;
    thread->counted_at = now;
    thread->woke_at = running || !schedule.turns ? now : thread->woke_at;
    thread->wanted += running + ready;
    add_to_rank(thread, running, ready);
    if (!thread->role || thread->home->intake->is_paused) {
        thread->running = thread->asleep = (struct owed_time){.since = now};
        return;
    }
    owe(thread, passed, running, ready);
    if (passed > LONGEST_GAP && thread->role == SAMPLE_MAIN) {
        thread->running.looks = thread->asleep.looks = 0;
        pay(thread, &thread->running, NULL, now);
        pay(thread, &thread->asleep, NULL, now);
    }
}

/* The preloaded library has frames that are no calls, as at the start of each thread. */
static bool holds_wrappers(const struct module *module)
{
    return module->owner == CODE_RANKFS && !strstr(module->code.path, TIMER_SERVICE_LIBRARY);
}

/* A stack that is cut short inside MPI does not reach the wrapper. */
static bool is_in_traced_call(const struct thread_view *view)
{
    const struct native_frame *frames = BUFFER_ITEMS(&view->native_frames, struct native_frame);
    for (size_t i = 0; i < BUFFER_COUNT(&view->native_frames, struct native_frame); i++) {
        const struct module *module = frames[i].module;
        if (module && (holds_wrappers(module) || (view->cut && module->owner == CODE_MPI)))
            return true;
    }
    return false;
}

/* Leaves out the numbers of pipes, threads and so on, which differ from one rank to the next. */
static void generalize(char *general, size_t size, const char *doing)
{
    bool is_quoted = false;
    size_t length = 0;
    for (const char *next = doing; *next && length + 1 < size;) {
        is_quoted ^= *next == '"';
        size_t digits = strspn(next + 1, "0123456789");
        if (is_quoted && !strncmp(next, ":[", 2) && isdigit(next[2]))
            next += 3 + strcspn(next + 3, "\"");
        else if (!is_quoted && !strncmp(next, "0x", 2))
            next += 2 + strspn(next + 2, "0123456789abcdef");
        else if (!is_quoted && *next == ' ' && digits && memchr(doing, '(', (size_t)(next - doing)))
            next += 1 + digits;
        else
            general[length++] = *next++;
    }
    general[length] = '\0';
}

static void keep_view(struct sampled_thread *thread, struct thread_view *view,
                      struct unnamed_stack *stack, enum sample_state state)
{
    struct sampled_home *home = thread->home;
    bool is_in_call = home->intake->is_traced && is_in_traced_call(view);
    stack->entries.size = 0;
    stack->state = is_in_call ? SAMPLE_IN_CALL : state;
    stack->collects_garbage = stack->state == SAMPLE_RUNNING && view->collects_garbage;
    generalize(stack->doing, sizeof(stack->doing),
               stack->state == SAMPLE_BLOCKED ? buffer_string(&view->doing) : "");
    home->needs_update |= view->cut && view->native_frames.size;
    if (is_in_call)
        return;
    uint32_t traits =
        sampled_code_add_view(home->intake->code, &home->inspection, view, &stack->entries);
    home->is_loader |= home->is_child && traits & TRAIT_LOADER_WORKER;
}

static void pay_for_running(struct sampled_thread *thread, int64_t time)
{
    struct unnamed_stack stack = {0};
    keep_view(thread, &thread->view, &stack, SAMPLE_RUNNING);
    bool is_in_call = stack.state == SAMPLE_IN_CALL;
    if (!thread->outside.looks)
        pay(thread, &thread->running, stack.entries.size || is_in_call ? &stack : NULL, time);
    else if (!is_in_call || ++thread->misses == MISS_LIMIT)
        pay(thread, &thread->outside, stack.entries.size ? &stack : NULL, time);
    buffer_free(&stack.entries);
    thread->asked_at = 0;
}

void sampled_thread_collect(struct sampled_thread *thread)
{
    struct inspection *inspection = &thread->home->inspection;
    if (!thread->asked_at)
        return;
    const struct sampler_slot *slot = &inspection->sampler.slots[thread->slot];
    if (slot->thread.tid != thread->view.thread.tid) {
        thread->asked_at = 0; /* another thread has needed the slot */
    } else if (inspection_collect(inspection, &thread->view, thread->slot)) {
        pay_for_running(thread, slot->answered_at);
    } else if (thread->counted_at - thread->asked_at > ANSWER_PATIENCE) {
        sampler_cancel(&inspection->sampler, thread->slot);
        pay_for_running(thread, thread->asked_at);
    }
}

bool sampled_thread_is_urgent(const struct sampled_thread *thread)
{
    const struct inspection *inspection = &thread->home->inspection;
    return thread->asked_at && inspection->python.found > 0 &&
           inspection->sampler.slots[thread->slot].request.tid &&
           proc_call_says_running(thread->call_file);
}

bool sampled_thread_sleeps_at_work(const struct sampled_thread *thread)
{
    return thread->sleep.state && thread->counted_at - thread->woke_at < LONGEST_TRANSFER &&
           thread->sleep_turns == thread->schedule.turns;
}

/* Only its stack tells whether a Python process is a DataLoader's worker, and whether it works. */
static bool is_always_wanted(const struct sampled_thread *thread)
{
    const struct inspection *inspection = &thread->home->inspection;
    return thread->role == SAMPLE_MAIN || (thread->home->is_child && inspection->python.found > 0 &&
                                           thread->view.thread.tid == inspection->process.pid);
}

static enum sample_state state_of_sleeper(const struct sampled_thread *thread, int64_t system_call)
{
    struct proc_stat stat;
    if (system_call >= 0 && !strchr("Tt", thread->view.thread.state))
        return SAMPLE_BLOCKED;
    if (proc_stat(thread->home->inspection.process.pid, thread->view.thread.tid, &stat) ||
        !stat.address_space)
        return 0; /* it is ending, and has no stack any more */
    if (stat.state == 'T' || stat.state == 't')
        return SAMPLE_STOPPED;
    return system_call >= 0 ? SAMPLE_BLOCKED : SAMPLE_PAGING;
}

/* Sets `sleep`. The thread's own view may be waiting for a sample, so this uses another. */
static int find_sleep(struct sampled_thread *thread)
{
    struct inspection *inspection = &thread->home->inspection;
    struct proc_call call;
    thread->sleep.state = 0;
    if (!is_always_wanted(thread)) {
        int error = proc_call(inspection->process.pid, thread->view.thread.tid, &call);
        if (error || system_call_awaits_event(call.number))
            return error;
    }
    struct thread_view view = {.thread = thread->view.thread};
    int error = inspection_view_sleeper(inspection, &view);
    thread->home->needs_update |= error && error != -EBUSY;
    /* A thread that is ending has given up its stack. */
    if (!error && BUFFER_COUNT(&view.native_frames, struct native_frame) &&
        BUFFER_ITEMS(&view.native_frames, struct native_frame)->pc)
        keep_view(thread, &view, &thread->sleep, state_of_sleeper(thread, view.system_call));
    thread_view_free(&view);
    return error;
}

static void look_at_sleeper(struct sampled_thread *thread)
{
    bool has_moved = !thread->sleep.state || !thread->schedule.turns ||
                     thread->sleep_turns != thread->schedule.turns;
    if (has_moved && find_sleep(thread)) {
        thread->asleep.looks = 0;
        return;
    }
    thread->sleep_turns = thread->schedule.turns;
    if (thread->role == SAMPLE_MAIN || thread->home->is_loader
            ? thread->sleep.state != 0
            : sampled_thread_sleeps_at_work(thread))
        pay(thread, &thread->asleep, &thread->sleep, thread->counted_at);
    else
        thread->asleep = (struct owed_time){.since = thread->counted_at};
}

static bool is_in_mpi(const struct thread_view *view)
{
    const struct native_frame *frames = BUFFER_ITEMS(&view->native_frames, struct native_frame);
    for (size_t i = 0; i < BUFFER_COUNT(&view->native_frames, struct native_frame); i++)
        if (frames[i].module && frames[i].module->owner == CODE_MPI)
            return true;
    return false;
}

/*
 * A rank that polls between naps is awake too briefly to be found so, and with no trace nothing
 * else shows its calls. A sample of its waking is biased, so it stands for no time.
 */
static void look_at_waking(struct sampled_thread *thread)
{
    struct inspection *inspection = &thread->home->inspection;
    struct thread_view *view = &thread->waking;
    if (view->thread.tid && inspection->sampler.slots[WAKING_SLOT].thread.tid == view->thread.tid) {
        if (!inspection_collect(inspection, view, WAKING_SLOT))
            return;
        struct unnamed_stack stack = {0};
        if (is_in_mpi(view)) {
            keep_view(thread, view, &stack, SAMPLE_RUNNING);
            pay(thread, &(struct owed_time){.since = thread->counted_at}, &stack,
                thread->counted_at);
        }
        buffer_free(&stack.entries);
    }
    view->thread = thread->view.thread;
    if (!thread->sleep.state || !owner_matches(NAPS, thread->sleep.doing) ||
        !inspection_ask_on_waking(inspection, view, WAKING_SLOT))
        view->thread.tid = 0;
}

static void set_aside_as_outside(struct sampled_thread *thread)
{
    struct owed_time *running = &thread->running, *outside = &thread->outside;
    if (!outside->looks) {
        outside->since = running->since;
        thread->misses = 0;
    }
    outside->time += running->time;
    outside->ready += running->ready;
    outside->looks += running->looks;
    *running = (struct owed_time){.since = thread->counted_at};
}

enum whereabouts {
    WHEREABOUTS_UNKNOWN,
    WHEREABOUTS_IN_CALL,
    WHEREABOUTS_OUTSIDE,
};

/* Most polls of a loop do not set the word. */
static enum whereabouts consult_trace(const struct sampled_thread *thread)
{
    const struct step_log_trace *trace = thread->home->intake->trace;
    const struct process *process = &thread->home->inspection.process;
    uint64_t call, polling;
    if (thread->role != SAMPLE_MAIN || thread->view.thread.own_tid != trace->opener ||
        !trace->call_word || !process_read_live(process, trace->call_word, &call, sizeof(call)) ||
        !process_read_live(process, trace->polling_word, &polling, sizeof(polling)) || polling)
        return WHEREABOUTS_UNKNOWN;
    return call ? WHEREABOUTS_IN_CALL : WHEREABOUTS_OUTSIDE;
}

void sampled_thread_look(struct sampled_thread *thread)
{
    struct sampled_home *home = thread->home;
    if (!thread->role || home->intake->is_paused)
        return;
    sampled_thread_collect(thread);
    enum whereabouts whereabouts = consult_trace(thread);
    bool runs = proc_call_says_running(thread->call_file);
    struct owed_time *owed = runs ? &thread->running : &thread->asleep;
    owed->looks += home->intake->interval;
    if (whereabouts == WHEREABOUTS_IN_CALL) {
        pay(thread, owed, &(struct unnamed_stack){.state = SAMPLE_IN_CALL}, thread->counted_at);
        if (!runs || !thread->outside.looks)
            return;
    }
    if (!runs) {
        look_at_sleeper(thread);
        if (!home->intake->is_traced && thread->role == SAMPLE_MAIN)
            look_at_waking(thread);
        return;
    }
    thread->sleep.state = 0;
    if (whereabouts == WHEREABOUTS_OUTSIDE)
        set_aside_as_outside(thread);
    if (thread->asked_at)
        return;
    thread->asked_at = thread->counted_at;
    const char *refusal = inspection_ask(&home->inspection, &thread->view, thread->slot);
    if (thread->role == SAMPLE_MAIN)
        home->intake->refusal = refusal;
    if (refusal)
        pay_for_running(thread, thread->counted_at);
}
