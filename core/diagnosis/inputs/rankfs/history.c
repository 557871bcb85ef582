#include "diagnosis/inputs/rankfs/history.h"

#include "base/table.h"

/* Fewer exchanges than this may be the setting up of ranks that then go their own ways. */
#define LEAST_EXCHANGES 4

struct peer {
    uint64_t key;
    uint64_t messages;
};

static void link_groups(struct timings *timings, const struct snapshot *snapshot, uint64_t enough)
{
    const struct snapshot_comm *comm;
    for (uint32_t row = 1; (comm = snapshot_row(snapshot, SNAPSHOT_COMMS, row)); row++) {
        if (comm->collectives < enough)
            continue;
        /* The local group has at least this rank. Its members need not be in rising order. */
        uint32_t groups[] = {comm->first_range, comm->first_range + comm->local_ranges};
        for (size_t i = 0; i < (comm->remote_ranges ? 2 : 1); i++) {
            const struct snapshot_range *range = snapshot_row(snapshot, SNAPSHOT_RANGES, groups[i]);
            if (range)
                timings_link(timings, range->first);
        }
    }
}

static void link_peers(struct timings *timings, int rank, const struct snapshot *snapshot,
                       uint64_t enough)
{
    struct table peers = {0};
    const struct snapshot_channel *channel;
    for (uint32_t row = 1; (channel = snapshot_row(snapshot, SNAPSHOT_CHANNELS, row)); row++) {
        if (channel->peer < 0 || channel->peer >= rank)
            continue;
        uint64_t messages = channel->sent + channel->received;
        if (messages < enough) {
            uint64_t key = table_key(&channel->peer, sizeof(channel->peer), 0);
            struct peer *peer = TABLE_ADD(&peers, struct peer, key);
            messages = peer ? peer->messages += messages : 0;
        }
        if (messages >= enough)
            timings_link(timings, channel->peer);
    }
    table_free(&peers);
}

void history_read(struct timings *timings, int rank, const struct snapshot *snapshot)
{
    const struct snapshot_times *times = snapshot_row(snapshot, SNAPSHOT_TIMES, 1);
    if (!times || times->untimed || times->period <= 0 || times->elapsed < times->period)
        return;
    uint32_t stored = MIN(snapshot_count(snapshot, SNAPSHOT_PERIODS), HISTORY_PERIODS);
    struct history history = {
        .rank = rank,
        .period = times->period,
        .period_count = (uint32_t)MIN(times->elapsed / times->period, stored),
        .starved = (float)times->starved / (float)times->elapsed,
    };
    for (uint32_t i = 0; i < history.period_count; i++) {
        const struct snapshot_period *period = snapshot_row(snapshot, SNAPSHOT_PERIODS, i + 1);
        double share = (double)period->waiting / (double)times->period;
        history.waiting[i] = (uint16_t)(MIN(MAX(share, 0), 1) * HISTORY_FULL);
        history.has_calls |= (uint64_t)(period->calls > 0) << i;
        history.calls += period->calls;
    }
    timings_add_history(timings, &history);

    uint64_t enough = (uint64_t)MAX(__builtin_popcountll(history.has_calls) / 2, LEAST_EXCHANGES);
    link_groups(timings, snapshot, enough);
    link_peers(timings, rank, snapshot, enough);
}
