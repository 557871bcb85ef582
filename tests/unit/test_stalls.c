/* All that is no deadlock: slow ranks, stopped ranks, crashes and stragglers. */
#include <signal.h>

#include "scene.h"
#include "support.h"

#define EXPECT(summary) ck_assert_str_eq(scene_judge(), summary)

START_TEST(a_chain_of_waits_leads_to_the_slow_rank)
{
    scene_start(5);
    in_recv(0, 1, 0);
    in_recv(1, 2, 0);
    in_finalize(3);
    in_recv(4, SNAPSHOT_ANY, 0);
    EXPECT("waiting null [2]");
}
END_TEST

START_TEST(a_wait_shorter_than_the_timeout_is_ok)
{
    scene_start(2);
    in_recv(0, 1, 0);
    scene[0].seen.state = RANK_RUNNING;
    scene[0].seen.heartbeat.waited = 5 * SECOND;
    EXPECT("ok null []");
    ck_assert_ptr_nonnull(strstr(scene_text(), "for tag 0 from rank 1, for 5.0 s\n"));
}
END_TEST

START_TEST(a_transfer_in_flight_is_no_deadlock)
{
    scene_start(2);
    sending(0, WORLD, 1, 0, LARGE);
    in_recv(0, 1, 1);
    in_recv(1, 0, 0);
    EXPECT("waiting null [1]");
}
END_TEST

START_TEST(a_snapshot_that_its_peer_has_overtaken_is_no_deadlock)
{
    scene_start(2);
    in_send(0, 1, 0);
    received(1, WORLD, 0, 0, 3);
    in_recv(1, 0, 0);
    EXPECT("waiting null [0]");
}
END_TEST

START_TEST(a_small_send_in_a_waitall_may_be_complete)
{
    for (int synchronous = 0; synchronous < 2; synchronous++) {
        scene_start(3);
        blocks_in(0, "MPI_Waitall");
        sending(0, WORLD, 1, 0, SMALL)->flags = synchronous ? SNAPSHOT_SYNCHRONOUS : 0;
        receiving(0, WORLD, 2, 0);
        in_recv(1, 0, 1);
        EXPECT(synchronous ? "deadlock tag-mismatch [0,1]" : "waiting null [2]");
    }
}
END_TEST

START_TEST(a_wildcard_may_have_taken_any_of_the_messages)
{
    scene_start(4);
    blocks_in(0, "MPI_Waitall");
    receiving(0, WORLD, SNAPSHOT_ANY, 0);
    receiving(0, WORLD, 1, 0);
    receiving(0, WORLD, 3, 0);
    for (int rank = 1; rank < 3; rank++) {
        sent(rank, WORLD, 0, 0, 1);
        in_finalize(rank);
    }
    EXPECT("waiting null [3]");
}
END_TEST

START_TEST(a_cancelled_receive_need_not_take_a_message)
{
    scene_start(3);
    blocks_in(0, "MPI_Waitall");
    receiving(0, WORLD, 1, 0)->flags = SNAPSHOT_CANCELLED;
    receiving(0, WORLD, 1, 0);
    receiving(0, WORLD, SNAPSHOT_NONE, 0);
    receiving(0, WORLD, 2, 0);
    sent(1, WORLD, 0, 0, 1);
    in_finalize(1);
    EXPECT("waiting null [2]");
}
END_TEST

START_TEST(a_broadcast_needs_only_its_root)
{
    scene_start(3);
    in_collective(1, "MPI_Bcast", 0);
    in_recv(2, 1, 0);
    EXPECT("waiting null [0]");
}
END_TEST

START_TEST(a_thread_that_can_act_prevents_a_deadlock)
{
    for (int parked = 0; parked < 2; parked++) {
        scene_start(2);
        in_recv(0, 1, 0);
        in_recv(1, 0, 0);
        blocks_in(1, "")->activity = parked ? SNAPSHOT_PARKED : SNAPSHOT_ACTIVE;
        EXPECT(parked ? "deadlock cycle [0,1]" : "waiting null [1]");
    }
}
END_TEST

START_TEST(an_overflowed_snapshot_proves_nothing)
{
    scene_start(2);
    in_recv(0, 1, 0);
    in_finalize(1);
    runtime_of(1)->incomplete = 1;
    ck_assert_mem_eq(scene_judge(), "waiting", strlen("waiting"));
}
END_TEST

START_TEST(a_stopped_rank_is_the_suspect_wherever_it_was)
{
    for (int place = 0; place < 3; place++) {
        scene_start(3);
        in_collective(0, "MPI_Allreduce", SNAPSHOT_NONE);
        in_collective(1, "MPI_Allreduce", SNAPSHOT_NONE);
        if (place == 1)
            in_collective(2, "MPI_Allreduce", SNAPSHOT_NONE);
        if (place == 2)
            in_send(2, 0, 0);
        scene[2].seen.state = RANK_SILENT;
        scene[2].seen.heartbeat.waited = place ? 80 * MILLISECOND : 0;
        EXPECT("waiting null [2]");
    }
}
END_TEST

START_TEST(ranks_in_init_wait_for_the_one_that_is_missing)
{
    scene_start(3);
    for (int rank = 0; rank < 2; rank++) {
        blocks_in(rank, "MPI_Init");
        runtime_of(rank)->phase = SNAPSHOT_STARTING;
    }
    scene[2].seen.state = RANK_MISSING;
    EXPECT("waiting null [2]");
}
END_TEST

START_TEST(other_runtimes_wait_on_those_that_do_not_and_their_text_is_escaped)
{
    scene_start(3);
    blocks_in(0, "halo\n\033[2J\"");
    scene[2].seen.state = RANK_COMPLETE;
    EXPECT("waiting null [1]");
    ck_assert_ptr_nonnull(strstr(scene_text(), "rank 0 waits in halo\\n\\x1b[2J\", for 12 s\n"));
    ck_assert_ptr_nonnull(strstr(scene_json(), "\"call\":\"halo\\n\\u001b[2J\\\"\""));
}
END_TEST

START_TEST(a_wildcard_may_have_taken_a_message_that_no_snapshot_shows)
{
    scene_start(3);
    receiving(0, WORLD, SNAPSHOT_ANY, 0);
    blocks_in(0, "MPI_Recv");
    receiving(0, WORLD, 1, 0)->bytes = LARGE;
    sending(1, WORLD, 0, 0, LARGE);
    in_recv(1, 0, 1);
    ck_assert_mem_eq(scene_judge(), "waiting", strlen("waiting"));
}
END_TEST

START_TEST(a_cancel_may_have_come_too_late)
{
    scene_start(2);
    receiving(0, WORLD, 1, 0)->flags = SNAPSHOT_CANCELLED;
    in_recv(0, 1, 1);
    blocks_in(1, "MPI_Send");
    sending(1, WORLD, 0, 0, LARGE);
    ck_assert_mem_eq(scene_judge(), "waiting", strlen("waiting"));
}
END_TEST

START_TEST(forms_of_one_collective_may_be_mixed)
{
    scene_start(3);
    in_collective(0, "MPI_File_write_at_all", SNAPSHOT_NONE);
    in_collective(1, "MPI_File_write_all_c", SNAPSHOT_NONE);
    EXPECT("waiting null [2]");
}
END_TEST

START_TEST(a_rank_that_was_stopped_stays_the_suspect_after_the_kill)
{
    scene_start(3);
    for (int rank = 0; rank < 3; rank++) {
        in_collective(rank, "MPI_Allreduce", SNAPSHOT_NONE);
        scene[rank].seen.state = RANK_DEAD;
    }
    scene[1].seen.heartbeat.time -= 10 * SECOND;
    scene[1].seen.heartbeat.uptime -= 10 * SECOND;
    EXPECT("waiting null [1]");
}
END_TEST

START_TEST(a_rank_whose_clock_is_behind_was_not_stopped)
{
    scene_start(3);
    in_recv(0, 1, 0);
    in_recv(1, 2, 0);
    for (int rank = 0; rank < 3; rank++)
        scene[rank].seen.state = RANK_DEAD;
    scene[1].seen.heartbeat.time -= 3600 * SECOND;
    EXPECT("waiting null [2]");
}
END_TEST

START_TEST(ranks_that_exit_without_closing_their_traces_have_not_crashed)
{
    scene_start(2);
    for (int rank = 0; rank < 2; rank++) {
        snapshot_free(&scene[rank].snapshot);
        scene[rank].seen.state = RANK_DEAD;
        scene[rank].seen.heartbeat.phase = WRITER_EXITED;
    }
    EXPECT("ok null []");
}
END_TEST

/* Ranks 0 and 1 have waited for rank 2 for this long, and all are dead. */
static void start_dead_job(int64_t waited)
{
    scene_start(3);
    for (int rank = 0; rank < 2; rank++) {
        in_collective(rank, "MPI_Barrier", SNAPSHOT_NONE);
        scene[rank].seen.heartbeat.waited = waited;
    }
    for (int rank = 0; rank < 3; rank++)
        scene[rank].seen.state = RANK_DEAD;
}

static void dies(int rank, int64_t before_last_heartbeat, int signal, bool forwarded)
{
    scene[rank].seen.seal.death =
        (struct death){.time = scene[rank].seen.heartbeat.time - before_last_heartbeat,
                       .signal = signal,
                       .forwarded = forwarded ? signal : 0};
}

START_TEST(a_crash_is_told_from_the_kills_that_follow)
{
    start_dead_job(20 * SECOND);
    dies(2, SECOND, SIGSEGV, false);
    dies(0, 0, SIGTERM, true);
    dies(1, 0, SIGABRT, false);
    EXPECT("crashed null [2]");
    ck_assert_ptr_nonnull(strstr(scene_text(), "crashed: rank 2 on n0 died of SIGSEGV\n"));

    start_dead_job(0);
    runtime_of(2)->phase = SNAPSHOT_ABORTING;
    dies(0, -SECOND, SIGKILL, false);
    dies(2, -2 * SECOND, SIGKILL, false);
    EXPECT("crashed null [2]");
}
END_TEST

START_TEST(a_stall_keeps_its_verdict_only_if_it_came_before_the_kill)
{
    start_dead_job(20 * SECOND);
    dies(2, 5 * SECOND, SIGKILL, false);
    EXPECT("waiting null [2]");

    start_dead_job(20 * SECOND);
    dies(2, 15 * SECOND, SIGKILL, false);
    EXPECT("crashed null [2]");
}
END_TEST

/* Ranks 0 and 1 gave up on rank 2, and died of `exception` or exited. It was killed `delay` later.
 */
static void start_given_up_job(int64_t delay, const char *exception)
{
    start_dead_job(0);
    for (int rank = 0; rank < 2; rank++) {
        SNAPSHOT_ROWS(&scene[rank].snapshot, SNAPSHOT_REQUESTS, struct snapshot_request)->flags |=
            SNAPSHOT_FAILED;
        dies(rank, delay, 0, false);
        if (exception) {
            *crash_of(rank) =
                (struct crash){.cause = CRASH_EXCEPTION, .time = scene[rank].seen.seal.death.time};
            memcpy(crash_of(rank)->text, exception, strlen(exception) + 1);
        }
    }
    dies(2, 0, SIGTERM, false);
}

START_TEST(a_kill_after_others_gave_up_is_no_crash_unless_it_may_have_made_them)
{
    start_given_up_job(5 * MILLISECOND, "Timed out waiting 3000ms for send operation to complete");
    EXPECT("waiting null [2]");
    start_given_up_job(5 * MILLISECOND, "Watchdog caught collective operation timeout");
    EXPECT("waiting null [2]");
    start_given_up_job(5 * MILLISECOND, NULL);
    EXPECT("waiting null [2]");

    start_given_up_job(200 * MILLISECOND, "Connection closed by peer");
    dies(0, 0, 0, false);
    dies(1, -MILLISECOND, 0, false);
    EXPECT("crashed null [2]");
    start_given_up_job(-5 * MILLISECOND, NULL);
    EXPECT("crashed null [2]");
    start_given_up_job(-60 * SECOND, "Watchdog caught collective operation timeout");
    EXPECT("crashed null [2]");
}
END_TEST

START_TEST(a_watchdogs_abort_during_a_stall_keeps_the_failed_wait)
{
    scene_start(3);
    for (int rank = 0; rank < 3; rank++) {
        runtime_of(rank)->kind = SNAPSHOT_RUNTIME_TORCH;
        scene[rank].seen.state = RANK_DEAD;
    }
    for (int rank = 0; rank < 2; rank++) {
        struct snapshot_request *failed = joining(rank, WORLD, "nccl:all_reduce", SNAPSHOT_NONE);
        failed->flags |= SNAPSHOT_FAILED;
        failed->waiter = 0;
        scene[rank].seen.heartbeat.stalled = true;
        dies(rank, 0, SIGABRT, false);
    }
    dies(2, -MILLISECOND, SIGTERM, false);
    EXPECT("waiting null [2]");
}
END_TEST

/* All three have come to init_process_group and been ended, but rank 1 failed there first. */
static void start_refused_job(void)
{
    scene_start(3);
    for (int rank = 0; rank < 3; rank++) {
        runtime_of(rank)->kind = SNAPSHOT_RUNTIME_TORCH;
        runtime_of(rank)->phase = SNAPSHOT_STARTING;
        blocks_in(rank, "init_process_group");
        struct snapshot_request *start = joining(rank, WORLD, "init_process_group", SNAPSHOT_NONE);
        scene[rank].seen.state = RANK_DEAD;
        dies(rank, 0, rank == 2 ? SIGTERM : 0, false);
        if (rank == 2)
            continue;
        start->flags |= SNAPSHOT_FAILED;
        *crash_of(rank) = (struct crash){
            .cause = CRASH_EXCEPTION,
            .time = scene[rank].seen.heartbeat.time - (rank + 1) * SECOND,
            .text = "RuntimeError: timed out connecting: Connection refused",
        };
    }
}

START_TEST(ranks_that_fail_to_join_do_not_wait_for_each_other)
{
    start_refused_job();
    EXPECT("crashed null [1]");

    start_refused_job();
    scene[2].seen.state = RANK_MISSING;
    EXPECT("crashed null [1]");

    start_refused_job();
    scene[2].seen.state = RANK_MISSING;
    for (int rank = 0; rank < 2; rank++)
        strcpy(crash_of(rank)->text, "DistStoreError: Timed out waiting for clients");
    EXPECT("waiting null [2]");

    start_refused_job();
    dies(2, 3 * SECOND, SIGSEGV, false);
    EXPECT("crashed null [2]");
}
END_TEST

START_TEST(of_kills_that_were_noticed_together_sigterm_is_the_later)
{
    start_dead_job(0);
    for (int rank = 0; rank < 3; rank++)
        dies(rank, 0, rank == 2 ? SIGKILL : SIGTERM, false);
    EXPECT("crashed null [2]");
}
END_TEST

START_TEST(an_exit_during_a_stall_is_a_crash_unless_all_ranks_exit)
{
    for (int all = 0; all < 2; all++) {
        start_dead_job(20 * SECOND);
        for (int rank = 0; rank < 3; rank++)
            dies(rank, rank ? 0 : SECOND, rank && !all ? SIGTERM : 0, !all);
        EXPECT(all ? "waiting null [2]" : "crashed null [0]");
    }
}
END_TEST

START_TEST(killing_every_rank_is_no_crash)
{
    for (int recorded = 0; recorded < 2; recorded++) {
        start_dead_job(100 * MILLISECOND);
        for (int rank = 0; recorded && rank < 3; rank++)
            dies(rank, rank * MILLISECOND, SIGKILL, false);
        EXPECT("waiting null [2]");
        ck_assert_ptr_nonnull(strstr(scene_text(), "the files do not show which was first"));
    }
}
END_TEST

START_TEST(a_kill_on_one_host_may_have_caused_an_exit_on_another)
{
    start_dead_job(0);
    strcpy(scene[1].seen.host, "n1");
    dies(1, 0, 0, false);
    dies(2, 0, SIGKILL, false);
    EXPECT("crashed null [1,2]");
}
END_TEST

START_TEST(a_healthy_job_that_is_killed_was_not_stalled)
{
    start_dead_job(30 * MILLISECOND);
    EXPECT("unknown null []");
}
END_TEST

START_TEST(clocks_of_two_hosts_do_not_order_deaths)
{
    start_dead_job(0);
    strcpy(scene[1].seen.host, "n1");
    dies(1, 900 * SECOND, SIGSEGV, false);
    dies(2, 0, SIGSEGV, false);
    EXPECT("crashed null [1,2]");
    ck_assert_ptr_nonnull(strstr(scene_text(), "the files do not show which was first"));
}
END_TEST

/*
 * Forty steps of `step` each, in which `late` gives the ranks, as bits, that arrive `delay` late.
 */
static void run_steps(const char *call, int64_t step, int64_t delay, unsigned (*late)(int step))
{
    scene_start(4);
    for (int i = 0; i < 40; i++) {
        for (int rank = 0; rank < 4; rank++) {
            struct snapshot_collective *past = passed(rank, WORLD, call, 0);
            past->duration = (late(i) >> rank & 1 ? 0 : delay) + 1000;
            past->age = (40 - i) * step + past->duration;
        }
    }
}

static unsigned always_third(int step)
{
    (void)step;
    return 1 << 2;
}

static unsigned always_odd(int step)
{
    (void)step;
    return 1 << 1 | 1 << 3;
}

static unsigned in_turn(int step)
{
    return 1U << step % 4;
}

START_TEST(a_straggler_is_consistent_and_costly)
{
    run_steps("MPI_Allreduce", 100 * MILLISECOND, 50 * MILLISECOND, always_third);
    EXPECT("straggler null [2]");
    ck_assert_ptr_nonnull(strstr(scene_text(), "rank 2 was late for 40 of 40 collectives, which "
                                               "cost each of the others about 2.0 s, or 51%"));
    run_steps("MPI_Barrier", 100 * MILLISECOND, 50 * MILLISECOND, always_odd);
    EXPECT("straggler null [1,3]");
    run_steps("MPI_Allreduce", 100 * MILLISECOND, 50 * MILLISECOND, in_turn);
    EXPECT("ok null []");
    run_steps("MPI_Allreduce", 100 * MILLISECOND, 3 * MILLISECOND, always_third);
    EXPECT("ok null []");
    run_steps("MPI_Reduce", 100 * MILLISECOND, 50 * MILLISECOND, always_odd);
    EXPECT("ok null []");
}
END_TEST

START_TEST(one_long_wait_neither_makes_a_straggler_nor_hides_one)
{
    for (int steady = 0; steady < 2; steady++) {
        run_steps("MPI_Allreduce", 100 * MILLISECOND, 50 * MILLISECOND,
                  steady ? always_third : in_turn);
        for (int rank = 0; rank < 4; rank++) {
            struct snapshot_collective *input = passed(rank, WORLD, "MPI_Bcast", 0);
            input->duration = rank ? 100 * SECOND : 0;
            input->age = 4 * SECOND + input->duration;
        }
        EXPECT(steady ? "straggler null [2]" : "ok null []");
    }
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_test(tests, a_chain_of_waits_leads_to_the_slow_rank);
    tcase_add_test(tests, a_wait_shorter_than_the_timeout_is_ok);
    tcase_add_test(tests, a_transfer_in_flight_is_no_deadlock);
    tcase_add_test(tests, a_snapshot_that_its_peer_has_overtaken_is_no_deadlock);
    tcase_add_test(tests, a_small_send_in_a_waitall_may_be_complete);
    tcase_add_test(tests, a_wildcard_may_have_taken_any_of_the_messages);
    tcase_add_test(tests, a_cancelled_receive_need_not_take_a_message);
    tcase_add_test(tests, a_broadcast_needs_only_its_root);
    tcase_add_test(tests, a_thread_that_can_act_prevents_a_deadlock);
    tcase_add_test(tests, an_overflowed_snapshot_proves_nothing);
    tcase_add_test(tests, a_stopped_rank_is_the_suspect_wherever_it_was);
    tcase_add_test(tests, ranks_in_init_wait_for_the_one_that_is_missing);
    tcase_add_test(tests, other_runtimes_wait_on_those_that_do_not_and_their_text_is_escaped);
    tcase_add_test(tests, a_wildcard_may_have_taken_a_message_that_no_snapshot_shows);
    tcase_add_test(tests, a_cancel_may_have_come_too_late);
    tcase_add_test(tests, forms_of_one_collective_may_be_mixed);
    tcase_add_test(tests, a_rank_that_was_stopped_stays_the_suspect_after_the_kill);
    tcase_add_test(tests, a_rank_whose_clock_is_behind_was_not_stopped);
    tcase_add_test(tests, ranks_that_exit_without_closing_their_traces_have_not_crashed);
    tcase_add_test(tests, a_crash_is_told_from_the_kills_that_follow);
    tcase_add_test(tests, a_stall_keeps_its_verdict_only_if_it_came_before_the_kill);
    tcase_add_test(tests, a_kill_after_others_gave_up_is_no_crash_unless_it_may_have_made_them);
    tcase_add_test(tests, a_watchdogs_abort_during_a_stall_keeps_the_failed_wait);
    tcase_add_test(tests, ranks_that_fail_to_join_do_not_wait_for_each_other);
    tcase_add_test(tests, of_kills_that_were_noticed_together_sigterm_is_the_later);
    tcase_add_test(tests, an_exit_during_a_stall_is_a_crash_unless_all_ranks_exit);
    tcase_add_test(tests, killing_every_rank_is_no_crash);
    tcase_add_test(tests, a_kill_on_one_host_may_have_caused_an_exit_on_another);
    tcase_add_test(tests, a_healthy_job_that_is_killed_was_not_stalled);
    tcase_add_test(tests, clocks_of_two_hosts_do_not_order_deaths);
    tcase_add_test(tests, a_straggler_is_consistent_and_costly);
    tcase_add_test(tests, one_long_wait_neither_makes_a_straggler_nor_hides_one);
}
