/*
 * Sums one rank's samples by stack and by place, and what it uses by period, in bounded memory.
 *
 * Times are on the monotonic clock.
 */
#pragma once

#include "base/table.h"
#include "store/samples.h"

struct time_span {
    int64_t from, to;
};

/* One sample, and the time that it stands for. */
struct weighed_sample {
    enum sample_state state;
    enum sample_role role;
    uint64_t thread; /* its bit */
    struct time_span span;
    int64_t time, ready;
    uint32_t count; /* 0 for time that no sample stands behind */
};

struct named_stack {
    const struct snapshot *names;
    const struct stack_frame *frames; /* innermost first */
    size_t depth;
    uint64_t identity; /* of its frames */
    const char *doing;
    enum sample_activity activity;
};

/* Zero it, and call tally_begin_periods. */
struct tally {
    struct rank_samples rows; /* in no order, past the limits, and with no `shares` */
    struct buffer spreads;    /* for each place, its time in each period, as floats */
    struct table index;       /* of every text and row, by what it holds */
    uint32_t last_place;      /* of SAMPLE_MAIN */

    int64_t began, period;
    struct usage periods[SAMPLED_PERIOD_LIMIT], total;
};

/* What came before `began` stays in the totals alone. */
void tally_begin_periods(struct tally *tally, int64_t began);

/* Returns the number of its place, which holds until tally_trim returns true; or 0. */
uint32_t tally_add(struct tally *tally, const struct weighed_sample *sample,
                   const struct named_stack *stack);

void tally_add_outcome(struct tally *tally, uint32_t row, enum step_outcome outcome, int64_t time);

/* `used` has what was added in the span, and the memory at its end. */
void tally_add_usage(struct tally *tally, struct time_span span, const struct usage *used);

/* If it has grown large, sums up its least rows to make room, and returns true. */
bool tally_trim(struct tally *tally);

/*
 * Fills zeroed `samples` but for SNAPSHOT_RESOURCES, and sets `period`, `last_place` and `total`
 * in the row for that.
 */
void tally_describe(const struct tally *tally, int64_t now, struct rank_samples *samples,
                    struct resources *resources);

void tally_free(struct tally *tally);
