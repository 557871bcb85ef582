/*
 * Writes the trace of a large job that hung and was killed: make_hang SOURCE RANKS EVENTS
 *
 * Each rank is a process that records EVENTS events with librankfs. It then publishes what the MPI
 * interposer would after many steps of a halo exchange, in the last of which rank 0 gave rank 1 the
 * wrong tag. Only a few ranks run at a time, so any machine can make any size.
 */
#include <err.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "rank/writer/runtime.h"
#include "store/layout.h"
#include "store/state.h"

#define RANKS_AT_ONCE 128
#define RUN_NAME "hang"
#define NEIGHBOURS 26
#define COLLECTIVES_KEPT 64
#define STEPS 1000
#define RIGHT_TAG 8
#define WRONG_TAG 7

static int own_rank, job_size;

static struct activity look(const struct tick_scale *scale)
{
    (void)scale;
    return (struct activity){.waiting = true, .version = 1};
}

static __attribute__((noinline)) uint32_t add_caller(struct snapshot *snapshot)
{
    return snapshot_add_site(snapshot, __builtin_return_address(0));
}

static void add_channels(struct snapshot *snapshot, uint32_t world)
{
    struct snapshot_channel channel = {.comm = world, .send_site = add_caller(snapshot)};
    for (int distance = -NEIGHBOURS / 2; distance <= NEIGHBOURS / 2; distance++) {
        channel.peer = (own_rank + distance + job_size) % job_size;
        channel.tag = RIGHT_TAG;
        channel.sent = channel.received = STEPS;
        if (distance)
            snapshot_add(snapshot, SNAPSHOT_CHANNELS, &channel);
    }
    if (own_rank == 0) {
        channel = (struct snapshot_channel){world, 1, WRONG_TAG, channel.send_site, .sent = 1};
        snapshot_add(snapshot, SNAPSHOT_CHANNELS, &channel);
    }
}

/* Rank 1 waits for its message, and the others wait for it in the next sum. */
static bool describe(struct snapshot *snapshot, const struct tick_scale *scale)
{
    (void)scale;
    bool receives = own_rank == 1;
    struct snapshot_range everyone = {0, 1, (uint32_t)job_size};
    struct snapshot_comm comm = {
        .id = 1,
        .collectives = receives ? STEPS : STEPS + 1,
        .name = snapshot_add_text(snapshot, "world"),
        .first_range = snapshot_add(snapshot, SNAPSHOT_RANGES, &everyone),
        .local_ranges = 1,
    };
    uint32_t world = snapshot_add(snapshot, SNAPSHOT_COMMS, &comm);
    add_channels(snapshot, world);

    struct snapshot_collective sum = {
        .comm = world,
        .call = snapshot_add_text(snapshot, "MPI_Allreduce"),
        .site = add_caller(snapshot),
        .root = SNAPSHOT_NONE,
        .bytes = sizeof(double),
    };
    for (int back = COLLECTIVES_KEPT - 1; back >= 0; back--) {
        sum.sequence = comm.collectives - (uint64_t)back;
        sum.age = back * SECOND;
        sum.duration = sum.sequence > STEPS ? -1 : MILLISECOND;
        snapshot_add(snapshot, SNAPSHOT_COLLECTIVES, &sum);
    }

    struct snapshot_thread thread = {
        .tid = getpid(),
        .activity = SNAPSHOT_BLOCKED,
        .call = receives ? snapshot_add_text(snapshot, "MPI_Recv") : sum.call,
        .site = receives ? add_caller(snapshot) : sum.site,
    };
    struct snapshot_request request = {
        .kind = receives ? SNAPSHOT_RECEIVE : SNAPSHOT_COLLECTIVE,
        .flags = SNAPSHOT_IMPLICIT,
        .waiter = snapshot_add(snapshot, SNAPSHOT_THREADS, &thread),
        .call = thread.call,
        .site = thread.site,
        .comm = world,
        .peer = receives ? 0 : SNAPSHOT_NONE,
        .tag = receives ? RIGHT_TAG : SNAPSHOT_NONE,
        .bytes = sum.bytes,
        .sequence = receives ? 0 : sum.sequence,
    };
    snapshot_add(snapshot, SNAPSHOT_REQUESTS, &request);
    snapshot_add(snapshot, SNAPSHOT_MPI, &(struct snapshot_mpi){.phase = SNAPSHOT_WORKING});
    return true;
}

static int open_run(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/" RUN_NAME, getenv("RANKFS_DIR"));
    int run = open(path, O_RDONLY | O_DIRECTORY);
    if (run < 0)
        err(1, "%s", path);
    return run;
}

static void be_rank(uint64_t events)
{
    static const struct observer observer = {.look = look, .describe = describe};
    if (rankfs_runtime_open(own_rank, job_size, &observer))
        errx(1, "rank %d cannot open its trace", own_rank);
    rankfs_type step = rankfs_define("step", "n:int");
    for (uint64_t n = 0; n < events; n++)
        rankfs_instant(step, &(rankfs_value){.i = (int64_t)n});

    int fd = file_open(open_run(), layout_rank_file(own_rank, "state").text, O_RDONLY, NULL);
    if (fd < 0)
        errx(1, "rank %d is not in a new run; SOURCE must be empty", own_rank);
    for (struct state state; state_read(fd, &state) || state.file.heartbeat.waited < SECOND / 4;)
        usleep(50000);
    raise(SIGKILL);
}

static void run_ranks(int first, int end, uint64_t events)
{
    for (own_rank = first; own_rank < end; own_rank++) {
        pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child == 0)
            be_rank(events);
    }
    for (int status; wait(&status) > 0;)
        if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
            errx(1, "a rank failed");
    int run = open_run();
    for (int rank = first; rank < end; rank++)
        if (seal_rank(run, rank, NULL) != 1)
            errx(1, "rank %d cannot be sealed", rank);
    close(run);
}

int main(int argc, char **argv)
{
    uint64_t ranks, events;
    if (argc != 4 || text_parse_number(argv[2], RANK_LIMIT, &ranks) || ranks <= NEIGHBOURS ||
        text_parse_number(argv[3], INT64_MAX, &events))
        errx(2, "usage: make_hang SOURCE RANKS EVENTS, with more than %d ranks", NEIGHBOURS);
    setenv("RANKFS_DIR", argv[1], true);
    setenv("RANKFS_RUN", RUN_NAME, true);
    job_size = (int)ranks;
    for (int first = 0; first < job_size; first += RANKS_AT_ONCE)
        run_ranks(first, MIN(first + RANKS_AT_ONCE, job_size), events);
    return 0;
}
