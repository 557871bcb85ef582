#include "inspect/steps.h"

static uint64_t oldest_kept(uint64_t count)
{
    return count - MIN(count, STEP_LOG_LENGTH);
}

void steps_read(struct steps *steps, struct process *process)
{
    steps->address =
        steps->address ?: process_find_symbol(process, STEP_LOG_LIBRARY, STEP_LOG_SYMBOL);
    struct {
        struct step_log_trace trace;
        uint64_t count;
    } head;
    _Static_assert(offsetof(struct step_log, count) == sizeof(head.trace), "they are read as one");
    if (!steps->address || !process_read_live(process, steps->address, &head, sizeof(head)))
        return;
    steps->trace = head.trace;
    uint64_t count = head.count;

    /* In two parts, if they go round the end of the ring. */
    uint64_t next = count < steps->count ? 0 : steps->count;
    for (next = MAX(next, oldest_kept(count)); next < count;) {
        size_t slot = next % STEP_LOG_LENGTH, part = MIN(count - next, STEP_LOG_LENGTH - slot);
        uint64_t offset = offsetof(struct step_log, steps) + slot * sizeof(*steps->ring);
        if (!process_read_live(process, steps->address + offset, &steps->ring[slot],
                               part * sizeof(*steps->ring)))
            return;
        next += part;
    }
    steps->count = count;
}

bool steps_outcome(const struct steps *steps, int64_t time, enum step_outcome *outcome)
{
    uint64_t oldest = oldest_kept(steps->count), low = oldest, high = steps->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (steps->ring[middle % STEP_LOG_LENGTH].end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == steps->count)
        return false;

    /* Nothing says when the oldest began. */
    uint64_t found = steps->ring[low % STEP_LOG_LENGTH].outcome;
    *outcome = low > oldest && found <= STEP_LONG_WAIT ? (enum step_outcome)found : STEP_UNKNOWN;
    return true;
}
