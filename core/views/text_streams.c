#include "views/text_streams.h"

#include <search.h>
#include <stdlib.h>

#include "base/log.h"
#include "formats/native/native.h"
#include "views/dumps.h"

struct fixed_text {
    struct stream stream;
    struct buffer text;
    int64_t made;
};

static int fixed_text_measure(struct stream *stream, struct stream_extent *extent)
{
    const struct fixed_text *fixed = CONTAINER_OF(stream, struct fixed_text, stream);
    *extent = (struct stream_extent){fixed->text.size, fixed->made, .final = true};
    return 0;
}

static int fixed_text_read(struct stream *stream, void *cursor, char *data, size_t size,
                           uint64_t offset)
{
    (void)cursor;
    memcpy(data, CONTAINER_OF(stream, struct fixed_text, stream)->text.data + offset, size);
    return 0;
}

static void fixed_text_destroy(struct stream *stream)
{
    struct fixed_text *fixed = CONTAINER_OF(stream, struct fixed_text, stream);
    buffer_free(&fixed->text);
    free(fixed);
}

static const struct stream_ops fixed_text_ops = {
    .measure = fixed_text_measure,
    .read = fixed_text_read,
    .destroy = fixed_text_destroy,
};

int fixed_text_create(struct buffer *text, struct stream **stream)
{
    struct fixed_text *fixed = text->failed ? NULL : malloc(sizeof(*fixed));
    if (!fixed) {
        buffer_free(text);
        return -ENOMEM;
    }
    stream_init(&fixed->stream, &fixed_text_ops);
    fixed->text = *text;
    fixed->made = time_now(CLOCK_REALTIME);
    *text = (struct buffer){0};
    *stream = &fixed->stream;
    return 0;
}

struct rolling_text {
    struct stream stream;
    struct run *run; /* NULL for the log */
    int rank;

    pthread_mutex_t mutex; /* guards the rest */
    struct buffer text;
    uint64_t version;
    int64_t modified;
    bool ended;
};

struct rolling_texts {
    pthread_mutex_t mutex; /* guards the rest */
    struct run *run;
    void *dumps; /* a search tree of that run's dumps, by rank */
    void *log;   /* the same, of one */
};

static struct rolling_text *rolling_text_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct rolling_text, stream);
}

static bool starts_with(const struct buffer *text, const struct buffer *start)
{
    return !start->size ||
           (text->size >= start->size && !memcmp(text->data, start->data, start->size));
}

static int rolling_text_catch_up(struct rolling_text *rolling)
{
    uint64_t version = rolling->run ? dumps_version(rolling->run, rolling->rank) : log_version();
    if (rolling->ended || version == rolling->version)
        return 0;

    struct buffer text = {0};
    int error = 0;
    if (rolling->run)
        error = dumps_text(rolling->run, rolling->rank, &text);
    else
        log_recent(&text);
    if (!error || error == -ENOENT)
        error = buffer_error(&text);

    if (!error && starts_with(&text, &rolling->text)) {
        struct buffer old = rolling->text;
        rolling->text = text;
        text = old;
        rolling->version = version;
        rolling->modified = time_now(CLOCK_REALTIME);
    } else if (!error) {
        rolling->ended = true;
    }
    buffer_free(&text);
    return error;
}

static int rolling_text_measure(struct stream *stream, struct stream_extent *extent)
{
    struct rolling_text *rolling = rolling_text_of(stream);
    pthread_mutex_lock(&rolling->mutex);
    int error = rolling_text_catch_up(rolling);
    *extent = (struct stream_extent){
        .size = rolling->text.size, .modified = rolling->modified, .final = rolling->ended};
    pthread_mutex_unlock(&rolling->mutex);
    return error;
}

static int rolling_text_read(struct stream *stream, void *cursor, char *data, size_t size,
                             uint64_t offset)
{
    (void)cursor;
    struct rolling_text *rolling = rolling_text_of(stream);
    pthread_mutex_lock(&rolling->mutex);
    memcpy(data, rolling->text.data + offset, size);
    pthread_mutex_unlock(&rolling->mutex);
    return 0;
}

static void rolling_text_destroy(struct stream *stream)
{
    struct rolling_text *rolling = rolling_text_of(stream);
    run_release(rolling->run);
    buffer_free(&rolling->text);
    free(rolling);
}

static const struct stream_ops rolling_text_ops = {
    .measure = rolling_text_measure,
    .read = rolling_text_read,
    .destroy = rolling_text_destroy,
};

static int compare_ranks(const void *left, const void *right)
{
    return ((const struct rolling_text *)left)->rank - ((const struct rolling_text *)right)->rank;
}

static void release_text(void *rolling)
{
    stream_release(&((struct rolling_text *)rolling)->stream);
}

static struct rolling_text *add_text(void **known, struct run *run, int rank)
{
    struct rolling_text *rolling = malloc(sizeof(*rolling));
    if (!rolling)
        return NULL;
    *rolling = (struct rolling_text){
        .run = run ? run_hold(run) : NULL,
        .rank = rank,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .modified = time_now(CLOCK_REALTIME),
    };
    stream_init(&rolling->stream, &rolling_text_ops);
    if (tsearch(rolling, known, compare_ranks))
        return rolling;
    release_text(rolling);
    return NULL;
}

/* Gives a reference to the remembered text, or to a new one if that is none or is `ended`. */
static struct stream *recall(struct rolling_texts *texts, struct run *run, int rank,
                             const struct stream *ended)
{
    pthread_mutex_lock(&texts->mutex);
    if (run && run != texts->run) {
        tdestroy(texts->dumps, release_text);
        texts->dumps = NULL;
        run_release(texts->run);
        texts->run = run_hold(run);
    }
    void **known = run ? &texts->dumps : &texts->log;
    struct rolling_text **found = tfind(&(struct rolling_text){.rank = rank}, known, compare_ranks);
    struct rolling_text *rolling = found ? *found : NULL;
    if (rolling && &rolling->stream == ended) {
        tdelete(rolling, known, compare_ranks);
        release_text(rolling);
        rolling = NULL;
    }
    if (!rolling)
        rolling = add_text(known, run, rank);
    struct stream *stream = rolling ? stream_hold(&rolling->stream) : NULL;
    pthread_mutex_unlock(&texts->mutex);
    return stream;
}

static int current(struct rolling_texts *texts, struct run *run, int rank, struct stream **stream)
{
    struct stream_extent extent;
    *stream = recall(texts, run, rank, NULL);
    if (*stream && !stream_measure(*stream, &extent) && extent.final) {
        struct stream *ended = *stream;
        *stream = recall(texts, run, rank, ended);
        stream_release(ended);
    }
    return *stream ? 0 : -ENOMEM;
}

int rolling_texts_create(struct rolling_texts **texts)
{
    *texts = malloc(sizeof(**texts));
    if (!*texts)
        return -ENOMEM;
    **texts = (struct rolling_texts){.mutex = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void rolling_texts_destroy(struct rolling_texts *texts)
{
    if (!texts)
        return;
    tdestroy(texts->dumps, release_text);
    tdestroy(texts->log, release_text);
    run_release(texts->run);
    free(texts);
}

int rolling_texts_log(struct rolling_texts *texts, struct stream **stream)
{
    return current(texts, NULL, 0, stream);
}

int rolling_texts_dumps(struct rolling_texts *texts, struct run *run, int rank,
                        struct stream **stream)
{
    return current(texts, run, rank, stream);
}
