/*
 * Turns each format that can tell something into the model. The table in diagnosis.c names them.
 *
 * Each fills a new job, short of job_finish, and returns 0 or a negative errno.
 */
#pragma once

#include "diagnosis/model/job.h"

int native_read(struct job *job, struct run *run);
int attached_read(struct job *job, struct run *run); /* a rankfs run that --attach stored */
int flight_recorder_read(struct job *job, struct run *run);
int kineto_read(struct job *job, struct run *run);
