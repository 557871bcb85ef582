/* Gathers what there is to say of each rank, so that ranks in the same state share a sentence. */
#pragma once

#include "diagnosis/finding.h"

/* The order in which things are said. */
enum chapter {
    CHAPTER_FAULTS,   /* the waits at the root of the trouble */
    CHAPTER_EVIDENCE, /* what the other side did instead */
    CHAPTER_SUSPECTS, /* what suspects that do not wait are doing */
    CHAPTER_QUEUE,    /* all other waits */
    CHAPTER_ASIDES,
};

/*
 * "rank 3" + " waits" + " in MPI_Recv at a.c:8" + " for tag 1 from rank 2" + ", for 12 s". Where
 * remarks differ in too many details, a few stand for the rest.
 */
struct remark {
    enum chapter chapter;
    int rank;
    const char *verb_for_one, *verb_for_several; /* constants */
    struct buffer gist;
    struct buffer detail;
    int64_t duration; /* or 0 */
};

/* Zeroed, it is empty. */
struct story {
    struct buffer remarks;
    bool failed;
};

/* Takes over the remark's buffers. */
void story_add(struct story *story, struct remark *remark);

/* Says it all, and frees the story. */
int story_tell(struct story *story, struct diagnosis *finding);
