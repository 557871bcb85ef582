#include "rank/watch/notices.h"

#include "base/file.h"
#include "rank/watch/lifetime.h"

#pragma weak rankfs_connect

int notices_open(const struct launch *launch, const struct trace *trace)
{
    const char *name = launch->notify;
    if (!trace && !launch->early.pid)
        channel_tell(name, NOTICE_NO_TRACE);
    if (!trace)
        return -1;
    int channel = rankfs_connect ? rankfs_connect(name) : channel_connect(name, &(pid_t){0});
    if (channel < 0)
        return -1;
    struct notice notice = {.kind = NOTICE_OPENED,
                            .opened = {trace->store.slot, launch->early.pid}};
    channel_send(channel, &notice, trace->path, trace->run);
    return channel;
}

static void send_notice(int channel, const struct notice *notice)
{
    if (channel >= 0)
        channel_send(channel, notice, NULL, -1);
}

static void say_closed(int channel, bool failed, bool exiting)
{
    bool early = exiting && lifetime_stage() != STAGE_FINISHED;
    send_notice(channel,
                &(struct notice){.kind = NOTICE_CLOSED,
                                 .closed = {failed, exiting, early, lifetime_exit_status()}});
}

void notices_close(int *channel, enum writer_phase phase, int error)
{
    say_closed(*channel, error, phase == WRITER_EXITED);
    file_close(channel);
}

void notices_say_exiting(int channel)
{
    say_closed(channel, false, true);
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
