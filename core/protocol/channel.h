/*
 * The channel on which a process tells its rankfs-run what has happened to it.
 *
 * It is a Unix socket with an abstract name, so it needs no file, reaches into containers, and
 * leads nowhere on another host. A rank keeps one connection for as long as its trace is open, and
 * never waits on it. A crash is reported on a connection of its own. Both ends are from one build,
 * so nothing here is a stable format. All that a process calls is safe in a signal handler.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <sys/ucontext.h>

#include "store/crash.h"

/* Holds the socket's name. */
#define CHANNEL_VARIABLE "RANKFS_NOTIFY"

/*
 * Holds the path of rankfs-run, which with this option and a name serves a channel and no program.
 */
#define STAND_IN_VARIABLE "RANKFS_STAND_IN"
#define STAND_IN_OPTION "stand-in"

/* Is "1" under rankfs-run --quiet, which is put before programs that may well be no ranks. */
#define QUIET_VARIABLE "RANKFS_QUIET"

#define CHANNEL_NAME_LIMIT 64        /* bytes, with the NUL */
#define NOTICE_TEXT_LIMIT (32 << 10) /* likewise */

enum notice_kind {
    NOTICE_OPENED = 1, /* the text is the run's path, and the run's folder is passed with it */
    NOTICE_NO_TRACE,   /* there will be none, and the user has been told why */
    NOTICE_CLOSED,
    NOTICE_STALL, /* these three ask for the rank's stacks */
    NOTICE_NO_CALL,
    NOTICE_DUMP,
    NOTICE_OVERDUE,
    NOTICE_ENDED,  /* the control file says that the job is being ended */
    NOTICE_CRASH,  /* the text is a traceback, or empty */
    NOTICE_BINARY, /* from rankfs-run's own worker: hold the file that is passed, of this path */

    /* These two come from a process that has a launcher's variables, and no trace. */
    NOTICE_STARTED,
    NOTICE_NO_RANK, /* it is exiting, and has no failure to report */
};

/* What the path of each runtime's library has in it. */
#define MPI_LIBRARY "/libmpi"
#define TORCH_LIBRARY "/libtorch"

/*
 * A rank is overdue once it has completed no call for its `idle` limit, or has waited or slept for
 * its progress timeout. For as long as it is, it says so this often.
 */
#define OVERDUE_INTERVAL (200 * MILLISECOND)

/* Each is 0 if it is off. */
struct overdue_limits {
    int64_t idle; /* for these two, see settings_idle_limit */
    int64_t busy;
    int64_t timeout;
};

struct notice {
    enum notice_kind kind;
    union {
        struct {
            struct rank_slot slot;
            pid_t late_process; /* for a provisional trace, the process that it is for; else 0 */
        } opened;
        struct overdue_limits limits; /* NOTICE_OVERDUE */
        uint64_t inode;               /* NOTICE_BINARY */
        int64_t delay; /* NOTICE_ENDED: within this long, all other ranks will know too */
        struct {
            bool failed;   /* the log may lack events that are still in the spool */
            bool exiting;  /* the process ends without having closed its trace */
            bool early;    /* nor has it finished its runtime */
            int exit_code; /* if it does; or DEATH_STATUS_UNKNOWN */
        } closed;
        struct {
            int64_t sent;      /* Unix nanoseconds */
            int64_t dump_time; /* of the dump that the stacks belong to, or 0 */
            int64_t uptime;    /* the trace's */
        } stacks;
        struct {
            struct crash record;
            bool has_registers;
            mcontext_t registers;
        } crash;
    };
};

/*
 * rankfs-run answers NOTICE_CRASH with one byte at once, to show that it is not stopped. It closes
 * the connection when it has the stacks, or after this many seconds at most.
 */
#define CRASH_SECONDS 30

/*
 * Connects to this user's socket `name`, which may be "". Returns a descriptor and sets
 * `*supervisor`, which is 0 if that process is outside this one's namespace; or a negative errno.
 */
int channel_connect(const char *name, pid_t *supervisor);

/* Never waits. `text` may be NULL, and is cut at the limit. `passed` is a descriptor, or -1. */
int channel_send(int channel, const struct notice *notice, const char *text, int passed);

/* Sends one notice that has no fields, on a connection of its own. `name` may be NULL. */
void channel_tell(const char *name, enum notice_kind kind);

struct channel_name {
    char text[CHANNEL_NAME_LIMIT];
};

/* A name that nobody can foresee. */
struct channel_name channel_new_name(void);

/* Makes the socket, which does not block. */
int channel_listen(const char *name);

/* Accepts a connection from a process of this user's, or returns a negative errno. */
int channel_accept(int listener, pid_t *sender);

struct received {
    struct notice notice;
    char text[NOTICE_TEXT_LIMIT];
    int passed; /* a descriptor, or -1 */
};

/* Returns -EAGAIN if nothing has come, and another negative errno if nothing more will. */
int channel_receive(int channel, struct received *received);
