#include "profile/profile.h"

#include "base/sorted.h"
#include "base/text.h"

/* A rank and its calls are timed at slightly different moments. */
#define OVERLAP_WORTH_TELLING 1.05

struct call_number {
    uint64_t key;
    uint32_t number; /* counted from 1; 0 is what a failure gives */
};

static struct profile_call *call_at(const struct profile *profile, uint32_t number)
{
    return &BUFFER_ITEMS(&profile->calls, struct profile_call)[number - 1];
}

void profile_free(struct profile *profile)
{
    for (uint32_t i = 1; i <= BUFFER_COUNT(&profile->calls, struct profile_call); i++) {
        free(call_at(profile, i)->name);
        free(call_at(profile, i)->site);
        free(call_at(profile, i)->function);
        ranks_free(&call_at(profile, i)->callers);
    }
    buffer_free(&profile->ranks);
    buffer_free(&profile->calls);
    buffer_free(&profile->pairs);
    ranks_free(&profile->left_out);
    table_free(&profile->call_numbers);
    buffer_free(&profile->called);
}

static uint64_t call_key(const char *name, const char *site)
{
    return table_key(site, strlen(site), table_key(name, strlen(name), 0));
}

bool profile_has_call(const struct profile *profile, const char *name, const char *site)
{
    return TABLE_FIND(&profile->call_numbers, struct call_number, call_key(name, site));
}

/* A rank's time runs from the end of its runtime's start to the beginning of the runtime's end. */
static bool lies_outside_rank_time(const char *name)
{
    static const char *const names[] = {"MPI_Init", "MPI_Init_thread", "MPI_Finalize",
                                        "init_process_group"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

uint32_t profile_call_number(struct profile *profile, const char *name, const char *site,
                             const char *function)
{
    uint64_t key = call_key(name, site);
    struct call_number *entry = TABLE_ADD(&profile->call_numbers, struct call_number, key);
    if (entry && entry->number)
        return entry->number;

    struct profile_call *call = (void *)buffer_reserve(&profile->calls, sizeof(*call));
    if (entry && call) {
        *call = (struct profile_call){.name = strdup(name),
                                      .site = strdup(site),
                                      .function = strdup(function),
                                      .lies_outside = lies_outside_rank_time(name)};
        profile->calls.size += sizeof(*call);
        if (call->name && call->site && call->function)
            return entry->number = (uint32_t)BUFFER_COUNT(&profile->calls, struct profile_call);
    }
    profile->failed = true;
    return 0;
}

/* A trace may hold any numbers, so sums stop at the largest value. */
static uint64_t add_counts(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static int64_t add_if_known(int64_t a, int64_t b)
{
    if (a < 0 || b < 0)
        return PROFILE_UNKNOWN;
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

void profile_add_total(struct profile *profile, uint32_t number, const struct profile_total *total)
{
    if (!number)
        return;
    struct profile_call *call = call_at(profile, number);
    if (!call->rank_called)
        buffer_append(&profile->called, &number, sizeof(number));
    call->rank_called = true;
    call->rank_time = add_if_known(call->rank_time, total->time);
    call->count = add_counts(call->count, total->count);
    call->bytes = add_if_known(call->bytes, total->bytes);
    call->waits |= total->waits;
}

static void call_add_rank(struct profile_call *call, int rank)
{
    struct profile_extreme here = {rank, call->rank_time};
    bool is_first = !ranks_count(&call->callers);
    if (is_first || here.time < call->least.time)
        call->least = here;
    if (is_first || here.time > call->most.time)
        call->most = here;
    call->time += (double)here.time;
    if (call->least.time < 0)
        call->time = (double)(call->most.time = PROFILE_UNKNOWN);
    ranks_add(&call->callers, rank);
    call->rank_time = 0;
    call->rank_called = false;
}

void profile_add_rank(struct profile *profile, const struct profile_rank *rank)
{
    double whole = (double)MAX(rank->time, 0), in_calls = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&profile->called, uint32_t); i++) {
        struct profile_call *call = call_at(profile, BUFFER_ITEMS(&profile->called, uint32_t)[i]);
        double time = (double)MAX(call->rank_time, 0);
        in_calls += time;
        whole += call->lies_outside ? time : 0;
        call_add_rank(call, rank->rank);
    }
    profile->whole_time += MAX(whole, in_calls);
    profile->calls_overlap |= in_calls > whole * OVERLAP_WORTH_TELLING;
    profile->called.size = 0;
    buffer_append(&profile->ranks, rank, sizeof(*rank));
}

void profile_add_pair(struct profile *profile, const struct profile_pair *pair)
{
    buffer_append(&profile->pairs, pair, sizeof(*pair));
}

static int compare_calls(const void *left, const void *right)
{
    const struct profile_call *a = left, *b = right;
    int order = COMPARE(b->time, a->time) ?: COMPARE(b->count, a->count);
    return order ?: strcmp(a->name, b->name) ?: strverscmp(a->site, b->site);
}

static int compare_pairs(const void *left, const void *right)
{
    const struct profile_pair *a = left, *b = right;
    return COMPARE(a->from, b->from) ?: COMPARE(a->to, b->to);
}

/* A pair can be reported by both of its ranks: one puts, and the other gets. */
static void merge_pairs(struct buffer *pairs)
{
    sorted_sort(pairs, sizeof(struct profile_pair), compare_pairs);
    struct profile_pair *all = BUFFER_ITEMS(pairs, struct profile_pair);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(pairs, struct profile_pair); i++) {
        if (kept && !compare_pairs(&all[kept - 1], &all[i])) {
            all[kept - 1].messages = add_counts(all[kept - 1].messages, all[i].messages);
            all[kept - 1].bytes = add_counts(all[kept - 1].bytes, all[i].bytes);
        } else {
            all[kept++] = all[i];
        }
    }
    pairs->size = kept * sizeof(*all);
}

int profile_finish(struct profile *profile)
{
    if (profile->failed || profile->ranks.failed || profile->pairs.failed ||
        profile->called.failed || profile->left_out.ranges.failed)
        return -ENOMEM;
    sorted_sort(&profile->calls, sizeof(struct profile_call), compare_calls);
    merge_pairs(&profile->pairs);
    return 0;
}

int64_t profile_longest(const struct profile *profile)
{
    int64_t longest = PROFILE_UNKNOWN;
    for (size_t i = 0; i < BUFFER_COUNT(&profile->ranks, struct profile_rank); i++)
        longest = MAX(longest, BUFFER_ITEMS(&profile->ranks, struct profile_rank)[i].time);
    return longest;
}

double profile_percent(double time, double whole)
{
    return (double)(int)MIN(1000 * MAX(time, 0) / MAX(whole, 1), 1000) / 10;
}

double profile_share(const struct profile *profile, const struct profile_call *call)
{
    return profile_percent(call->time, profile->whole_time);
}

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
    int64_t longest = profile_longest(profile);
    double waiting = 0;
    for (const struct profile_rank *rank = ranks; rank < ranks + count; rank++) {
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
