/*
 * A snapshot is what one rank is waiting for and has in flight at one moment, and where its time
 * has gone so far. It is all that a runtime, such as MPI or PyTorch, tells the reader.
 *
 * The rank's helper thread builds one for its state and for each dump; the diagnosis reads
 * one from every rank. It is a set of tables of fixed-size rows, which are the on-disk format. Each
 * table states its row size, so a later version may add tables, and fields at the end of a row. A
 * reader fills short rows with zeros, and zero means "not known".
 *
 * Rows refer to text by its offset, where 0 is "". They refer to other rows by number, counted from
 * 1, where 0 is none. Ranks are numbered as in the world communicator. Times are in nanoseconds.
 *
 * The profile's many rows are a second snapshot inside the first, with its own text and sites, so
 * that whoever does not need them passes over them in one step.
 */
#pragma once

#include "base/buffer.h"

enum snapshot_table {
    SNAPSHOT_TEXT,
    SNAPSHOT_SITES,
    SNAPSHOT_THREADS,
    SNAPSHOT_REQUESTS,
    SNAPSHOT_COMMS,
    SNAPSHOT_RANGES,
    SNAPSHOT_CHANNELS,
    SNAPSHOT_COLLECTIVES,
    SNAPSHOT_RUNTIMES,
    SNAPSHOT_TIMES,
    SNAPSHOT_PERIODS,
    SNAPSHOT_PROFILE, /* the bytes of the inner snapshot, which has the next two tables */
    SNAPSHOT_TOTALS,
    SNAPSHOT_TRAFFIC,
    SNAPSHOT_CAPTURE, /* this and the next two are in stack_rows.h */
    SNAPSHOT_STACKS,
    SNAPSHOT_FRAMES,
    SNAPSHOT_OMISSIONS,
    SNAPSHOT_RESOURCES, /* this and the next four are in sample_rows.h */
    SNAPSHOT_USAGE,
    SNAPSHOT_PLACES,
    SNAPSHOT_LINKS,
    SNAPSHOT_SAMPLES,
    SNAPSHOT_STRETCHES, /* in the inner snapshot */
    SNAPSHOT_EXCEPTIONS,
    SNAPSHOT_EXIT,
    SNAPSHOT_CHILDREN, /* in stack_rows.h */
    SNAPSHOT_TABLE_COUNT
};

/* Special values of a peer, root or tag. */
enum {
    SNAPSHOT_ANY = -1,     /* a wildcard */
    SNAPSHOT_NONE = -2,    /* MPI_PROC_NULL, or the call has no such argument */
    SNAPSHOT_UNKNOWN = -3, /* a process outside this run, or tags that were not told apart */
};

/*
 * Where the program made a call: an address in a binary, or a line of Python. If that is inside a
 * library, `caller` leads outwards frame by frame, so that the reader can pick the user's own line.
 */
struct snapshot_site {
    uint32_t binary;   /* text: its path; "" for a line of Python */
    uint32_t build_id; /* text: in hexadecimal, or "" */
    uint64_t offset;   /* the return address, less the binary's load bias */
    uint32_t caller;   /* always an earlier row, so every chain ends */
    uint32_t file;     /* text: the path of a Python source file */
    uint32_t function; /* text: the Python function */
    uint32_t line;
};

enum snapshot_runtime_kind {
    SNAPSHOT_NO_RUNTIME, /* not known, or the program's own use of librankfs */
    SNAPSHOT_RUNTIME_MPI,
    SNAPSHOT_RUNTIME_TORCH,
};

enum snapshot_activity {
    SNAPSHOT_ACTIVE,  /* outside any wait, so it may yet do anything */
    SNAPSHOT_BLOCKED, /* in a blocking call */
    SNAPSHOT_POLLING, /* repeating empty tests or probes */
    SNAPSHOT_PARKED,  /* outside any wait, but asleep until another of its threads wakes it */
};

/*
 * A thread that waits, or that is allowed to call the runtime and so might release one that does.
 * A GPU stream is a waiter too: it is blocked on the first of its operations that has not ended,
 * while the thread that queued them may have run on.
 */
struct snapshot_thread {
    int32_t tid;        /* 0 for a stream */
    uint32_t activity;  /* enum snapshot_activity */
    uint32_t needs_any; /* 1 if any one of its requests releases it, 0 if it needs all */
    uint32_t call;      /* text: "MPI_Waitall", or what rankfs_wait_begin was told */
    uint32_t site;
    uint32_t stream;  /* 0 for a thread; else a number that tells the rank's streams apart */
    uint32_t runtime; /* enum snapshot_runtime_kind: the one that it waits in */
};

/*
 * In the number of a stream that is no GPU's, but the queue of a backend that runs on processors.
 */
#define SNAPSHOT_HOST_STREAM (1U << 31)

enum snapshot_kind {
    SNAPSHOT_OTHER, /* known only by `text`; nothing says who would complete it */
    SNAPSHOT_SEND,
    SNAPSHOT_RECEIVE,
    SNAPSHOT_PROBE,
    SNAPSHOT_COLLECTIVE, /* also MPI_Finalize, fences, collective I/O, and making communicators */
    SNAPSHOT_PEER,       /* needs `peer` to act in some other way, as one-sided calls do */
    SNAPSHOT_LOCK,       /* the lock of window `comm` at `peer`, or at every member: SNAPSHOT_ANY */
    SNAPSHOT_SPIN,       /* rereads one place of window `comm` at `peer`; any member may write it */
};

enum snapshot_request_flag {
    SNAPSHOT_SYNCHRONOUS = 1 << 0, /* a send that cannot end before it is matched */
    SNAPSHOT_BUFFERED = 1 << 1,    /* a send that ends whether or not it is matched */
    SNAPSHOT_CANCELLED = 1 << 2,
    SNAPSHOT_FREED = 1 << 3,     /* the program let go of it, so its end is never seen */
    SNAPSHOT_MATCHED = 1 << 4,   /* a receive of a message that a matched probe took */
    SNAPSHOT_IMPLICIT = 1 << 5,  /* the work of a blocking call: there is no MPI_Request */
    SNAPSHOT_FAILED = 1 << 6,    /* it has ended, but by an error, a timeout or an abort */
    SNAPSHOT_EXCLUSIVE = 1 << 7, /* a lock that is not shared */
    SNAPSHOT_HELD = 1 << 8,      /* a lock whose call has returned; without this, it is asked for */
    SNAPSHOT_QUEUED = 1 << 9,    /* a GPU will not begin it until an earlier operation has ended */
    SNAPSHOT_UNWATCHED = 1 << 10, /* it is on a stream, and may have ended unnoticed */
};

/*
 * An operation that has started and that the program has not yet seen end. MPI may have finished
 * it already, as with one request of an MPI_Waitall. Rows are in the order that they started.
 * A lock stays until it is released, and a runtime may keep an operation that failed.
 */
struct snapshot_request {
    uint32_t kind;   /* enum snapshot_kind */
    uint32_t flags;  /* enum snapshot_request_flag */
    uint32_t waiter; /* the thread that is blocked on it or polling it */
    uint32_t call;   /* text: the call that started it */
    uint32_t site;
    uint32_t comm;
    int32_t peer; /* for a collective, its root */
    int32_t tag;  /* for a collective, SNAPSHOT_NONE or a tag that all members must give alike */
    uint32_t datatype; /* text */
    uint32_t text;     /* text: the description of a SNAPSHOT_OTHER or SNAPSHOT_PEER */
    int64_t count;
    int64_t bytes;
    uint64_t sequence; /* a collective's place among those on its communicator, from 1 */
    int64_t age;
};

/* The ranks first, first + stride, and so on. */
struct snapshot_range {
    int32_t first;
    int32_t stride;
    uint32_t count;
};

enum snapshot_comm_kind {
    SNAPSHOT_COMM_UNKNOWN,
    SNAPSHOT_COMMUNICATOR,
    SNAPSHOT_WINDOW,
    SNAPSHOT_FILE,
    SNAPSHOT_FOUNDERS, /* ranks that make a communicator and have none of their own in common */
    SNAPSHOT_PLAN,     /* the starts of one persistent collective */
    SNAPSHOT_PROCESS_GROUP, /* PyTorch's */
};

/* A group of ranks whose collectives are matched by their order, such as a communicator. */
struct snapshot_comm {
    uint64_t id;          /* the same on every member; 0 if that could not be worked out */
    uint64_t collectives; /* how many this rank has started on it */
    uint32_t name;        /* text */
    uint32_t first_range; /* its members: the local group's ranges, then the remote group's */
    uint32_t local_ranges;
    uint32_t remote_ranges;
    uint32_t kind; /* enum snapshot_comm_kind */
    uint32_t unused;
};

/*
 * The messages between this rank and one peer with one tag. A send counts when it starts, and a
 * receive when the program sees it end. Past a limit, new tags share a row with SNAPSHOT_UNKNOWN,
 * so sums over a peer stay exact.
 */
struct snapshot_channel {
    uint32_t comm;
    int32_t peer;
    int32_t tag;
    uint32_t send_site; /* of the last send */
    uint64_t sent;
    uint64_t received;
    uint32_t sent_tags, received_tags;
};

/* One of the last collectives that this rank started. */
struct snapshot_collective {
    uint32_t comm;
    uint32_t call; /* text */
    uint32_t site;
    int32_t root;
    uint64_t sequence;
    int64_t age;      /* since it started */
    int64_t duration; /* time spent blocked in it, or -1 if it has not ended */
    int64_t bytes;
    uint64_t balance;  /* the members' sum to 0, mod 2^64, if all expect the sizes that are sent */
    int64_t volume;    /* where sizes vary by rank, the bytes that it sends and receives; else 0 */
    uint32_t flags;    /* SNAPSHOT_FAILED, or 0 */
    uint32_t datatype; /* text */
};

enum snapshot_phase {
    SNAPSHOT_STARTING, /* in MPI_Init or init_process_group */
    SNAPSHOT_WORKING,
    SNAPSHOT_FINALIZING,
    SNAPSHOT_FINALIZED,
    SNAPSHOT_ABORTING, /* in MPI_Abort */
    SNAPSHOT_FAILING,  /* a call has met an error that ends the job */
};

/* What one site has made, and the program has not freed. Zeros unless that is very much. */
struct snapshot_unfreed {
    uint32_t call; /* text */
    uint32_t site;
    uint64_t count;
};

/* One row for each runtime that the rank has started. */
struct snapshot_runtime {
    uint32_t phase;      /* enum snapshot_phase */
    uint32_t incomplete; /* 1 if a table overflowed, so that absence from it proves nothing */
    uint32_t kind;       /* enum snapshot_runtime_kind */

    /* These are set in the phases SNAPSHOT_ABORTING and SNAPSHOT_FAILING. */
    int32_t code;  /* what MPI_Abort was given, or the error's code */
    uint32_t call; /* text */
    uint32_t site;
    uint32_t message; /* text: the runtime's own words for the error */
    uint32_t version; /* text, in every phase: "Open MPI v4.1.4" */
    int64_t time;     /* Unix time, on the rank's host */
    int64_t waited;   /* for how long the thread that failed had been blocked in a call */

    /* These are set in every phase. */
    uint32_t last_call; /* text: the latest that any thread has begun */
    uint32_t last_site;
    struct snapshot_unfreed comms, requests;
};

/* One row, once the program has asked to exit. */
struct snapshot_exit {
    int32_t status;
    uint32_t site;
    uint32_t is_inside_libc; /* 1 if libc called exit, as in err or after a return from main */
    uint32_t unused;
};

enum snapshot_exception_flag {
    EXCEPTION_LEAVING = 1 << 0, /* the call leaves the job or ends it, or the thread has exited */
    EXCEPTION_HANDLED = 1 << 1, /* its handler had ended, but only a moment before */
};

/* An exception that was under way, or in its handler, when a thread entered its latest call. */
struct snapshot_exception {
    int32_t tid;
    uint32_t flags; /* enum snapshot_exception_flag */
    uint32_t text;  /* text: "ValueError: loss is NaN" */
    uint32_t site;  /* that raised it */
    int64_t time;   /* Unix time of the first call that was made during it */
    uint32_t calls; /* how many have ended since */
    uint32_t unused;
};

/*
 * One row: how long the rank has run and waited. The run is from the end of the first runtime's
 * start (MPI_Init) to the beginning of the last one's end (MPI_Finalize), or to the snapshot.
 *
 * A rank that does not change publishes no new snapshot. While `running`, the time from `taken` to
 * its last heartbeat belongs to `elapsed`, and also to `waiting` if `waiting_now`.
 */
struct snapshot_times {
    int64_t taken; /* Unix time, on the rank's host */
    int64_t elapsed;
    int64_t waiting; /* blocked or polling, with the waits under way; at most `elapsed` */
    int64_t untimed; /* how much of `elapsed` was at trace level 0, where waits are not timed */
    int64_t period;  /* the length of each row of SNAPSHOT_PERIODS */
    uint32_t running;
    uint32_t waiting_now;
    int64_t starved; /* over the full periods, how long its main thread lacked a processor */
};

#define SNAPSHOT_PERIOD_LIMIT 64
#define SNAPSHOT_FIRST_PERIOD (50 * MILLISECOND)

/*
 * The run in equal parts, oldest first, of which the last is not yet full. Their length is
 * SNAPSHOT_FIRST_PERIOD, doubled as often as is needed to stay within the limit.
 */
struct snapshot_period {
    int64_t waiting;
    uint64_t calls; /* that ended in it, without empty polls */
};

enum snapshot_total_flag {
    SNAPSHOT_WAITS = 1 << 0,   /* its time is time spent waiting: it blocks or polls */
    SNAPSHOT_UNTIMED = 1 << 1, /* some of the calls were not timed, so `time` is not known */
    SNAPSHOT_SIZED = 1 << 2,   /* the call has a size, so `bytes` is known */
    SNAPSHOT_REST = 1 << 3,    /* the sum over this call's sites that found no room */
};

/* The calls of one name from one site. Several rows may have the same two: add them up. */
struct snapshot_total {
    uint32_t call; /* text */
    uint32_t site;
    uint32_t flags;     /* enum snapshot_total_flag */
    uint32_t under_way; /* how many have not returned; they are in `count`, and in `time` so far */
    uint64_t count;
    uint64_t bytes;
    int64_t time;
};

/* What this rank has sent to one peer, and read from it with one-sided calls. */
struct snapshot_traffic {
    int32_t peer; /* SNAPSHOT_UNKNOWN for the sum over those that found no room or have no rank */
    uint32_t held_site;       /* of the last send that is in `held` */
    uint64_t messages, bytes; /* point to point, with persistent and partitioned sends */
    uint64_t puts, put_bytes; /* one-sided, to the peer */
    uint64_t gets, get_bytes; /* one-sided, from the peer, which does not count them itself */

    /* Of large messages only, which MPI may not move while their sender is outside it. */
    int64_t awaited; /* how long this rank was blocked on those from the peer */
    int64_t held; /* how long it worked with one to the peer started, which then moved in a wait */
};

enum step_outcome {
    STEP_UNKNOWN,
    STEP_SHORT_WAIT, /* the rank was late, or none was */
    STEP_LONG_WAIT,  /* it was early, or the call itself was slow */
};

struct snapshot_steps {
    uint64_t count;
    int64_t work, waiting;
};

#define SNAPSHOT_TURNS 64

/*
 * The time from the end of one call to the start of the next, without the pauses between polls. The
 * rows are of the one thread that has made the most calls. With no `to_call`, it is the stretch
 * under way; with no `from_call` either, the sum of those that found no room.
 *
 * A step is a long stretch and all that follows it, up to the next long stretch after a wait. How
 * the steps with short waits differ from those with long ones is why ranks are late in turn.
 */
struct snapshot_stretch {
    uint32_t from_call; /* text */
    uint32_t from_site;
    uint32_t to_call; /* text */
    uint32_t to_site;
    uint64_t count;
    int64_t time;

    /* The steps that began with it. */
    struct snapshot_steps short_waits, long_waits;

    /*
     * A bit for each of some of those steps from all over the run, set if its wait was long. They
     * are the same steps in all ranks that have made as many.
     */
    uint64_t turns;
    uint32_t is_sampled; /* 1 in the one row whose steps give samples their outcomes */
    uint32_t unused;
};

/* One row, if the size cap has kept requests out of the snapshot. */
struct snapshot_omissions {
    uint64_t requests;
};

/* Zeroed, it is empty. Fill it with snapshot_add or snapshot_decode. */
struct snapshot {
    struct buffer tables[SNAPSHOT_TABLE_COUNT];
    size_t limit; /* while it is filled: the bytes for requests, channels and text, or 0 for any */
};

#define SNAPSHOT_ROWS(snapshot, table, type) BUFFER_ITEMS(&(snapshot)->tables[table], type)

void snapshot_free(struct snapshot *snapshot);
void snapshot_clear(struct snapshot *snapshot); /* empties it, and keeps its memory */
uint32_t snapshot_count(const struct snapshot *snapshot, enum snapshot_table table);

/* Row `number` of `table`, or NULL if there is none: references need no other check. */
const void *snapshot_row(const struct snapshot *snapshot, enum snapshot_table table,
                         uint32_t number);

/* The text at `offset`, or "". It is as the program gave it: escape it before showing it. */
const char *snapshot_text(const struct snapshot *snapshot, uint32_t offset);

/* Each returns the reference to what it added. */
uint32_t snapshot_add(struct snapshot *snapshot, enum snapshot_table table, const void *row);
uint32_t snapshot_add_text(struct snapshot *snapshot, const char *text);
uint32_t snapshot_add_site(struct snapshot *snapshot, const void *return_address);

/* Sites with the row of their `caller`, or 0. If the address is in no binary, gives `caller`. */
uint32_t snapshot_add_frame(struct snapshot *snapshot, const void *return_address, uint32_t caller);
uint32_t snapshot_add_line(struct snapshot *snapshot, const char *file, uint32_t line,
                           const char *function, uint32_t caller);

/* Whether the limit leaves room for another channel. Half of it is kept for requests. */
bool snapshot_has_room_for_channel(const struct snapshot *snapshot);

/*
 * Whether to add another request. If not, it is counted as omitted. The end of the room is kept for
 * those that a thread waits for.
 */
bool snapshot_admits_request(struct snapshot *snapshot, bool is_awaited);

uint64_t snapshot_omitted_requests(const struct snapshot *snapshot);

/* Puts `profile` inside `snapshot`, once. */
int snapshot_add_profile(struct snapshot *snapshot, const struct snapshot *profile);

int snapshot_encode(const struct snapshot *snapshot, struct buffer *out);

/* From the same bytes, the first gives all but the profile, and the second the profile alone. */
int snapshot_decode(struct snapshot *snapshot, const void *data, size_t size);
int snapshot_decode_profile(struct snapshot *profile, const void *data, size_t size);
