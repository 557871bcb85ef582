/*
 * The one comparison behind every finding: where one side spent more time than another. The sides
 * are a late rank and the other ranks, or the steps for which ranks were late and their other
 * steps.
 */
#pragma once

#include "base/table.h"
#include "diagnosis/model/time_uses.h"

/* One side's time by place. Zeroed, it is empty. */
struct breakdown {
    struct table sums;
};

/* Adds `time`, which is some part or multiple of the spot's, with the error of its samples. */
void breakdown_add(struct breakdown *breakdown, const struct spot *spot, double time);

/* Adds `weight` times the rank's time in `window` at spots of one kind. */
void breakdown_add_rank(struct breakdown *breakdown, const struct time_use *use,
                        enum spot_kind kind, struct time_window window, double weight);

/* Of exactly that place. */
double breakdown_time(const struct breakdown *breakdown, const struct work_place *place);

/* Returns -ENOMEM if it was incomplete. */
int breakdown_free(struct breakdown *breakdown);

/* What one cause adds to the late side. */
struct excess {
    double time;

    /* The line that adds most, in the function that does; NULL if chance could explain that. */
    const struct work_place *place;
    double at_place;  /* how much of `time` is in that function */
    bool is_distinct; /* the other side spends less than half as long in it */

    const struct work_place *second; /* the same of another function that adds much, or NULL */
};

/* CAUSE_NONE compares stretches, or calls. */
struct excess excess_find(const struct breakdown *late, const struct breakdown *usual,
                          enum cause cause);
