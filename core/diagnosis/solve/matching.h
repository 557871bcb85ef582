/*
 * Matches pending sends and receives against the messages that are under way.
 *
 * The counts of messages only grow, so ranks seen at different moments can still show that a
 * receive needs a send which is yet to be made. Wherever there is doubt, an operation is taken to
 * be matched.
 */
#pragma once

#include "diagnosis/model/job.h"

struct match {
    bool unmatched; /* the other side is sure not to have made its call */

    /*
     * Of an unmatched send, its own message. Of an unmatched receive, a message that all but fits
     * it; of a matched one, a message that does. It may be NULL.
     */
    const struct backlog *backlog;
};

/* Gives an array with a match for each of the job's operations, to be freed; or NULL. */
struct match *matching_make(const struct job *job);

/* A message to `receiver` that no receive takes, or NULL. */
const struct backlog *matching_find_stray(const struct job *job, int receiver);
