/*
 * What a rank tells its rankfs-run. Without one, or with one that is dead or stopped, the notices
 * are lost and nothing else changes. Only the helper uses it.
 */
#pragma once

#include "protocol/channel.h"
#include "rank/log/trace.h"

/* Says that `trace` is open, or with NULL that it could not be. Returns the channel, or -1. */
int notices_open(const struct launch *launch, const struct trace *trace);

/* Says how the trace has ended, and closes the channel. */
void notices_close(int *channel, enum writer_phase phase, int error);

/* Says that the process is about to end, with its trace left open. */
void notices_say_exiting(int channel);

/* These send NOTICE_OVERDUE and NOTICE_ENDED. */
void notices_say_overdue(int channel, struct overdue_limits limits);
void notices_say_ended(int channel, int64_t delay);

/* `kind` is NOTICE_STALL, NOTICE_NO_CALL or NOTICE_DUMP. */
void notices_ask_for_stacks(int channel, enum notice_kind kind, int64_t dump_time, int64_t uptime);

/*
 * As channel_connect, but it also lets rankfs-run read this process, and starts one if need be. It
 * is in the library that rankfs-run preloads. Call it with every signal blocked.
 */
__attribute__((visibility("default"))) int rankfs_connect(const char *name);
