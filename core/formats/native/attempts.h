/*
 * The attempts of one launch: the runs that torchrun or Slurm has started one after another.
 *
 * They share a name, to which ~2, ~3 and so on are added, so finding them takes no listing.
 */
#pragma once

#include "formats/run.h"

struct attempts {
    int number;            /* of the run's own attempt, from 1 */
    struct buffer earlier; /* of struct attempt, the first first. Some may have been deleted. */
    int folder;            /* that holds them, or -1 */
};

struct attempt {
    int number; /* a program that starts its runtime again has several runs in one attempt */
    char name[256];
};

/* `run` may be of any format. Call attempts_free even if this fails. */
int attempts_find(struct attempts *attempts, struct run *run);
void attempts_free(struct attempts *attempts);

/* Gives a reference to an earlier attempt's run, to be released before attempts_free. */
int attempts_open(const struct attempts *attempts, const struct attempt *attempt,
                  struct run **opened);

/* Whether, of two rankfs runs, `earlier` is of an attempt before `later`. It reads no file. */
bool attempts_follow(struct run *earlier, struct run *later);
