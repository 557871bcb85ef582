/*
 * The model of a job, which every input fills and the one solver reads: members with their waiters
 * and operations, groups with their collectives, and messages under way.
 *
 * Ranks are seen at different moments, and a trace may hold anything, so what they say is checked
 * where it is used. A rank with no data has no member, and costs nothing.
 */
#pragma once

#include "diagnosis/model/backlogs.h"
#include "diagnosis/model/member.h"
#include "diagnosis/model/stay.h"
#include "diagnosis/model/time_uses.h"
#include "stacks/children.h"
#include "store/settings.h"
#include "symbols/place.h"

/* A live rank is believed to be blocked once it has held still this long, or for its timeout. */
#define JOB_HOLD_TIME SECOND

/* No longer wait is to come from a job that was killed, so there this much counts as a stall. */
#define JOB_LAST_HOLD_TIME (100 * MILLISECOND)

/* A rank that runs has a heartbeat at least this often. */
#define JOB_LONGEST_BEAT (2 * SECOND)

struct job;

/*
 * Finds thread `tid` in the rank's stacks, or with 0 the thread that says most. Returns false if no
 * stack shows where it is now; `place->cut` may then say why.
 */
typedef bool job_locator(const struct job *job, const struct job_member *member, int tid,
                         struct place *place);

/* How many collectives of one name a rank has begun at one site, over its whole run. */
struct job_total {
    int rank;
    const struct job_call_type *type;
    const struct job_site *site;
    uint64_t count;
};

/* Appends the struct job_total of these ranks, by rank. Several may have one name and site. */
typedef void job_call_counter(struct job *job, struct ranks *ranks, struct buffer *totals);

/* Fills `job->uses` with sums over `window`, and with spots for the `examined` ranks. */
typedef int job_use_reader(struct job *job, struct ranks *examined, struct time_window window);

/* Fills a zeroed `children` with those that the rank waits for, and one that just crashed. */
typedef void job_child_finder(const struct job *job, const struct job_member *member,
                              struct child_places *children);

/* What an input concludes if the solver finds nothing. */
struct conclusion {
    enum verdict verdict;
    const char *headline; /* NULL leaves it to the members' states */
    const char *advice;   /* or NULL */
};

struct job {
    int size;
    const struct job_runtime *runtime; /* that of the first member with one */

    /*
     * The ranks wrote this as the job gave up. It does not say how long they had waited, but a call
     * that has not been made is missing for good, and so is a rank.
     */
    bool is_post_mortem;

    /* Why rankfs-run has decided to end the job; and the limit that ran out, once it has begun. */
    enum hang_kind hang;
    int64_t ended_after;

    /*
     * A large job that has hung gets no findings. One that was killed in its waits is presumed to
     * have, unless `wants_timings` is set before it is read.
     */
    bool wants_timings, is_presumed_hung;

    struct buffer members; /* of struct job_member, by rank */
    struct buffer waiters, operations;
    struct buffer groups; /* of struct group * */
    struct backlogs backlogs;
    struct timings timings;
    struct time_uses uses;
    job_use_reader *read_uses; /* or NULL */

    /* A job that was only watched has none of those, but a stay for each member. Or NULL. */
    struct job_stay *stays;
    int64_t watched;

    struct conclusion otherwise;
    struct ranks lost; /* of a post-mortem: those with no usable data, which are always suspects */
    struct buffer notes;    /* of const char *: sentences on what the input cannot show */
    const char *blind_spot; /* why a rank that seems to wait for nobody may not be idle, or NULL */
    job_locator *locate;    /* or NULL */
    job_child_finder *find_children; /* or NULL */
    job_call_counter *count_calls;   /* or NULL */
    struct run *run;                 /* where stacks and profiles are read from, or NULL */

    /* job_finish sets these. */
    struct ranks absent;
    int live;     /* how many are known to be running, or not yet known to be silent */
    bool at_rest; /* every rank holds still or has left */

    struct texts *texts;
    struct table shared;       /* what job_share has made */
    struct buffer allocations; /* of void * */
};

/* The job keeps its texts in `texts`, which outlive it. */
void job_init(struct job *job, struct texts *texts);
void job_free(struct job *job);

/*
 * These fill the job. If memory runs out, those that give a pointer give NULL, and job_finish
 * fails.
 */

/* Members are added in rising order. The pointer holds until the next is added. */
struct job_member *job_add_member(struct job *job, int rank);

/* Add one member's operations together, and its history together. A waiter's number is returned. */
uint32_t job_add_waiter(struct job *job, struct job_member *member,
                        const struct job_waiter *waiter);
void job_add_operation(struct job *job, struct slice *slice, const struct job_operation *operation);

/* Zeroed memory that lasts as long as the job. */
void *job_allocate(struct job *job, size_t size);

/* The same, but once for each key. `*is_new` tells the caller to fill it. */
void *job_share(struct job *job, uint64_t key, size_t size, bool *is_new);
struct group *job_group(struct job *job, uint64_t key, bool *is_new);

/* Never NULL. A zeroed place gives the site that is not known. */
const struct job_site *job_site(struct job *job, const struct place *place);

/* Never NULL. Equal endings are one pointer. */
const struct member_ending *job_ending(struct job *job, const struct member_ending *ending);

/* Adds a note. With a `subject`, that begins the sentence, and an empty one adds nothing. */
void job_note(struct job *job, struct ranks *subject, const char *predicate);
int job_finish(struct job *job);

/* These read it. */

static inline size_t job_member_count(const struct job *job)
{
    return BUFFER_COUNT(&job->members, struct job_member);
}

static inline struct job_member *job_member_at(const struct job *job, size_t index)
{
    return BUFFER_ITEMS(&job->members, struct job_member) + index;
}

static inline size_t job_index(const struct job *job, const struct job_member *member)
{
    return (size_t)(member - job_member_at(job, 0));
}

static inline bool job_has_rank(const struct job *job, int rank)
{
    return rank >= 0 && rank < job->size;
}

static inline const struct job_waiter *job_waiter(const struct job *job,
                                                  const struct job_member *member, uint32_t index)
{
    return BUFFER_ITEMS(&job->waiters, struct job_waiter) + member->waiters.first + index;
}

static inline const struct job_operation *job_operation(const struct job *job, struct slice slice,
                                                        uint32_t index)
{
    return BUFFER_ITEMS(&job->operations, struct job_operation) + slice.first + index;
}

/* Never NULL: any number that is not of a rank with data gives an empty member, RANK_MISSING. */
const struct job_member *job_member(const struct job *job, int rank);

/*
 *     for (struct member_walk walk = job_walk(job, ranks); (member = job_next(&walk));)
 *
 * visits those of the ranks that have data, in order.
 */
struct member_walk {
    const struct job *job;
    const struct rank_range *range;
    size_t ranges_left, index;
};

struct member_walk job_walk(const struct job *job, struct ranks *ranks);
const struct job_member *job_next(struct member_walk *walk);

/* Whether it has held still for long enough that the calls it is in are taken to be blocked. */
bool job_holds_still(const struct job *job, const struct job_member *member);

/* Whether it is silent or dead while other ranks live on, or was so before they were killed. */
bool job_has_lost(const struct job *job, const struct job_member *member);

/* Without overflow, whatever a trace holds. */
static inline double time_between(int64_t from, int64_t to)
{
    return (double)((__int128)to - from);
}
