#include "scene.h"

#include <stdio.h>
#include <stdlib.h>

#include "diagnosis/diagnosis.h"
#include "diagnosis/inputs/rankfs/snapshots.h"
#include "diagnosis/report/report.h"
#include "support.h"

#define CRASH_RANKS 8

struct scene_rank *scene;
static struct crash crashes[CRASH_RANKS + 1]; /* the last stays empty */
static int scene_size;
static struct buffer text, json;

static void *row_of(int rank, enum snapshot_table table, uint32_t row)
{
    return (void *)snapshot_row(&scene[rank].snapshot, table, row);
}

static void *add(int rank, enum snapshot_table table, const void *row)
{
    return row_of(rank, table, snapshot_add(&scene[rank].snapshot, table, row));
}

static uint32_t add_text(int rank, const char *words)
{
    return snapshot_add_text(&scene[rank].snapshot, words);
}

static uint32_t give_comm(uint64_t id, struct snapshot_range local, struct snapshot_range remote)
{
    uint32_t row = 0;
    char name[32];
    snprintf(name, sizeof(name), "comm-%d", (int)id);
    for (int i = 0; i < (int)local.count; i++) {
        int rank = local.first + i * local.stride;
        struct snapshot *snapshot = &scene[rank].snapshot;
        struct snapshot_comm comm = {
            .id = id,
            .name = add_text(rank, id == WORLD ? "world" : name),
            .first_range = snapshot_add(snapshot, SNAPSHOT_RANGES, &local),
            .local_ranges = 1,
            .remote_ranges = remote.count > 0,
        };
        snapshot_add(snapshot, SNAPSHOT_RANGES, &remote);
        row = snapshot_add(snapshot, SNAPSHOT_COMMS, &comm);
    }
    return row;
}

uint32_t scene_comm(uint64_t id, struct snapshot_range local, struct snapshot_range remote)
{
    give_comm(id, remote, local);
    return give_comm(id, local, remote);
}

void scene_start(int size)
{
    scene = calloc((size_t)size, sizeof(*scene));
    ck_assert_ptr_nonnull(scene);
    scene_size = size;
    memset(crashes, 0, sizeof(crashes));
    for (int rank = 0; rank < size; rank++) {
        scene[rank].seen = (struct observation){
            .host = "n0",
            .heartbeat = {.progress_timeout = 10 * SECOND,
                          .time = 1000 * SECOND,
                          .uptime = 100 * SECOND},
        };
        add(rank, SNAPSHOT_RUNTIMES,
            &(struct snapshot_runtime){.phase = SNAPSHOT_WORKING, .kind = SNAPSHOT_RUNTIME_MPI});
    }
    scene_comm(WORLD, (struct snapshot_range){0, 1, (uint32_t)size}, (struct snapshot_range){0});
}

struct snapshot_runtime *runtime_of(int rank)
{
    return row_of(rank, SNAPSHOT_RUNTIMES, 1);
}

struct snapshot_comm *comm_of(int rank, uint32_t comm)
{
    return row_of(rank, SNAPSHOT_COMMS, comm);
}

struct crash *crash_of(int rank)
{
    ck_assert_int_lt(rank, CRASH_RANKS);
    return &crashes[rank];
}

static struct snapshot_channel *channel(int rank, uint32_t comm, int peer, int tag)
{
    struct snapshot_channel *known;
    for (uint32_t row = 1; (known = row_of(rank, SNAPSHOT_CHANNELS, row)); row++)
        if (known->comm == comm && known->peer == peer && known->tag == tag)
            return known;
    return add(rank, SNAPSHOT_CHANNELS,
               &(struct snapshot_channel){.comm = comm, .peer = peer, .tag = tag});
}

/* As in a rank that has run out of channels, the highest tags share one. */
static int channel_tag(int tag)
{
    return tag >= 1000 ? SNAPSHOT_UNKNOWN : tag;
}

void sent(int rank, uint32_t comm, int peer, int tag, uint64_t count)
{
    struct snapshot_channel *row = channel(rank, comm, peer, channel_tag(tag));
    row->sent += count;
    row->sent_tags += (uint32_t)tag * (uint32_t)count;
}

void received(int rank, uint32_t comm, int peer, int tag, uint64_t count)
{
    struct snapshot_channel *row = channel(rank, comm, peer, channel_tag(tag));
    row->received += count;
    row->received_tags += (uint32_t)tag * (uint32_t)count;
}

struct snapshot_thread *blocks_in(int rank, const char *call)
{
    scene[rank].seen.state = RANK_STALLED;
    scene[rank].seen.heartbeat.waited = 12 * SECOND;
    struct snapshot_thread thread = {.activity = SNAPSHOT_BLOCKED, .call = add_text(rank, call)};
    return add(rank, SNAPSHOT_THREADS, &thread);
}

static struct snapshot_request *request(int rank, enum snapshot_kind kind, uint32_t comm, int peer,
                                        int tag)
{
    struct snapshot_request row = {
        .kind = kind,
        .waiter = snapshot_count(&scene[rank].snapshot, SNAPSHOT_THREADS),
        .comm = comm,
        .peer = peer,
        .tag = tag,
        .bytes = SMALL,
    };
    return add(rank, SNAPSHOT_REQUESTS, &row);
}

struct snapshot_request *sending(int rank, uint32_t comm, int peer, int tag, int64_t bytes)
{
    sent(rank, comm, peer, tag, 1);
    struct snapshot_request *send = request(rank, SNAPSHOT_SEND, comm, peer, tag);
    send->bytes = bytes;
    return send;
}

struct snapshot_request *receiving(int rank, uint32_t comm, int peer, int tag)
{
    return request(rank, SNAPSHOT_RECEIVE, comm, peer, tag);
}

struct snapshot_collective *passed(int rank, uint32_t comm, const char *call, int root)
{
    struct snapshot_comm *row = row_of(rank, SNAPSHOT_COMMS, comm);
    struct snapshot_collective past = {
        .comm = comm, .call = add_text(rank, call), .root = root, .sequence = ++row->collectives};
    return add(rank, SNAPSHOT_COLLECTIVES, &past);
}

struct snapshot_request *joining(int rank, uint32_t comm, const char *call, int root)
{
    struct snapshot_collective *past = passed(rank, comm, call, root);
    past->duration = -1;
    struct snapshot_request *row = request(rank, SNAPSHOT_COLLECTIVE, comm, root, SNAPSHOT_NONE);
    row->call = past->call;
    row->sequence = past->sequence;
    return row;
}

void in_recv(int rank, int peer, int tag)
{
    blocks_in(rank, "MPI_Recv");
    receiving(rank, WORLD, peer, tag);
}

void in_send(int rank, int peer, int tag)
{
    blocks_in(rank, "MPI_Send");
    sending(rank, WORLD, peer, tag, SMALL);
}

void in_collective(int rank, const char *call, int root)
{
    blocks_in(rank, call);
    joining(rank, WORLD, call, root);
}

void in_finalize(int rank)
{
    runtime_of(rank)->phase = SNAPSHOT_FINALIZING;
    blocks_in(rank, "MPI_Finalize");
}

const char *scene_judge(void)
{
    struct diagnosis diagnosis = {0};
    struct job job;
    job_init(&job, &diagnosis.texts);
    job.size = scene_size;
    struct snapshot_reader reader = {.job = &job};
    int error = 0;
    for (int rank = 0; rank < scene_size; rank++) {
        if (scene[rank].seen.state != RANK_MISSING && !error)
            error = snapshot_reader_add(&reader, rank, &scene[rank].seen, &scene[rank].snapshot,
                                        &crashes[MIN(rank, CRASH_RANKS)]);
        snapshot_free(&scene[rank].snapshot);
    }
    snapshot_reader_close(&reader);
    free(scene);

    text.size = json.size = 0;
    ck_assert_int_eq(error ?: job_finish(&job) ?: report_make(&job, &diagnosis), 0);
    ck_assert_int_eq(diagnosis_put_text(&text, &diagnosis), 0);
    ck_assert_int_eq(diagnosis_put_json(&json, &diagnosis), 0);
    job_free(&job);
    diagnosis_free(&diagnosis);

    static char summary[256];
    char verdict[16], cause[32], suspects[128] = "";
    ck_assert_int_ge(sscanf(scene_json(),
                            "{\"verdict\":\"%15[a-z]\",\"cause\":%31[^,],\"suspects\":[%127[^]]",
                            verdict, cause, suspects),
                     2);
    snprintf(summary, sizeof(summary), "%s %.*s [%s]", verdict,
             (int)strcspn(cause + (*cause == '"'), "\""), cause + (*cause == '"'), suspects);
    return summary;
}

const char *scene_text(void)
{
    return buffer_string(&text);
}

const char *scene_json(void)
{
    return buffer_string(&json);
}
