librankfs(3)

# NAME

librankfs - record a rank's events, requests and waits for rankfs

# SYNOPSIS

```
#include <rankfs.h>

typedef uint64_t rankfs_type, rankfs_request;
typedef union { int64_t i; double f; const char *s; } rankfs_value;

int rankfs_open(const char *dir, int rank, int size);
int rankfs_sync(void);
int rankfs_close(void);

rankfs_type rankfs_define(const char *name, const char *fields);
void rankfs_begin(rankfs_type type, const rankfs_value *values);
void rankfs_end(rankfs_type type);
void rankfs_instant(rankfs_type type, const rankfs_value *values);

rankfs_request rankfs_request_start(const char *format, ...);
void rankfs_request_update(rankfs_request request, const char *format, ...);
void rankfs_request_done(rankfs_request request);
void rankfs_wait_begin(const char *what);
void rankfs_wait_end(void);

RANKFS_DEBUG(format, ...);
int RANKFS_LEVEL();
```

Build with *pkg-config --cflags --libs rankfs*.

# DESCRIPTION

*rankfs_open* starts the process's trace as _rank_ of _size_ in the folder
_dir_. NULL takes *RANKFS_DIR*, and -1 the rank or size that MPI, Slurm or
torchrun gives. Before it, after it has failed and in a forked child, the other
calls do nothing. *rankfs_sync* returns when all that was recorded is visible
and on disk. *rankfs_close* syncs, and marks the trace complete.

*rankfs_define* gives a type of event. _fields_ is NULL or a list such as
"step:int loss:float phase:str". *rankfs_begin*, *rankfs_end* and
*rankfs_instant* each record one line of the rank's file. _values_ has one
element for each field, and strings are copied, up to 60,000 bytes in all.

A request is work in flight, described as by *printf*(3). A thread is waiting
between *rankfs_wait_begin* and *rankfs_wait_end*. If one waits for the progress
timeout while no request or wait ends, the rank dumps its pending requests.

*RANKFS_DEBUG* records a message at trace level 2, and below that does not
evaluate its arguments. *RANKFS_LEVEL* gives the level in force.

An event is visible within 100 ms and on disk within 5 s. Once its call has
returned it survives a crash or SIGKILL. If storage fails or hangs, the program
goes on, one warning goes to standard error, and dropped events are counted.

Every call is safe from any thread, but not from a signal handler. None changes
_errno_.

# RETURN VALUE

*rankfs_open*, *rankfs_sync* and *rankfs_close* return 0 or a negative errno:
that of the failed storage call, or one of these.

*-EINVAL*
	There is no folder, or no such rank in a job of that size.

*-EALREADY*
	The trace is open.

*-ETIMEDOUT*
	The filesystem does not answer.

*-EBUSY*
	It still has not answered for an earlier trace.

*rankfs_define* and *rankfs_request_start* return 0 on failure. Calls that are
given 0 do nothing.

# ENVIRONMENT

*RANKFS_DIR*
	The folder, when _dir_ is NULL.

*RANKFS_RUN*
	The run's name. A name that was used before gets a suffix.

*RANKFS_TRACE_LEVEL*
	0 for dumps only, 1 (the default) for events, 2 for debug messages too.

*RANKFS_PROGRESS_TIMEOUT*
	In seconds, 60 by default. 0 is off.

*RANKFS_RECORD*
	*all*, the default, or *recent* to keep the newest events on the rank's host,
	and write them only at a dump, a stall, a sync, a kill or the end.

*RANKFS_MAX_SIZE*
	The cap on a rank's files, from 64K up and 1G by default. 0 is none. The oldest
	events go first.

*RANKFS_SPOOL_DIR*
	Where on its own host a rank keeps its newest events: _/dev/shm_ by default.

# SEE ALSO

*rankfs*(1), *rankfs-cat*(1), *rankfs-run*(1)
