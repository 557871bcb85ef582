/* The one solver: reaches the verdict on a job, whatever it was read from. */
#pragma once

#include "diagnosis/solve/deaths.h"
#include "diagnosis/solve/slowness.h"
#include "diagnosis/solve/waits.h"

/* What the verdict rests on, for the report to put into words. */
struct findings {
    struct waits waits;
    struct deaths deaths;
    struct ranks stalled;
    struct ranks raisers;  /* the suspects whose exceptions are the cause */
    bool rests_on_pollers; /* it would be a deadlock, if the ranks that poll never gave up */
    struct slowness slowness;
};

/*
 * Sets the verdict, cause and suspects, or leaves them `ok` if it finds nothing. Free `findings`
 * whatever it returns.
 */
int verdict_reach(struct job *job, struct findings *findings, struct diagnosis *diagnosis);
void findings_free(struct findings *findings);
