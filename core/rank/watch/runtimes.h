/* Joins the runtimes of one process, and the program's own requests, into one rank. */
#pragma once

#include "rank/guest/runtime.h"

/* One thread at a time. An observer stays, so that a runtime that has ended keeps its rows. */
void runtimes_add(const struct observer *observer);
void runtimes_forget_after_fork(void);

/* Before a trace opens, so that its profile starts from nothing. */
void runtimes_clear(void);

/* The rest are the helper's. This gives a trace's level before any sampler can know of it. */
void runtimes_note_level(int level);

/* These three are as in struct observer, for all of them together. */
struct activity runtimes_look(const struct tick_scale *scale);
void runtimes_list_waiting(struct buffer *tids, const struct tick_scale *scale);
bool runtimes_describe(struct snapshot *snapshot, const struct tick_scale *scale);

/* Puts the profile inside `snapshot`. */
void runtimes_add_profile(struct snapshot *snapshot, const struct tick_scale *scale);

/* For the thread that exits. */
void runtimes_note_exit(void);
