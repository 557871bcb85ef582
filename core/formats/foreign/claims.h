/* Works out each file's claim: the run and rank that its content and the files' names give it. */
#pragma once

#include "formats/foreign/foreign_run.h"
#include "formats/foreign/inventory.h"

struct rank_claim {
    const struct found_file *file;
    const struct reader *reader; /* its own, or that of the files named like it; or NULL */
    const char *run;             /* as in struct facts */
    const char *stem;
    int64_t rank; /* below RANK_LIMIT, or NAME_NO_RANK */
    bool over_limit;
};

struct claims {
    /* Those with a rank come first: in order of format, run, rank and time. */
    struct rank_claim *items;
    size_t count;
    size_t ranked;
    struct buffer stems;
};

int claims_make(struct claims *claims, const struct inventory *inventory);
void claims_free(struct claims *claims);

bool claims_share_run(const struct rank_claim *one, const struct rank_claim *other);

/* Appends why the `count` claims to one rank cannot make up its file, if they cannot. */
void claims_put_problem(const struct rank_claim *claims, size_t count, struct buffer *problem);

/* Appends why a file has no rank. */
void claim_put_reason(const struct rank_claim *claim, struct buffer *reason);
