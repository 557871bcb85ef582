/*
 * Writes the trace of a large job: make_job SOURCE RANKS [WORD]...
 *
 *     events=N   each rank has recorded N events, or 10; with 0 the ranks have no logs
 *     hang       the job hung and was killed
 *     profile    the ranks have totals; unless the job hung, its middle rank was a straggler
 *     samples    they have samples that agree with those, on hosts of 64 ranks
 *     stacks     the ranks have stacks, in 10 groups
 *
 * Rank 0 records its events with librankfs. The others get copies of its files, with snapshots of
 * their own, since starting 100,000 processes would take minutes.
 */
#include <err.h>
#include <rankfs.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "simulated_rank.h"
#include "store/run_folder.h"
#include "store/stacks.h"
#include "store/state.h"

#define RUN_NAME "large"
#define LENGTH (3600 * SECOND)
#define LOG_LIMIT (1 << 30)

struct job {
    int size;
    uint64_t events;
    bool hang, profile, samples, stacks;

    struct state first; /* rank 0's state file and log, as librankfs left them */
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

static int open_rank_file(int rank, enum file_kind kind, int flags)
{
    int fd = run_file_open(AT_FDCWD, RANK_FILE(kind, rank), flags, NULL);
    check(fd, run_file_name(RANK_FILE(kind, rank)).text);
    return fd;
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

    int state = open_rank_file(0, FILE_STATE, O_RDONLY),
        log = open_rank_file(0, FILE_LOG, O_RDONLY);
    check(state_read(state, &job->first), "rank 0's state");
    check(file_read_rest(log, sizeof(struct header), LOG_LIMIT, &job->log), "rank 0's log");
    close(state);
    close(log);
}

static void write_log(const struct job *job, struct header header)
{
    int fd = open_rank_file(header.rank, FILE_LOG, O_WRONLY | O_CREAT | O_TRUNC);
    header.kind = FILE_LOG;
    check(file_write(fd, job->log.data, job->log.size, sizeof(header)), "a log");
    check(header_commit(fd, header), "a log");
    close(fd);
}

static void write_state(const struct job *job, struct state_file file, struct simulated_rank self)
{
    struct snapshot snapshot = {0};
    struct buffer encoded = {0};
    if (job->hang)
        simulate_hang(&snapshot, self);
    else if (job->profile)
        simulate_end(&snapshot, self);
    if (job->profile)
        simulate_profile(&snapshot, self, LENGTH);
    check(snapshot_encode(&snapshot, &encoded), "a snapshot");

    int fd = open_rank_file(self.rank, FILE_STATE, O_WRONLY | O_CREAT | O_TRUNC);
    file.heartbeat.snapshot_size = 0;
    if (job->hang || job->profile)
        check(state_write_snapshot(fd, &file, &encoded), "a state file");
    if (job->hang) {
        file.heartbeat.phase = WRITER_OPEN;
        file.heartbeat.waited = SECOND / 4;
        file.seal = (struct seal){.written = file.heartbeat.written};
        check(state_write_seal(fd, &file), "a state file");
    }
    check(state_create(fd, &file) ?: state_finish(fd), "a state file");
    close(fd);
    snapshot_free(&snapshot);
    buffer_free(&encoded);
}

static void write_rank(const struct job *job, int rank)
{
    struct simulated_rank self = {rank, job->size};
    struct state_file file = job->first.file;
    file.header.rank = rank;
    write_state(job, file, self);
    if (job->events)
        write_log(job, file.header);
    if (job->stacks) {
        struct snapshot stacks = {0};
        simulate_stacks(&stacks, self);
        check(stacks_store(AT_FDCWD, file.header, &stacks), "stacks");
        snapshot_free(&stacks);
    }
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
        return job->hang = true;
    if (!strcmp(word, "profile"))
        return job->profile = true;
    if (!strcmp(word, "samples"))
        return job->samples = true;
    if (!strcmp(word, "stacks"))
        return job->stacks = true;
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
        errx(2,
             "usage: make_job SOURCE RANKS [events=N] [hang] [profile] [samples] [stacks], "
             "with more than %d ranks",
             SIMULATED_NEIGHBOURS);

    job.size = (int)size;
    record_first_rank(&job, argv[1]);
    for (int rank = 0; rank < job.size; rank++)
        write_rank(&job, rank);
    for (int first = 0; job.samples && first < job.size; first += SIMULATED_HOST_SIZE)
        write_host_samples(&job, first);
    buffer_free(&job.log);
    return 0;
}
