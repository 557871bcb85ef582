/*
 * An export's bytes are a document. Making one renders it once, to learn its size and to leave
 * bookmarks along the way. A read renders it again, from where the reader was or from a bookmark.
 */
#include "export/export.h"

#include <stdlib.h>

#include "base/task.h"
#include "export/drawing.h"

#define REMEMBERED 256
#define TRIES 3
#define ALL_RANKS (-1)

/* Bookmarks start this far apart. Past a limit, every other one goes and the spacing doubles. */
#define FIRST_SPACING (1 << 20)
#define BOOKMARK_LIMIT 256
#define BOOKMARK_WEIGHT_LIMIT (8 << 20)

/* A reader keeps this much of what it has passed, as the kernel's reads can come out of order. */
#define KEPT_BEHIND (1 << 20)

enum document_stage {
    STAGE_PREAMBLE,
    STAGE_BETWEEN_RANKS,
    STAGE_IN_RANK,
    STAGE_ENDED,
};

/* All that it takes to go on rendering from one place. Zeroed, it is the start. */
struct document_place {
    uint64_t offset;
    enum document_stage stage;
    size_t next_rank;
    bool has_events;
    struct rank_reader reader;
    struct drawing drawing;
};

struct document {
    struct stream stream;
    struct plan plan;
    uint64_t size;
    struct buffer bookmarks; /* of struct document_place, in order */

    pthread_mutex_t mutex; /* guards the rest and the plan's pins; all else is fixed once made */
    unsigned readers;
};

struct document_cursor {
    struct document_place place;
    struct buffer text; /* what comes just before the place */
};

static void place_free(struct document_place *place)
{
    rank_reader_close(&place->reader);
    drawing_free(&place->drawing);
    *place = (struct document_place){0};
}

/* Fills a zeroed `copy`, which holds no descriptor. */
static int place_copy(struct document_place *copy, const struct document_place *place)
{
    *copy = (struct document_place){place->offset, place->stage, place->next_rank,
                                    .has_events = place->has_events};
    return rank_reader_copy(&copy->reader, &place->reader)
               ?: drawing_copy(&copy->drawing, &place->drawing);
}

static size_t place_weight(const struct document_place *place)
{
    return place->reader.stretches.size + drawing_weight(&place->drawing);
}

static int render_between_ranks(const struct plan *plan, struct document_place *place,
                                struct buffer *out)
{
    if (place->next_rank == BUFFER_COUNT(&plan->ranks, struct planned_rank)) {
        buffer_puts(out, "\n]}\n");
        place->stage = STAGE_ENDED;
        return 0;
    }
    const struct planned_rank *rank =
        BUFFER_ITEMS(&plan->ranks, struct planned_rank) + place->next_rank++;
    place->stage = STAGE_IN_RANK;
    drawing_start(&place->drawing, plan, rank, out);
    return rank_reader_open(&place->reader, &rank->input);
}

static int render_line(struct document_place *place, struct buffer *out)
{
    struct line line;
    int result = rank_reader_next(&place->reader, &line);
    if (result)
        return result < 0 ? result : drawing_add(&place->drawing, &line, out);
    result = drawing_finish(&place->drawing, out);
    rank_reader_close(&place->reader);
    drawing_free(&place->drawing);
    place->stage = STAGE_BETWEEN_RANKS;
    return result;
}

/* Appends the next piece, which may be empty, and moves past it. */
static int render(const struct plan *plan, struct document_place *place, struct buffer *out)
{
    size_t start = out->size;
    int error = 0;
    if (place->stage == STAGE_PREAMBLE) {
        json_put(out, json_in_buffer(&plan->preamble));
        place->stage = STAGE_BETWEEN_RANKS;
    } else {
        error = place->stage == STAGE_IN_RANK ? render_line(place, out)
                                              : render_between_ranks(plan, place, out);
        /* Every event comes with a comma before it, which the first must not have. */
        if (!place->has_events && out->size > start && out->data[start] == ',')
            out->data[start] = ' ';
        place->has_events |= out->size > start;
    }
    place->offset += out->size - start;
    return error ? error : buffer_error(out);
}

static size_t bookmark_count(const struct document *document)
{
    return BUFFER_COUNT(&document->bookmarks, struct document_place);
}

static struct document_place *bookmark_at(const struct document *document, size_t index)
{
    return BUFFER_ITEMS(&document->bookmarks, struct document_place) + index;
}

/* Returns the weight of those that are left. */
static size_t thin_bookmarks(struct document *document)
{
    size_t kept = 0, weight = 0;
    for (size_t i = 0; i < bookmark_count(document); i++) {
        if (i % 2 == 0) {
            place_free(bookmark_at(document, i));
        } else {
            weight += place_weight(bookmark_at(document, i));
            *bookmark_at(document, kept++) = *bookmark_at(document, i);
        }
    }
    document->bookmarks.size = kept * sizeof(struct document_place);
    return weight;
}

static int add_bookmark(struct document *document, const struct document_place *place)
{
    struct document_place *bookmark =
        (void *)buffer_reserve(&document->bookmarks, sizeof(*bookmark));
    if (!bookmark)
        return -ENOMEM;
    document->bookmarks.size += sizeof(*bookmark);
    return place_copy(bookmark, place);
}

static int find_size(struct document *document)
{
    struct document_place place = {0};
    struct buffer text = {0};
    uint64_t spacing = FIRST_SPACING, next = FIRST_SPACING;
    size_t weight = 0;
    int error = 0;
    while (!error && place.stage != STAGE_ENDED) {
        text.size = 0;
        error = render(&document->plan, &place, &text);
        if (error || place.offset < next)
            continue;
        error = add_bookmark(document, &place);
        weight += place_weight(&place);
        if (bookmark_count(document) >= BOOKMARK_LIMIT || weight > BOOKMARK_WEIGHT_LIMIT) {
            weight = thin_bookmarks(document);
            spacing *= 2;
        }
        next = place.offset + spacing;
    }
    document->size = place.offset;
    place_free(&place);
    buffer_free(&text);
    return error;
}

static int document_measure(struct stream *stream, struct stream_extent *extent)
{
    const struct document *document = CONTAINER_OF(stream, struct document, stream);
    *extent = (struct stream_extent){document->size, document->plan.modified, .final = true};
    return 0;
}

/* Pins keep deleted logs on disk, so they go with the last reader and come back with the next. */
static int count_reader(struct document *document, bool arrives)
{
    pthread_mutex_lock(&document->mutex);
    int error = arrives && !document->readers ? plan_pin(&document->plan) : 0;
    if (!arrives)
        document->readers--;
    else if (!error)
        document->readers++;
    if (!document->readers)
        plan_unpin(&document->plan);
    pthread_mutex_unlock(&document->mutex);
    return error;
}

static int document_open(struct stream *stream, void **cursor)
{
    struct document *document = CONTAINER_OF(stream, struct document, stream);
    *cursor = calloc(1, sizeof(struct document_cursor));
    int error = *cursor ? count_reader(document, true) : -ENOMEM;
    if (error)
        free(*cursor);
    return error;
}

static void cursor_reset(struct document_cursor *cursor)
{
    place_free(&cursor->place);
    buffer_free(&cursor->text);
}

static void document_close(struct stream *stream, void *cursor)
{
    cursor_reset(cursor);
    free(cursor);
    count_reader(CONTAINER_OF(stream, struct document, stream), false);
}

/* Moves the cursor to the last bookmark before `offset`, unless it is nearer where it is. */
static int cursor_approach(struct document_cursor *cursor, const struct document *document,
                           uint64_t offset)
{
    const struct document_place *nearest = NULL;
    for (size_t i = 0; i < bookmark_count(document) && bookmark_at(document, i)->offset <= offset;
         i++)
        nearest = bookmark_at(document, i);
    bool has_passed = offset < cursor->place.offset - cursor->text.size;
    if (!has_passed && (!nearest || nearest->offset <= cursor->place.offset))
        return 0;
    cursor_reset(cursor);
    return nearest ? place_copy(&cursor->place, nearest) : 0;
}

/* Drops the text that lies far enough before `offset`. */
static void cursor_trim(struct document_cursor *cursor, uint64_t offset)
{
    struct buffer *text = &cursor->text;
    uint64_t behind = MIN(offset, cursor->place.offset) - (cursor->place.offset - text->size);
    if (behind > 2 * KEPT_BEHIND) {
        text->size -= behind - KEPT_BEHIND;
        memmove(text->data, text->data + behind - KEPT_BEHIND, text->size);
    }
}

static int document_read(struct stream *stream, void *state, char *data, size_t size,
                         uint64_t offset)
{
    const struct document *document = CONTAINER_OF(stream, struct document, stream);
    struct document_cursor *cursor = state;
    int error = cursor_approach(cursor, document, offset);
    while (!error && cursor->place.offset < offset + size) {
        cursor_trim(cursor, offset);
        error = cursor->place.stage == STAGE_ENDED
                    ? -ESTALE
                    : render(&document->plan, &cursor->place, &cursor->text);
    }
    if (error)
        cursor_reset(cursor);
    else
        memcpy(data, cursor->text.data + cursor->text.size - (cursor->place.offset - offset), size);
    return error;
}

static void document_destroy(struct stream *stream)
{
    struct document *document = CONTAINER_OF(stream, struct document, stream);
    for (size_t i = 0; i < bookmark_count(document); i++)
        place_free(bookmark_at(document, i));
    buffer_free(&document->bookmarks);
    plan_free(&document->plan);
    free(document);
}

static const struct stream_ops document_ops = {
    .measure = document_measure,
    .open = document_open,
    .close = document_close,
    .read = document_read,
    .destroy = document_destroy,
};

/* Takes over `plan`, whatever the result. */
static int document_create(struct plan *plan, struct stream **stream)
{
    struct document *document = calloc(1, sizeof(*document));
    if (!document) {
        plan_free(plan);
        return -ENOMEM;
    }
    stream_init(&document->stream, &document_ops);
    pthread_mutex_init(&document->mutex, NULL);
    document->plan = *plan;
    int error = find_size(document) ?: task_check();
    if (error)
        stream_release(&document->stream);
    else
        *stream = &document->stream;
    return error;
}

struct remembered {
    struct stream *stream; /* NULL if the place is free */
    const struct run *run; /* which the stream holds */
    int rank;
    uint64_t version;
    uint64_t last_use;
};

struct exports {
    pthread_mutex_t mutex; /* guards the rest; never held while an export is made */
    uint64_t uses;
    struct remembered remembered[REMEMBERED];
};

int exports_create(struct exports **exports)
{
    *exports = calloc(1, sizeof(**exports));
    if (!*exports)
        return -ENOMEM;
    pthread_mutex_init(&(*exports)->mutex, NULL);
    return 0;
}

void exports_destroy(struct exports *exports)
{
    if (!exports)
        return;
    for (size_t i = 0; i < REMEMBERED; i++)
        stream_release(exports->remembered[i].stream);
    pthread_mutex_destroy(&exports->mutex);
    free(exports);
}

/* The place of the same export, in any version; or else the one that was used longest ago. */
static struct remembered *find_place(struct exports *exports, const struct remembered *wanted)
{
    struct remembered *oldest = exports->remembered;
    for (struct remembered *each = oldest; each < exports->remembered + REMEMBERED; each++) {
        if (each->run == wanted->run && each->rank == wanted->rank)
            return each;
        if (each->last_use < oldest->last_use)
            oldest = each;
    }
    return oldest;
}

/*
 * Gives a reference to the remembered export that is `wanted`. If there is none, it remembers and
 * gives the stream in `wanted`, if any, whose reference it takes in every case.
 */
static struct stream *recall(struct exports *exports, struct remembered wanted)
{
    struct stream *unused = wanted.stream, *found = NULL;
    pthread_mutex_lock(&exports->mutex);
    struct remembered *place = find_place(exports, &wanted);
    bool is_known =
        place->run == wanted.run && place->rank == wanted.rank && place->version == wanted.version;
    if (!is_known && wanted.stream) {
        unused = place->stream;
        *place = wanted;
    }
    if (is_known || wanted.stream) {
        place->last_use = ++exports->uses;
        found = stream_hold(place->stream);
    }
    pthread_mutex_unlock(&exports->mutex);
    stream_release(unused);
    return found;
}

static int make(struct run *run, int rank, struct stream **stream)
{
    struct plan plan;
    int error = rank == ALL_RANKS ? plan_timeline(&plan, run) : plan_kineto(&plan, run, rank);
    if (error)
        plan_free(&plan);
    return error ?: document_create(&plan, stream);
}

static int find_or_make(struct exports *exports, struct run *run, int rank, struct stream **stream)
{
    struct remembered wanted = {
        .run = run,
        .rank = rank,
        .version = rank == ALL_RANKS ? run_version(run) : run_rank_version(run, rank),
    };
    if ((*stream = recall(exports, wanted)))
        return 0;

    /* A log can still rotate away in the moment before it is pinned. */
    int error = -ESTALE;
    for (int tries = 0; error == -ESTALE && tries < TRIES; tries++)
        error = make(run, rank, &wanted.stream);
    if (!error)
        *stream = recall(exports, wanted);
    return error;
}

int exports_timeline(struct exports *exports, struct run *run, struct stream **stream)
{
    return find_or_make(exports, run, ALL_RANKS, stream);
}

int exports_kineto(struct exports *exports, struct run *run, int rank, struct stream **stream)
{
    return rank < 0 ? -ENOENT : find_or_make(exports, run, rank, stream);
}
