/* Hangs that can be proved: their causes, their suspects and their text. */
#include "scene.h"
#include "support.h"

#define EXPECT(summary) ck_assert_str_eq(scene_judge(), summary)
#define NO_RANKS ((struct snapshot_range){0})

static void rest_in_finalize(int first, int size)
{
    for (int rank = first; rank < size; rank++)
        in_finalize(rank);
}

static size_t count_lines(const char *text)
{
    size_t lines = 0;
    for (; (text = strchr(text, '\n')); text++)
        lines++;
    return lines;
}

START_TEST(a_tag_mismatch_reads_as_four_sentences)
{
    scene_start(1024);
    sent(0, WORLD, 1, 7, 1);
    in_finalize(0);
    in_recv(1, 0, 8);
    rest_in_finalize(2, 1024);
    EXPECT("deadlock tag-mismatch [0,1]");
    ck_assert_str_eq(scene_text(),
                     "deadlock: tag mismatch between ranks 0 and 1\n"
                     "rank 1 waits in MPI_Recv for tag 8 from rank 0, for 12 s\n"
                     "rank 0 sent it tag 7, which was never received, and is in MPI_Finalize\n"
                     "ranks 2-1023 wait in MPI_Finalize for rank 1\n");
    ck_assert_ptr_nonnull(
        strstr(scene_json(), "{\"rank\":1,\"call\":\"MPI_Recv\",\"on\":[0],\"site\":null}"));
}
END_TEST

START_TEST(a_tag_mismatch_is_found_among_pooled_tags)
{
    scene_start(2);
    for (int tag = 1000; tag < 1100; tag++) {
        sent(0, WORLD, 1, tag, 1);
        received(1, WORLD, 0, tag, tag != 1050);
    }
    in_finalize(0);
    in_recv(1, 0, 2000);
    EXPECT("deadlock tag-mismatch [0,1]");
    ck_assert_ptr_nonnull(strstr(scene_text(), "sent it tag 1050"));
}
END_TEST

START_TEST(a_mismatch_within_a_long_cycle_blames_its_two_sides)
{
    scene_start(5);
    sent(2, WORLD, 3, 1, 1);
    for (int rank = 0; rank < 5; rank++)
        in_recv(rank, (rank + 4) % 5, 0);
    EXPECT("deadlock tag-mismatch [2,3]");
}
END_TEST

START_TEST(a_blocked_send_meets_a_posted_receive_with_another_tag)
{
    scene_start(3);
    in_send(0, 1, 7);
    receiving(1, WORLD, 0, 8);
    in_collective(1, "MPI_Barrier", SNAPSHOT_NONE);
    in_collective(2, "MPI_Barrier", SNAPSHOT_NONE);
    EXPECT("deadlock tag-mismatch [0,1]");
    ck_assert_ptr_nonnull(strstr(scene_text(), "rank 1 posted a receive for tag 8 from rank 0\n"));
}
END_TEST

START_TEST(a_message_on_another_communicator_is_a_mismatch)
{
    scene_start(2);
    sent(0, scene_comm(2, (struct snapshot_range){0, 1, 2}, NO_RANKS), 1, 7, 1);
    in_finalize(0);
    in_recv(1, SNAPSHOT_ANY, 7);
    EXPECT("deadlock comm-mismatch [0,1]");
}
END_TEST

START_TEST(one_collective_on_two_communicators_is_a_mismatch)
{
    scene_start(3);
    uint32_t copy = scene_comm(2, (struct snapshot_range){0, 1, 3}, NO_RANKS);
    for (int rank = 0; rank < 3; rank++) {
        blocks_in(rank, "MPI_Barrier");
        joining(rank, rank ? WORLD : copy, "MPI_Barrier", SNAPSHOT_NONE);
    }
    EXPECT("deadlock comm-mismatch [0,1,2]");
}
END_TEST

START_TEST(a_collective_that_went_to_another_communicator_is_not_missing)
{
    for (int joined = 0; joined < 2; joined++) {
        scene_start(3);
        uint32_t pair = scene_comm(2, (struct snapshot_range){0, 1, 2}, NO_RANKS);
        if (joined)
            passed(0, pair, "MPI_Reduce", 0);
        passed(1, pair, "MPI_Reduce", 0);
        passed(2, WORLD, "MPI_Reduce", 0);
        in_collective(0, "MPI_Reduce", 0);
        rest_in_finalize(1, 3);
        EXPECT(joined ? "deadlock missing-collective [1]" : "deadlock comm-mismatch [0,1,2]");
    }
}
END_TEST

START_TEST(sizes_that_disagree_are_a_deadlock_unless_data_may_be_moving)
{
    static const struct {
        uint64_t expected;
        int64_t volume;
        const char *summary;
    } cases[] = {
        {8, SMALL, "waiting null []"},
        {12, SMALL, "deadlock collective-mismatch [0,1]"},
        {12, LARGE, "waiting null []"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene_start(2);
        for (int rank = 0; rank < 2; rank++) {
            in_collective(rank, "MPI_Alltoallv", SNAPSHOT_NONE);
            struct snapshot_collective *call = SNAPSHOT_ROWS(
                &scene[rank].snapshot, SNAPSHOT_COLLECTIVES, struct snapshot_collective);
            call->balance = rank ? -cases[i].expected : 8;
            call->volume = rank ? cases[i].volume : SMALL;
        }
        EXPECT(cases[i].summary);
        ck_assert_int_eq(!strstr(scene_text(), "not those expected"), i == 0);
    }
}
END_TEST

START_TEST(ranks_queued_behind_a_cycle_are_no_suspects)
{
    scene_start(7);
    in_recv(0, 1, 0);
    in_recv(1, 2, 0);
    in_recv(2, 1, 0);
    in_collective(3, "MPI_Barrier", SNAPSHOT_NONE);
    blocks_in(4, "MPI_Waitany")->needs_any = 1;
    receiving(4, WORLD, 5, 0);
    receiving(4, WORLD, 0, 0);
    in_recv(5, 4, 0);
    EXPECT("deadlock cycle [1,2]");
}
END_TEST

START_TEST(a_cycle_may_pass_through_a_collective)
{
    scene_start(4);
    in_recv(1, 2, 0);
    for (int rank = 0; rank < 4; rank++)
        if (rank != 1)
            in_collective(rank, "MPI_Allreduce", SNAPSHOT_NONE);
    EXPECT("deadlock cycle [1,2]");
}
END_TEST

START_TEST(an_mpi_call_inside_a_marked_wait_is_one_wait)
{
    scene_start(2);
    for (int rank = 0; rank < 2; rank++) {
        blocks_in(rank, "MPI_Recv")->tid = 7;
        receiving(rank, WORLD, 1 - rank, 0);
        blocks_in(rank, "halo")->tid = 7;
    }
    EXPECT("deadlock cycle [0,1]");
}
END_TEST

START_TEST(finalize_can_hang_on_a_large_message_that_nobody_receives)
{
    for (int large = 0; large < 2; large++) {
        scene_start(3);
        sending(0, WORLD, 2, 0, large ? LARGE : SMALL);
        rest_in_finalize(0, 3);
        EXPECT(large ? "deadlock missing-receive [2]" : "waiting null []");
    }
}
END_TEST

START_TEST(a_rank_can_wait_for_itself)
{
    scene_start(2);
    in_recv(0, 0, 0);
    in_finalize(1);
    EXPECT("deadlock cycle [0]");
}
END_TEST

START_TEST(a_wildcard_blames_those_who_left_unless_there_is_a_cycle)
{
    scene_start(3);
    in_recv(0, SNAPSHOT_ANY, SNAPSHOT_ANY);
    rest_in_finalize(1, 3);
    EXPECT("deadlock missing-send [1,2]");

    scene_start(3);
    in_recv(0, SNAPSHOT_ANY, SNAPSHOT_ANY);
    in_recv(1, 0, 0);
    in_finalize(2);
    EXPECT("deadlock cycle [0,1]");
}
END_TEST

START_TEST(a_wildcard_on_an_intercommunicator_hears_only_the_far_side)
{
    scene_start(4);
    uint32_t inter =
        scene_comm(2, (struct snapshot_range){0, 2, 2}, (struct snapshot_range){1, 2, 2});
    blocks_in(0, "MPI_Recv");
    receiving(0, inter, SNAPSHOT_ANY, 0);
    in_finalize(1);
    in_finalize(3);
    EXPECT("deadlock missing-send [1,3]");
}
END_TEST

START_TEST(two_receives_need_two_messages)
{
    scene_start(3);
    blocks_in(0, "MPI_Waitall");
    receiving(0, WORLD, 1, 0);
    receiving(0, WORLD, 2, 0);
    receiving(0, WORLD, 2, 0);
    sent(1, WORLD, 0, 0, 1);
    sent(2, WORLD, 0, 0, 1);
    rest_in_finalize(1, 3);
    EXPECT("deadlock missing-send [2]");
}
END_TEST

START_TEST(a_finished_rank_never_receives)
{
    scene_start(2);
    in_send(0, 1, 0);
    runtime_of(1)->phase = SNAPSHOT_FINALIZED;
    scene[1].seen.state = RANK_COMPLETE;
    EXPECT("deadlock missing-receive [1]");
    ck_assert_ptr_nonnull(strstr(scene_text(), "rank 1 has finished\n"));
}
END_TEST

START_TEST(a_send_is_stuck_beside_a_receive_that_is_complete)
{
    scene_start(3);
    blocks_in(0, "MPI_Waitall");
    receiving(0, WORLD, 2, 0);
    sending(0, WORLD, 1, 0, 100000);
    sent(2, WORLD, 0, 0, 1);
    rest_in_finalize(1, 3);
    EXPECT("deadlock missing-receive [1]");
}
END_TEST

START_TEST(a_collective_is_missing_whoever_else_is_late)
{
    scene_start(4);
    in_collective(0, "MPI_Reduce", 0);
    passed(1, WORLD, "MPI_Reduce", 0);
    in_finalize(1);
    in_finalize(2);
    EXPECT("deadlock missing-collective [2]");
}
END_TEST

START_TEST(a_mismatch_is_found_in_a_collective_that_a_rank_has_left)
{
    scene_start(2);
    passed(0, WORLD, "MPI_Bcast", 0);
    in_collective(0, "MPI_Barrier", SNAPSHOT_NONE);
    in_collective(1, "MPI_Barrier", SNAPSHOT_NONE);
    EXPECT("deadlock collective-mismatch [0,1]");

    scene_start(3);
    in_collective(0, "MPI_Reduce", 0);
    for (int rank = 1; rank < 3; rank++) {
        passed(rank, WORLD, "MPI_Reduce_c", rank == 1 ? 2 : 0);
        in_finalize(rank);
    }
    EXPECT("deadlock root-mismatch [0,1,2]");
    ck_assert_ptr_nonnull(
        strstr(scene_text(), "rank 1 called MPI_Reduce_c with root 2 as collective 1 on world\n"));
}
END_TEST

START_TEST(parts_of_a_split_are_matched_apart)
{
    scene_start(4);
    scene_comm(2, (struct snapshot_range){2, -2, 2}, NO_RANKS);
    uint32_t half = scene_comm(2, (struct snapshot_range){1, 2, 2}, NO_RANKS);
    for (int rank = 0; rank < 3; rank += 2) {
        passed(rank, half, "MPI_Bcast", 0);
        in_finalize(rank);
    }
    blocks_in(1, "MPI_Barrier");
    joining(1, half, "MPI_Barrier", SNAPSHOT_NONE);
    in_finalize(3);
    EXPECT("deadlock missing-collective [3]");
}
END_TEST

START_TEST(the_most_specific_of_two_deadlocks_names_the_cause)
{
    scene_start(4);
    in_recv(0, 1, 0);
    in_recv(1, 0, 0);
    in_send(2, 3, 1);
    in_recv(3, 2, 2);
    EXPECT("deadlock tag-mismatch [0,1,2,3]");
}
END_TEST

START_TEST(a_poller_in_the_cycle_makes_it_waiting_and_one_behind_does_not)
{
    for (int poller = 1; poller <= 2; poller++) {
        scene_start(3);
        for (int rank = 0; rank < 3; rank++) {
            blocks_in(rank, "MPI_Test")->activity =
                rank == poller ? SNAPSHOT_POLLING : SNAPSHOT_BLOCKED;
            receiving(rank, WORLD, rank == 0, 0);
        }
        EXPECT(poller == 1 ? "waiting cycle [0,1]" : "deadlock cycle [0,1]");
    }
}
END_TEST

START_TEST(a_deadlock_is_told_before_the_timeout_but_not_at_once)
{
    static const struct {
        enum rank_state state;
        int64_t waited;
        const char *expected;
    } cases[] = {
        {RANK_RUNNING, 100 * MILLISECOND, "ok null []"},
        {RANK_RUNNING, 1100 * MILLISECOND, "deadlock cycle [0,1]"},
        {RANK_DEAD, 100 * MILLISECOND, "deadlock cycle [0,1]"},
        {RANK_SILENT, 100 * MILLISECOND, "deadlock cycle [0,1]"},
        {RANK_DEAD, 0, "unknown null []"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene_start(2);
        for (int rank = 0; rank < 2; rank++) {
            in_recv(rank, 1 - rank, 0);
            scene[rank].seen.state = cases[i].state;
            scene[rank].seen.heartbeat.waited = cases[i].waited;
        }
        EXPECT(cases[i].expected);
    }
}
END_TEST

START_TEST(the_text_is_a_screenful_for_100000_ranks)
{
    enum {
        SIZE = 100000
    };
    for (int shape = 0; shape < 3; shape++) {
        scene_start(SIZE);
        for (int rank = 0; rank < SIZE; rank++) {
            if (shape == 0)
                in_recv(rank, (rank + 1) % SIZE, rank % 500);
            else if (shape == 1)
                in_recv(rank, SNAPSHOT_ANY, 0);
            else if (rank % 2)
                in_collective(rank, "MPI_Barrier", SNAPSHOT_NONE);
            else
                in_finalize(rank);
        }
        const char *expected =
            shape == 2 ? "deadlock missing-collective [0,2,4," : "deadlock cycle [0,1,2,";
        ck_assert_mem_eq(scene_judge(), expected, strlen(expected));
        ck_assert_uint_le(count_lines(scene_text()), 8);
        ck_assert_uint_le(strlen(scene_text()), 1000);
        ck_assert_uint_le(strlen(scene_json()), (size_t)SIZE * 256);
    }
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_test(tests, a_tag_mismatch_reads_as_four_sentences);
    tcase_add_test(tests, a_tag_mismatch_is_found_among_pooled_tags);
    tcase_add_test(tests, a_mismatch_within_a_long_cycle_blames_its_two_sides);
    tcase_add_test(tests, a_blocked_send_meets_a_posted_receive_with_another_tag);
    tcase_add_test(tests, a_message_on_another_communicator_is_a_mismatch);
    tcase_add_test(tests, one_collective_on_two_communicators_is_a_mismatch);
    tcase_add_test(tests, a_collective_that_went_to_another_communicator_is_not_missing);
    tcase_add_test(tests, sizes_that_disagree_are_a_deadlock_unless_data_may_be_moving);
    tcase_add_test(tests, ranks_queued_behind_a_cycle_are_no_suspects);
    tcase_add_test(tests, a_cycle_may_pass_through_a_collective);
    tcase_add_test(tests, an_mpi_call_inside_a_marked_wait_is_one_wait);
    tcase_add_test(tests, finalize_can_hang_on_a_large_message_that_nobody_receives);
    tcase_add_test(tests, a_rank_can_wait_for_itself);
    tcase_add_test(tests, a_wildcard_blames_those_who_left_unless_there_is_a_cycle);
    tcase_add_test(tests, a_wildcard_on_an_intercommunicator_hears_only_the_far_side);
    tcase_add_test(tests, two_receives_need_two_messages);
    tcase_add_test(tests, a_finished_rank_never_receives);
    tcase_add_test(tests, a_send_is_stuck_beside_a_receive_that_is_complete);
    tcase_add_test(tests, a_collective_is_missing_whoever_else_is_late);
    tcase_add_test(tests, a_mismatch_is_found_in_a_collective_that_a_rank_has_left);
    tcase_add_test(tests, parts_of_a_split_are_matched_apart);
    tcase_add_test(tests, the_most_specific_of_two_deadlocks_names_the_cause);
    tcase_add_test(tests, a_poller_in_the_cycle_makes_it_waiting_and_one_behind_does_not);
    tcase_add_test(tests, a_deadlock_is_told_before_the_timeout_but_not_at_once);
    tcase_add_test(tests, the_text_is_a_screenful_for_100000_ranks);
}
