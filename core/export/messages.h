/*
 * Finds the messages that one rank's MPI calls send and receive.
 *
 * Messages with the same sender, receiver, communicator and tag form a channel, and cannot overtake
 * each other. So a channel's Nth send belongs to its Nth receive, in order of posting, and each
 * rank can number its own ends without looking at any other.
 *
 * Where the lines do not show the order, or whether a message was sent at all, the numbers of that
 * channel are unsure from there on.
 */
#pragma once

#include "base/table.h"
#include "formats/line.h"

/* Further channels, and further persistent requests of one rank, are passed over. */
#define CHANNEL_LIMIT (1 << 19)

/* One end of a message. */
struct message {
    uint64_t channel; /* a table key, the same at both ends */
    uint64_t number;  /* in its channel, from 0 */
    bool is_send;
};

/* One rank's sends, or its receives, in one channel. */
struct message_ends {
    uint64_t key;
    uint64_t channel;
    int peer;
    bool is_send;
    uint64_t count;       /* numbered so far */
    uint64_t unsure_from; /* the first number that may be wrong, or UINT64_MAX */

    /* Not for callers: the call that posted the last of them. */
    uint64_t thread;
    int64_t returned;
    uint64_t order; /* the highest among the receives */
};

/* Zeroed but for `rank`, it stands before the rank's first line. */
struct messages {
    int rank;
    struct table ends;       /* of struct message_ends */
    struct table threads;    /* what each thread's call has posted */
    struct table persistent; /* what starting a request does */
    struct buffer posted;    /* receives that have not completed, oldest first */
    struct buffer sent;      /* recent sends with a request, by its number, in case of a cancel */
    uint64_t posts;          /* how many receives have been posted */
    uint64_t first_lost;     /* the first that may have taken a message unseen, from 1; or 0 */
    bool lacks_sends;        /* a send may have been made or withdrawn unseen */
    struct buffer found;     /* of struct message: the ends in the last line */
};

/* Takes the rank's next line, and fills `found`. */
int messages_follow(struct messages *messages, const struct line *line);

/* After the last line: makes each `unsure_from` final. */
void messages_finish(struct messages *messages);

/* Fills a zeroed `copy`. */
int messages_copy(struct messages *copy, const struct messages *messages);
void messages_free(struct messages *messages);

/* The bytes that a copy takes. */
size_t messages_weight(const struct messages *messages);
