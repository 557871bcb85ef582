/*
 * Connects a process to its rankfs-run, and starts a stand-in where that cannot be reached.
 *
 * A launcher that rankfs-run has started passes the environment on to ranks on other hosts. The
 * first of them on each host starts a rankfs-run that has no program, and serves that host's ranks
 * under the same name until they have ended. All this is safe in a signal handler.
 */
#pragma once

#include "rank/watch/notices.h" /* which declares rankfs_connect */

/* Reads the environment, which a handler cannot. Returns false if there is no rankfs-run. */
bool connect_prepare(void);

/* As rankfs_connect, for any thread, with the name that the process started with. */
int connect_to_supervisor(void);

/* Sends a notice that has no fields. It starts no stand-in, and returns false if none listens. */
bool connect_and_tell(enum notice_kind kind);
