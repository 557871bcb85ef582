/*
 * Tells rankfs-run of a process that a launcher has given a rank, and that has no trace yet: when
 * it starts, and if it exits without having opened one.
 */
#pragma once

#include "protocol/exit_call.h"

/* Once connect_prepare has found a channel. */
void start_announce(void);

/* Only the first call counts. It is safe in a signal handler. */
void start_note_exit(const struct exit_call *call);
