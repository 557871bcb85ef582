#include "formats/native/pass.h"

#include "base/sorted.h"
#include "base/task.h"
#include "formats/native/native_run.h"
#include "store/stacks.h"

/* Batches of ranks begin small, for a caller that stops at the first that will do. */
#define BATCH_GROWTH 16
#define LARGEST_BATCH 1024

/* Once a batch holds so many bytes, its other ranks are read only as they are given. */
#define BATCH_BUDGET (64 << 20)

/* A look keeps so much memory for the next rank that it serves. */
#define KEPT_CAPACITY (16 << 10)

#define ENCODED_PARTS (LOOK_AT_SNAPSHOT | LOOK_AT_PROFILE)

/* The start of a host's file is asked for at once: so much for each of its entries. */
#define READ_AHEAD (16 << 10)

struct planned_look {
    struct rank_slot slot;
    struct rank_look *look;
};

struct batch_plan {
    const struct rank_pass *pass;
    struct buffer plan;   /* of struct planned_look, by host */
    struct buffer starts; /* of size_t: where each host begins in that, and then its end */
    atomic_size_t bytes;
};

struct rank_pass rank_pass_begin(struct run *run, const struct buffer *ranks, unsigned parts)
{
    return (struct rank_pass){run, BUFFER_ITEMS(ranks, int), BUFFER_COUNT(ranks, int),
                              .parts = parts};
}

static void take_stored_parts(struct rank_look *look, const struct rank_files *files,
                              unsigned parts)
{
    struct rank_store own, *store = rank_files_open_store(files, &own);
    if (parts & LOOK_AT_CRASH && look->seen.lacks_crash)
        look->crash = (struct crash){0};
    else if (parts & LOOK_AT_CRASH)
        crash_read(store, &look->crash);
    if (parts & LOOK_AT_STACKS)
        look->error = stacks_read_latest(store, &look->stacks);
    rank_files_close_store(store);
}

static void take(const struct rank_pass *pass, struct rank_look *look, struct rank_slot slot)
{
    struct native_run *run = native_run_of(pass->run);
    struct rank_files files = run->files;
    unsigned parts = pass->parts;
    files.slot = slot;
    look->is_taken = true;
    look->error = 0;
    if (parts & LOOK_AT_STATUS) {
        native_run_status(run, slot, &look->status);
        return;
    }
    native_run_observe(run, slot, &look->seen, parts & ENCODED_PARTS ? &look->encoded : NULL);
    if (parts & (LOOK_AT_CRASH | LOOK_AT_STACKS))
        take_stored_parts(look, &files, parts);
}

static size_t memory_of(const struct snapshot *snapshot)
{
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(snapshot->tables); i++)
        size += snapshot->tables[i].capacity;
    return size;
}

static void read_ahead(const struct rank_files *files, off_t entries)
{
    struct rank_store own, *store = rank_files_open_store(files, &own);
    if (rank_store_fd(store) >= 0)
        posix_fadvise(store->fd, 0, (entries + 1) * READ_AHEAD, POSIX_FADV_WILLNEED);
    rank_files_close_store(store);
}

static void take_host(size_t index, void *context)
{
    struct batch_plan *batch = context;
    const size_t *starts = BUFFER_ITEMS(&batch->starts, size_t);
    const struct planned_look *plan = BUFFER_ITEMS(&batch->plan, struct planned_look);
    const struct planned_look *first = plan + starts[index], *end = plan + starts[index + 1];
    struct rank_files files = native_run_of(batch->pass->run)->files;
    files.slot = first->slot;
    rank_files_begin_keeping();
    if (end - first > 1)
        read_ahead(&files, end[-1].slot.entry + 1);
    for (const struct planned_look *next = first; next < end && batch->bytes < BATCH_BUDGET;
         next++) {
        take(batch->pass, next->look, next->slot);
        batch->bytes += next->look->encoded.size;
        if (batch->pass->parts & LOOK_AT_STACKS)
            batch->bytes += memory_of(&next->look->stacks);
    }
    rank_files_end_keeping();
}

static int compare_places(const void *left, const void *right)
{
    const struct planned_look *a = left, *b = right;
    return COMPARE(a->slot.host, b->slot.host) ?: COMPARE(a->slot.entry, b->slot.entry);
}

static struct rank_look *look_at(const struct look_batch *batch, size_t index)
{
    return BUFFER_ITEMS(&batch->looks, struct rank_look) + index;
}

static void take_by_host(const struct look_batch *looks)
{
    const struct rank_pass *pass = looks->pass;
    struct batch_plan batch = {.pass = pass};
    for (size_t i = 0; i < looks->count; i++) {
        struct planned_look planned = {.look = look_at(looks, i)};
        if (native_run_slot(native_run_of(pass->run), planned.look->rank, &planned.slot) &&
            planned.slot.host)
            buffer_append(&batch.plan, &planned, sizeof(planned));
    }
    sorted_sort(&batch.plan, sizeof(struct planned_look), compare_places);
    const struct planned_look *plan = BUFFER_ITEMS(&batch.plan, struct planned_look);
    size_t count = BUFFER_COUNT(&batch.plan, struct planned_look);
    for (size_t i = 0; i <= count; i++)
        if (i == 0 || i == count || plan[i].slot.host != plan[i - 1].slot.host)
            buffer_append(&batch.starts, &i, sizeof(i));
    if (!batch.starts.failed)
        task_spread(BUFFER_COUNT(&batch.starts, size_t) - 1, take_host, &batch);
    buffer_free(&batch.plan);
    buffer_free(&batch.starts);
}

static void empty_look(const struct rank_pass *pass, struct rank_look *look)
{
    look->encoded.size = 0;
    if (look->encoded.capacity > KEPT_CAPACITY || look->encoded.failed)
        buffer_free(&look->encoded);
    if (pass->parts & LOOK_AT_STACKS)
        snapshot_free(&look->stacks);
    if (pass->parts & LOOK_AT_STATUS)
        look->status = (struct rank_status){0};
}

static void *take_batch(void *context)
{
    struct look_batch *batch = context;
    const struct rank_pass *pass = batch->pass;
    batch->count =
        MIN(MIN(MAX(batch->first * BATCH_GROWTH, 1), LARGEST_BATCH), pass->count - batch->first);
    while (BUFFER_COUNT(&batch->looks, struct rank_look) < batch->count)
        if (!buffer_append(&batch->looks, &(struct rank_look){0}, sizeof(struct rank_look)))
            return NULL;
    for (size_t i = 0; i < batch->count; i++) {
        look_at(batch, i)->rank = pass->ranks[batch->first + i];
        look_at(batch, i)->is_taken = false;
    }
    if (pass->run->format == FORMAT_RANKFS)
        take_by_host(batch);
    return NULL;
}

static void await_reader(struct rank_pass *pass)
{
    if (pass->is_reading_ahead)
        pthread_join(pass->reader, NULL);
    pass->is_reading_ahead = false;
}

/* In a long pass, the next batch is read while the caller works on this one. */
static int turn_to_next_batch(struct rank_pass *pass)
{
    struct look_batch spent = {pass, pass->next, .looks = pass->given.looks};
    if (pass->is_reading_ahead) {
        await_reader(pass);
        pass->given = pass->ahead;
        pass->ahead = spent;
    } else {
        pass->given = spent;
        take_batch(&pass->given);
    }
    pass->ahead.pass = pass;
    pass->ahead.first = pass->next + pass->given.count;
    if (pass->given.count == LARGEST_BATCH && pass->ahead.first < pass->count)
        pass->is_reading_ahead = !task_start_thread(&pass->reader, take_batch, &pass->ahead);
    if (task_show_progress)
        task_show_progress(pass->next, pass->count);
    return buffer_error(&pass->given.looks);
}

static void take_alone(const struct rank_pass *pass, struct rank_look *look)
{
    struct rank_slot slot;
    *look =
        (struct rank_look){look->rank, .seen = OBSERVATION_OF_NOTHING, .encoded = look->encoded};
    if (pass->run->format == FORMAT_RANKFS &&
        native_run_slot(native_run_of(pass->run), look->rank, &slot))
        take(pass, look, slot);
    else if (pass->parts & LOOK_AT_STATUS)
        run_status(pass->run, look->rank, &look->status);
    else if (pass->parts & LOOK_AT_STACKS)
        look->error = -ENOENT;
}

/* Into memory that serves all ranks, since allocating it took longer than reading the files. */
static void decode(struct rank_pass *pass, struct rank_look *look)
{
    snapshot_clear(&pass->snapshot);
    snapshot_clear(&pass->profile);
    look->snapshot = &pass->snapshot;
    look->profile = &pass->profile;
    look->error = native_decode(&look->encoded, &look->seen, &pass->snapshot,
                                pass->parts & LOOK_AT_PROFILE ? &pass->profile : NULL);
}

struct rank_look *rank_pass_next(struct rank_pass *pass)
{
    struct look_batch *batch = &pass->given;
    if (pass->next > batch->first)
        empty_look(pass, look_at(batch, pass->next - batch->first - 1));
    pass->error = pass->error ?: task_check();
    if (!pass->error && pass->next < pass->count && pass->next == batch->first + batch->count)
        pass->error = turn_to_next_batch(pass);
    if (pass->error || pass->next == pass->count)
        return NULL;
    struct rank_look *look = look_at(batch, pass->next++ - batch->first);
    if (!look->is_taken)
        take_alone(pass, look);
    if (pass->parts & ENCODED_PARTS)
        decode(pass, look);
    return look;
}

static void free_batch(struct look_batch *batch)
{
    for (size_t i = 0; i < BUFFER_COUNT(&batch->looks, struct rank_look); i++) {
        buffer_free(&look_at(batch, i)->encoded);
        snapshot_free(&look_at(batch, i)->stacks);
    }
    buffer_free(&batch->looks);
}

int rank_pass_end(struct rank_pass *pass)
{
    await_reader(pass);
    free_batch(&pass->given);
    free_batch(&pass->ahead);
    snapshot_free(&pass->snapshot);
    snapshot_free(&pass->profile);
    if (task_show_progress)
        task_show_progress(pass->count, pass->count);
    return pass->error;
}
