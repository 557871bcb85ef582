/*
 * One analysis for each format that can tell something. The table in diagnosis.c names them.
 *
 * Each fills a zeroed finding, and returns 0 or a negative errno.
 */
#pragma once

#include "diagnosis/finding.h"

int analyse_native(struct run *run, struct diagnosis *finding);
int analyse_kineto(struct run *run, struct diagnosis *finding);
int analyse_flight_recorder(struct run *run, struct diagnosis *finding);
