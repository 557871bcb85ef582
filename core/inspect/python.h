/* Reads a thread's Python frames from outside the interpreter, so with no need of the GIL. */
#pragma once

#include "inspect/unwind.h"
#include "python/frames.h"

struct python_frame {
    uint64_t code, instruction;

    /* An address in the native frame of the interpreter that runs it, or 0 if that is not known. */
    uint64_t anchor;
};

struct python {
    int found;         /* 1; 0 if the process has no Python; -ENOTSUP for another version */
    int64_t sought_at; /* in the mappings of this time */
    struct python_layout layout;
    struct buffer threads; /* of struct python_thread */
    uint64_t gil;          /* its address */
    uint64_t collecting;   /* that of the garbage collector's flag, or 0 */
};

/* Lists its threads anew, and returns `found`. Start it zeroed. */
int python_update(struct python *python, struct process *process);
void python_close(struct python *python);

/* Fills a buffer of struct python_frame, innermost first. Returns false if there are more. */
bool python_read_frames(const struct python *python, const struct process *process, pid_t own_tid,
                        struct buffer *frames);

/*
 * The same for a thread that runs. Its frames change while they are read, so a reading may be a mix
 * that never was. This gives the outer frames that several readings agree on, and a call that is
 * over sooner than those is thus counted at its caller's line.
 */
bool python_read_changing_frames(const struct python *python, const struct process *process,
                                 pid_t own_tid, struct buffer *frames);

/* The same from one reading, in a tenth of the time. Now and then it is such a mix. */
void python_glance_at_frames(const struct python *python, const struct process *process,
                             pid_t own_tid, struct buffer *frames);

bool python_collects_garbage(const struct python *python, const struct process *process,
                             pid_t own_tid);

/* As python_code_position. */
bool python_frame_position(const struct python *python, const struct process *process,
                           const struct python_frame *frame, struct python_position *position);

bool python_holds_gil(const struct python *python, const struct process *process, pid_t own_tid);

/* Gives anchors to the frames of 3.9, which keeps nothing that leads to the native stack. */
void python_anchor_frames(const struct python *python, struct buffer *frames,
                          const struct buffer *native_frames);

/* An argument of a function whose frame stays, and which is an int from 0 to a billion. */
struct python_argument {
    const char *file; /* how its path ends */
    const char *function;
    unsigned index; /* from 0 */
};

/* Its value in the innermost such frame of a thread, or -1 if there is none. */
int python_read_argument(const struct python *python, const struct process *process, pid_t own_tid,
                         const struct python_argument *argument);
