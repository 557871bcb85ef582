#include "profile/summary.h"

#include "base/duration.h"

static double sum_times(const struct profile *profile)
{
    double sum = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&profile->ranks, struct profile_rank); i++)
        sum += (double)MAX(BUFFER_ITEMS(&profile->ranks, struct profile_rank)[i].time, 0);
    return sum;
}

/* Another tool's waits may reach outside the time for which it says that it profiled. */
static double percent(double waiting, double time)
{
    return MIN(100 * waiting / MAX(time, 1), 100);
}

static void put_extreme(struct buffer *out, const char *which, const struct profile_rank *rank)
{
    buffer_printf(out, "rank %d %s, %s (%.0f%%)", rank->rank, which,
                  duration_text(rank->waiting).text,
                  percent((double)rank->waiting, (double)rank->time));
}

static void put_times(struct buffer *out, const struct profile *profile)
{
    const struct profile_rank *ranks = BUFFER_ITEMS(&profile->ranks, struct profile_rank);
    const struct profile_rank *least = ranks, *most = ranks;
    size_t count = BUFFER_COUNT(&profile->ranks, struct profile_rank);
    int64_t longest = PROFILE_UNKNOWN;
    double waiting = 0;
    for (const struct profile_rank *rank = ranks; rank < ranks + count; rank++) {
        longest = MAX(longest, rank->time);
        waiting += (double)rank->waiting;
        least = rank->waiting < least->waiting ? rank : least;
        most = rank->waiting > most->waiting ? rank : most;
    }

    buffer_printf(out, "%zu rank%s", count, count == 1 ? "" : "s");
    if (longest == PROFILE_UNKNOWN) {
        buffer_puts(out, ", with no times in the trace");
        return;
    }
    buffer_printf(out, " ran for %s", duration_text(longest).text);
    if (least->waiting == PROFILE_UNKNOWN) {
        buffer_puts(out, "; the time spent waiting is not known");
        return;
    }
    buffer_printf(out, " and waited for %.0f%% of it", percent(waiting, sum_times(profile)));
    if (most != least) {
        buffer_puts(out, ": ");
        put_extreme(out, "most", most);
        buffer_puts(out, "; ");
        put_extreme(out, "least", least);
    }
}

void profile_put_summary(struct buffer *out, struct profile *profile)
{
    if (!profile->ranks.size) {
        buffer_puts(out, "no rank has a profile");
        return;
    }
    put_times(out, profile);
    if (profile->calls_overlap)
        buffer_puts(out, "; calls overlap, so shares are of their sum");
    if (ranks_count(&profile->left_out)) {
        buffer_puts(out, "; left out for want of data: ");
        ranks_put_text(out, &profile->left_out);
    }
}
