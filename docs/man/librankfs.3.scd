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
torchrun gives, or else rank 0 of 1. Before it, after it has failed and in a forked child, the other
calls do nothing. *rankfs_sync* returns when all that was recorded is visible
and on disk. *rankfs_close* syncs, and marks the trace complete. A process that
exits without it is *dead*, but keeps its events.

*rankfs_define* gives a type of event. Call it after the open. _fields_ is NULL or a
list such as "step:int loss:float phase:str". *rankfs_begin*, *rankfs_end* and
*rankfs_instant* each record one line of the rank's file. _values_ has one
element for each field, and strings are copied.

A request is work in flight, described as by *printf*(3). A thread is waiting
between *rankfs_wait_begin* and *rankfs_wait_end*. If one waits for the progress
timeout while no request or wait ends, the rank dumps its pending requests. Waits
nest. Requests and waits make no lines and work at trace level 0, but take a lock that
all threads share.

*RANKFS_DEBUG* records a message with the category *debug* at trace level 2, and
below that does not evaluate its arguments. *RANKFS_LEVEL* gives the level in force.

With the default of *RANKFS_RECORD=all*, an event is visible within 100 ms and on disk
within 5 s. On a shared filesystem, a rank of a job with over 400 ranks waits longer between
writes: a second for each 4,000 ranks, and a minute at most. It writes sooner when a thread has
many events, and at a stall, a dump, a sync and its end. Once an event's call has returned, it survives a crash or SIGKILL.

If writes fail for half a second, or the filesystem hangs for 5, each thread keeps about
30,000 events and drops the rest. They are counted, one warning goes to standard error,
and writing resumes when it can. The open gives up after 15 seconds, the close after 20
and a sync after 30. The kernel may still hold a process at its exit until a hung write ends.

Every call is safe from any thread, but not from a signal handler. None is a cancellation
point, or changes _errno_ or the handling of signals.

# LIMITS

A job may have 16,777,216 ranks. A process may have 1,048,576 pending requests, and 65,000
types of 64 fields. A type's name may have 1,024 bytes, and a field's 128. An event's strings
are cut at 60,000 bytes in all, a request's text at 1,000 and a wait's at 127. Beyond 255
threads that record at once, the rest share a lock.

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

The library reads *RANKFS_DIR*, *RANKFS_RUN*, *RANKFS_TRACE_LEVEL*,
*RANKFS_PROGRESS_TIMEOUT*, *RANKFS_RECORD*, *RANKFS_MAX_SIZE* and *RANKFS_SPOOL_DIR*, which
*rankfs-run*(1) describes. A bad value is named on standard error and ignored. With
*RANKFS_RECORD=recent*, *rankfs_sync* also writes the newest events.

# SEE ALSO

*rankfs*(1), *rankfs-cat*(1), *rankfs-run*(1)
