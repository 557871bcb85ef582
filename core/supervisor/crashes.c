#include "supervisor/crashes.h"

#include <signal.h>

#include "base/file.h"
#include "store/layout.h"

#define WITHDRAW_SECONDS 30

static int store_record(int run, int rank, struct crash crash)
{
    struct header header;
    int fd = file_open(run, layout_rank_file(rank, "state").text, O_RDONLY, NULL);
    int error = fd < 0 ? fd : header_read(fd, FILE_STATE, &header);
    file_close(&fd);
    return error ? error : crash_write(run, &header, crash);
}

static int remove_record(void *context)
{
    const struct supervised *rank = context;
    crash_remove(rank->run, rank->number);
    return 0;
}

void crashes_withdraw(struct supervised *rank)
{
    rank->crash = (struct crash){0};
    rank->crash_expires_at = 0;
    worker_start(&rank->reader, remove_record, rank, WITHDRAW_SECONDS);
}

void crashes_check_memory(struct supervised *rank, struct supervised_list *ranks)
{
    struct death *death = &rank->death;
    bool maybe_killed = death->signal == SIGKILL || death->exit_code == DEATH_STATUS_UNKNOWN;
    if (!maybe_killed || !rank->needs_seal || crash_is_fatal(&rank->crash) ||
        !memory_kills_rose(&rank->memory_kills))
        return;
    *death = (struct death){.time = death->time, .signal = SIGKILL};
    rank->crash =
        (struct crash){.time = death->time, .cause = CRASH_OUT_OF_MEMORY, .signal = SIGKILL};
    /* That kill is accounted for, and is not the cause of the launcher's kills that follow. */
    for (struct supervised *other = LIST_FIRST(ranks); other; other = LIST_NEXT(other, link))
        memory_kills_rose(&other->memory_kills);
}

void crashes_settle(const struct supervised *rank)
{
    bool ended_well = !rank->needs_seal || (!rank->death.signal && !rank->death.exit_code);
    if (rank->crash.cause == CRASH_OUT_OF_MEMORY)
        store_record(rank->run, rank->number, rank->crash);
    else if (rank->crash.flags & CRASH_MAY_RECOVER && ended_well)
        crash_remove(rank->run, rank->number);
}
