/* Gathers what there is to say of each rank, so that ranks in the same state share a sentence. */
#pragma once

#include "diagnosis/result.h"

/* The order in which things are said. */
enum section {
    SECTION_FAULTS,   /* the waits at the root of the trouble */
    SECTION_EVIDENCE, /* what the other side did instead */
    SECTION_SUSPECTS, /* what suspects that do not wait are doing */
    SECTION_QUEUE,    /* all other waits */
    SECTION_ASIDES,
};

/*
 * "rank 3" + " waits" + `before` + " in MPI_Recv at a.c:8" + " for tag 1 from rank 2" + ", for 12
 * s". Where statements with one gist differ in too many details, a few stand for the rest.
 */
struct statement {
    enum section section;
    const char *verb_for_one, *verb_for_several; /* constants */
    struct buffer before, gist, after;
    const char *before_duration; /* a constant */
    int64_t duration;            /* or 0 */
};

/* Zeroed, it is empty. */
struct statements {
    struct statement draft;
    struct table topics;
    bool failed;
};

/* Gives the draft, empty but for these. Fill it in, and then say whom it is about. */
struct statement *statements_draft(struct statements *statements, enum section section,
                                   const char *verb_for_one, const char *verb_for_several);
void statements_add(struct statements *statements, int rank);
void statements_add_all(struct statements *statements, struct ranks *ranks);

/* Says them all, and leaves `statements` empty. */
int statements_say(struct statements *statements, struct diagnosis *diagnosis);
