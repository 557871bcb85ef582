/*
 * Tells of the ends that are no crash: an exit, and a signal or a limit that ended the whole job.
 */
#pragma once

#include "diagnosis/report/wording.h"

/* The headline of a job that has `failed`. */
void endings_put_failed(struct buffer *out, struct report_draft *report);

/*
 * Says what has ended the job, if that was not one of its ranks. Returns false if it has nothing.
 */
bool endings_put_why(struct buffer *out, struct report_draft *report);

/* Gathers statements on the suspects that exited, and on where killed ranks last were. */
void endings_describe(struct report_draft *report);

/* Says what a rank that failed had made and not freed, if that was very much. */
void endings_say_unfreed(struct report_draft *report, const struct job_member *member);
