#include "rank/watch/notices.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/file.h"

#pragma weak rankfs_connect

static _Atomic int exit_code = DEATH_STATUS_UNKNOWN;

static void note_exit_code(int status, void *unused)
{
    (void)unused;
    exit_code = status & 0xff;
}

/* A rankfs-run that stands before the launcher is not the rank's parent, and gets no status. */
static void watch_for_exit(void)
{
    on_exit(note_exit_code, NULL);
}

int notices_open(const char *channel_name, const struct trace *trace)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!trace) {
        channel_tell(channel_name, NOTICE_NO_TRACE);
        return -1;
    }
    int channel =
        rankfs_connect ? rankfs_connect(channel_name) : channel_connect(channel_name, &(pid_t){0});
    if (channel < 0)
        return -1;
    pthread_once(&once, watch_for_exit);
    struct notice notice = {.kind = NOTICE_OPENED, .rank = trace->state.header.rank};
    channel_send(channel, &notice, trace->path, trace->run);
    return channel;
}

static void send_notice(int channel, const struct notice *notice)
{
    if (channel >= 0)
        channel_send(channel, notice, NULL, -1);
}

void notices_close(int *channel, enum writer_phase phase, int error)
{
    struct notice notice = {
        .kind = NOTICE_CLOSED,
        .closed = {.failed = error, .exiting = phase == WRITER_EXITED, .exit_code = exit_code},
    };
    send_notice(*channel, &notice);
    file_close(channel);
}

void notices_say_overdue(int channel, struct overdue_limits limits)
{
    send_notice(channel, &(struct notice){.kind = NOTICE_OVERDUE, .limits = limits});
}

void notices_say_ended(int channel, int64_t delay)
{
    send_notice(channel, &(struct notice){.kind = NOTICE_ENDED, .delay = delay});
}

void notices_ask_for_stacks(int channel, enum notice_kind kind, int64_t dump_time, int64_t uptime)
{
    struct notice notice = {
        .kind = kind,
        .stacks = {time_now(CLOCK_REALTIME), dump_time, uptime},
    };
    send_notice(channel, &notice);
}
