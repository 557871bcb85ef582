#include "sampling/sampling.h"

#include <stdio.h>

#include "symbols/call.h"

/* What changes slowly is read after so many ticks, or this long. */
#define TICKS_BETWEEN_REVIEWS 12
#define LONGEST_REVIEW_INTERVAL SECOND

/* Naming and counting many samples at once is cheaper than each alone. */
#define SETTLED_TOGETHER 128
#define FIRST_SETTLING (SECOND / 4)

/* Python may free its code and use the address for other code. */
#define CODE_LIFE (120 * SECOND)
#define CODE_ENTRY_LIMIT 16384

#define UNDECIDED_LIMIT 1024

/* So many may be taken before the trace's level is known. */
#define FEW_SAMPLES 12

/* A timer's sample is taken at one of the kernel's ticks, and is there this long after it. */
#define ANSWER_DELAY (MILLISECOND / 8)

struct undecided_sample {
    int64_t time, weight;
    uint32_t place;
};

/* A sample's frames, innermost first, and what they say. */
struct gathered_stack {
    struct stack_frame frames[SAMPLED_DEPTH_LIMIT];
    size_t depth;
    uint64_t identity;
    uint32_t traits;
    bool spins_idle;
};

static void gather(const struct sampled_code *code, const struct taken_sample *sample,
                   struct gathered_stack *stack)
{
    const struct buffer *numbers = &sample->stack.entries;
    stack->depth = stack->identity = stack->traits = stack->spins_idle = 0;
    for (size_t i = 0; i < BUFFER_COUNT(numbers, uint32_t); i++) {
        const struct code_entry *entry =
            sampled_code_entry(code, BUFFER_ITEMS(numbers, uint32_t)[i]);
        /* Between Python's frames, the interpreter's own would only make more stacks of one. */
        if (stack->traits & TRAIT_PYTHON && entry->traits & TRAIT_INTERPRETER) {
            stack->traits |= entry->traits;
            continue;
        }
        for (uint32_t j = 0; j < entry->frames && stack->depth < SAMPLED_DEPTH_LIMIT; j++)
            stack->frames[stack->depth++] = *(const struct stack_frame *)snapshot_row(
                &code->named, SNAPSHOT_FRAMES, entry->first_frame + j);
        stack->identity = table_key(&entry->identity, sizeof(entry->identity), stack->identity);
        stack->spins_idle |= entry->traits & TRAIT_IDLE_LOOP && !(stack->traits & TRAIT_WORK);
        stack->traits |= entry->traits;
        if (entry->traits & TRAIT_FORK_START && sample->weight.role == SAMPLE_CHILD)
            break;
    }
}

/* Whether a thread that is not the main one only waits for work, or serves the runtime. */
static bool is_idle(const struct weighed_sample *sample, const struct gathered_stack *stack,
                    const char *doing)
{
    if (sample->state == SAMPLE_RUNNING)
        return stack->depth && (stack->spins_idle || !(stack->traits & TRAIT_WORK));
    if (stack->traits & TRAIT_LOADER_WORKER)
        return !(stack->traits & TRAIT_LOADER_FETCH);
    bool awaits_other_end = strstr(doing, "(\"pipe\")") || strstr(doing, "(standard input)");
    return sample->state != SAMPLE_IN_CALL && (awaits_other_end || !(stack->traits & TRAIT_USER));
}

static enum sample_activity activity_of(const struct taken_sample *sample, uint32_t traits)
{
    if (sample->stack.collects_garbage || traits & TRAIT_COLLECTOR)
        return SAMPLE_COLLECTOR;
    if (traits & TRAIT_LOADER)
        return SAMPLE_INPUT;
    return traits & TRAIT_DEVICE_WAIT ? SAMPLE_DEVICE : SAMPLE_PLAIN;
}

static void count_sample(struct sampling *sampling, struct taken_sample *sample)
{
    struct weighed_sample *weight = &sample->weight;
    const struct snapshot *names = &sampling->code.named;
    struct gathered_stack stack;
    gather(&sampling->code, sample, &stack);
    if (!sampling->target.is_traced && weight->state != SAMPLE_STOPPED &&
        call_of_frames(names, stack.frames, stack.depth).kind >= CALL_POLLS)
        weight->state = SAMPLE_IN_CALL;

    bool is_main = weight->role == SAMPLE_MAIN;
    bool is_work = is_main || !is_idle(weight, &stack, sample->stack.doing);
    if (stack.traits & TRAIT_LOADER_WORKER) {
        sampling->loader_time += weight->time;
        sampling->loader_busy += is_work ? weight->time : 0;
    }
    if (!is_work || (!weight->count && !weight->time))
        return;
    uint32_t place =
        tally_add(&sampling->tally, weight,
                  &(struct named_stack){names, stack.frames, stack.depth, stack.identity,
                                        sample->stack.doing, activity_of(sample, stack.traits)});
    sampling->samples += weight->count;
    if (is_main && weight->count)
        sampling->last_sample_at = sample->time;
    else if (is_main)
        sampling->unplaced += weight->time;
    if (sampling->steps.address && weight->state != SAMPLE_IN_CALL)
        buffer_append(&sampling->undecided,
                      &(struct undecided_sample){sample->time, weight->time, place},
                      sizeof(struct undecided_sample));
}

/* A step that outlasts so many samples is not one of many alike. */
static void decide_outcomes(struct sampling *sampling)
{
    struct undecided_sample *all = BUFFER_ITEMS(&sampling->undecided, struct undecided_sample);
    size_t count = BUFFER_COUNT(&sampling->undecided, struct undecided_sample), kept = 0;
    for (size_t i = 0; i < count; i++) {
        enum step_outcome outcome;
        if (steps_outcome(&sampling->steps, all[i].time, &outcome))
            tally_add_outcome(&sampling->tally, all[i].place, outcome, all[i].weight);
        else if (count - i <= UNDECIDED_LIMIT)
            all[kept++] = all[i];
    }
    sampling->undecided.size = kept * sizeof(*all);
}

static void drop_taken(struct buffer *taken)
{
    for (size_t i = 0; i < BUFFER_COUNT(taken, struct taken_sample); i++)
        buffer_free(&BUFFER_ITEMS(taken, struct taken_sample)[i].stack.entries);
    taken->size = 0;
}

/* Names and counts the samples that have been taken. */
static void settle(struct sampling *sampling, int64_t now)
{
    struct buffer *taken = &sampling->family.intake.taken;
    sampled_code_name(&sampling->code);
    taken_samples_even_out(taken);
    for (size_t i = 0; i < BUFFER_COUNT(taken, struct taken_sample); i++)
        count_sample(sampling, &BUFFER_ITEMS(taken, struct taken_sample)[i]);
    drop_taken(taken);
    decide_outcomes(sampling);
    if (tally_trim(&sampling->tally))
        sampling->undecided.size = 0;

    bool forgets_code = sampling->code.index.count > CODE_ENTRY_LIMIT ||
                        now - sampling->code_cleared_at > CODE_LIFE;
    family_tidy(&sampling->family, forgets_code);
    if (forgets_code) {
        sampled_code_clear(&sampling->code);
        sampling->code_cleared_at = now;
    }
    crowding_look(&sampling->crowding, &sampling->family);
    sampling->settled_at = now;
}

static void read_trace(struct sampling *sampling)
{
    struct family *family = &sampling->family;
    const struct step_log_trace *trace = &sampling->steps.trace;
    if (!sampling->target.is_traced)
        return;
    steps_read(&sampling->steps, &family->rank->home.inspection.process);
    if (trace->began && trace->began != sampling->tally.began)
        tally_begin_periods(&sampling->tally, trace->began);
    family->rank->home.needs_update |= family->main_tid != trace->opener;
    family->main_tid = trace->opener;
}

/* Nothing can be sampled of a process that may not be read, but its resources still count. */
static void decide_on_pause(struct sampling *sampling)
{
    const struct family_process *rank = sampling->family.rank;
    if (rank->has_ended)
        return;
    sampling->missing = rank->home.inspection.missing;
    sampling->family.intake.is_paused = rank->is_unreadable || sampling->steps.trace.is_at_level_0;
}

/* The trace's own bytes can be told apart only while the threads that write them live. */
static void read_transfers(const struct sampling *sampling, struct proc_transfers *transfers)
{
    struct proc_transfers all, own;
    bool has_helper = false;
    if (proc_transfers(sampling->target.pid, 0, &all))
        return;
    const struct family_thread *thread;
    for (size_t i = 0; (thread = family_thread_at(sampling->family.rank, i)); i++) {
        const struct process_thread *found = &thread->sampled.view.thread;
        if (!found->is_rankfs || proc_transfers(sampling->target.pid, found->tid, &own))
            continue;
        has_helper = true;
        all.read -= MIN(own.read, all.read);
        all.written -= MIN(own.written, all.written);
    }
    if (has_helper || !sampling->target.is_traced)
        *transfers = (struct proc_transfers){MAX(transfers->read, all.read),
                                             MAX(transfers->written, all.written)};
}

/* A process that is ending has given back its memory, and the last that it had is what counts. */
static void read_counts(struct sampling *sampling, const struct proc_stat *stat)
{
    struct process_counts *counts = &sampling->last;
    counts->running = MAX(counts->running, stat->user_time + stat->kernel_time);
    counts->major_faults = MAX(counts->major_faults, stat->major_faults);
    counts->memory = stat->memory ?: counts->memory;
    counts->peak_memory = MAX(counts->peak_memory, counts->memory);
    read_transfers(sampling, &counts->transfers);
}

/* The process's own sum also has the threads that came and went unseen. */
static void count_usage(struct sampling *sampling, int64_t now)
{
    const struct sample_intake *intake = &sampling->family.intake;
    const struct process_counts *first = &sampling->first, *last = &sampling->last;
    struct usage all = intake->used, before = sampling->counted;
    all.running = MAX(MAX(all.running, before.running),
                      last->running - first->running - intake->rankfs_running);
    all.major_faults = last->major_faults - first->major_faults;
    all.read = last->transfers.read - first->transfers.read;
    all.written = last->transfers.written - first->transfers.written;
    struct usage added = {
        .running = all.running - before.running,
        .ready = all.ready - before.ready,
        .main_running = all.main_running - before.main_running,
        .main_ready = all.main_ready - before.main_ready,
        .memory = last->memory,
        .major_faults = all.major_faults - before.major_faults,
        .read = all.read - before.read,
        .written = all.written - before.written,
    };
    tally_add_usage(&sampling->tally, (struct time_span){sampling->reviewed_at, now}, &added);
    sampling->paused += intake->is_paused ? now - sampling->reviewed_at : 0;
    sampling->counted = all;
    sampling->reviewed_at = now;
}

static void review(struct sampling *sampling, int64_t now)
{
    struct family *family = &sampling->family;
    struct proc_stat stat;
    if (family->rank->has_ended || proc_stat(sampling->target.pid, 0, &stat) ||
        (stat.state == 'Z' && stat.threads <= 1)) {
        family->rank->has_ended = true;
    } else {
        read_trace(sampling);
        family_review(family, &stat);
        decide_on_pause(sampling);
        read_counts(sampling, &stat);
    }
    count_usage(sampling, now);
    sampling->ticks = 0;
}

int sampling_tick(struct sampling *sampling)
{
    struct family *family = &sampling->family;
    int64_t now = time_now(CLOCK_MONOTONIC), passed = now - sampling->ticked_at;
    family->intake.interval += (MIN(passed, SECOND) - family->intake.interval) / 8;
    sampling->ticked_at = now;
    family_tick(family);
    if (++sampling->ticks >= TICKS_BETWEEN_REVIEWS ||
        now - sampling->reviewed_at >= LONGEST_REVIEW_INTERVAL)
        review(sampling, now);
    if (BUFFER_COUNT(&family->intake.taken, struct taken_sample) >= SETTLED_TOGETHER ||
        now - sampling->settled_at >=
            MAX(sampling->settled_at - sampling->opened_at, FIRST_SETTLING))
        settle(sampling, now);
    return family->rank->has_ended ? -ESRCH : 0;
}

int64_t sampling_collect(struct sampling *sampling)
{
    struct timespec tick;
    if (!family_collect(&sampling->family) || clock_getres(CLOCK_MONOTONIC_COARSE, &tick))
        return INT64_MAX;
    int64_t now = time_now(CLOCK_MONOTONIC) - ANSWER_DELAY, length = time_from_timespec(tick);
    return now - now % length + length + ANSWER_DELAY;
}

static void read_peak_memory(struct sampling *sampling)
{
    struct buffer status = {0};
    if (!sampling->family.rank->has_ended && !proc_read(&status, sampling->target.pid, 0, "status"))
        sampling->last.peak_memory =
            MAX(sampling->last.peak_memory, proc_status_number(status.data, "VmHWM", 10) * 1024);
    buffer_free(&status);
}

static const char *explain_missing(const struct sampling *sampling, int64_t elapsed)
{
    if (!sampling->missing && sampling->paused > elapsed / 2 && sampling->samples < FEW_SAMPLES)
        return "trace level 0 takes no samples";
    if (sampling->missing || sampling->unplaced <= elapsed / 20)
        return sampling->missing;
    return sampling->family.intake.refusal;
}

void sampling_describe(struct sampling *sampling, struct rank_samples *samples)
{
    const struct family *family = &sampling->family;
    int64_t now = time_now(CLOCK_MONOTONIC), to_unix = time_now(CLOCK_REALTIME) - now;
    review(sampling, now);
    settle(sampling, now);
    read_peak_memory(sampling);
    struct resources resources = {
        .rank = sampling->target.rank,
        .taken = now + to_unix,
        .elapsed = now - sampling->opened_at,
        .unsampled = sampling->paused,
        .samples = sampling->samples,
        .began = sampling->tally.began + to_unix,
        .peak_memory = sampling->last.peak_memory,
        .threads = family->most_threads,
        .busy_threads = family->most_busy_threads,
        .loaders = family->most_loaders,
        .loader_time = sampling->loader_time,
        .loader_busy = sampling->loader_busy,
        .children_running = family->intake.children_running,
        .last_time = sampling->last_sample_at ? sampling->last_sample_at + to_unix : 0,
    };
    tally_describe(&sampling->tally, now, samples, &resources);
    struct snapshot *summary = &samples->summary;
    resources.missing = snapshot_add_text(summary, explain_missing(sampling, resources.elapsed));
    resources.host = snapshot_add_text(summary, sampling->target.host);
    crowding_describe(&sampling->crowding, summary, &resources);
    snapshot_add(summary, SNAPSHOT_RESOURCES, &resources);
}

int sampling_open(struct sampling *sampling, const struct sampling_target *target)
{
    int64_t now = time_now(CLOCK_MONOTONIC);
    *sampling = (struct sampling){
        .target = *target,
        .family.intake.code = &sampling->code,
        .family.intake.trace = &sampling->steps.trace,
        .family.intake.is_traced = target->is_traced,
        .family.intake.interval = 10 * MILLISECOND,
        .crowding.looked_at = now,
        .opened_at = now,
        .ticked_at = now,
        .reviewed_at = now,
        .settled_at = now,
        .code_cleared_at = now,
    };
    naming_open(&sampling->code.naming, target->run, target->names_folder, target->host);
    tally_begin_periods(&sampling->tally, now);
    int error = family_open(&sampling->family, target->pid);
    if (error)
        return error;
    struct proc_stat stat;
    proc_stat(target->pid, 0, &stat);
    read_trace(sampling);
    decide_on_pause(sampling);
    read_counts(sampling, &stat);
    sampling->first = sampling->last;
    crowding_look(&sampling->crowding, &sampling->family);
    return 0;
}

void sampling_close(struct sampling *sampling)
{
    drop_taken(&sampling->family.intake.taken);
    buffer_free(&sampling->family.intake.taken);
    family_close(&sampling->family);
    crowding_free(&sampling->crowding);
    tally_free(&sampling->tally);
    buffer_free(&sampling->undecided);
    sampled_code_close(&sampling->code);
}
