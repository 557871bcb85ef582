/* What the parts of a report share: its state, and the phrases for sites, groups and messages. */
#pragma once

#include "diagnosis/report/statements.h"
#include "diagnosis/solve/verdict.h"

/* A rank's stacks cost an open, so beyond the suspects they are read for only this many ranks. */
#define STACKS_READ 1024

struct report {
    struct job *job;
    struct findings *findings;
    struct diagnosis *diagnosis;
    struct statements statements;
    bool *accounted_for; /* by member: a sentence already says where it is */
};

/* Each appends a phrase that begins with a space, or nothing if there is nothing to say. */

/* " at io.c:41" */
void wording_put_site(struct buffer *out, const struct site *site);

/* The same, and if it has callers " at io.c:41 in read_input, called from main.c:17". */
void wording_put_callers(struct buffer *out, const struct site *site);

/* The default group goes without saying, unless it is to be told from another. */
void wording_put_group(struct buffer *out, const struct group *group, bool always);

/* " tag 7", or " a message". */
void wording_put_tag(struct buffer *out, int tag);

/* " for tag 7 from rank 2" */
void wording_put_source(struct buffer *out, const struct operation *receive);

/* `before`, and then the ranks. */
void wording_put_ranks(struct buffer *out, const char *before, struct ranks *ranks);

/* ", collective 11 of the default group", or for a message ", in group 3". */
void wording_put_position(struct buffer *out, const struct operation *operation);

/* Whether a member that has left is still in the call that finishes its runtime. */
bool wording_is_finishing(const struct member *member);

/* Adds the member to the diagnosis's places, if it is a suspect, has none yet and there is room. */
void wording_add_place(struct report *report, const struct member *member, enum place_state state,
                       const char *doing, const struct site *site);
