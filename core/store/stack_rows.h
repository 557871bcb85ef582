/* The rows of the snapshot tables that hold stacks. They are the on-disk format: see stacks.h. */
#pragma once

#include "base/common.h"

#define STACK_DEPTH_LIMIT 256 /* frames of one thread, native and Python each */
#define STACK_THREAD_LIMIT 4096
#define STACK_CHILD_LIMIT 128

enum stacks_cause {
    STACKS_STALL = 1,
    STACKS_NO_CALL, /* it has made no call for the progress timeout */
    STACKS_REQUEST, /* control/dump, or the end of a hung job */
    STACKS_CRASH,
    STACKS_CHILD_CRASH, /* of a process below the rank */
};

/* SNAPSHOT_CAPTURE has one row. */
struct stacks_capture {
    uint32_t cause;   /* enum stacks_cause */
    uint32_t missing; /* text: why there are no threads, or not all of them */
    int64_t time;     /* Unix nanoseconds: exactly that of the dump that they belong to, if any */
    int64_t uptime;   /* of the trace, as in the heartbeat */
};

enum stack_state {
    STACK_UNKNOWN,
    STACK_RUNNING, /* it uses the processor */
    STACK_BLOCKED,
    STACK_STOPPED,
    STACK_CRASHED,
};

enum stack_flag {
    STACK_MAIN = 1 << 0,   /* the process's first thread */
    STACK_RANKFS = 1 << 1, /* one of rankfs's own threads */
    STACK_HOLDS_GIL = 1 << 2,
};

/* A row of SNAPSHOT_STACKS. Each process's threads are together, with its main thread first. */
struct stack {
    int32_t tid;
    uint32_t name;        /* text */
    uint32_t state;       /* enum stack_state */
    uint32_t flags;       /* enum stack_flag */
    uint32_t doing;       /* text: the system call that it is blocked in, as open("input.fifo") */
    uint32_t cut;         /* text: why its outer frames, or all of them, are missing */
    uint32_t first_frame; /* the innermost */
    uint32_t frames;
    int64_t processor_time; /* since the thread started */
    uint32_t child;         /* the row of its process, or 0 for the rank's own, which come first */
    uint32_t unused;
};

/* A row of SNAPSHOT_CHILDREN: a process below the rank. */
struct stack_child {
    int32_t pid;
    uint32_t parent;       /* an earlier row, or 0 for the rank */
    uint32_t name;         /* text */
    uint32_t command;      /* text */
    uint32_t first_thread; /* 0 if it has none */
    uint32_t missing;      /* text: why it has no threads, or not all of them */
    int32_t waiter; /* the parent's thread that waits for its end, or for a pipe that it holds */
    int32_t signal; /* of which it is dying, or 0 */
    uint32_t exception; /* text: of which it is dying */
    uint32_t unused;
};

/* Whose code a frame runs. */
enum code_owner {
    CODE_UNKNOWN,
    CODE_USER,
    CODE_PACKAGE,     /* an installed one, such as HDF5, mpi4py or torch */
    CODE_MPI,         /* with the network libraries beneath it */
    CODE_SYSTEM,      /* the C, C++ and Fortran libraries, and their headers */
    CODE_INTERPRETER, /* CPython and its standard library */
    CODE_RANKFS,
};

enum stack_frame_flag {
    FRAME_INLINED = 1 << 0, /* into the next frame, which has the same offset */
    FRAME_PYTHON = 1 << 1,
    FRAME_EXACT = 1 << 2, /* `offset` is of the instruction being run, and no return address */
};

/* A row of SNAPSHOT_FRAMES. */
struct stack_frame {
    uint32_t function; /* text: demangled, without its parameters */
    uint32_t file;     /* text: the source file's path */
    uint32_t line;
    uint32_t object;   /* text: the binary's path; "" for Python */
    uint32_t build_id; /* text: in hexadecimal */
    uint16_t owner;    /* enum code_owner */
    uint16_t flags;    /* enum stack_frame_flag */
    uint64_t offset;   /* the address, less the binary's load bias */
};
