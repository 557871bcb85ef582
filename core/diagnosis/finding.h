/* What the analysis of a run concludes, in any format, and how that reads as text and as JSON. */
#pragma once

#include "base/ranks.h"
#include "diagnosis/diagnosis.h"

/* Zeroed, it is an `ok` with nothing to say. An analysis sets the first three fields itself. */
struct finding {
    enum verdict verdict;
    enum cause cause;
    struct ranks suspects;

    struct buffer sentences; /* each ends in a newline */
    struct buffer waits;     /* JSON objects, with commas between */
};

void finding_free(struct finding *finding);

/*
 * Adds a sentence, with no full stop. The first is the headline, which follows "VERDICT: ". Control
 * characters are escaped here, so a trace's own text may be passed as it is. Only a screenful is
 * shown, so say the most telling things first.
 */
void finding_say(struct finding *finding, const char *format, ...) PRINTF_LIKE(2);

/* The same, for a sentence whose subject is `ranks`: "ranks 2-5 " and then the rest. */
void finding_say_of(struct finding *finding, struct ranks *ranks, const char *format, ...)
    PRINTF_LIKE(3);

/* Adds an element to "waits". `site` may be NULL or "". */
void finding_add_wait(struct finding *finding, int rank, const char *call, struct ranks *on,
                      const char *site);

int finding_put_text(struct buffer *out, struct finding *finding);
int finding_put_json(struct buffer *out, struct finding *finding);

/* A duration for a sentence: "40 ms", "2.5 s", "12 s", "3 min", "5.2 h". */
struct duration_text {
    char text[24];
};

struct duration_text duration_text(int64_t duration);
