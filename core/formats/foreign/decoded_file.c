#include "formats/foreign/decoded_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "formats/foreign/decoder.h"
#include "store/checksum.h"

#define HASTY_GROWTH (256 << 10)
#define FINGERPRINT_SIZE 2048 /* at each end of a file */

/*
 * Only decoding all of a file shows that it has grown, and was not rewritten with the same bytes at
 * both ends. A small file is decoded again at each change. A large one is followed from where it
 * was, and checked after an interval that is longer by a second for each RECHECK_RATE bytes.
 */
#define SMALL_FILE (256 << 10)
#define RECHECK_INTERVAL (10 * SECOND)
#define RECHECK_RATE (16 << 20)

/* Whole lines, as many as one step of the decoder gave. */
struct chunk {
    uint64_t offset;
    struct cached cached;
};

int decoded_file_init(struct decoded_file *decoded, const struct decoding_context *shared,
                      const struct reader *reader, const char *path, int rank)
{
    *decoded = (struct decoded_file){
        .shared = shared,
        .reader = reader,
        .path = strdup(path),
        .rank = rank,
        .summary.state = RANK_PARTIAL,
    };
    return decoded->path ? 0 : -ENOMEM;
}

void decoded_file_free(struct decoded_file *decoded)
{
    decoder_destroy(decoded->decoder);
    buffer_free(&decoded->chunks);
    free(decoded->summary.host);
    free(decoded->summary.note);
    free(decoded->path);
}

static struct chunk *chunk_at(const struct decoded_file *decoded, size_t index)
{
    return BUFFER_ITEMS(&decoded->chunks, struct chunk) + index;
}

static size_t chunk_count(const struct decoded_file *decoded)
{
    return BUFFER_COUNT(&decoded->chunks, struct chunk);
}

static int open_file(const struct decoded_file *decoded, struct stat *status)
{
    return file_open_beneath(decoded->shared->dir, decoded->path, O_RDONLY, status);
}

/* Makes `*decoder` if there is none, and lets it read the first `size` bytes of `fd`. */
static int attach(const struct decoded_file *decoded, struct decoder **decoder, int fd, off_t size)
{
    struct facts facts = {.rank = FACT_UNKNOWN, .time_base = decoded->time_base};
    if (!*decoder)
        *decoder = decoder_create(decoded->reader, &facts, decoded->rank);
    return *decoder ? decoder_attach(*decoder, fd, (uint64_t)size) : -ENOMEM;
}

static void drop(struct decoder **decoder)
{
    decoder_destroy(*decoder);
    *decoder = NULL;
}

/* Takes the decoder's next lines, which must be the chunk's. */
static int repeat_chunk(struct decoder *decoder, const struct chunk *chunk, const char **text)
{
    ssize_t size = decoder_take(decoder, chunk->cached.size, text);
    if (size < 0)
        return (int)size;
    return (size_t)size == chunk->cached.size && cache_matches(&chunk->cached, *text) ? 0 : -ESTALE;
}

static int add_chunks(struct decoded_file *decoded)
{
    struct decoded_summary *summary = &decoded->summary;
    const char *text;
    ssize_t size;
    while ((size = decoder_take(decoded->decoder, 0, &text)) > 0) {
        struct chunk *chunk = (void *)buffer_reserve(&decoded->chunks, sizeof(*chunk));
        if (!chunk)
            return -ENOMEM;
        chunk->offset = summary->size;
        chunk->cached = cache_put(decoded->shared->cache, text, (size_t)size);
        decoded->chunks.size += sizeof(*chunk);
        summary->size += (size_t)size;
        summary->events = decoded->decoder->events;
    }
    return (int)size;
}

/* Goes on with the paused decoder. A new one must first give the chunks that there are. */
static int decode(struct decoded_file *decoded, int fd, off_t size)
{
    size_t repeats = decoded->decoder ? 0 : chunk_count(decoded);
    int error = attach(decoded, &decoded->decoder, fd, size);
    const char *text;
    for (size_t i = 0; i < repeats && !error; i++)
        error = repeat_chunk(decoded->decoder, chunk_at(decoded, i), &text);
    return error ? error : add_chunks(decoded);
}

/* A time base that follows the events changes them all. */
static int decode_in_time(struct decoded_file *decoded, int fd, off_t size)
{
    bool shown = decoded->summary.size > 0;
    int error = 0;
    if (!shown && !decoded->decoder) {
        error = attach(decoded, &decoded->decoder, fd, size);
        if (!error)
            decoded->time_base = decoder_foresee_time_base(decoded->decoder);
    }
    if (!error)
        error = decode(decoded, fd, size);
    if (error || !decoder_missed_time_base(decoded->decoder))
        return error;
    if (shown)
        return -ESTALE;
    decoded->time_base = decoded->decoder->facts.time_base;
    decoded->summary.size = decoded->chunks.size = 0;
    drop(&decoded->decoder);
    return decode(decoded, fd, size);
}

static void set_text(char **field, const char *text)
{
    free(*field);
    *field = *text ? strdup(text) : NULL;
}

static void summarize(struct decoded_summary *summary, const struct decoder *decoder)
{
    const struct facts *facts = &decoder->facts;
    summary->skipped = decoder->skipped;
    summary->repaired = decoder->repaired;
    summary->job_size = facts->size;
    summary->has_collectives = facts->has_collectives;
    summary->first_time = decoder->first_time;
    summary->last_time = decoder->last_time;
    summary->pid = facts->pid > 0 && facts->pid <= INT_MAX ? (int)facts->pid : 0;
    summary->state = decoder->damaged    ? RANK_ERROR
                     : decoder->complete ? RANK_COMPLETE
                                         : RANK_PARTIAL;
    set_text(&summary->host, facts->host);

    char note[sizeof(decoder->note)];
    snprintf(note, sizeof(note), "%s", decoder->note);
    if (!*note && facts->rank != FACT_UNKNOWN && facts->rank != decoder->rank)
        snprintf(note, sizeof(note), "it says that it is rank %" PRId64, facts->rank);
    if (!*note && summary->state == RANK_PARTIAL)
        snprintf(note, sizeof(note), "%s",
                 decoder->why_unfinished ?: "no end yet: still being written, or cut off");
    set_text(&summary->note, note);
}

/* Stands for the first `size` bytes, by those at both ends. */
static uint64_t fingerprint(int fd, off_t size)
{
    char ends[2][FINGERPRINT_SIZE] = {0};
    file_read(fd, ends[0], (size_t)MIN(size, FINGERPRINT_SIZE), 0);
    if (size > FINGERPRINT_SIZE)
        file_read(fd, ends[1], FINGERPRINT_SIZE, (uint64_t)size - FINGERPRINT_SIZE);
    return checksum(ends, sizeof(ends), 0);
}

static bool needs_recheck(const struct decoded_file *decoded, int64_t size, bool hasty)
{
    if (decoded->verified || size <= SMALL_FILE)
        return !decoded->verified;
    return !hasty && time_now(CLOCK_MONOTONIC) - decoded->decoded_at - RECHECK_INTERVAL >
                         size / RECHECK_RATE * SECOND;
}

static int catch_up(struct decoded_file *decoded, int fd, const struct stat *status, bool hasty)
{
    struct stamp then = decoded->stamp, now = stamp_of(status);
    if (then.inode && (now.inode != then.inode || now.size < then.size))
        return -ESTALE;

    /* What is written through a mapping, as PaRSEC's magic is, need not change the stamp. */
    bool intact =
        then.inode && !decoded->failed && fingerprint(fd, then.size) == decoded->fingerprint;
    bool unchanged = intact && stamp_matches(&then, status);
    decoded->verified &= unchanged;
    bool recheck = needs_recheck(decoded, now.size, hasty);
    if (unchanged && !recheck)
        return 0;
    /* After a failure all of the file has to be decoded again. */
    int64_t new_text = intact ? now.size - then.size : now.size;
    if (hasty && (intact || decoded->failed) && new_text > HASTY_GROWTH)
        return 0;
    if (!intact || recheck || now.size == then.size)
        drop(&decoded->decoder);

    bool is_from_start = !decoded->decoder;
    decoded->verified = is_from_start && stamp_if_settled(status).inode;
    decoded->failed = false;
    decoded->stamp = now;
    decoded->fingerprint = fingerprint(fd, now.size);
    int error = decode_in_time(decoded, fd, now.size);
    if (error)
        return error;
    if (is_from_start)
        decoded->decoded_at = time_now(CLOCK_MONOTONIC);
    summarize(&decoded->summary, decoded->decoder);
    if (!decoder_pause(decoded->decoder))
        drop(&decoded->decoder);
    return 0;
}

/* Others are opened at each look, since that makes NFS ask its server. */
static bool is_finished_and_unchanged(const struct decoded_file *decoded)
{
    struct stat status;
    return decoded->summary.state == RANK_COMPLETE && !decoded->decoder && decoded->verified &&
           !fstatat(decoded->shared->dir, decoded->path, &status, 0) &&
           stamp_matches(&decoded->stamp, &status);
}

int decoded_file_update(struct decoded_file *decoded, bool hasty)
{
    if ((hasty && !decoded->stamp.inode) || is_finished_and_unchanged(decoded))
        return 0;
    struct stat status;
    int fd = open_file(decoded, &status);
    int error = fd < 0 ? fd : catch_up(decoded, fd, &status, hasty);
    file_close(&fd);
    if (!error)
        return 0;

    decoded->failed = true;
    char note[128];
    snprintf(note, sizeof(note), "cannot be read: %s", strerror(-error));
    set_text(&decoded->summary.note, note);
    decoded->summary.state = RANK_ERROR;
    drop(&decoded->decoder);
    if (error == -ENOENT && decoded->stamp.inode)
        return -ESTALE;
    bool is_ours = error == -ENOMEM || error == -EMFILE || error == -ENFILE || error == -EINTR;
    return is_ours || error == -ESTALE ? error : 0;
}

static size_t find_chunk(const struct decoded_file *decoded, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = chunk_count(decoded); high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(chunk_at(decoded, middle)->offset <= offset ? &low : &high) = middle;
    }
    return low;
}

/* Decodes up to the chunk at `index` again, and gives the cache all that it passes. */
static int recover(struct decoded_file *decoded, struct decoded_file_cursor *cursor, size_t index,
                   char *data)
{
    if (cursor->next_chunk > index)
        drop(&cursor->decoder);
    if (!cursor->decoder)
        cursor->next_chunk = 0;

    int fd = open_file(decoded, NULL);
    int error = fd < 0 ? fd : attach(decoded, &cursor->decoder, fd, decoded->stamp.size);
    for (; !error && cursor->next_chunk <= index; cursor->next_chunk++) {
        struct chunk *chunk = chunk_at(decoded, cursor->next_chunk);
        const char *text;
        error = repeat_chunk(cursor->decoder, chunk, &text);
        if (!error)
            chunk->cached = cache_put(decoded->shared->cache, text, chunk->cached.size);
        if (!error && cursor->next_chunk == index)
            memcpy(data, text, chunk->cached.size);
    }
    file_close(&fd);
    if (error || (cursor->decoder->finished && !decoder_can_resume(cursor->decoder) &&
                  cursor->next_chunk == chunk_count(decoded)))
        drop(&cursor->decoder);
    return error == -ENOENT ? -ESTALE : error;
}

int decoded_file_seek(struct decoded_file *decoded, struct decoded_file_cursor *cursor,
                      uint64_t offset)
{
    if (cursor->decoded != decoded)
        drop(&cursor->decoder);
    else if (offset - cursor->offset < cursor->text.size)
        return 0;

    size_t index = find_chunk(decoded, offset);
    const struct chunk *chunk = chunk_at(decoded, index);
    cursor->decoded = decoded;
    cursor->offset = chunk->offset;
    cursor->text.size = 0;
    char *data = buffer_reserve(&cursor->text, chunk->cached.size);
    int error = data ? 0 : -ENOMEM;
    if (!error && !cache_get(decoded->shared->cache, &chunk->cached, data))
        error = recover(decoded, cursor, index, data);
    if (!error)
        cursor->text.size = chunk->cached.size;
    return error;
}

void decoded_file_cursor_free(struct decoded_file_cursor *cursor)
{
    decoder_destroy(cursor->decoder);
    buffer_free(&cursor->text);
}

int decoded_file_header(const struct decoded_file *decoded, struct buffer *json)
{
    struct buffer members = {0};
    struct stat status;
    struct decoder *decoder =
        decoder_create(decoded->reader, &(struct facts){.rank = FACT_UNKNOWN}, decoded->rank);
    if (!decoder)
        return -ENOMEM;
    decoder->header = &members;

    int fd = open_file(decoded, &status);
    ssize_t result = fd < 0 ? fd : decoder_attach(decoder, fd, (uint64_t)status.st_size);
    const char *lines;
    while (result >= 0 && !decoder->finished)
        result = decoder_take(decoder, 0, &lines);
    file_close(&fd);

    buffer_putc(json, '{');
    json_put(json, json_in_buffer(&members));
    buffer_putc(json, '}');
    int error = result < 0 ? (int)result : MIN(buffer_error(&members), buffer_error(json));
    decoder_destroy(decoder);
    buffer_free(&members);
    return error;
}
