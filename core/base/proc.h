/*
 * Reads what /proc says of a process or a thread. Nothing here disturbs the one that is read.
 *
 * A `tid` of 0 means the process as a whole. Errors are negative errno values.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Stands for the caller's own pid, which /proc may number otherwise than getpid does. */
#define PROC_SELF ((pid_t)-1)

/* Opens /proc/PID/NAME. A file that is read often is cheaper to keep open. */
int proc_open(pid_t pid, pid_t tid, const char *name);

/* Replaces `out` with the contents of /proc/PID/NAME, or with nothing. A NUL follows them. */
int proc_read(struct buffer *out, pid_t pid, pid_t tid, const char *name);

/* Steps through cmdline or environ, whose words each end in a NUL. NULL gives the first. */
const char *proc_next_word(const struct buffer *words, const char *word);

/* The value of a variable in what was read of environ, or NULL. */
const char *proc_find_variable(const struct buffer *environment, const char *name);

/* The last number on the line `key` of a status file, or 0. */
uint64_t proc_status_number(const char *status, const char *key, int base);

struct proc_stat {
    char name[64];
    char state; /* the letter that ps shows: R, S, D, T, t, Z or X */
    pid_t parent;
    long threads;
    int64_t user_time, kernel_time;
    int64_t reaped_time;    /* both times of the children that it has waited for, and of theirs */
    uint64_t address_space; /* the sum of its mappings, in bytes */
    uint64_t memory;        /* resident, in bytes */
    uint64_t major_faults;
    int processor;   /* on which it last ran */
    int64_t started; /* on CLOCK_BOOTTIME */
    bool signaled;   /* a signal is ending it */
    int status;      /* as from waitpid, once it is ending */
};

/* Leaves zeros if it fails. */
int proc_stat(pid_t pid, pid_t tid, struct proc_stat *stat);

/* The state's letter; 0 if there is no such process; '?' if it is hidden. */
char proc_state(pid_t pid);

/* 0 if there is none, or it is not known. */
pid_t proc_parent(pid_t pid);

/* The signal that is killing the process, for as long as its parent has not reaped it; or 0. */
int proc_fatal_signal(pid_t pid);

/* Whether all its threads have ended, so that it holds no lock any more. */
bool proc_is_gone(pid_t pid);

/* Calls `visit` with the id of each thread, until it returns other than 0. */
int proc_list_threads(pid_t pid, int (*visit)(pid_t tid, void *context), void *context);

/* Appends, as pid_t, its children, their children and so on, up to a few thousand. */
void proc_list_descendants(struct buffer *pids, pid_t pid);

/* The kernel's clocks for one of the caller's own threads, which is known only by its tid. */
#define PROC_USER_CLOCK(tid) ((clockid_t)(~(unsigned)(tid) << 3 | 5))
#define PROC_WHOLE_CLOCK(tid) ((clockid_t)(~(unsigned)(tid) << 3 | 6))

/* The processor time of one of the caller's own threads, or 0. It opens no file. */
int64_t proc_own_thread_time(pid_t tid);

/* Where a thread that is off the processor has entered the kernel. */
struct proc_call {
    int64_t number; /* of the system call; -1 if it is in none */
    uint64_t arguments[6];
    uint64_t stack_pointer, pc;
};

/* Returns -EBUSY if the thread is running, or ready to. */
int proc_call(pid_t pid, pid_t tid, struct proc_call *call);

/* Whether the open file "syscall" says that its thread is running, or ready to. */
bool proc_call_says_running(int fd);

/* The scheduler's sums for one thread. */
struct proc_schedule {
    int64_t running; /* on a processor */
    int64_t ready;   /* in line for one */
    uint64_t turns;  /* how often it has been given one */
};

/* All zeros where the kernel does not keep them. A `tid` of 0 is the main thread. */
struct proc_schedule proc_schedule(pid_t pid, pid_t tid);

/* The same from the open file "schedstat". It fails once the thread has ended. */
int proc_schedule_read(int fd, struct proc_schedule *schedule);

/* The bytes of read, write and their like. A process's include those of children it has reaped. */
struct proc_transfers {
    uint64_t read, written;
};

int proc_transfers(pid_t pid, pid_t tid, struct proc_transfers *transfers);

/* A line of text that differs between boots, or an empty one. */
struct proc_boot_id {
    char text[64];
};

struct proc_boot_id proc_boot_id(void);

/* The number of the caller's namespace of a kind such as "pid" or "net", or 0. */
uint64_t proc_namespace(const char *kind);
