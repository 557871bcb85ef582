/* Makes the model of a job from its Flight Recorder dumps, in which every waiter is a stream. */
#include "base/sorted.h"
#include "diagnosis/inputs/flight_recorder/comparison.h"
#include "diagnosis/inputs/inputs.h"
#include "diagnosis/inputs/runtimes.h"

/* The ranks with no usable dump, by the reason. */
struct losses {
    struct ranks damaged, stale;
    int64_t staleness;
};

struct stream_slot {
    uint64_t key;
    bool is_taken;
};

static int read_dumps(struct dumps *dumps, struct run *run, struct losses *losses)
{
    struct buffer files = {0};
    int size = run_ranks(run, &files), error = MIN(size, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&files, int) && !error; i++) {
        int rank = BUFFER_ITEMS(&files, int)[i];
        struct rank_status status;
        run_status(run, rank, &status);
        dumps->job->size = rank + 1;
        if (status.state != RANK_COMPLETE)
            ranks_add(&losses->damaged, rank);
        else if (!ranks_contain(&losses->stale, rank))
            error = dumps_add(dumps, run, rank);
    }
    /* A dump states the job's size at its end, so it is known only now. */
    files.size = 0;
    size = run_ranks(run, &files);
    dumps->job->size = MAX(dumps->job->size, size);
    buffer_free(&files);
    return error;
}

/* Which dumps are stale shows only once all are read, and then the rest are read again. */
static int read_this_launch(struct dumps *dumps, struct run *run, struct losses *losses)
{
    struct job *job = dumps->job;
    int error = read_dumps(dumps, run, losses);
    losses->staleness = dumps_find_stale(dumps, &losses->stale);
    if (error || !ranks_count(&losses->stale))
        return error;
    dumps_free(dumps);
    *dumps = (struct dumps){.job = job};
    job_free(job);
    job_init(job, job->texts);
    return read_dumps(dumps, run, losses);
}

static void find_lost(struct dumps *dumps, struct losses *losses)
{
    struct job *job = dumps->job;
    struct ranks all = {0}, accounted = {0}, absent = {0};
    if (job->size > 0)
        ranks_add_range(&all, (struct rank_range){0, job->size - 1});
    for (size_t i = 0; i < BUFFER_COUNT(&dumps->ranks, struct rank_dump); i++)
        ranks_add(&accounted, BUFFER_ITEMS(&dumps->ranks, struct rank_dump)[i].rank);
    ranks_add_difference(&job->lost, &all, &accounted);
    ranks_add_all(&accounted, &losses->damaged);
    ranks_add_all(&accounted, &losses->stale);
    ranks_add_difference(&absent, &all, &accounted);
    if (dumps->default_group)
        ranks_add_all(&dumps->default_group->members, &all);

    job_note(job, &absent, "left no dump, as when a rank dies or hangs");
    job_note(job, &losses->damaged, "left no whole dump; status says why");
    job_note(job, &losses->stale,
             texts_format(job->texts,
                          "left no dump of this launch: what is there is %s older than the others",
                          duration_text(losses->staleness).text));
    ranks_free(&all);
    ranks_free(&accounted);
    ranks_free(&absent);
}

static int compare_issued(const void *left, const void *right)
{
    const struct issued *a = left, *b = right;
    return COMPARE(a->rank, b->rank) ?: COMPARE(a->order, b->order);
}

/*
 * A group's collectives run on one stream, and its messages on one for each peer, except that a
 * batch runs as one. Only a stream's first operation is waited for.
 */
static uint32_t find_waiter(struct job *job, struct job_member *member, struct table *streams,
                            const struct issued *issued, const struct issued *before)
{
    const struct job_operation *operation = &issued->operation;
    bool is_message = operation->kind != SNAPSHOT_COLLECTIVE;
    if (is_message && before && before->operation.kind != SNAPSHOT_COLLECTIVE &&
        before->operation.group == operation->group && issued->message_sequence &&
        before->message_sequence == issued->message_sequence)
        return before->operation.waiter;

    const int facts[] = {issued->rank, is_message, is_message ? operation->peer : 0};
    struct stream_slot *stream = TABLE_ADD(
        streams, struct stream_slot, table_key(facts, sizeof(facts), (uintptr_t)operation->group));
    if (!stream || stream->is_taken)
        return 0;
    stream->is_taken = true;
    return job_add_waiter(job, member,
                          &(struct job_waiter){.activity = SNAPSHOT_BLOCKED,
                                               .is_stream = true,
                                               .is_on_gpu = issued->is_on_gpu,
                                               .call = operation->type->name,
                                               .site = operation->site});
}

/* Dumps do not count messages, so those under way are the sends that have not ended. */
static void add_pending(struct job *job, struct job_member *member, struct table *streams,
                        struct issued *issued, const struct issued *before)
{
    struct job_operation *operation = &issued->operation;
    bool is_collective = operation->kind == SNAPSHOT_COLLECTIVE;
    if (is_collective &&
        operation->sequence > group_membership(operation->group, member->rank)->issued)
        return; /* it came too late */
    operation->waiter = find_waiter(job, member, streams, issued, before);
    if (operation->waiter || !is_collective)
        job_add_operation(job, &member->operations, operation);
    if (operation->kind == SNAPSHOT_SEND && job_has_rank(job, operation->peer))
        backlogs_add(&job->backlogs,
                     &(struct message_count){member->rank, operation->peer, operation->group,
                                             operation->site, .tag = 0, .sent = 1});
}

static int add_members(struct dumps *dumps)
{
    struct job *job = dumps->job;
    sorted_sort(&dumps->pending, sizeof(struct issued), compare_issued);
    struct issued *pending = BUFFER_ITEMS(&dumps->pending, struct issued);
    size_t next = 0, count = BUFFER_COUNT(&dumps->pending, struct issued);
    struct table streams = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&dumps->ranks, struct rank_dump); i++) {
        const struct rank_dump *dump = &BUFFER_ITEMS(&dumps->ranks, struct rank_dump)[i];
        struct job_member *member = job_add_member(job, dump->rank);
        if (!member)
            break;
        member->runtime = runtime_of_kind(SNAPSHOT_RUNTIME_TORCH);
        for (size_t first = next; next < count && pending[next].rank == dump->rank; next++)
            add_pending(job, member, &streams, &pending[next],
                        next > first ? &pending[next - 1] : NULL);
        member->stalled = member->waiters.count > 0;
        member->waited = member->stalled ? INT64_MAX : 0;
        if (dump->latest.type)
            job_add_operation(job, &member->history, &dump->latest);
    }
    int error = buffer_error(&streams.slots) ?: buffer_error(&dumps->pending);
    table_free(&streams);
    return error;
}

static struct conclusion conclude(struct dumps *dumps, bool is_uneven)
{
    struct job *job = dumps->job;
    if (!dumps->ranks.size)
        return (struct conclusion){VERDICT_UNKNOWN, "no rank has left a whole dump", NULL};
    if (ranks_count(&job->lost))
        return (struct conclusion){VERDICT_WAITING,
                                   "not every rank left a dump, and none that did is behind", NULL};
    if (job->waiters.size)
        return (struct conclusion){
            VERDICT_UNKNOWN, "operations are under way, but no rank that left a dump is behind",
            "if the job hung, look for a rank that is frozen or left no dump, or for a fault in a "
            "GPU or the network (NCCL_DEBUG=INFO)"};
    if (!job->operations.size && !dumps->has_counters)
        return (struct conclusion){VERDICT_UNKNOWN, "the dumps hold no entries",
                                   "set TORCH_FR_BUFFER_SIZE=2000 before the job starts"};
    if (dumps->ends_in_batch)
        return (struct conclusion){VERDICT_UNKNOWN, "some ranks were last seen to issue messages",
                                   dumps->blind_spot};
    if (is_uneven)
        return (struct conclusion){
            VERDICT_UNKNOWN, "nothing is under way, yet some ranks have come further than others",
            "the dumps may have been taken at different moments"};
    return (struct conclusion){VERDICT_OK, "every rank ended every operation in its dump", NULL};
}

static struct conclusion conclude_without_hang(struct dumps *dumps)
{
    struct job *job = dumps->job;
    job_note(job, &dumps->early,
             "had not yet issued a collective that has succeeded in other ranks' dumps");
    return (struct conclusion){
        ranks_count(&job->lost) ? VERDICT_WAITING : VERDICT_UNKNOWN,
        ranks_count(&dumps->early)
            ? "the dumps were taken at different moments, so they do not show who is behind"
            : "no operation had been under way for a second when the dumps were written",
        "if the job hangs, have every rank dump again while it does"};
}

int flight_recorder_read(struct job *job, struct run *run)
{
    struct dumps dumps = {.job = job};
    struct losses losses = {0};
    int error = read_this_launch(&dumps, run, &losses);
    if (!error) {
        job->is_post_mortem = true;
        find_lost(&dumps, &losses);
        dumps_presume_members(&dumps, &job->lost);
        bool is_uneven = dumps_add_failures(&dumps);
        bool shows_no_hang = dumps_show_no_hang(&dumps);
        if (shows_no_hang)
            dumps.pending.size = 0;
        error = add_members(&dumps);
        job->otherwise =
            shows_no_hang ? conclude_without_hang(&dumps) : conclude(&dumps, is_uneven);
        if (!dumps.ranks.size)
            ranks_free(&job->lost);
        job->blind_spot = dumps.blind_spot;
    }
    dumps_free(&dumps);
    ranks_free(&losses.damaged);
    ranks_free(&losses.stale);
    return error;
}
