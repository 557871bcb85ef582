#include "inspect/sample.h"

#include "inspect/system_calls.h"

#define PEEK_TRIES 3

#define TEXT_OF(value) #value
#define NUMBER_TEXT(macro) TEXT_OF(macro)

static const char too_deep[] = "rankfs takes the innermost " NUMBER_TEXT(STACK_DEPTH_LIMIT);

/* What is copied while the thread holds still. Unwinding can then take its time. */
struct moment {
    struct sample *sample;
    struct sampler *sampler;
    struct registers registers;
    bool python_whole;
};

static void copy_moment(const struct registers *registers, void *context)
{
    struct moment *moment = context;
    struct sample *sample = moment->sample;
    struct sampler *sampler = moment->sampler;
    pid_t tid = sample->thread.own_tid;
    moment->registers = *registers;
    process_copy_stack(&sampler->process, registers->values[REGISTER_STACK]);
    sample->python_frames.size = 0;
    moment->python_whole =
        python_read_frames(&sampler->python, &sampler->process, tid, &sample->python_frames);
    sample->flags &= ~(uint32_t)STACK_HOLDS_GIL;
    sample->flags |=
        python_holds_gil(&sampler->python, &sampler->process, tid) ? STACK_HOLDS_GIL : 0;
}

static enum unwind_end unwind_moment(struct moment *moment)
{
    static const char *const reasons[] = {
        [UNWIND_NEEDS_REGISTERS] = "the thread would have had to be stopped",
        [UNWIND_NO_INFORMATION] = "the last one has no unwind information",
        [UNWIND_CORRUPT] = "the stack is corrupt",
        [UNWIND_TOO_DEEP] = too_deep,
    };
    struct sample *sample = moment->sample;
    sample->native_frames.size = 0;
    enum unwind_end end =
        unwind(&moment->sampler->process, moment->registers, &sample->native_frames);
    sample->cut = moment->python_whole ? reasons[end] : too_deep;
    python_anchor_frames(&moment->sampler->python, &sample->python_frames, &sample->native_frames);
    return end;
}

/* Copies the moment of a thread that is asleep from before until after. Fails as thread_peek. */
static int peek(struct moment *moment, struct proc_call *call)
{
    struct sample *sample = moment->sample;
    struct sampler *sampler = moment->sampler;
    pid_t pid = sampler->process.pid;
    for (int tries = 0; tries < PEEK_TRIES; tries++) {
        int error = proc_call(pid, sample->thread.tid, call);
        if (error)
            return error;
        struct registers registers = {.pc = call->pc};
        registers_set(&registers, REGISTER_STACK, call->stack_pointer);
        copy_moment(&registers, moment);
        sample->doing.size = 0;
        system_call_describe(&sample->doing, &sampler->process, &sampler->threads, &sample->thread,
                             call);
        struct proc_call after;
        if (!proc_call(pid, sample->thread.tid, &after) && !memcmp(&after, call, sizeof(after)))
            return 0;
    }
    return -EBUSY;
}

/* Why the thread is not to be stopped, or NULL. */
static const char *reason_to_leave(const struct sample *sample, const struct proc_call *call)
{
    if (sample->flags & STACK_RANKFS)
        return "rankfs does not stop its own threads";
    if (sample->thread.tracer)
        return "a debugger is attached, so rankfs cannot stop the thread";
    if (sample->thread.state == 'D')
        return "the thread is in uninterruptible sleep (state D), so it cannot be stopped";
    if (sample->thread.state == 'S' && system_call_would_end_short(call))
        return "stopping the thread could have cut its system call short";
    return NULL;
}

static void stop_and_unwind(struct moment *moment, const struct proc_call *call)
{
    struct sample *sample = moment->sample;
    if (!thread_refresh(moment->sampler->process.pid, &sample->thread))
        return;
    sample->cut = reason_to_leave(sample, call);
    if (sample->cut)
        return;
    int error = thread_stop(&sample->thread, call, copy_moment, moment);
    if (!error)
        unwind_moment(moment);
    else if (error == -ETIMEDOUT)
        sample->cut = "the thread is busy in the kernel, and did not stop";
    else
        sample->cut = error == -ESRCH ? "the thread ended" : "ptrace is forbidden here";
}

static enum stack_state state_of(char letter)
{
    return letter == 'R'                    ? STACK_RUNNING
           : letter == 'T' || letter == 't' ? STACK_STOPPED
                                            : STACK_BLOCKED;
}

bool sample_take(struct sample *sample, struct sampler *sampler, const mcontext_t *registers)
{
    struct thread *thread = &sample->thread;
    if (!thread_refresh(sampler->process.pid, thread))
        return false;
    if (thread->tid == sampler->process.pid)
        sample->flags = STACK_MAIN;
    else if (!strncmp(thread->name, "rankfs", strlen("rankfs")))
        sample->flags = STACK_RANKFS;
    sample->state = state_of(thread->state);

    struct moment moment = {.sample = sample, .sampler = sampler};
    if (registers) {
        struct registers at_signal;
        machine_from_signal(&at_signal, registers);
        copy_moment(&at_signal, &moment);
        unwind_moment(&moment);
        return true;
    }
    struct proc_call call;
    int error = peek(&moment, &call);
    if (error == -EBUSY) {
        sample->state = STACK_RUNNING;
        sample->doing.size = 0;
        call.number = -1;
    } else if (!error && sample->state == STACK_RUNNING) {
        sample->state = STACK_BLOCKED;
    }
    /* Python's frames need no registers, so they are there even if the thread cannot be stopped. */
    if (error)
        copy_moment(&(struct registers){0}, &moment);
    if (error || unwind_moment(&moment) == UNWIND_NEEDS_REGISTERS)
        stop_and_unwind(&moment, &call);
    process_copy_stack(&sampler->process, 0);
    return true;
}

void sample_free(struct sample *sample)
{
    buffer_free(&sample->doing);
    buffer_free(&sample->native_frames);
    buffer_free(&sample->python_frames);
}
