/*
 * Where the ranks' time outside calls went, by place in the code. With the profile's calls, it
 * accounts for each rank's whole time.
 *
 * A rank's time at a place is its main thread's, or the mean of its other threads that were there,
 * whichever is more. So a parallel loop counts for as long as it lasted, and takes less with more
 * threads. A rank with no samples gives the stretches between its calls instead.
 */
#pragma once

#include "formats/run.h"
#include "profile/profile.h"
#include "store/samples.h"

/* With fewer, a place's time may well be out by a third, so it is given no share. */
#define HOTSPOT_ENOUGH_SAMPLES 10

/* Its texts are "" where unknown, and as found in the trace: escape them before showing. */
struct hotspot {
    char *site, *function;
    char *doing;             /* as in the view; the file is that on which one rank spent the most */
    enum sample_state state; /* or 0 for a stretch, whose two calls `doing` gives */
    enum sample_role role;   /* of those that were there, the first in the enum */
    uint64_t samples;
    double time;                        /* nanoseconds, summed over the ranks */
    double thread_time;                 /* and over their threads too */
    struct profile_extreme least, most; /* among all ranks: one that was never there has 0 */

    /* These are for the summing. */
    int64_t main_time, others_time; /* of the rank that is being added */
    int64_t doing_time;
    size_t next_rank; /* the index in `ranks` after that of the last one that was there */
    bool is_touched;
};

/* Zeroed, it is empty. */
struct hotspots {
    struct buffer places; /* of struct hotspot; once finished, the most time first */
    struct buffer ranks;  /* of int, as they were added */
    uint64_t samples;
    int64_t longest;     /* of the ranks' times */
    double whole_time;   /* the sum of those, with their calls */
    double outside_time; /* the main threads' part of that outside calls */
    double ready_time;   /* and the part of that for which they had no processor */

    struct ranks unsampled; /* the ranks whose places are stretches */
    struct ranks left_out;  /* those of the job that have neither */
    char why[256];          /* samples are missing, or "" */

    struct table numbers;
    struct buffer touched; /* of uint32_t: the places of the rank that is being added */
    bool failed;
};

/* Fills and finishes zeroed `hotspots`, which the caller frees either way. `run` may be NULL. */
int hotspots_take(struct hotspots *hotspots, struct run *run);

/* The same in steps, for a caller that reads the samples anyway. It gives no stretches. */
void hotspots_add_samples(struct hotspots *hotspots, const struct rank_samples *samples);
int hotspots_finish(struct hotspots *hotspots);

void hotspots_free(struct hotspots *hotspots);

static inline size_t hotspots_count(const struct hotspots *hotspots)
{
    return BUFFER_COUNT(&hotspots->places, struct hotspot);
}

static inline const struct hotspot *hotspots_at(const struct hotspots *hotspots, size_t index)
{
    return &BUFFER_ITEMS(&hotspots->places, struct hotspot)[index];
}

/* In per cent of the ranks' whole time, or PROFILE_UNKNOWN if too few samples stand behind it. */
double hotspots_share(const struct hotspots *hotspots, const struct hotspot *place);

/* "running", "blocked" and so on, or "" for a stretch. */
const char *hotspot_state_name(enum sample_state state);
const char *hotspot_role_name(enum sample_role role); /* "main", "threads" or "children" */

/* Why a run may have no samples at all, where it does not say so itself. `run` may be NULL. */
const char *hotspots_why_none(const struct run *run);

/* Appends one printable line, with no newline: the time that the places cover, and what lacks. */
void hotspots_put_summary(struct buffer *out, struct hotspots *hotspots);

/* Appends "67% of the time goes to refine at slow.c:25", or nothing if that would be a guess. */
bool hotspots_put_first(struct buffer *out, const struct hotspots *hotspots);
