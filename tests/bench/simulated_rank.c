#include "simulated_rank.h"

#include <err.h>
#include <stdio.h>

#include "store/stacks.h"

#define COLLECTIVES_KEPT 64
#define STEPS 1000
#define RIGHT_TAG 8
#define WRONG_TAG 7
#define MESSAGE_BYTES 8192
#define STACK_GROUPS 10
#define SITES_OF_A_CALL 8
#define PLACES 60
#define STACKS_OF_A_PLACE 4
#define SAMPLES 12000
#define BEGAN (1700000000 * SECOND)

static NEVER_INLINE uint32_t add_caller(struct snapshot *snapshot)
{
    return snapshot_add_site(snapshot, __builtin_return_address(0));
}

/* The neighbours are numbered from 0. */
static int neighbour(struct simulated_rank self, int number)
{
    int distance = number - SIMULATED_NEIGHBOURS / 2 + (number >= SIMULATED_NEIGHBOURS / 2);
    return (self.rank + distance + self.size) % self.size;
}

/* Adds the steps that have ended, and the sum of one more if `sums` is past STEPS. */
static struct snapshot_collective add_steps(struct snapshot *snapshot, struct simulated_rank self,
                                            uint64_t sums, enum snapshot_phase phase)
{
    struct snapshot_runtime runtime = {.phase = phase, .kind = SNAPSHOT_RUNTIME_MPI};
    snapshot_add(snapshot, SNAPSHOT_RUNTIMES, &runtime);
    struct snapshot_range everyone = {0, 1, (uint32_t)self.size};
    struct snapshot_comm comm = {
        .id = 1,
        .collectives = sums,
        .name = snapshot_add_text(snapshot, "world"),
        .first_range = snapshot_add(snapshot, SNAPSHOT_RANGES, &everyone),
        .local_ranges = 1,
        .kind = SNAPSHOT_COMMUNICATOR,
    };
    uint32_t world = snapshot_add(snapshot, SNAPSHOT_COMMS, &comm);

    struct snapshot_channel channel = {
        world, 0, RIGHT_TAG, add_caller(snapshot), STEPS, .received = STEPS};
    for (int number = 0; number < SIMULATED_NEIGHBOURS; number++) {
        channel.peer = neighbour(self, number);
        snapshot_add(snapshot, SNAPSHOT_CHANNELS, &channel);
    }

    struct snapshot_collective sum = {
        .comm = world,
        .call = snapshot_add_text(snapshot, "MPI_Allreduce"),
        .site = add_caller(snapshot),
        .root = SNAPSHOT_NONE,
        .bytes = sizeof(double),
    };
    for (int back = COLLECTIVES_KEPT - 1; back >= 0; back--) {
        sum.sequence = sums - (uint64_t)back;
        sum.age = back * SECOND;
        sum.duration = sum.sequence > STEPS ? -1 : MILLISECOND;
        snapshot_add(snapshot, SNAPSHOT_COLLECTIVES, &sum);
    }
    return sum;
}

void simulate_hang(struct snapshot *snapshot, struct simulated_rank self)
{
    bool receives = self.rank == 1;
    struct snapshot_collective sum =
        add_steps(snapshot, self, receives ? STEPS : STEPS + 1, SNAPSHOT_WORKING);
    if (self.rank == 0) {
        struct snapshot_channel wrong = {sum.comm, 1, WRONG_TAG, add_caller(snapshot), .sent = 1};
        snapshot_add(snapshot, SNAPSHOT_CHANNELS, &wrong);
    }

    struct snapshot_thread thread = {
        .tid = 1,
        .activity = SNAPSHOT_BLOCKED,
        .call = receives ? snapshot_add_text(snapshot, "MPI_Recv") : sum.call,
        .site = receives ? add_caller(snapshot) : sum.site,
        .runtime = SNAPSHOT_RUNTIME_MPI,
    };
    struct snapshot_request request = {
        .kind = receives ? SNAPSHOT_RECEIVE : SNAPSHOT_COLLECTIVE,
        .flags = SNAPSHOT_IMPLICIT,
        .waiter = snapshot_add(snapshot, SNAPSHOT_THREADS, &thread),
        .call = thread.call,
        .site = thread.site,
        .comm = sum.comm,
        .peer = receives ? 0 : SNAPSHOT_NONE,
        .tag = receives ? RIGHT_TAG : SNAPSHOT_NONE,
        .bytes = sum.bytes,
        .sequence = receives ? 0 : sum.sequence,
    };
    snapshot_add(snapshot, SNAPSHOT_REQUESTS, &request);
}

void simulate_end(struct snapshot *snapshot, struct simulated_rank self)
{
    add_steps(snapshot, self, STEPS, SNAPSHOT_FINALIZED);
}

static void add_totals(struct snapshot *profile, int64_t waiting)
{
    static const char *const calls[] = {"MPI_Waitall", "MPI_Allreduce", "MPI_Bcast"};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        struct snapshot_total total = {
            .call = snapshot_add_text(profile, calls[i]),
            .flags = SNAPSHOT_WAITS | SNAPSHOT_SIZED,
            .count = STEPS,
            .bytes = STEPS * (uint64_t)MESSAGE_BYTES,
        };
        for (uint32_t site = 0; site < SITES_OF_A_CALL; site++) {
            /* Each address is a site of its own, whichever line it is in. */
            const char *address = (const char *)add_totals + 16 * (i * SITES_OF_A_CALL + site + 1);
            total.site = snapshot_add_site(profile, address);
            total.time = waiting / SITES_OF_A_CALL >> (i + 1);
            snapshot_add(profile, SNAPSHOT_TOTALS, &total);
        }
    }
}

static int64_t waiting_time(struct simulated_rank self, int64_t elapsed)
{
    return elapsed / 100 * (self.rank == self.size / 2 ? 5 : 50 + self.rank % 7);
}

void simulate_profile(struct snapshot *snapshot, struct simulated_rank self, int64_t elapsed)
{
    struct snapshot_times times = {
        .elapsed = elapsed,
        .waiting = waiting_time(self, elapsed),
        .period = elapsed / SNAPSHOT_PERIOD_LIMIT,
    };
    snapshot_add(snapshot, SNAPSHOT_TIMES, &times);
    struct snapshot_period period = {times.waiting / SNAPSHOT_PERIOD_LIMIT, STEPS};
    for (int i = 0; i < SNAPSHOT_PERIOD_LIMIT; i++)
        snapshot_add(snapshot, SNAPSHOT_PERIODS, &period);

    struct snapshot profile = {0};
    add_totals(&profile, times.waiting);
    struct snapshot_traffic traffic = {.messages = STEPS, .bytes = STEPS * (uint64_t)MESSAGE_BYTES};
    for (int number = 0; number < SIMULATED_NEIGHBOURS; number++) {
        traffic.peer = neighbour(self, number);
        snapshot_add(&profile, SNAPSHOT_TRAFFIC, &traffic);
    }
    if (snapshot_add_profile(snapshot, &profile))
        errx(1, "out of memory");
    snapshot_free(&profile);
}

static uint32_t add_link(struct snapshot *stacks, const char *function, uint32_t line,
                         uint32_t caller)
{
    struct stack_frame frame = {.line = line, .owner = CODE_USER};
    frame.function = snapshot_add_text(stacks, function);
    frame.file = snapshot_add_text(stacks, "/home/user/solver.c");
    struct stack_link link = {snapshot_add(stacks, SNAPSHOT_FRAMES, &frame), caller};
    return snapshot_add(stacks, SNAPSHOT_LINKS, &link);
}

/* The place with the number 0 is `refine`, which takes the time that the others spend waiting. */
static void add_place(struct rank_samples *samples, uint32_t number, int64_t time, int64_t elapsed)
{
    char site[32], function[32] = "refine";
    uint32_t line = 25 + 10 * number;
    snprintf(site, sizeof(site), "solver.c:%u", line);
    if (number)
        snprintf(function, sizeof(function), "kernel_%u", number);
    struct sampled_place place = {
        .state = SAMPLE_RUNNING,
        .role = SAMPLE_MAIN,
        .is_users = true,
        .samples = (uint32_t)(SAMPLES * time / elapsed),
        .time = time,
        .threads = 1,
    };
    place.site = snapshot_add_text(&samples->summary, site);
    place.function = snapshot_add_text(&samples->summary, function);
    place.caller = snapshot_add_text(&samples->summary, "solver.c:900");
    memset(place.shares, (int)(SAMPLED_PLACE_FULL * time / elapsed), sizeof(place.shares));
    uint32_t row = snapshot_add(&samples->summary, SNAPSHOT_PLACES, &place);

    for (uint32_t i = 1; i <= STACKS_OF_A_PLACE; i++) {
        struct sampled_stack stack = {add_link(&samples->stacks, function, line, 1 + i), row,
                                      place.samples / STACKS_OF_A_PLACE, time / STACKS_OF_A_PLACE};
        snapshot_add(&samples->stacks, SNAPSHOT_SAMPLES, &stack);
    }
}

static void add_resources(struct snapshot *summary, struct simulated_rank self, int64_t elapsed)
{
    int64_t period = elapsed / SNAPSHOT_PERIOD_LIMIT;
    struct usage usage = {period, .main_running = period,
                          .outside_running = period - waiting_time(self, period),
                          .memory = 1 << 30};
    for (int i = 0; i < SNAPSHOT_PERIOD_LIMIT; i++)
        snapshot_add(summary, SNAPSHOT_USAGE, &usage);

    struct resources resources = {
        .rank = self.rank,
        .began = BEGAN,
        .taken = BEGAN + elapsed,
        .elapsed = elapsed,
        .samples = SAMPLES,
        .period = period,
        .peak_memory = usage.memory,
        .processor_count = 1,
        .host_processor_count = SIMULATED_HOST_SIZE,
        .threads = 3,
        .busy_threads = 1,
        .total = {elapsed, .main_running = elapsed,
                  .outside_running = elapsed - waiting_time(self, elapsed), .memory = usage.memory},
    };
    char text[32];
    snprintf(text, sizeof(text), "n%d", self.rank / SIMULATED_HOST_SIZE);
    resources.host = snapshot_add_text(summary, text);
    snprintf(text, sizeof(text), "%d", self.rank % SIMULATED_HOST_SIZE);
    resources.processors = snapshot_add_text(summary, text);
    snapshot_add(summary, SNAPSHOT_RESOURCES, &resources);
}

void simulate_samples(struct rank_samples *samples, struct simulated_rank self, int64_t elapsed)
{
    static const char *const callers[STACKS_OF_A_PLACE] = {"predict", "correct", "smooth", "limit"};
    uint32_t outermost = add_link(&samples->stacks, "main", 1000, 0);
    for (uint32_t i = 0; i < STACKS_OF_A_PLACE; i++)
        add_link(&samples->stacks, callers[i], 900 + 10 * i, outermost);

    int64_t common = elapsed / 100 * 40;
    add_resources(&samples->summary, self, elapsed);
    add_place(samples, 0, elapsed - waiting_time(self, elapsed) - common, elapsed);
    for (uint32_t number = 1; number < PLACES; number++)
        add_place(samples, number, common / (PLACES - 1), elapsed);
}

static void add_frames(struct snapshot *stacks, struct stack *thread, enum code_owner owner,
                       const char *object, const char *const *functions, uint32_t line)
{
    struct stack_frame frame = {.object = snapshot_add_text(stacks, object),
                                .owner = (uint16_t)owner};
    frame.file = line ? snapshot_add_text(stacks, "/home/user/solver.c") : 0;
    for (uint32_t depth = 0; functions[depth]; depth++) {
        frame.function = snapshot_add_text(stacks, functions[depth]);
        frame.line = line ? line + 100 * depth : 0;
        frame.offset = 0x1000 * (depth + 1) + line;
        uint32_t row = snapshot_add(stacks, SNAPSHOT_FRAMES, &frame);
        thread->first_frame = thread->frames++ ? thread->first_frame : row;
    }
}

void simulate_stacks(struct snapshot *stacks, struct simulated_rank self)
{
    static const char *const in_mpi[] = {"poll_queues", "make_progress",  "wait_for_all",
                                         "reduce_tree", "PMPI_Allreduce", NULL};
    static const char *const own[] = {"sum_residuals", "advance", "solve", "main", NULL};
    static const char *const idle[] = {"epoll_wait", "start_thread", "clone3", NULL};
    uint32_t group =
        self.rank == 1 ? 0 : 1 + (uint32_t)((int64_t)self.rank * (STACK_GROUPS - 1) / self.size);

    snapshot_add(stacks, SNAPSHOT_CAPTURE, &(struct stacks_capture){.cause = STACKS_STALL});
    uint32_t name = snapshot_add_text(stacks, "solver");
    struct stack thread = {.tid = 1, .name = name, .state = STACK_RUNNING, .flags = STACK_MAIN};
    add_frames(stacks, &thread, CODE_MPI, "/usr/lib/libmpi.so", in_mpi, 0);
    add_frames(stacks, &thread, CODE_USER, "/home/user/solver", own, 10 + group);
    snapshot_add(stacks, SNAPSHOT_STACKS, &thread);
    for (int tid = 2; tid <= 3; tid++) {
        thread = (struct stack){.tid = tid, .name = name, .state = STACK_BLOCKED};
        add_frames(stacks, &thread, CODE_SYSTEM, "/usr/lib/libc.so.6", idle, 0);
        snapshot_add(stacks, SNAPSHOT_STACKS, &thread);
    }
}
