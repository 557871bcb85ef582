/*
 * A job as its Flight Recorder dumps show it: how far each member of each process group has come,
 * and what has not ended.
 *
 * The members of a group number its collectives alike, so a ring that has wrapped loses nothing.
 */
#pragma once

#include "base/ranks.h"
#include "base/table.h"
#include "diagnosis/pytorch/entry.h"
#include "formats/run.h"

/* A `text` is a place in the recording's `texts`, where equal strings are kept once. 0 is "". */
typedef uint32_t text_id;

/* One entry of one rank. */
struct operation {
    int rank;
    enum entry_kind kind;
    uint32_t group;
    int peer; /* of a message: a rank of the job, or -1 */
    int64_t sequence, message_sequence;
    text_id call, site;
    bool completed; /* for certain; an operation that has ended may also have failed */
    bool ended;
};

/* A rank with a dump, in one group. Its numbers are those of collectives, and 0 for none. */
struct member {
    int rank;
    int64_t group_place;
    int64_t first, last;
    int64_t last_started, last_ended;

    /* Its first collective that is not what the lowest rank to issue it issued. */
    int64_t odd;
    text_id odd_signature;
};

struct group {
    text_id label;
    bool is_default;       /* it holds every rank */
    struct buffer listed;  /* of int: its ranks in its own order. Gloo lists none */
    struct buffer members; /* of struct member */
    struct ranks lost;     /* its ranks with no whole dump */
    int64_t least_issued;  /* the fewest collectives that a member is known to have issued */
};

/* Zeroed, it is empty. */
struct recording {
    struct ranks dumped;
    struct ranks wrapped; /* those of them whose oldest entries are gone */
    struct ranks absent;
    struct ranks unreadable; /* their dumps are cut short or damaged */
    struct buffer groups;    /* of struct group */
    struct buffer pending;   /* of struct operation: those not ended, by rank and then by age */
    struct buffer latest;    /* of struct operation: each rank's last, by rank */

    struct buffer texts;
    struct table places;      /* of texts and groups */
    struct table collectives; /* the first signature seen of each */
};

/* The recording is to be freed whatever the result. */
int recording_read(struct recording *recording, struct run *run);
void recording_free(struct recording *recording);

const char *recording_text(const struct recording *recording, text_id text);
struct group *recording_group(const struct recording *recording, size_t index);

/* What the lowest rank to issue a collective issued; `*disputed` is set if another differs. */
text_id recording_signature(const struct recording *recording, size_t group, int64_t sequence,
                            bool *disputed);
