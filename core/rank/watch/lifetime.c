#include "rank/watch/lifetime.h"

#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/proc.h"

#pragma weak rankfs_listen_for_exit

#define EXIT_DEPTH 40 /* frames, with a few of rankfs's own */

static _Atomic enum rank_stage stage;
static _Atomic pid_t launcher, followed;
static _Atomic int exit_status = DEATH_STATUS_UNKNOWN;

/* The thread that takes it fills it in. The helper reads it once `is_whole` is set. */
static struct exit_note {
    atomic_bool is_taken, is_whole;
    int status;
    bool is_inside_libc;
    void *addresses[EXIT_DEPTH]; /* innermost first */
    int first, end;
    char frames[4096]; /* as in struct exit_call */
} note;

/* Of too many frames, the innermost say most. */
static void keep_frames(const char *frames)
{
    size_t length = strlen(frames);
    if (length >= sizeof(note.frames))
        frames = strchrnul(frames + length - sizeof(note.frames) + 1, '\n');
    memcpy(note.frames, frames, strlen(frames));
}

static void take_note(const struct exit_call *call, bool is_inside_libc)
{
    if (atomic_exchange(&note.is_taken, true))
        return;
    note.status = call->status;
    note.is_inside_libc = is_inside_libc;
    if (call->frames)
        keep_frames(call->frames);
    else
        note.end = backtrace(note.addresses, EXIT_DEPTH);
    while (note.first < note.end && note.addresses[note.first] != call->site)
        note.first++;
    note.is_whole = true;
}

/*
 * A rankfs-run that stands before the launcher is not the rank's parent, and gets no status. And no
 * listener hears of libc's own calls of exit.
 */
static void note_status(int status, void *unused)
{
    (void)unused;
    status &= 0xff;
    if (followed == getpid() && (status || stage == STAGE_WORKING))
        take_note(&(struct exit_call){.status = status, .site = __builtin_return_address(0)}, true);
    exit_status = status;
}

static void watch_for_status(void)
{
    on_exit(note_status, NULL);
}

void lifetime_begin(enum rank_stage first_stage, pid_t its_launcher)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (rankfs_listen_for_exit)
        pthread_once(&once, watch_for_status);
    stage = first_stage;
    launcher = its_launcher;
}

void lifetime_finish(void)
{
    stage = STAGE_FINISHED;
}

enum rank_stage lifetime_stage(void)
{
    return stage;
}

bool lifetime_follow_exit(exit_listener *listener)
{
    if (!rankfs_listen_for_exit)
        return false;
    backtrace(&(void *){NULL}, 1); /* the first call loads the unwinder, which a handler may not */
    followed = getpid();
    rankfs_listen_for_exit(listener);
    return true;
}

void lifetime_note_exit(const struct exit_call *call)
{
    if (call->is_immediate)
        exit_status = call->status;
    take_note(call, false);
}

int lifetime_exit_status(void)
{
    return exit_status;
}

/* A process closes its sockets while it is ending, and so before it is gone. */
bool rankfs_runtime_is_orphaned(void)
{
    struct proc_stat stat;
    if (!launcher)
        return false;
    int error = proc_stat(launcher, 0, &stat);
    return error ? error == -ENOENT || error == -ESRCH : stat.signaled || stat.state == 'Z';
}

void lifetime_publish(struct heartbeat *heartbeat)
{
    int status = exit_status;
    heartbeat->stage = (uint8_t)stage;
    if (status != DEATH_STATUS_UNKNOWN && !heartbeat->exit_status) {
        heartbeat->exit_status = status + 1;
        heartbeat->orphaned = (status || stage != STAGE_FINISHED) && rankfs_runtime_is_orphaned();
    }
}

/* An exit leaves `version` alone: one from a signal handler must not seem to end a wait. */
static struct activity look(const struct tick_scale *scale)
{
    (void)scale;
    return (struct activity){.totals = note.is_whole, .is_outside = stage != STAGE_WORKING};
}

static uint32_t add_python_frames(struct snapshot *snapshot)
{
    char frames[sizeof(note.frames)], *rest = memcpy(frames, note.frames, sizeof(frames));
    uint32_t site = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *file = strchr(line, '\t'), *function = strrchr(line, '\t');
        if (file == function)
            continue;
        *function = '\0';
        site = snapshot_add_line(snapshot, file + 1, (uint32_t)strtoul(line, NULL, 10),
                                 function + 1, site);
    }
    return site;
}

static bool describe(struct snapshot *snapshot, const struct tick_scale *scale)
{
    (void)scale;
    if (!note.is_whole)
        return true;
    struct snapshot_exit row = {note.status, add_python_frames(snapshot),
                                .is_inside_libc = note.is_inside_libc};
    for (int depth = note.end; depth-- > note.first;)
        row.site = snapshot_add_frame(snapshot, note.addresses[depth], row.site);
    snapshot_add(snapshot, SNAPSHOT_EXIT, &row);
    return true;
}

const struct observer lifetime_observer = {.look = look, .describe = describe};
