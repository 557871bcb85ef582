/*
 * Where a run's time and bytes went: totals by rank, by call and site, and by pair of ranks.
 *
 * This is the data and how it is summed. take.h fills it from a run.
 */
#pragma once

#include "base/ranks.h"
#include "base/table.h"

/* A time or a number of bytes that the trace does not give. A sum with one in it is one too. */
#define PROFILE_UNKNOWN INT64_C(-1)

/* The calls of one name at one site. */
struct profile_call {
    char *name;
    char *site;     /* "" if unknown. All three are as found in the trace: escape them to show. */
    char *function; /* that holds the site, or "" */
    uint64_t count;
    int64_t bytes;
    double time;       /* nanoseconds, or PROFILE_UNKNOWN; a large job's would overflow 64 bits */
    bool waits;        /* its time counts as waiting */
    bool lies_outside; /* of the ranks' times */
    struct ranks callers;
    struct profile_extreme {
        int rank;
        int64_t time;
    } least, most; /* among the callers; unknown where `time` is */

    int64_t rank_time; /* of the rank that is being added */
    bool rank_called;
};

struct profile_rank {
    int rank;
    int64_t time;    /* for which it was traced */
    int64_t waiting; /* the part of that for which it waited for other ranks */
};

struct profile_pair {
    int from;
    int to; /* or PROFILE_OTHER_PEERS */
    uint64_t messages;
    uint64_t bytes;
};

/* Stands for the peers that a rank did not count one by one. */
#define PROFILE_OTHER_PEERS RANK_LIMIT

enum profile_part {
    PROFILE_CALLS = 1 << 0,
    PROFILE_PAIRS = 1 << 1,
};

/* Zeroed, it is empty. */
struct profile {
    struct buffer ranks;   /* of struct profile_rank, in rising order */
    struct buffer calls;   /* of struct profile_call; once finished, the most time first */
    struct buffer pairs;   /* of struct profile_pair; once finished, in order, and each pair once */
    struct ranks left_out; /* those of the job's ranks whose totals are not known */

    /*
     * What a call's share is of, summed over the ranks: a rank's time with that of its runtime's
     * start and end; or, where its calls overlap and so add up to more, their sum.
     */
    double whole_time;
    bool calls_overlap;

    struct table call_numbers;
    struct buffer called; /* of uint32_t: the calls of the rank that is being added */
    bool failed;
};

void profile_free(struct profile *profile);

/*
 * Ranks are added one at a time, in rising order: first any number of totals, then the rank itself.
 * Running out of memory is reported by profile_finish.
 */

/* The number by which totals are added to the calls of that name and site. It copies the texts. */
uint32_t profile_call_number(struct profile *profile, const char *name, const char *site,
                             const char *function);
bool profile_has_call(const struct profile *profile, const char *name, const char *site);

struct profile_total {
    uint64_t count;
    int64_t bytes;
    int64_t time;
    bool waits;
};

void profile_add_total(struct profile *profile, uint32_t number, const struct profile_total *total);
void profile_add_rank(struct profile *profile, const struct profile_rank *rank);
void profile_add_pair(struct profile *profile, const struct profile_pair *pair);
int profile_finish(struct profile *profile);

/* The time of the rank that was traced for longest, or PROFILE_UNKNOWN. */
int64_t profile_longest(const struct profile *profile);

/* Each is rounded down to a tenth of a per cent, so that as printed they sum to 100 at most. */
double profile_percent(double time, double whole);
double profile_share(const struct profile *profile, const struct profile_call *call);

/* Appends one line, with no newline: the job's time, and its most and least waiting ranks. */
void profile_put_summary(struct buffer *out, struct profile *profile);
