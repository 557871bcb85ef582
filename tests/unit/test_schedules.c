/* Seeded random jobs, against a model of MPI in which every call waits for its other side. */
#include "scene.h"
#include "support.h"

#define RANKS 5
#define STEPS 24

enum action {
    SEND,
    RECEIVE,
    BARRIER,
    FINALIZE,
};

struct call {
    enum action action;
    int peer, tag;
};

struct program {
    struct call calls[RANKS][STEPS + 1];
};

/* Which call each rank is in. */
struct moment {
    int at[RANKS];
};

static int pick(uint64_t *seed, int count)
{
    return (int)(test_random(seed) % (unsigned)count);
}

/* Its calls are matched in one order that all ranks follow, so it cannot hang. */
static struct program make_correct_program(uint64_t *seed)
{
    struct program program = {0};
    int length[RANKS] = {0};
    for (int step = 0; step < STEPS; step++) {
        int from = pick(seed, RANKS), to = pick(seed, RANKS), tag = pick(seed, 2);
        if (from != to) {
            program.calls[from][length[from]++] = (struct call){SEND, to, tag};
            program.calls[to][length[to]++] = (struct call){RECEIVE, from, tag};
        }
        for (int rank = 0; from == to && rank < RANKS; rank++)
            program.calls[rank][length[rank]++].action = BARRIER;
    }
    for (int rank = 0; rank < RANKS; rank++)
        program.calls[rank][length[rank]].action = FINALIZE;
    return program;
}

/* Completes the call that `rank` is in, if it can be. */
static bool advance(const struct program *program, struct moment *moment, int rank)
{
    struct call call = program->calls[rank][moment->at[rank]];
    if (call.action == BARRIER) {
        for (int other = 0; other < RANKS; other++)
            if (program->calls[other][moment->at[other]].action != BARRIER)
                return false;
        for (int other = 0; other < RANKS; other++)
            moment->at[other]++;
        return true;
    }
    struct call other = program->calls[call.peer][moment->at[call.peer]];
    if (call.action != SEND || other.action != RECEIVE || other.peer != rank ||
        other.tag != call.tag)
        return false;
    moment->at[rank]++;
    moment->at[call.peer]++;
    return true;
}

/* Fills `moments` until nothing can move, and returns how many there were. */
static int run_program(const struct program *program, struct moment *moments, uint64_t *seed)
{
    struct moment now = {0};
    for (int count = 0;;) {
        moments[count++] = now;
        int first = pick(seed, RANKS), tried = 0;
        while (tried < RANKS && !advance(program, &now, (first + tried) % RANKS))
            tried++;
        if (tried == RANKS)
            return count;
    }
}

static void publish(const struct program *program, int rank, int at)
{
    const struct call *call = program->calls[rank];
    for (int i = 0; i < at; i++, call++) {
        if (call->action == BARRIER)
            passed(rank, WORLD, "MPI_Barrier", SNAPSHOT_NONE);
        else
            (call->action == SEND ? sent : received)(rank, WORLD, call->peer, call->tag, 1);
    }
    if (call->action == FINALIZE)
        in_finalize(rank);
    else if (call->action == BARRIER)
        in_collective(rank, "MPI_Barrier", SNAPSHOT_NONE);
    else
        (call->action == SEND ? in_send : in_recv)(rank, call->peer, call->tag);
}

static bool is_judged_a_deadlock(void)
{
    return !strncmp(scene_judge(), "deadlock", strlen("deadlock"));
}

START_TEST(no_mix_of_moments_makes_a_correct_program_a_deadlock)
{
    for (uint64_t round = 0; round < 5000; round++) {
        uint64_t seed = round;
        struct program program = make_correct_program(&seed);
        struct moment moments[STEPS + 1];
        int count = run_program(&program, moments, &seed);
        scene_start(RANKS);
        for (int rank = 0; rank < RANKS; rank++)
            publish(&program, rank, moments[pick(&seed, count)].at[rank]);
        bool deadlock = is_judged_a_deadlock();
        ck_assert_msg(!deadlock, "round %d:\n%s", (int)round, scene_text());
    }
}
END_TEST

START_TEST(every_hang_of_a_spoiled_program_is_a_deadlock_with_a_cause_and_suspects)
{
    int hangs = 0;
    for (uint64_t round = 0; round < 5000; round++) {
        uint64_t seed = round;
        struct program program = make_correct_program(&seed);
        struct call *spoiled = &program.calls[pick(&seed, RANKS)][pick(&seed, 4)];
        if (spoiled->action != FINALIZE)
            *spoiled =
                (struct call){(enum action)pick(&seed, 4), pick(&seed, RANKS), pick(&seed, 2)};
        struct moment moments[STEPS * RANKS];
        struct moment last = moments[run_program(&program, moments, &seed) - 1];

        bool hung = false;
        scene_start(RANKS);
        for (int rank = 0; rank < RANKS; rank++) {
            publish(&program, rank, last.at[rank]);
            hung |= program.calls[rank][last.at[rank]].action != FINALIZE;
        }
        bool right = is_judged_a_deadlock() == hung;
        bool explained =
            !strstr(scene_json(), "\"cause\":null") && !strstr(scene_json(), "\"suspects\":[]");
        ck_assert_msg(right && explained == hung, "round %d:\n%s", (int)round, scene_text());
        hangs += hung;
    }
    ck_assert_int_gt(hangs, 2500);
}
END_TEST

static void garble(struct buffer *table, uint64_t *seed)
{
    static const int32_t values[] = {0, 1, 2, 3, 4, 5, -1, -2, -3, INT32_MAX, INT32_MIN};
    size_t count = BUFFER_COUNT(table, int32_t);
    if (count)
        BUFFER_ITEMS(table, int32_t)[pick(seed, (int)count)] = values[pick(seed, COUNT_OF(values))];
}

START_TEST(garbled_snapshots_still_get_a_verdict)
{
    for (uint64_t round = 0; round < 20000; round++) {
        uint64_t seed = round;
        struct program program = make_correct_program(&seed);
        struct moment moments[STEPS + 1];
        int count = run_program(&program, moments, &seed);
        scene_start(RANKS);
        for (int rank = 0; rank < RANKS; rank++) {
            publish(&program, rank, moments[pick(&seed, MIN(count, 4))].at[rank]);
            scene[rank].seen.state =
                pick(&seed, 4) ? RANK_STALLED : (enum rank_state)pick(&seed, RANK_ERROR + 1);
            for (int i = 0; i < 8; i++)
                garble(&scene[rank].snapshot.tables[1 + pick(&seed, SNAPSHOT_TABLE_COUNT - 1)],
                       &seed);
        }
        scene_judge();
        ck_assert_ptr_nonnull(strstr(scene_text(), ": "));
    }
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_test(tests, no_mix_of_moments_makes_a_correct_program_a_deadlock);
    tcase_add_test(tests, every_hang_of_a_spoiled_program_is_a_deadlock_with_a_cause_and_suspects);
    tcase_add_test(tests, garbled_snapshots_still_get_a_verdict);
}
