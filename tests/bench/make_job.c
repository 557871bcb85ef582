/*
 * Writes the trace of a large job: make_job SOURCE RANKS [WORD]...
 *
 *     events=N   each rank has recorded N events, or 10; with 0 the ranks have no logs
 *     hang       the job hung and was killed
 *     killed     it was killed while its ranks waited, but had not hung
 *     profile    the ranks have totals; unless the job hung, its middle rank was a straggler
 *     samples    they have samples that agree with those
 *     stacks     the ranks have stacks, in 10 groups
 *     recent     their logs are in their hosts' files
 *     format=2   each rank has the files of format 2
 *
 * Rank 0 records its events with librankfs. The others get copies of its files, with snapshots of
 * their own, since starting 100,000 processes would take minutes. A host has 64 ranks.
 */
#include <err.h>
#include <rankfs.h>
#include <stdlib.h>

#include "../programs/first_slot.h"
#include "base/file.h"
#include "base/text.h"
#include "simulated_rank.h"
#include "store/block.h"
#include "store/checksum.h"
#include "store/manifest.h"
#include "store/part.h"
#include "store/run_folder.h"
#include "store/stacks.h"
#include "store/state.h"

#define RUN_NAME "large"
#define LENGTH (3600 * SECOND)
#define LOG_LIMIT (1 << 30)

struct job {
    int size;
    uint64_t events;
    bool hang, killed, profile, samples, stacks, recent, is_old;

    int run;
    struct state first; /* rank 0's state and log, as librankfs left them */
    struct buffer log;
};

/* Made-up files need not outlast a power loss, and syncing each would take hours. */
int fdatasync(int fildes)
{
    (void)fildes;
    return 0;
}

static void check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

/* Leaves the run's folder as the working folder. */
static void record_first_rank(struct job *job, const char *source)
{
    setenv("RANKFS_RUN", RUN_NAME, true);
    check(rankfs_open(source, 0, job->size), source);
    rankfs_type step = rankfs_define("step", "n:int");
    for (uint64_t n = 0; n < job->events; n++)
        rankfs_instant(step, &(rankfs_value){.i = (int64_t)n});
    check(rankfs_close(), source);
    if (chdir(source) || chdir(RUN_NAME))
        err(1, "%s", source);

    job->run = open(".", O_RDONLY | O_DIRECTORY);
    struct rank_slot slot = first_slot(job->run);
    check(state_load(job->run, slot, &job->first), "rank 0's state");
    int log = run_file_open(AT_FDCWD, LOG_FILE(0, 0), O_RDONLY, NULL);
    check(file_read_rest(log, sizeof(struct header), LOG_LIMIT, &job->log), "rank 0's log");
    close(log);
    run_file_remove(AT_FDCWD, run_file_of_state(slot));
    run_file_remove(AT_FDCWD, LOG_FILE(0, 0));
}

/* What one rank stores. */
struct made_rank {
    struct state_file file;
    struct buffer snapshot;
    struct snapshot stacks;
};

static struct made_rank make_rank(const struct job *job, int rank)
{
    struct simulated_rank self = {rank, job->size};
    struct made_rank made = {.file = job->first.file};
    struct snapshot snapshot = {0};
    if (job->hang)
        simulate_hang(&snapshot, self);
    else if (job->profile)
        simulate_end(&snapshot, self);
    if (job->profile)
        simulate_profile(&snapshot, self, LENGTH);
    check(snapshot_encode(&snapshot, &made.snapshot), "a snapshot");
    snapshot_free(&snapshot);
    if (job->stacks)
        simulate_stacks(&made.stacks, self);

    made.file.header.rank = rank;
    made.file.heartbeat.snapshot_size = 0;
    if (job->killed) {
        made.file.heartbeat.phase = WRITER_OPEN;
        made.file.heartbeat.waited = SECOND / 4;
        made.file.seal = (struct seal){.written = made.file.heartbeat.written};
    }
    return made;
}

static void free_rank(struct made_rank *made)
{
    buffer_free(&made->snapshot);
    snapshot_free(&made->stacks);
}

static void write_state(const struct job *job, struct rank_store *store, struct made_rank *made)
{
    if (made->snapshot.size)
        check(state_write_snapshot(store, &made->file, &made->snapshot), "a snapshot");
    if (job->killed)
        check(state_write_seal(store, &made->file), "a seal");
    check(state_create(store, &made->file), "a state");
}

static void write_rest(const struct job *job, struct rank_store *store, struct made_rank *made)
{
    struct stored_file log = CLOSED_FILE;
    struct header header = made->file.header;
    header.kind = FILE_LOG;
    if (job->events)
        check(stored_file_create(&log, store, header, &job->log), "a log");
    stored_file_close(&log);
    if (job->stacks)
        check(stacks_store(store, made->file.header, &made->stacks), "stacks");
}

/* In the order of a real job: all ranks start, then all publish, and then all hang. */
static void write_host(const struct job *job, int first)
{
    struct rank_store stores[SIMULATED_HOST_SIZE];
    struct made_rank made[SIMULATED_HOST_SIZE];
    int count = MIN(SIMULATED_HOST_SIZE, job->size - first);
    uint64_t host = checksum(&first, sizeof(first), 0) | 1;
    struct rank_store shared =
        rank_store_of(job->run, (struct rank_slot){.host = host}, O_RDWR | O_CREAT);
    check(rank_store_fd(&shared), "a host's file");
    for (int i = 0; i < count; i++) {
        made[i] = make_rank(job, first + i);
        stores[i] = shared;
        stores[i].slot.rank = first + i;
        stores[i].slot.has_own_logs = !job->recent;
        check(host_file_claim(shared.fd, &stores[i].share, &stores[i].slot), "a slot");
    }
    for (int i = 0; i < count; i++)
        write_state(job, &stores[i], &made[i]);
    for (int i = 0; i < count; i++) {
        write_rest(job, &stores[i], &made[i]);
        free_rank(&made[i]);
    }
    shared.share.locks = dup(shared.fd);
    check(state_finish(&shared), "a host's file");
    rank_store_close(&shared);
}

/* Makes a file of format 2, which has `contents` at `offset`. */
static int write_old_file(struct header header, const struct buffer *contents, uint64_t offset)
{
    header = header_finished(header);
    header.version = 2;
    checksum_set(&header.checksum, sizeof(header) - sizeof(header.magic), 0);
    int fd = run_file_open(AT_FDCWD, RANK_FILE(header.kind, header.rank), O_WRONLY | O_CREAT, NULL);
    check(file_write(fd, &header, sizeof(header), 0)
              ?: file_write(fd, contents->data, contents->size, offset),
          "a file");
    return fd;
}

static void write_old_manifest(void)
{
    struct manifest manifest;
    check(manifest_read(AT_FDCWD, ".", &manifest), "the manifest");
    manifest.is_by_host = false;
    int fd = write_old_file((struct header){.kind = FILE_MANIFEST}, &(struct buffer){0}, 0);
    check(part_write(fd, (struct part_place){.offset = 64}, &manifest, sizeof(manifest), 0),
          "the manifest");
    close(fd);
}

static void write_old_state(const struct job *job, struct made_rank *made)
{
    struct state_file *file = &made->file;
    struct heartbeat *heartbeat = &file->heartbeat;
    heartbeat->snapshot_offset = 2048;
    heartbeat->snapshot_size = (uint32_t)made->snapshot.size;
    heartbeat->snapshot_checksum =
        checksum(made->snapshot.data, made->snapshot.size, file->header.trace);
    struct rank_store store = rank_store_of(job->run, SLOT_OF_OLD_RANK(file->header.rank), O_RDWR);
    store.fd = write_old_file(file->header, &made->snapshot, heartbeat->snapshot_offset);
    file->header.version = 2;
    check(part_write(store.fd, (struct part_place){.offset = 64}, &file->identity,
                     sizeof(file->identity), file->header.trace),
          "a state");
    check(state_write_heartbeat(&store, file), "a state");
    if (job->killed)
        check(state_write_seal(&store, file), "a seal");
    rank_store_close(&store);
}

static void write_old_rank(const struct job *job, int rank)
{
    struct made_rank made = make_rank(job, rank);
    struct header header = made.file.header;
    write_old_state(job, &made);
    header.kind = FILE_LOG;
    if (job->events)
        close(write_old_file(header, &job->log, sizeof(header)));
    if (job->stacks) {
        struct buffer blocks = {0};
        header.kind = FILE_STACKS;
        size_t start = block_start(&blocks);
        check(snapshot_encode(&made.stacks, &blocks), "stacks");
        block_finish(&blocks, start, BLOCK_STACKS, &header, sizeof(header));
        close(write_old_file(header, &blocks, sizeof(header)));
        buffer_free(&blocks);
    }
    free_rank(&made);
}

static void write_host_samples(const struct job *job, int first)
{
    struct buffer encoded = {0};
    for (int rank = first; rank < MIN(first + SIMULATED_HOST_SIZE, job->size); rank++) {
        struct rank_samples samples = {0};
        simulate_samples(&samples, (struct simulated_rank){rank, job->size}, LENGTH);
        check(samples_encode(&samples, &encoded), "samples");
        samples_free(&samples);
    }
    check(samples_store(AT_FDCWD, (uint64_t)first + 1, &encoded), "samples");
    buffer_free(&encoded);
}

static bool parse_word(struct job *job, const char *word)
{
    if (!strcmp(word, "hang"))
        return job->hang = job->killed = true;
    if (!strcmp(word, "killed"))
        return job->killed = true;
    if (!strcmp(word, "profile"))
        return job->profile = true;
    if (!strcmp(word, "samples"))
        return job->samples = true;
    if (!strcmp(word, "stacks"))
        return job->stacks = true;
    if (!strcmp(word, "recent"))
        return job->recent = true;
    if (!strcmp(word, "format=2"))
        return job->is_old = true;
    return !strncmp(word, "events=", strlen("events=")) &&
           !text_parse_number(word + strlen("events="), INT64_MAX, &job->events);
}

int main(int argc, char **argv)
{
    struct job job = {.events = 10};
    uint64_t size = 0;
    bool is_valid = argc >= 3 && !text_parse_number(argv[2], RANK_LIMIT, &size);
    for (int i = 3; i < argc; i++)
        is_valid &= parse_word(&job, argv[i]);
    if (!is_valid || size <= SIMULATED_NEIGHBOURS)
        errx(2, "usage: make_job SOURCE RANKS [WORD]..., with more than %d ranks",
             SIMULATED_NEIGHBOURS);

    job.size = (int)size;
    record_first_rank(&job, argv[1]);
    if (job.is_old)
        write_old_manifest();
    for (int rank = 0; job.is_old && rank < job.size; rank++)
        write_old_rank(&job, rank);
    for (int first = 0; !job.is_old && first < job.size; first += SIMULATED_HOST_SIZE)
        write_host(&job, first);
    for (int first = 0; job.samples && first < job.size; first += SIMULATED_HOST_SIZE)
        write_host_samples(&job, first);
    buffer_free(&job.log);
    return 0;
}
