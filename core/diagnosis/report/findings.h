/* Puts what makes a job slow into findings, and into sentences. */
#pragma once

#include "diagnosis/solve/slowness.h"

/*
 * Gives the diagnosis its findings. If it is `straggler` or `slow`, this says its first sentences,
 * the headline among them. Under any other verdict, call it after the headline.
 */
int findings_describe(struct slowness *slowness, const struct job *job,
                      struct diagnosis *diagnosis);

/*
 * What there is to say of a job that is `ok`: how much it waits, and where most of its time goes.
 */
int findings_say_overview(const struct slowness *slowness, const struct job *job,
                          struct diagnosis *diagnosis);
