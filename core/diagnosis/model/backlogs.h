/*
 * Works out which messages are under way: what a sender has sent, less what its receiver has
 * received.
 *
 * Ranks are added in rising order, and a count is kept only until its peer's has met it. Memory
 * therefore follows the messages under way, and not all the pairs of ranks that ever talked.
 */
#pragma once

#include "diagnosis/model/group.h"

#define TAG_MIXED (-3) /* several tags that were not told apart */

/* One rank's count of its messages to and from one peer, with one tag. */
struct message_count {
    int rank, peer;
    struct group *group;
    const struct job_site *send_site; /* of the last send */
    int tag;
    uint32_t sent_tags, received_tags; /* for TAG_MIXED, the sums of the messages' tags */
    uint64_t sent, received;
};

/* The messages with one tag that one rank has sent another, and that it has not yet received. */
struct backlog {
    int receiver, sender;
    struct group *group;
    const struct job_site *site; /* of the last send */
    int tag;
    int64_t count;

    /* The solver works these out. */
    bool contested;    /* a pending wildcard receive may take some of those unclaimed */
    int64_t unclaimed; /* how many no pending receive is sure to take */
    int64_t later_sends;
    const struct job_operation *mistaken_for; /* an unmatched receive that all but fits them */
};

/* Zeroed, it is empty. */
struct backlogs {
    struct buffer items;  /* of struct backlog; by receiver and sender after backlogs_finish */
    struct buffer counts; /* of struct message_count: a heap, by peer, of those with a higher one */
    struct buffer ready;  /* the same, where both ranks have been added */
};

void backlogs_add(struct backlogs *backlogs, const struct message_count *count);

/* Says that no rank up to `rank` has more counts to add. */
void backlogs_settle(struct backlogs *backlogs, int rank);

int backlogs_finish(struct backlogs *backlogs);
void backlogs_free(struct backlogs *backlogs);

/* Gives the backlogs to `receiver` from `sender`, or from anyone if it is negative. */
size_t backlogs_find(const struct backlogs *backlogs, int receiver, int sender,
                     struct backlog **found);
