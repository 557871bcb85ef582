/* This host's processes at one moment, and which of them the user has asked to attach to. */
#pragma once

#include "base/proc.h"

struct host_process {
    pid_t pid;
    struct proc_stat stat;
    struct host_process *parent; /* NULL if that cannot be seen */
    int depth;
    bool is_chosen;
};

/* Fills a zeroed buffer with struct host_process, each after its parent. None is chosen. */
int processes_list(struct buffer *processes);

/* NULL past the last. */
static inline struct host_process *processes_at(const struct buffer *processes, size_t index)
{
    return index < BUFFER_COUNT(processes, struct host_process)
               ? &BUFFER_ITEMS(processes, struct host_process)[index]
               : NULL;
}

/*
 * Chooses `pid` and all that it has started here. The tasks of an srun count as its children,
 * though Slurm's daemon starts them.
 */
void processes_choose_below(struct buffer *processes, pid_t pid);

/* The effective user of a process, or -1. */
uid_t processes_owner(pid_t pid);

/* Chooses the user's own, but for those of another Slurm job than `slurm_job`, if that is set. */
void processes_choose_own(struct buffer *processes, const char *slurm_job);
