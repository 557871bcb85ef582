#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "store/events.h"
#include "store/manifest.h"
#include "store/run_folder.h"
#include "store/settings.h"
#include "store/snapshot.h"
#include "store/spool.h"
#include "store/type.h"
#include "support.h"

static const struct header log_header = {.kind = FILE_LOG, .trace = 77, .rank = 3, .segment = 1};

static int create_file(const char *name)
{
    int fd = file_open(AT_FDCWD, name, O_RDWR | O_CREAT | O_TRUNC, NULL);
    ck_assert_int_ge(fd, 0);
    return fd;
}

static void flip_byte(int fd, uint64_t offset)
{
    unsigned char byte;
    ck_assert_int_eq(file_read(fd, &byte, 1, offset), 1);
    byte ^= 0xff;
    ck_assert_int_eq(file_write(fd, &byte, 1, offset), 0);
}

START_TEST(the_sizes_of_version_1_stand)
{
    ck_assert_uint_eq(sizeof(struct header), 64);
    ck_assert_uint_eq(sizeof(struct block_header), 16);
    ck_assert_uint_eq(offsetof(struct events_header, size), 28);
    ck_assert_uint_eq(offsetof(struct manifest, record), 40);
    ck_assert_uint_eq(offsetof(struct identity, spool_folder), 96);
    ck_assert_uint_eq(offsetof(struct heartbeat, abort_after), 112);
    ck_assert_uint_eq(offsetof(struct seal, lost), 48);
    ck_assert_uint_eq(spool_ring_offset(1, 1 << 16) - SPOOL_RINGS, 576 << 10);
}

START_TEST(a_header_counts_only_once_its_magic_is_whole)
{
    struct header header;
    int fd = create_file("log");
    ck_assert_int_eq(header_read(fd, FILE_LOG, &header), -EAGAIN);
    ck_assert_int_eq(header_commit(fd, log_header), 0);
    ck_assert_int_eq(header_read(fd, FILE_STATE, &header), -EBADMSG);
    ck_assert_int_eq(header_read(fd, FILE_LOG, &header), 0);
    ck_assert_int_eq(header.rank, 3);
    for (int byte = 7; byte >= 0; byte--) {
        header.magic[byte] = 0;
        ck_assert_int_eq(header_check(&header, FILE_LOG), -EAGAIN);
    }
}

START_TEST(no_changed_byte_of_a_header_passes)
{
    struct header header;
    int fd = create_file("log");
    ck_assert_int_eq(header_commit(fd, log_header), 0);
    for (uint64_t offset = 0; offset < sizeof(header); offset++) {
        bool in_version = offset >= 16 && offset < 20;
        flip_byte(fd, offset);
        ck_assert_int_eq(header_read(fd, FILE_LOG, &header),
                         in_version ? -EPROTONOSUPPORT : -EBADMSG);
        flip_byte(fd, offset);
    }
}

/* Three blocks of 16 + 5 bytes. */
static int create_blocks(void)
{
    struct buffer out = {0};
    for (int i = 0; i < 3; i++) {
        size_t start = block_start(&out);
        buffer_printf(&out, "text%d", i);
        block_finish(&out, start, BLOCK_TYPES, &log_header, 0);
    }
    int fd = create_file("log");
    ck_assert_int_eq(file_write(fd, out.data, out.size, 0), 0);
    buffer_free(&out);
    return fd;
}

static unsigned count_blocks(int fd, const struct header *header, bool *damaged)
{
    struct block_reader reader = {.from = WHOLE_FILE(fd), .file = header};
    unsigned count = 0;
    for (struct block block; block_read(&reader, &block) > 0; count++)
        ck_assert_int_eq(block.payload[4], '0' + (int)count);
    *damaged = block_follows_damage(&reader);
    block_reader_free(&reader);
    return count;
}

START_TEST(a_cut_log_is_a_torn_tail)
{
    bool damaged;
    int fd = create_blocks();
    for (int size = 63; size >= 0; size--) {
        ck_assert_int_eq(ftruncate(fd, size), 0);
        ck_assert_uint_eq(count_blocks(fd, &log_header, &damaged), (unsigned)size / 21);
        ck_assert(!damaged);
    }
}

START_TEST(a_bad_block_before_a_good_one_is_damage)
{
    bool damaged;
    int fd = create_blocks();
    for (unsigned offset = 0; offset < 63; offset++) {
        flip_byte(fd, offset);
        ck_assert_uint_eq(count_blocks(fd, &log_header, &damaged), offset / 21);
        ck_assert_int_eq(damaged, offset < 42);
        flip_byte(fd, offset);
    }
}

START_TEST(a_block_holds_only_in_its_own_place)
{
    bool damaged;
    char first[21];
    int fd = create_blocks();
    struct header other_trace = log_header, other_segment = log_header;
    other_trace.trace++;
    other_segment.segment++;
    ck_assert_uint_eq(count_blocks(fd, &other_trace, &damaged), 0);
    ck_assert_uint_eq(count_blocks(fd, &other_segment, &damaged), 0);
    ck_assert_int_eq(file_read(fd, first, sizeof(first), 0), 21);
    ck_assert_int_eq(file_write(fd, first, sizeof(first), 21), 0);
    ck_assert_uint_eq(count_blocks(fd, &log_header, &damaged), 1);
}

struct sample {
    uint32_t type;
    uint64_t time;
    uint64_t numbers[12];
    char text[16];
};

/* Type T has T % 13 numbers, and a string if it is odd. */
static struct sample make_sample(uint64_t *seed, uint64_t index)
{
    static const uint64_t edges[] = {0, 1, 127, 128, INT64_MAX, UINT64_C(1) << 63, UINT64_MAX};
    struct sample sample = {.type = 1 + (uint32_t)(test_random(seed) % 100), .time = index * index};
    for (uint32_t i = 0; i < sample.type % 13; i++)
        sample.numbers[i] = edges[test_random(seed) % COUNT_OF(edges)] + test_random(seed) % 2;
    if (sample.type % 2)
        memset(sample.text, 'a', test_random(seed) % 3 * 7);
    return sample;
}

static void put_sample(struct ring_span *span, struct ring_memory *ring, struct sample sample)
{
    uint32_t numbers = sample.type % 13;
    uint64_t text_words = sample.type % 2 ? strlen(sample.text) / 8 + 1 : 0;
    uint64_t *record = &ring->words[span->end % RING_WORDS];
    uint64_t words = 2 + numbers + text_words;
    record[0] = label_make(sample.type, PHASE_INSTANT, numbers) | words << LABEL_WORDS;
    record[1] = sample.time;
    memcpy(mempcpy(record + 2, sample.numbers, numbers * 8), sample.text, text_words * 8);
    span->end += words;
}

static void expect_sample(struct unpacker *unpacker, struct sample sample)
{
    uint64_t tag, number;
    bool cut;
    ck_assert(unpack_event(unpacker, &tag));
    ck_assert_uint_eq(tag, sample.type * 4 + PHASE_INSTANT);
    ck_assert_uint_eq(unpacker->time, 5000 + 2 * sample.time);
    for (uint32_t i = 0; i < sample.type % 13; i++)
        ck_assert(unpack_number(unpacker, i, &number) && number == sample.numbers[i]);
    if (sample.type % 2) {
        ck_assert(unpack_text(unpacker, &cut) && !cut);
        ck_assert_uint_eq(unpacker->slot->text_size, strlen(sample.text));
    }
}

START_TEST(events_come_back_as_they_were_packed_across_the_end_of_a_ring)
{
    static struct ring_memory ring;
    const struct tick_scale scale = {.time = 5000, .rate = UINT64_C(2) << 32};
    const uint64_t start = RING_WORDS - 5001, total = 3000;
    struct ring_span span = {
        .memory = &ring, .lap = RING_WORDS, .cursor.position = start, .end = start};
    uint64_t seed = 1, index;
    for (index = 0; index < total; index++)
        put_sample(&span, &ring, make_sample(&seed, index));

    for (seed = 1, index = 0; span.cursor.position < span.end;) {
        struct buffer out = {0};
        struct unpacker unpacker;
        struct event_memory remembered[MEMORY_SLOTS];
        struct events_header header;
        uint32_t count = events_pack(&out, &span, BLOCK_RING_WORDS, &scale).count;
        struct block block = {.payload = out.data, .size = out.size};
        ck_assert(unpacker_init(&unpacker, remembered, &block, &header) && header.count == count);
        while (count--)
            expect_sample(&unpacker, make_sample(&seed, index++));
        ck_assert_ptr_eq(unpacker.next, unpacker.end);
        buffer_free(&out);
    }
    ck_assert_uint_eq(index, total);
}

START_TEST(a_varint_never_reads_past_its_end)
{
    char bytes[10];
    const char *end = varint_put(bytes, UINT64_MAX);
    uint64_t value;
    ck_assert_int_eq(end - bytes, 10);
    for (int size = 0; size <= 10; size++)
        ck_assert_int_eq(varint_get(&(const char *){bytes}, bytes + size, &value), size == 10);
    ck_assert_uint_eq(value, UINT64_MAX);
}

static const char *parse_fields(struct type *type, const char *fields)
{
    static char definition[256];
    int size = snprintf(definition, sizeof(definition), "name%c%c%s", 0, 0, fields);
    return type_parse(type, definition, (size_t)size + 1);
}

START_TEST(fields_are_read_as_people_write_them)
{
    struct type type;
    ck_assert_ptr_null(parse_fields(&type, " step:INT,\tloss:float\r\nstd::string:Str "));
    ck_assert_uint_eq(type.field_count, 3);
    ck_assert_int_eq(type.fields[1].kind, FIELD_FLOAT);
    ck_assert_uint_eq(type.fields[2].name_size, strlen("std::string"));
    const char *const bad[] = {"step", ":int", "step:", "step:long", "a:int a:str"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(parse_fields(&type, bad[i]), "%s", bad[i]);
}

START_TEST(settings_take_their_syntax_and_no_other)
{
    int64_t duration;
    uint64_t size;
    ck_assert(!setting_parse_seconds("0.25", &duration) && duration == 250000000);
    ck_assert(!setting_parse_seconds(".5", &duration) && duration == 500000000);
    ck_assert(!setting_parse_seconds("0.00000000001", &duration) && duration == 1);
    ck_assert(!setting_parse_size("1GiB", &size) && size == 1073741824);
    ck_assert(!setting_parse_size("64kb", &size) && size == 65536);
    ck_assert(!setting_parse_size("0", &size) && size == 0);
    const char *const bad[] = {"", "-1", "1x", ".", "1e3", "nan", "1,", "99999999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
            ck_assert_int_eq(setting_check(setting, bad[i]), -EINVAL);
        ck_assert_int_eq(setting_parse_size(bad[i], &size), -EINVAL);
    }
    ck_assert_int_eq(setting_parse_size("63K", &size), -EINVAL);
    ck_assert_int_eq(setting_check(SETTING_TRACE_LEVEL, "3"), -EINVAL);
    ck_assert_int_eq(setting_check(SETTING_DUMP, "5-3"), -EINVAL);
}

START_TEST(a_control_file_is_read_up_to_its_last_whole_line)
{
    const char text[] = "\xef\xbb\xbfTrace_Level 2\r\n\nnonsense\ndump 0, 3-5\nprogress_timeout 1";
    test_write_file("control", text, strlen(text));
    for (int rank = 0; rank < 7; rank++) {
        struct settings settings = SETTINGS_UNSET;
        uint64_t offset = 0;
        bool dump = false;
        ck_assert_int_eq(settings_read(&settings, AT_FDCWD, FILE_CONTROL, &offset, rank, &dump), 0);
        ck_assert(settings.trace_level == 2 && settings.progress_timeout == -1);
        ck_assert_str_eq(text + offset, "progress_timeout 1");
        ck_assert_int_eq(dump, rank == 0 || (rank >= 3 && rank <= 5));
    }
}

START_TEST(a_snapshot_may_gain_tables_and_fields)
{
    const uint32_t later[] = {99, 4, 1, 7, SNAPSHOT_RUNTIMES, 12, 1, SNAPSHOT_FINALIZING, 1, 7};
    struct snapshot snapshot = {0};
    ck_assert_int_eq(snapshot_decode(&snapshot, later, sizeof(later)), 0);
    const struct snapshot_runtime *mpi = snapshot_row(&snapshot, SNAPSHOT_RUNTIMES, 1);
    ck_assert(mpi && mpi->phase == SNAPSHOT_FINALIZING && mpi->incomplete == 1);
    ck_assert_ptr_null(snapshot_row(&snapshot, SNAPSHOT_RUNTIMES, 2));
    ck_assert_int_eq(snapshot_decode(&snapshot, later, sizeof(later) - 1), -EBADMSG);
    snapshot_free(&snapshot);
}

START_TEST(a_rank_has_one_file_name)
{
    struct run_file file;
    ck_assert(run_file_parse("rank12.state", &file) && file.kind == FILE_STATE);
    ck_assert_int_eq(file.rank, 12);
    const char *const others[] = {"rank012.state", "rank+1.state",       "rank-1.state",
                                  "rank.state",    "rank16777216.state", "rank1.state~"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        ck_assert(!run_file_parse(others[i], &file));
}

void tests_add(TCase *tests)
{
    tcase_add_test(tests, the_sizes_of_version_1_stand);
    tcase_add_test(tests, a_header_counts_only_once_its_magic_is_whole);
    tcase_add_test(tests, no_changed_byte_of_a_header_passes);
    tcase_add_test(tests, a_cut_log_is_a_torn_tail);
    tcase_add_test(tests, a_bad_block_before_a_good_one_is_damage);
    tcase_add_test(tests, a_block_holds_only_in_its_own_place);
    tcase_add_test(tests, events_come_back_as_they_were_packed_across_the_end_of_a_ring);
    tcase_add_test(tests, a_varint_never_reads_past_its_end);
    tcase_add_test(tests, fields_are_read_as_people_write_them);
    tcase_add_test(tests, settings_take_their_syntax_and_no_other);
    tcase_add_test(tests, a_control_file_is_read_up_to_its_last_whole_line);
    tcase_add_test(tests, a_snapshot_may_gain_tables_and_fields);
    tcase_add_test(tests, a_rank_has_one_file_name);
}
