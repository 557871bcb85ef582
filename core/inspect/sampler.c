#include "inspect/sampler.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "inspect/stopper.h"

#define EVENT_PERIOD (MILLISECOND / 10)
#define WAKING_PERIOD (MILLISECOND / 100)

/* Room for one sample. Rings count against a limit on locked memory that other profilers share. */
#define RING_SIZE (64 << 10)

/* A thread that has used so much processor time and given no sample is busy in the kernel. */
#define KERNEL_BOUND_TIME (30 * MILLISECOND)

/* A thread's share of time in the kernel is judged once it has run for so long. */
#define LEAST_JUDGED_TIME (100 * MILLISECOND)

/* As the kernel writes it, for the attributes below. */
struct event_sample {
    struct perf_event_header header;
    uint64_t time;
    uint64_t abi;
    uint64_t registers[MACHINE_EVENT_REGISTER_COUNT];
    uint64_t stack_room;
    char stack[TIMER_SAMPLE_STACK_SIZE];
    uint64_t stack_size;
};

static size_t ring_mapping_size(void)
{
    return (size_t)getpagesize() + RING_SIZE;
}

static void close_event(struct sampler_slot *slot)
{
    if (slot->ring)
        munmap(slot->ring, ring_mapping_size());
    slot->ring = NULL;
    file_close(&slot->event);
}

/* A sample inside the kernel has the registers with which the thread entered, but needs rights. */
static bool open_event(struct sampler_slot *slot, bool user_only, uint64_t period)
{
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = MACHINE_EVENT_REGISTERS,
        .sample_stack_user = TIMER_SAMPLE_STACK_SIZE,
        .wakeup_events = 1,
        .disabled = true,
        .exclude_kernel = user_only,
        .exclude_hv = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    slot->is_user_only = user_only;
    slot->event = (int)syscall(SYS_perf_event_open, &attributes, slot->thread.tid, -1, -1,
                               PERF_FLAG_FD_CLOEXEC);
    slot->is_forbidden = slot->event < 0 && errno != EMFILE && errno != ENFILE && errno != ENOMEM;
    void *ring = slot->event < 0 ? MAP_FAILED
                                 : mmap(NULL, ring_mapping_size(), PROT_READ | PROT_WRITE,
                                        MAP_SHARED, slot->event, 0);
    if (ring == MAP_FAILED)
        file_close(&slot->event);
    else
        slot->ring = ring;
    return slot->ring;
}

/* The load pairs with the kernel's store once a record is whole. */
static uint64_t ring_head(const struct perf_event_mmap_page *ring)
{
    return __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
}

/* Lets the kernel overwrite all before `tail`, once that has been read. */
static void ring_release(struct perf_event_mmap_page *ring, uint64_t tail)
{
    __atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
}

/* It turns itself off after one sample. */
static void arm_event(struct sampler_slot *slot)
{
    slot->is_armed = true;
    ring_release(slot->ring, ring_head(slot->ring));
    ioctl(slot->event, PERF_EVENT_IOC_REFRESH, 1);
}

static void ring_copy(const struct perf_event_mmap_page *ring, uint64_t at, void *to, size_t size)
{
    const char *data = (const char *)ring + ring->data_offset;
    size_t offset = at % RING_SIZE, first = MIN(size, RING_SIZE - offset);
    memcpy(to, data + offset, first);
    memcpy((char *)to + first, data, size - first);
}

/* Most of a record is room that the stack did not need, so only what is used is copied. */
static bool take_record(struct process *process, struct sampler_slot *slot, uint64_t at,
                        struct registers *registers)
{
    struct event_sample sample;
    ring_copy(slot->ring, at, &sample, offsetof(struct event_sample, stack));
    if (sample.abi != PERF_SAMPLE_REGS_ABI_64)
        return false;
    ring_copy(slot->ring, at + offsetof(struct event_sample, stack_size), &sample.stack_size,
              sizeof(sample.stack_size));
    size_t size = MIN(sample.stack_size, sizeof(sample.stack));
    ring_copy(slot->ring, at + offsetof(struct event_sample, stack), sample.stack, size);
    machine_from_event(registers, sample.registers);
    process_set_stack(process, registers->values[REGISTER_STACK], sample.stack, size);
    slot->answered_at = (int64_t)sample.time;
    return true;
}

static bool take_event(struct process *process, struct sampler_slot *slot,
                       struct registers *registers)
{
    bool found = false;
    struct perf_event_header header;
    for (uint64_t at = slot->ring->data_tail; !found && at < ring_head(slot->ring);) {
        ring_copy(slot->ring, at, &header, sizeof(header));
        found = header.type == PERF_RECORD_SAMPLE && header.size == sizeof(struct event_sample) &&
                take_record(process, slot, at, registers);
        ring_release(slot->ring, at += header.size);
    }
    return found;
}

/* The thread that takes requests, or NULL. It has ended once the trace is closed. */
static const struct process_thread *find_server(struct sampler *sampler)
{
    struct timer_service service;
    sampler->service =
        sampler->service
            ?: process_find_symbol(sampler->process, TIMER_SERVICE_LIBRARY, TIMER_SERVICE_SYMBOL);
    if (!sampler->service ||
        !process_read(sampler->process, sampler->service, &service, sizeof(service)))
        return NULL;
    const struct process_thread *server = process_find_thread(sampler->process, service.tid);
    return server && server->is_rankfs && server->tid != sampler->process->pid ? server : NULL;
}

/* Returns as sampler_ask does. */
static const char *set_timer(struct sampler *sampler, struct sampler_slot *slot,
                             bool with_kernel_time)
{
    const struct process_thread *server = find_server(sampler);
    size_t number = (size_t)(slot - sampler->slots);
    if (server) /* what it blocks and who traces it may have changed since the last update */
        process_describe_thread(sampler->process, slot->thread.tid, &slot->thread);
    /* A debugger may stop all threads for a signal, and a blocked one could end a later wait. */
    if (slot->thread.tracer || (server && server->tracer))
        return "perf events are forbidden here, and a debugger is attached";
    if (!server || slot->thread.blocked_signals >> (TIMER_SAMPLE_SIGNAL - 1) & 1 ||
        !machine_has_harmless_timers())
        return "the thread runs, and perf events are forbidden here";

    slot->request = (struct timer_request){
        .tid = slot->thread.own_tid,
        .serial = ++sampler->serial,
        .slot = (uint8_t)(number ? 1 + (number - 1) % SAMPLER_BATCH : 0),
        .with_kernel_time = with_kernel_time,
    };
    siginfo_t info = {.si_signo = TIMER_SAMPLE_SIGNAL, .si_code = SI_QUEUE};
    memcpy(&info.si_value, &slot->request, sizeof(slot->request));
    if (syscall(SYS_rt_tgsigqueueinfo, sampler->process->pid, server->tid, info.si_signo, &info))
        return "the thread runs, and both perf events and signals to it are forbidden here";
    return NULL;
}

static bool take_timer(struct sampler *sampler, struct sampler_slot *slot,
                       struct registers *registers)
{
    struct process *process = sampler->process;
    struct timer_answer answer;
    const size_t head = offsetof(struct timer_answer, stack);
    uint64_t wanted,
        answers =
            process_read_word(process, sampler->service + offsetof(struct timer_service, answers));
    uint64_t address = answers + slot->request.slot * sizeof(answer);
    memcpy(&wanted, &slot->request, sizeof(wanted));
    if (!answers || process_read_word(process, address) != wanted ||
        !process_read(process, address, &answer, head))
        return false;
    size_t size = MIN(answer.stack_size, sizeof(answer.stack));
    if (!process_read(process, address + head, answer.stack, size) ||
        process_read_word(process, address) != wanted)
        return false;
    machine_from_signal(registers, &answer.registers);
    process_set_stack(process, registers->values[REGISTER_STACK], answer.stack, size);
    slot->answered_at = answer.time;
    return true;
}

/* Most samples come before it is worth reading the thread's time. */
static bool is_kernel_bound(const struct sampler *sampler, struct sampler_slot *slot)
{
    if (time_now(CLOCK_MONOTONIC) - slot->asked_at < KERNEL_BOUND_TIME / 2)
        return false;
    int64_t running = process_thread_time(sampler->process, slot->thread.tid);
    slot->running = slot->running ?: running;
    return running - slot->running > KERNEL_BOUND_TIME;
}

/*
 * A wait in io_uring does the work that the kernel has put off, and the signal would end it. Only
 * mappings that are up to date can rule that out.
 */
static bool may_time_kernel(const struct process *process)
{
    struct proc_stat stat;
    return machine_defers_timers() && !proc_stat(process->pid, 0, &stat) &&
           stat.address_space == process->maps_size && !process->has_io_uring;
}

/* A sample that must wait for the thread to leave the kernel is of the code after the call. */
static bool is_often_in_kernel(const struct process_thread *thread)
{
    return thread->processor_time >= LEAST_JUDGED_TIME &&
           thread->kernel_time > thread->processor_time / 8;
}

/*
 * Rings come first out of an allowance that all of a user's processes share, and that perf record
 * wants whole. It can make up for ours only out of its own limit on locked memory.
 */
static bool would_crowd_out_profilers(void)
{
    struct rlimit limit;
    size_t rings = 2 * (size_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur < rings * ring_mapping_size();
}

void sampler_stay(struct sampler *sampler)
{
    sampler->prefers_timer = machine_has_harmless_timers() && would_crowd_out_profilers();
}

static bool provide_event(struct sampler *sampler, struct sampler_slot *slot)
{
    if (sampler->prefers_timer && find_server(sampler))
        return false;
    return slot->ring || open_event(slot, false, EVENT_PERIOD) ||
           open_event(slot, true, EVENT_PERIOD);
}

const char *sampler_ask(struct sampler *sampler, size_t number, const struct process_thread *thread)
{
    struct sampler_slot *slot = &sampler->slots[number];
    sampler_cancel(sampler, number);
    if (slot->thread.tid != thread->tid)
        close_event(slot);
    slot->thread = *thread;
    slot->asked_at = time_now(CLOCK_MONOTONIC);
    slot->running = slot->request.tid = 0;
    bool has_event = provide_event(sampler, slot);
    slot->timed_kernel = (!has_event || slot->is_user_only) && is_often_in_kernel(thread) &&
                         may_time_kernel(sampler->process);
    const char *refusal =
        !has_event || slot->timed_kernel ? set_timer(sampler, slot, slot->timed_kernel) : NULL;
    if (has_event && (refusal || !slot->timed_kernel)) {
        slot->timed_kernel = false;
        slot->request.tid = 0;
        arm_event(slot);
        refusal = NULL;
    }
    if (refusal && slot->is_forbidden && stopper_is_enabled()) {
        refusal = stopper_check(sampler->process, thread->tid);
        slot->by_stop = !refusal;
    }
    slot->asked = !refusal;
    return refusal;
}

bool sampler_ask_on_waking(struct sampler *sampler, size_t number,
                           const struct process_thread *thread)
{
    struct sampler_slot *slot = &sampler->slots[number];
    close_event(slot);
    *slot = (struct sampler_slot){.thread = *thread, .timed_kernel = true};
    /* Every waking is alike, so a fixed period could miss its few microseconds each time. */
    uint64_t period = WAKING_PERIOD + (uint64_t)time_now(CLOCK_MONOTONIC) % WAKING_PERIOD;
    slot->asked = open_event(slot, true, period);
    if (slot->asked)
        arm_event(slot);
    return slot->asked;
}

void sampler_wait(struct sampler *sampler)
{
    struct pollfd events[SAMPLER_SLOTS];
    for (size_t i = 0; i < SAMPLER_SLOTS; i++)
        events[i] =
            (struct pollfd){sampler->slots[i].is_armed ? sampler->slots[i].event : -1, POLLIN, 0};
    poll(events, SAMPLER_SLOTS, 1);
}

bool sampler_take(struct sampler *sampler, size_t number, struct registers *registers)
{
    struct sampler_slot *slot = &sampler->slots[number];
    bool by_event = slot->is_armed && take_event(sampler->process, slot, registers);
    slot->is_armed &= !by_event;
    bool by_stop = slot->by_stop && stopper_take(sampler->process, slot->thread.tid, registers);
    if (by_stop)
        slot->answered_at = time_now(CLOCK_MONOTONIC);
    if (by_event || by_stop || (slot->request.tid && take_timer(sampler, slot, registers))) {
        sampler_cancel(sampler, number);
        return true;
    }
    if (!slot->timed_kernel && is_kernel_bound(sampler, slot)) {
        slot->timed_kernel = true;
        if (may_time_kernel(sampler->process))
            set_timer(sampler, slot, true);
    }
    return false;
}

const char *sampler_explain_silence(const struct sampler *sampler, size_t number)
{
    if (sampler->slots[number].by_stop)
        return "perf events are forbidden here, and a stop was not safe";
    return sampler->slots[number].timed_kernel ? "the thread is busy in the kernel"
                                               : "the thread got no processor while rankfs looked";
}

/* A timer that is left fires once, and as harmlessly as if it were awaited. */
void sampler_cancel(struct sampler *sampler, size_t number)
{
    struct sampler_slot *slot = &sampler->slots[number];
    if (slot->is_armed)
        close_event(slot);
    slot->asked = slot->is_armed = slot->by_stop = false;
}

void sampler_open(struct sampler *sampler, struct process *process)
{
    /* The process may still hold the answers to an earlier sampler's requests. */
    *sampler = (struct sampler){.process = process, .serial = (uint16_t)time_now(CLOCK_MONOTONIC)};
    for (size_t i = 0; i < SAMPLER_SLOTS; i++)
        sampler->slots[i].event = -1;
}

void sampler_close(struct sampler *sampler)
{
    for (size_t i = 0; i < SAMPLER_SLOTS; i++)
        close_event(&sampler->slots[i]);
}
