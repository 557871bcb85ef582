/* The file that a host's ranks share: who gets which bytes, and what a death leaves. */
#include <pthread.h>

#include "base/file.h"
#include "host/slots.h"
#include "store/run_folder.h"
#include "store/stored_file.h"
#include "support.h"

#define THREADS 8
#define ROOMS_EACH 200

static struct rank_store claim(int rank)
{
    static int run = -1;
    struct rank_store store;
    struct identity identity = {0};
    if (run < 0)
        run = open(".", O_RDONLY | O_DIRECTORY);
    struct slot_request request = {run, .rank = rank, .pid = getpid(), .spool_folder = "."};
    ck_assert_int_eq(slot_claim(&store, &identity, &request), 0);
    return store;
}

static int count_slot(struct rank_slot slot, void *counts)
{
    ((int *)counts)[slot.state]++;
    return 0;
}

struct taker {
    struct rank_store store;
    uint32_t units[ROOMS_EACH], sizes[ROOMS_EACH];
    int error;
};

static void *take_rooms(void *context)
{
    struct taker *taker = context;
    uint64_t seed = (uint64_t)taker->store.slot.rank + 1;
    for (int i = 0; i < ROOMS_EACH && !taker->error; i++) {
        taker->sizes[i] = 1 + test_random(&seed) % 4;
        taker->error = host_file_take_room(taker->store.fd, &taker->store.share,
                                           taker->sizes[i] * HOST_FILE_UNIT, &taker->units[i]);
    }
    return NULL;
}

START_TEST(writers_at_once_never_get_the_same_room)
{
    static struct taker takers[THREADS];
    static bool is_taken[1 << 20];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        takers[i].store = claim(i);
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, take_rooms, &takers[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(takers[i].error, 0);
        for (int room = 0; room < ROOMS_EACH; room++)
            for (uint32_t n = 0; n < takers[i].sizes[room]; n++) {
                uint32_t unit = takers[i].units[room] + n;
                ck_assert(unit < COUNT_OF(is_taken) && !is_taken[unit]);
                is_taken[unit] = true;
            }
        rank_store_close(&takers[i].store);
    }
}

START_TEST(an_emptied_file_gives_out_no_room_that_a_live_writer_has)
{
    struct rank_store first = claim(0), second = claim(1);
    uint32_t firsts, seconds;
    ck_assert_int_eq(host_file_take_room(first.fd, &first.share, 8 * HOST_FILE_UNIT, &firsts), 0);
    ck_assert_int_eq(ftruncate(first.fd, 0), 0);
    ck_assert_int_eq(host_file_take_room(second.fd, &second.share, 1, &seconds), 0);
    ck_assert_uint_eq(seconds, firsts + 8);
    rank_store_close(&first);
    rank_store_close(&second);
}

START_TEST(a_full_file_is_followed_by_another)
{
    int counts[SLOT_CONTESTED] = {0};
    struct rank_store first = claim(0);
    for (int rank = 1; rank <= HOST_FILE_ENTRIES; rank++) {
        struct rank_store store = claim(rank);
        ck_assert((store.slot.host == first.slot.host) == (rank < HOST_FILE_ENTRIES));
        rank_store_close(&store);
    }
    ck_assert_int_eq(run_folder_each_slot(first.run, count_slot, counts), 0);
    ck_assert_int_eq(counts[SLOT_CLAIMED], HOST_FILE_ENTRIES + 1);
    rank_store_close(&first);
}

START_TEST(the_published_snapshot_survives_a_death_while_the_next_is_written)
{
    struct state_file file = {.header.kind = FILE_STATE};
    struct state state;
    struct rank_store store = claim(0);
    ck_assert_int_eq(state_create(&store, &file), 0);
    int64_t empty = stored_file_size(WHOLE_FILE(store.fd));
    char text[5000];
    size_t published = 0;
    for (uint64_t round = 1, seed = 1; round < 200; round++) {
        struct buffer next = {text, 1 + test_random(&seed) % sizeof(text), sizeof(text), false};
        struct buffer seen = {0};
        memset(text, (int)round, next.size);
        ck_assert_int_eq(state_write_snapshot(&store, &file, &next), 0);
        ck_assert(!state_read(&store, &state) && !state_read_snapshot(&store, &state, &seen));
        ck_assert_uint_eq(seen.size, published);
        ck_assert_int_eq(state_write_heartbeat(&store, &file), 0);
        published = next.size;
        buffer_free(&seen);
    }
    ck_assert_int_le(stored_file_size(WHOLE_FILE(store.fd)) - empty, 8 * sizeof(text));
    rank_store_close(&store);
}

static void expect_contents(struct rank_store *store, enum file_kind kind, uint32_t segment,
                            const struct buffer *contents)
{
    static char seen[1 << 17];
    struct stored_file file;
    ck_assert_int_eq(stored_file_open(&file, store, kind, segment, NULL), 0);
    ssize_t count = stored_file_read(&file, seen, sizeof(seen), sizeof(struct header));
    ck_assert(kind == FILE_LOG ? count >= (ssize_t)contents->size
                               : count == (ssize_t)contents->size);
    ck_assert(!memcmp(seen, contents->data, contents->size));
    stored_file_close(&file);
}

static void append_random(struct buffer *contents, uint64_t *seed, size_t most)
{
    for (size_t count = 1 + test_random(seed) % most; count--;)
        buffer_putc(contents, (char)test_random(seed));
}

START_TEST(files_that_grow_in_turn_each_read_as_written)
{
    struct rank_store stores[] = {claim(0), claim(1)};
    struct stored_file logs[2];
    struct buffer contents[2] = {0};
    uint64_t seed = 1;
    for (int i = 0; i < 2; i++)
        ck_assert(!stored_file_create(&logs[i], &stores[i], (struct header){.kind = FILE_LOG},
                                      &contents[i]));
    for (int round = 0; round < 60; round++) {
        struct buffer *own = &contents[round % 2];
        size_t before = own->size;
        append_random(own, &seed, 3000);
        ck_assert(!stored_file_write(&logs[round % 2], own->data + before, own->size - before,
                                     sizeof(struct header) + before));
        for (int i = 0; i < 2 && round; i++)
            expect_contents(&stores[i], FILE_LOG, 0, &contents[i]);
    }
    for (int i = 0; i < 2; i++) {
        stored_file_close(&logs[i]);
        buffer_free(&contents[i]);
        rank_store_close(&stores[i]);
    }
}

START_TEST(a_file_stands_until_its_successor_is_whole_and_its_room_is_used_again)
{
    const struct header header = {.kind = FILE_STACKS};
    struct rank_store store = claim(0);
    int64_t empty = stored_file_size(WHOLE_FILE(store.fd));
    uint64_t seed = 1, version = stored_file_version(&store, FILE_STACKS);
    ck_assert_uint_eq(version, 0);
    for (int round = 0; round < 50; round++) {
        struct buffer contents = {0}, abandoned = {0};
        struct stored_file unfinished;
        append_random(&contents, &seed, 10000);
        append_random(&abandoned, &seed, 1000);
        ck_assert_int_eq(stored_file_replace(&store, header, &contents), 0);
        ck_assert_uint_ne(stored_file_version(&store, FILE_STACKS), version);
        version = stored_file_version(&store, FILE_STACKS);
        ck_assert_int_eq(stored_file_create(&unfinished, &store, header, &abandoned), 0);
        stored_file_close(&unfinished);
        expect_contents(&store, FILE_STACKS, 0, &contents);
        buffer_free(&contents);
        buffer_free(&abandoned);
    }
    ck_assert_int_le(stored_file_size(WHOLE_FILE(store.fd)) - empty, 32 << 10);
    rank_store_close(&store);
}

void tests_add(TCase *tests)
{
    tcase_add_test(tests, writers_at_once_never_get_the_same_room);
    tcase_add_test(tests, an_emptied_file_gives_out_no_room_that_a_live_writer_has);
    tcase_add_test(tests, a_full_file_is_followed_by_another);
    tcase_add_test(tests, the_published_snapshot_survives_a_death_while_the_next_is_written);
    tcase_add_test(tests, files_that_grow_in_turn_each_read_as_written);
    tcase_add_test(tests, a_file_stands_until_its_successor_is_whole_and_its_room_is_used_again);
}
