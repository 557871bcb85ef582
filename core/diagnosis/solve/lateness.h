/*
 * The one test for a straggler. The rank that the others wait for is the one that waits least.
 *
 * It cuts a job's timings into rounds. A round is a collective or a period of the run, with how
 * long each rank that took part waited in it. Times are doubles, which no trace can overflow.
 */
#pragma once

#include "diagnosis/model/timings.h"

/* Of one rank, over some rounds. */
struct lateness_sums {
    int rounds;
    int rounds_late;
    double time;       /* that the rounds took */
    double delay;      /* how much longer than the last rank the early ones waited */
    double delay_late; /* the same, in the rounds in which this rank was late */
    double cost;       /* how much longer than this rank the typical one waited */
};

struct lateness_stretch {
    struct lateness_sums all;
    struct lateness_sums worst; /* of the one round with the longest delay */
};

/* One rank's record. Start it zeroed. */
struct lateness {
    struct lateness_stretch whole;
    struct lateness_stretch latest; /* since the rank last began to cost much */
    double excess; /* how much longer than this rank the others waited, on average */

    /* The rounds in a row over which its cost most exceeded what is tolerated, and a contender. */
    struct lateness_spell {
        int first;
        int end;
        double surplus;
    } worst_spell, spell;
};

struct rank_lateness {
    int rank;
    bool is_hub; /* it makes far more calls than the ranks it is linked with, as a master does */
    struct lateness lateness;
};

/* Each fills an empty `ranks` with a struct rank_lateness for each rank that it has data of. */
int lateness_by_collectives(struct timings *timings, struct buffer *ranks);
int lateness_by_periods(struct timings *timings, struct buffer *ranks);

enum lateness_kind {
    LATE_NEVER,
    LATE_TOO_SELDOM, /* at a real cost, but in too few rounds to say more */
    LATE_AT_FIRST,   /* from the start and not any more, as when it reads the input */
    LATE_LATELY,     /* a straggler, over `latest` */
    LATE_THROUGHOUT, /* a straggler, over `whole` */
};

/* A rank that has cost the others less than `least_cost` is never late. */
enum lateness_kind lateness_classify(const struct lateness *lateness, double least_cost);
