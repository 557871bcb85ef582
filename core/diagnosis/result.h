/*
 * What a diagnosis concludes, as data. The text, the JSON and every other view are made from this.
 *
 * Texts are "" where nothing is known, and never NULL. All but the sentences are as found in the
 * trace: escape them before showing them.
 */
#pragma once

#include "base/ranks.h"
#include "base/text.h"
#include "diagnosis/model/texts.h"

enum verdict {
    VERDICT_OK,
    VERDICT_UNKNOWN,
    VERDICT_DEADLOCK,
    VERDICT_WAITING,
    VERDICT_CRASHED,
    VERDICT_STRAGGLER,
    VERDICT_SLOW,
    VERDICT_STUCK,
    VERDICT_FAILED,
};

enum cause {
    CAUSE_NONE,

    /* Of a hang. Where several apply, the last of them here is the cause. */
    CAUSE_CYCLE,
    CAUSE_MISSING_RECEIVE,
    CAUSE_MISSING_SEND,
    CAUSE_MISSING_COLLECTIVE,
    CAUSE_COMM_MISMATCH,
    CAUSE_TAG_MISMATCH,
    CAUSE_COLLECTIVE_MISMATCH,
    CAUSE_ROOT_MISMATCH,

    /* Of a finding. */
    CAUSE_COMPUTE,
    CAUSE_BLOCKED,
    CAUSE_INPUT,
    CAUSE_GARBAGE_COLLECTION,
    CAUSE_SHARED_PROCESSOR,
    CAUSE_PAGING,
    CAUSE_LATE_SEND,
    CAUSE_MEMORY_GROWTH,
};

#define FROM_THE_START (-1)

/* One reason why the job is slower than it need be. */
struct finding {
    enum cause cause;
    struct ranks ranks;
    bool in_turn;  /* now one of them is late, and now another */
    int64_t cost;  /* to the job */
    int64_t since; /* into the run, or FROM_THE_START */
    const char *site;
    const char *function;
    const char *doing;    /* a system call with its file */
    const char *sentence; /* all of that in words */
};

/* Each rank of `from` waits in one call, at one site, for the ranks in `to`. */
struct edge {
    struct ranks from;
    struct ranks to; /* empty if the trace does not show for whom */
    const char *call;
    const char *site;
    bool any;      /* any one of `to` would do; a rank that is in both sets needs another */
    bool at_fault; /* it is at the root of a deadlock, and not just queued behind one */
};

/* One thread or stream that waits. */
struct edge_waiter {
    int rank;
    uint32_t edge; /* its index */
};

enum place_state {
    PLACE_RUNNING, /* it uses the processor */
    PLACE_BLOCKED,
    PLACE_STOPPED,
    PLACE_CRASHED,
    PLACE_EXITED,
};

#define PLACE_LIMIT 32
#define CALLER_LIMIT 3

/* Where a suspect is in the user's own code. */
struct suspect_place {
    int rank;
    enum place_state state;
    const char *doing; /* a system call with its file, or the call that it waits in */
    const char *site;  /* "io.c:41" */
    const char *function;
    const char *callers[CALLER_LIMIT]; /* their sites, nearest first */
    size_t caller_count;
};

/* Of the earlier attempts of a launch, the first that went wrong. */
struct first_failure {
    int attempt; /* 0 if there is none */
    const char *run;
    enum verdict verdict;
    struct ranks suspects;
    const char *summary;
};

/* Zeroed, it is an `ok` with nothing to say. */
struct diagnosis {
    enum verdict verdict;
    enum cause cause;
    struct ranks suspects;
    struct ranks delayed; /* by a straggler */
    int size;             /* of the job */
    int64_t duration;     /* of a deadlock: how long all the waits at fault have lasted */

    /* What ended the job: "abort-after", "abort-busy-after", "slurm" or "signal"; or NULL. */
    const char *ended_by;
    int signal; /* with the last two */

    struct buffer findings; /* of struct finding, the costliest first */

    int attempt; /* of its launch, from 1; 0 if that was not looked for */
    struct first_failure first_failure;

    struct buffer edges;   /* of struct edge, by their lowest waiting rank */
    struct buffer waiters; /* of struct edge_waiter, by rank */
    struct buffer places;  /* of struct suspect_place, for the lowest suspects, where known */

    /*
     * Lines with no control characters, the most telling first. The first is the headline, which
     * follows "VERDICT: ". There may be many more than a person would read.
     */
    struct buffer sentences;
    struct texts texts; /* owns the texts of the findings, edges and places */
};

void diagnosis_free(struct diagnosis *diagnosis);

/* -ENOMEM if any part of it is incomplete, else 0. */
int diagnosis_error(const struct diagnosis *diagnosis);

/* Whether the job went wrong: `deadlock`, `waiting`, `stuck`, `crashed` or `failed`. */
bool verdict_is_failure(enum verdict verdict);

/* As in the JSON. */
const char *verdict_name(enum verdict verdict);
bool verdict_parse(const char *name, enum verdict *verdict);
const char *cause_name(enum cause cause);
const char *place_state_name(enum place_state state);

/* Adds a sentence, with no full stop. Control characters are escaped here. */
void diagnosis_say(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2);

/* The same, for a sentence whose subject is `ranks`: "ranks 2-5 " and then the rest. */
void diagnosis_say_of(struct diagnosis *diagnosis, struct ranks *ranks, const char *format, ...)
    PRINTF_LIKE(3);

/* Each appends the whole of a file: `diagnosis`, and `diagnosis.json`. */
int diagnosis_put_text(struct buffer *out, struct diagnosis *diagnosis);
int diagnosis_put_json(struct buffer *out, struct diagnosis *diagnosis);
