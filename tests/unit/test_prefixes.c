/* However a file is cut and however it arrives, its rank file is the start of the whole file's. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/file.h"
#include "formats/foreign/foreign.h"
#include "formats/foreign/rank_file.h"
#include "support.h"

#define ROUNDS 4
#define CUTS 40 /* in a round, on average */

static const char *const samples[] = {
    "cycles/vm_13094.1798217919641543590.pt.trace.json.gz",
    "kineto/kineto-metadata-key-quote.json",
    "kineto/kineto-metadata-value-quote.json",
    "kineto/kineto-name-quote.json",
    "kineto/legacy.json",
    "execution-trace/et-name-backslash.et.json",
    "execution-trace/et-name-newline.et.json",
    "execution-trace/et-name-nonascii.et.json",
    "execution-trace/et-name-quote.et.json",
    "param/rank0.json",
    "flight-recorder/comm_lib_trace_rank_1",
    "pickle/comm_lib_trace_rank_1",
    "parsec/tiny-0.prof",
    "jsonl/rank0.jsonl",
};

static struct buffer read_sample(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/formats/%s", getenv("RANKFS_TEST_FIXTURES"), name);
    gzFile file = gzopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    struct buffer text = {0};
    text.size = (size_t)gzread(file, buffer_reserve(&text, 1 << 20), 1 << 20);
    gzclose(file);
    return text;
}

static void compress_in_place(struct buffer *text)
{
    gzFile file = gzopen("packed.tmp", "wb");
    ck_assert_int_eq(gzwrite(file, text->data, (unsigned)text->size), (int)text->size);
    gzclose(file);
    buffer_free(text);
    *text = test_read_file("packed.tmp");
}

static void append_to(const char *path, const struct buffer *text, size_t from, size_t to)
{
    int fd = file_open(AT_FDCWD, path, O_WRONLY | O_CREAT, NULL);
    ck_assert_int_eq(file_write(fd, text->data + from, to - from, from), 0);
    file_close(&fd);
}

static struct buffer read_stream(struct stream *stream)
{
    struct stream_extent extent;
    struct stream_reader reader;
    struct buffer lines = {0};
    ck_assert_int_eq(stream_measure(stream, &extent), 0);
    ck_assert_int_eq(stream_reader_open(&reader, stream), 0);
    lines.size =
        (size_t)stream_reader_read(&reader, buffer_reserve(&lines, extent.size), extent.size, 0);
    ck_assert_uint_eq(lines.size, extent.size);
    stream_reader_close(&reader);
    return lines;
}

/* What the one rank of a source shows. Until the file's format can be told, that is nothing. */
struct sight {
    struct buffer lines;
    struct rank_status status;
    uint64_t stream;
};

static struct sight look(struct foreign *foreign)
{
    struct sight sight = {.status.state = RANK_PARTIAL};
    struct source_listing listing = {0};
    ck_assert_int_eq(foreign_list(foreign, &listing), 0);
    if (listing.runs.size) {
        struct run *run = *BUFFER_ITEMS(&listing.runs, struct run *);
        struct stream *stream;
        ck_assert_int_eq(run_lines(run, 0, RANK_CURRENT, &stream), 0);
        sight.lines = read_stream(stream);
        sight.stream = stream->id;
        stream_release(stream);
        run_status(run, 0, &sight.status);
    }
    source_listing_free(&listing);
    return sight;
}

static struct sight look_afresh(const struct source_place *place)
{
    struct foreign *foreign;
    ck_assert_int_eq(foreign_create(place, &foreign), 0);
    struct sight sight = look(foreign);
    foreign_destroy(foreign);
    return sight;
}

static void assert_prefix(const struct sight *sight, const struct buffer *whole)
{
    uint64_t count = 0;
    ck_assert_uint_le(sight->lines.size, whole->size);
    for (size_t i = 0; i < sight->lines.size; i++)
        count += sight->lines.data[i] == '\n';
    ck_assert_uint_eq(sight->status.events, count);
    ck_assert_msg(sight->status.state != RANK_ERROR, "%s", sight->status.note);
    if (!sight->lines.size)
        return;
    ck_assert_mem_eq(sight->lines.data, whole->data, sight->lines.size);
    ck_assert(sight->lines.data[sight->lines.size - 1] == '\n');
}

/* A source that follows the file must show at each cut what a new one shows, on one stream. */
static void feed(const struct source_place *place, const struct buffer *text,
                 const struct buffer *whole, uint64_t *seed)
{
    struct foreign *foreign;
    ck_assert_int_eq(foreign_create(place, &foreign), 0);
    test_write_file(place->file, "", 0);
    uint64_t stream = 0;
    for (size_t size = 0; size < text->size;) {
        size_t most = test_random(seed) % 2 ? 3 : 4 * text->size / CUTS;
        size_t more = 1 + test_random(seed) % most, next = MIN(size + more, text->size);
        append_to(place->file, text, size, next);
        size = next;

        struct sight followed = look(foreign), fresh = look_afresh(place);
        assert_prefix(&followed, whole);
        assert_prefix(&fresh, whole);
        ck_assert_uint_eq(followed.lines.size, fresh.lines.size);
        ck_assert_uint_eq(followed.status.repaired, fresh.status.repaired);
        ck_assert_uint_eq(followed.status.skipped, fresh.status.skipped);
        ck_assert_int_eq(followed.status.state, fresh.status.state);
        ck_assert(!stream || followed.stream == stream);
        if (followed.lines.size)
            stream = followed.stream;
        buffer_free(&followed.lines);
        buffer_free(&fresh.lines);
    }
    foreign_destroy(foreign);
}

START_TEST(a_prefix_of_a_file_gives_a_prefix_of_its_lines)
{
    struct buffer text = read_sample(samples[_i / 2]);
    if (_i % 2)
        compress_in_place(&text);
    struct source_place place = {.file = "rank0", .dir = AT_FDCWD, .format = FORMAT_AUTO};
    test_write_file(place.file, text.data, text.size);
    struct sight whole = look_afresh(&place);
    ck_assert_int_eq(whole.status.state, RANK_COMPLETE);
    ck_assert_uint_gt(whole.status.events, 2);

    uint64_t seed = (uint64_t)_i;
    for (int round = 0; round < ROUNDS; round++)
        feed(&place, &text, &whole.lines, &seed);
    buffer_free(&whole.lines);
    buffer_free(&text);
}
END_TEST

START_TEST(an_event_shows_with_its_last_byte)
{
    struct buffer text = read_sample("param/rank0.json");
    struct source_place place = {.file = "rank0", .dir = AT_FDCWD, .format = FORMAT_AUTO};
    uint64_t braces = 0;
    for (size_t size = 1; size <= text.size; size++) {
        append_to(place.file, &text, size - 1, size);
        braces += text.data[size - 1] == '}';
        struct sight sight = look_afresh(&place);
        ck_assert_uint_eq(sight.status.events, braces);
        buffer_free(&sight.lines);
    }
    buffer_free(&text);
}
END_TEST

extern const struct reader jsonl_reader;

static void make_lines(struct buffer *text, struct buffer *lines, int count, char letter)
{
    for (int i = 0; i < count; i++) {
        buffer_printf(text, "{\"%c\": %d}\n", letter, i);
        buffer_printf(lines, "{\"rank\":0,\"ph\":\"i\",\"name\":\"\",\"args\":{\"%c\":%d}}\n",
                      letter, i);
    }
}

/* The cache has room for none of the lines, for some, or for all. */
START_TEST(lines_that_the_cache_has_lost_are_decoded_again_or_refused)
{
    static const uint64_t capacities[] = {0, 2 << 20, 64 << 20};
    struct buffer text = {0}, expected = {0}, other = {0};
    make_lines(&text, &expected, 100000, 'a');
    if (_i % 2)
        compress_in_place(&text);
    struct decoding_context shared = {AT_FDCWD, cache_create(capacities[_i / 2])};
    struct rank_file *file = rank_file_create(&shared, 0, NULL);
    rank_file_extend(file, &(struct rank_source){"rank0", &jsonl_reader, false}, 1, NULL);
    struct stream *stream = rank_file_stream(file);
    struct stream_reader reader;
    ck_assert_int_eq(stream_reader_open(&reader, stream), 0);

    char data[5000];
    uint64_t seed = 1;
    struct stream_extent extent;
    for (size_t part = 0; part < 4; part++) {
        append_to("rank0", &text, text.size * part / 4, text.size * (part + 1) / 4);
        ck_assert_int_eq(stream_measure(stream, &extent), 0);
        for (int i = 0; i < 5; i++) {
            uint64_t offset = test_random(&seed) % (extent.size - sizeof(data));
            offset = i == 0 || i == 4 ? extent.size - sizeof(data) : offset;
            ck_assert_int_eq(stream_reader_read(&reader, data, sizeof(data), offset), sizeof(data));
            ck_assert_mem_eq(data, expected.data + offset, sizeof(data));
        }
    }
    ck_assert_uint_eq(extent.size, expected.size);

    text.size = 0;
    make_lines(&text, &other, 100000, 'b');
    test_write_file("rank0", text.data, text.size);
    ssize_t count = stream_reader_read(&reader, data, sizeof(data), 0);
    ck_assert(count == sizeof(data) ? !memcmp(data, expected.data, sizeof(data))
                                    : count == -ESTALE && capacities[_i / 2] < expected.size);

    stream_reader_close(&reader);
    stream_release(stream);
    cache_destroy(shared.cache);
    buffer_free(&text);
    buffer_free(&expected);
    buffer_free(&other);
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_loop_test(tests, a_prefix_of_a_file_gives_a_prefix_of_its_lines, 0,
                        2 * COUNT_OF(samples));
    tcase_add_test(tests, an_event_shows_with_its_last_byte);
    tcase_add_loop_test(tests, lines_that_the_cache_has_lost_are_decoded_again_or_refused, 0, 6);
}
