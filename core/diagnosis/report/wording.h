/*
 * What the parts of a report make their sentences with: statements, by which ranks in the same
 * state share a sentence, and the phrases for sites, groups and messages.
 */
#pragma once

#include "diagnosis/solve/verdict.h"

/* A rank's stacks cost an open, so beyond the suspects they are read for only this many ranks. */
#define STACKS_READ 1024

/* The order in which things are said. */
enum section {
    SECTION_FAULTS,   /* the waits at the root of the trouble */
    SECTION_EVIDENCE, /* what the other side did instead */
    SECTION_SUSPECTS, /* what suspects that do not wait are doing */
    SECTION_CHILDREN, /* the processes that those wait for */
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

struct report_draft {
    struct job *job;
    struct findings *findings;
    struct diagnosis *diagnosis;
    struct statements statements;
    bool *accounted_for; /* by member: a sentence already says where it is */
    bool has_told_end;   /* the headline says what ended the job */
};

/* Each appends a phrase that begins with a space, or nothing if there is nothing to say. */

/* " at io.c:41", or where there are no lines " at libio.so+0x11a9 in read_input". */
void wording_put_site(struct buffer *out, const struct job_site *site);

/* The same, and if it has callers " at io.c:41 in read_input, called from main.c:17". */
void wording_put_callers(struct buffer *out, const struct job_site *site);

/* The same, with its function even if it has no callers. */
void wording_put_place(struct buffer *out, const struct job_site *site);

/* The default group goes without saying, unless it is to be told from another. */
void wording_put_group(struct buffer *out, const struct group *group, bool always);

/* " tag 7", or " a message". */
void wording_put_tag(struct buffer *out, int tag);

/* " for tag 7 from rank 2" */
void wording_put_source(struct buffer *out, const struct job_operation *receive);

/* `before`, and then the ranks. */
void wording_put_ranks(struct buffer *out, const char *before, struct ranks *ranks);

/* ", collective 11 of the default group", or for a message ", in group 3". */
void wording_put_position(struct buffer *out, const struct job_operation *operation);

/* "SIGTERM" or "signal 40", with no space before it. */
void wording_put_signal(struct buffer *out, int signal);

/* "MPI_Init", with none either. */
const char *wording_start_call(const struct job *job);

/* Whether a member that has left is still in the call that finishes its runtime. */
bool wording_is_finishing(const struct job_member *member);

/* Adds the member to the diagnosis's places, if it is a suspect, has none yet and there is room. */
void wording_add_place(struct report_draft *report, const struct job_member *member,
                       enum place_state state, const char *doing, const struct job_site *site);
