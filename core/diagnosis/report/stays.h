/*
 * Judges and describes a job that was only watched, by where its ranks stayed.
 *
 * Samples do not show whom a call waits for, nor that a job is well. So the verdict is `waiting` if
 * some ranks stayed in calls and others outside, and else `unknown`.
 */
#pragma once

#include "diagnosis/model/job.h"

/* As report_make, for a job that has `stays`. */
int stays_report(struct job *job, struct diagnosis *diagnosis);
