#include "inspect/inspect.h"

#include "inspect/frame_search.h"
#include "inspect/system_calls.h"

/* A thread gives a sample when it next runs, which on a crowded host is not at once. */
#define SAMPLE_PATIENCE (2 * SECOND)

/* Hundreds of such threads must not use up the time that the caller has for all. */
#define LOOK_PATIENCE (10 * SECOND)

/* A sample that cannot be followed may be of frames that had changed when they were read. */
#define SAMPLE_TRIES 3

#define TEXT_OF(value) #value
#define NUMBER_TEXT(macro) TEXT_OF(macro)

static const char too_deep[] = "rankfs takes the innermost " NUMBER_TEXT(STACK_DEPTH_LIMIT);

void thread_view_free(struct thread_view *view)
{
    buffer_free(&view->doing);
    buffer_free(&view->native_frames);
    buffer_free(&view->python_frames);
}

/* A Python frame stands just inside the native frame that runs it; with none, it goes last. */
bool thread_view_next_frame(const struct thread_view *view, struct view_cursor *cursor)
{
    size_t natives = BUFFER_COUNT(&view->native_frames, struct native_frame),
           pythons = BUFFER_COUNT(&view->python_frames, struct python_frame);
    const struct native_frame *native =
        cursor->natives_passed < natives
            ? &BUFFER_ITEMS(&view->native_frames, struct native_frame)[cursor->natives_passed]
            : NULL;
    const struct python_frame *python =
        cursor->pythons_passed < pythons
            ? &BUFFER_ITEMS(&view->python_frames, struct python_frame)[cursor->pythons_passed]
            : NULL;
    uint64_t end = native && cursor->natives_passed + 1 < natives ? native[1].stack_pointer : 0;
    bool is_python = python && (!native || (python->anchor && python->anchor < end));
    cursor->native = is_python ? NULL : native;
    cursor->python = is_python ? python : NULL;
    cursor->natives_passed += cursor->native != NULL;
    cursor->pythons_passed += is_python;
    return native || python;
}

static struct thread_view *view_at(const struct inspection *inspection, size_t index)
{
    return index < BUFFER_COUNT(&inspection->views, struct thread_view)
               ? &BUFFER_ITEMS(&inspection->views, struct thread_view)[index]
               : NULL;
}

/* Returns whether they are all there. */
static bool read_python(struct inspection *inspection, struct thread_view *view, bool runs)
{
    pid_t tid = view->thread.own_tid;
    bool holds_gil = python_holds_gil(&inspection->python, &inspection->process, tid);
    view->flags = (view->flags & ~(uint32_t)STACK_HOLDS_GIL) | (holds_gil ? STACK_HOLDS_GIL : 0);
    return (runs ? python_read_changing_frames : python_read_frames)(
        &inspection->python, &inspection->process, tid, &view->python_frames);
}

/* Follows the stack that the process has a copy of, and lets go of the copy. */
static enum unwind_end unwind_view(struct inspection *inspection, struct thread_view *view,
                                   struct registers *registers, bool python_whole)
{
    static const char *const reasons[] = {
        [UNWIND_NEEDS_REGISTERS] =
            "the last one's caller cannot be told without stopping the thread",
        [UNWIND_NO_INFORMATION] = "the last one has no unwind information",
        [UNWIND_CORRUPT] = "the stack is corrupt",
        [UNWIND_TOO_DEEP] = too_deep,
    };
    view->native_frames.size = 0;
    enum unwind_end end = unwind(&inspection->process, registers, true, &view->native_frames);
    if (end == UNWIND_NEEDS_REGISTERS)
        end = frame_search_continue(&inspection->process, registers, &view->native_frames);
    view->cut = python_whole ? reasons[end] : too_deep;
    python_anchor_frames(&inspection->python, &view->python_frames, &view->native_frames);
    if (inspection->observe)
        inspection->observe(inspection->observer, &inspection->process, view);
    inspection->process.stack.size = 0;
    return end;
}

static void view_crash(struct inspection *inspection, struct thread_view *view,
                       const mcontext_t *context)
{
    struct registers registers;
    machine_from_signal(&registers, context);
    process_copy_stack(&inspection->process, registers.values[REGISTER_STACK]);
    unwind_view(inspection, view, &registers, read_python(inspection, view, false));
}

int inspection_view_sleeper(struct inspection *inspection, struct thread_view *view)
{
    struct process *process = &inspection->process;
    struct proc_call call, after;
    int error = proc_call(process->pid, view->thread.tid, &call);
    if (error)
        return error;
    process_copy_stack(process, call.stack_pointer);
    bool python_whole = read_python(inspection, view, false);
    view->doing.size = 0;
    view->system_call = call.number;
    system_call_describe(&view->doing, process, &view->thread, &call);
    if (proc_call(process->pid, view->thread.tid, &after) || memcmp(&after, &call, sizeof(call))) {
        view->doing.size = process->stack.size = view->python_frames.size = 0;
        return -EBUSY;
    }
    struct registers registers;
    machine_from_call(&registers, &call);
    unwind_view(inspection, view, &registers, python_whole);
    view->state = strchr("Tt", view->thread.state) ? STACK_STOPPED : STACK_BLOCKED;
    return 0;
}

static void glance_at_python(struct inspection *inspection, struct thread_view *view)
{
    pid_t tid = view->thread.own_tid;
    python_glance_at_frames(&inspection->python, &inspection->process, tid, &view->python_frames);
    view->collects_garbage =
        view->python_frames.size &&
        python_collects_garbage(&inspection->python, &inspection->process, tid);
}

/* Python's frames are read close to the sample: an event fires at once, and a timer later. */
const char *inspection_ask(struct inspection *inspection, struct thread_view *view, size_t slot)
{
    const char *refusal = sampler_ask(&inspection->sampler, slot, &view->thread);
    view->state = STACK_RUNNING;
    view->cut = refusal;
    view->doing.size = view->native_frames.size = view->python_frames.size = 0;
    if (refusal || inspection->sampler.slots[slot].is_armed)
        glance_at_python(inspection, view);
    return refusal;
}

bool inspection_ask_on_waking(struct inspection *inspection, struct thread_view *view, size_t slot)
{
    view->state = STACK_RUNNING;
    glance_at_python(inspection, view);
    return sampler_ask_on_waking(&inspection->sampler, slot, &view->thread);
}

bool inspection_collect(struct inspection *inspection, struct thread_view *view, size_t slot)
{
    struct registers registers;
    bool has_python = inspection->sampler.slots[slot].is_armed;
    if (!sampler_take(&inspection->sampler, slot, &registers))
        return false;
    if (!has_python || inspection->sampler.slots[slot].request.tid)
        glance_at_python(inspection, view);
    unwind_view(inspection, view, &registers, true);
    return true;
}

/* A thread that runs, while its sample is awaited. */
struct awaited_thread {
    struct thread_view *view; /* NULL if the sampler's slot of this number is free */
    int tries;
};

static void give_up(struct inspection *inspection, struct thread_view *view, const char *why)
{
    /* Python's frames need no registers. */
    read_python(inspection, view, true);
    view->native_frames.size = 0;
    view->cut = why;
}

/* Returns whether the thread is done with. It may fall asleep first, which does as well. */
static bool check_awaited(struct inspection *inspection, struct awaited_thread *awaited,
                          size_t slot, bool is_late)
{
    struct thread_view *view = awaited->view;
    struct sampler *sampler = &inspection->sampler;
    struct registers registers;
    if (sampler_take(sampler, slot, &registers)) {
        bool python_whole = read_python(inspection, view, true);
        return unwind_view(inspection, view, &registers, python_whole) != UNWIND_CORRUPT ||
               ++awaited->tries == SAMPLE_TRIES || sampler_ask(sampler, slot, &view->thread);
    }
    int error = inspection_view_sleeper(inspection, view);
    if (error == -EBUSY && is_late)
        give_up(inspection, view, sampler_explain_silence(sampler, slot));
    else if (error && error != -EBUSY)
        view->cut = "the thread ended";
    return error != -EBUSY || is_late;
}

/* Returns the next thread that runs and has been asked for a sample, or NULL. */
static struct thread_view *ask_next(struct inspection *inspection, size_t *next, size_t slot)
{
    for (struct thread_view *view; (view = view_at(inspection, *next));) {
        ++*next;
        if (view->state != STACK_RUNNING || !inspection_view_sleeper(inspection, view))
            continue;
        const char *refusal = sampler_ask(&inspection->sampler, slot, &view->thread);
        if (!refusal)
            return view;
        give_up(inspection, view, refusal);
    }
    return NULL;
}

/* Several are awaited at once, since each may first have to wait for a processor. */
static void view_threads(struct inspection *inspection)
{
    struct awaited_thread awaited[SAMPLER_BATCH] = {{0}};
    int64_t deadline = 0, last_deadline = time_now(CLOCK_MONOTONIC) + LOOK_PATIENCE;
    for (size_t next = 0, count = 1; count;) {
        count = 0;
        for (size_t slot = 0; slot < SAMPLER_BATCH; slot++) {
            if (awaited[slot].view && check_awaited(inspection, &awaited[slot], slot,
                                                    time_now(CLOCK_MONOTONIC) > deadline)) {
                sampler_cancel(&inspection->sampler, slot);
                awaited[slot].view = NULL;
            }
            if (!awaited[slot].view) {
                awaited[slot] = (struct awaited_thread){ask_next(inspection, &next, slot), 0};
                if (awaited[slot].view)
                    deadline = MIN(time_now(CLOCK_MONOTONIC) + SAMPLE_PATIENCE, last_deadline);
            }
            count += awaited[slot].view != NULL;
        }
        if (count)
            sampler_wait(&inspection->sampler);
    }
}

static void free_views(struct inspection *inspection)
{
    struct thread_view *view;
    for (size_t i = 0; (view = view_at(inspection, i)); i++)
        thread_view_free(view);
    buffer_free(&inspection->views);
}

static const char *explain_refusal(int error)
{
    if (error == -ESRCH)
        return "the process had ended";
    if (error == -EPERM || error == -EACCES || error == -ENOSYS)
        return "rankfs-run may not read the process: ptrace is forbidden here (see "
               "kernel.yama.ptrace_scope and seccomp), or the program is not dumpable";
    return strerror(-error);
}

int inspection_update(struct inspection *inspection)
{
    struct process *process = &inspection->process;
    int error = process_update(process);
    error = error == -ENOENT ? -ESRCH : error;
    inspection->missing = error ? explain_refusal(error) : NULL;
    if (error)
        return error;
    if (python_update(&inspection->python, process) < 0)
        inspection->missing = "Python's frames are missing: rankfs reads CPython 3.9 to 3.15";
    if (process->has_more_threads)
        inspection->missing = "the process has more threads than rankfs takes";
    return 0;
}

/* Gives each of the process's threads an empty view. */
static int start_views(struct inspection *inspection)
{
    struct process *process = &inspection->process;
    int error = inspection_update(inspection);
    if (error)
        return error;
    const struct process_thread *thread;
    for (size_t i = 0; (thread = process_thread_at(process, i)); i++) {
        struct thread_view view = {
            .thread = *thread,
            .state = STACK_RUNNING,
            .flags = thread->tid == process->pid ? STACK_MAIN
                     : thread->is_rankfs         ? STACK_RANKFS
                                                 : 0,
        };
        buffer_append(&inspection->views, &view, sizeof(view));
    }
    return inspection->views.size ? 0 : -ESRCH;
}

int inspection_look(struct inspection *inspection, const struct crashed_thread *crashed)
{
    free_views(inspection);
    int error = start_views(inspection);
    struct thread_view *view, *failed = NULL;
    for (size_t i = 0; crashed && (view = view_at(inspection, i)); i++)
        if (view->thread.own_tid == crashed->own_tid)
            failed = view;
    if (failed && crashed->registers) {
        view_crash(inspection, failed, crashed->registers);
        failed->state = STACK_CRASHED;
    }
    view_threads(inspection);
    if (failed) {
        failed->state = STACK_CRASHED;
        failed->doing.size = 0;
    } else if (!error && (error = process_check(&inspection->process))) {
        free_views(inspection); /* what was read of a process that has ended may be anything */
    }
    if (error)
        inspection->missing = explain_refusal(error);
    return error;
}

void inspection_open(struct inspection *inspection, pid_t pid, const struct binaries *binaries)
{
    *inspection = (struct inspection){.process = {.pid = pid, .binaries = binaries}};
    sampler_open(&inspection->sampler, &inspection->process);
}

void inspection_close(struct inspection *inspection)
{
    free_views(inspection);
    sampler_close(&inspection->sampler);
    python_close(&inspection->python);
    process_close(&inspection->process);
}
