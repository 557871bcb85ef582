#include "views/journal.h"

#include <search.h>
#include <stdlib.h>

#include "base/log.h"
#include "formats/native/native.h"
#include "views/dumps.h"

struct journal {
    struct stream stream;
    struct run *run; /* NULL for the log */
    int rank;

    pthread_mutex_t mutex; /* guards the rest */
    struct buffer text;
    uint64_t version;
    int64_t modified;
    bool ended;
};

struct journals {
    pthread_mutex_t mutex; /* guards the rest */
    struct run *run;
    void *dumps; /* a search tree of that run's journals, by rank */
    void *log;   /* the same, of one */
};

static struct journal *journal_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct journal, stream);
}

static bool starts_with(const struct buffer *text, const struct buffer *start)
{
    return !start->size ||
           (text->size >= start->size && !memcmp(text->data, start->data, start->size));
}

static int journal_catch_up(struct journal *journal)
{
    uint64_t version =
        journal->run ? native_dumps_version(journal->run, journal->rank) : log_version();
    if (journal->ended || version == journal->version)
        return 0;

    struct buffer text = {0};
    int error = 0;
    if (journal->run)
        error = dumps_text(journal->run, journal->rank, &text);
    else
        log_recent(&text);
    if (!error || error == -ENOENT)
        error = buffer_error(&text);

    if (!error && starts_with(&text, &journal->text)) {
        struct buffer old = journal->text;
        journal->text = text;
        text = old;
        journal->version = version;
        journal->modified = time_now(CLOCK_REALTIME);
    } else if (!error) {
        journal->ended = true;
    }
    buffer_free(&text);
    return error;
}

static int journal_measure(struct stream *stream, struct stream_extent *extent)
{
    struct journal *journal = journal_of(stream);
    pthread_mutex_lock(&journal->mutex);
    int error = journal_catch_up(journal);
    *extent = (struct stream_extent){journal->text.size, journal->modified, journal->ended};
    pthread_mutex_unlock(&journal->mutex);
    return error;
}

static int journal_read(struct stream *stream, void *cursor, char *data, size_t size,
                        uint64_t offset)
{
    (void)cursor;
    struct journal *journal = journal_of(stream);
    pthread_mutex_lock(&journal->mutex);
    memcpy(data, journal->text.data + offset, size);
    pthread_mutex_unlock(&journal->mutex);
    return 0;
}

static void journal_destroy(struct stream *stream)
{
    struct journal *journal = journal_of(stream);
    run_release(journal->run);
    buffer_free(&journal->text);
    free(journal);
}

static const struct stream_ops journal_ops = {
    .measure = journal_measure,
    .read = journal_read,
    .destroy = journal_destroy,
};

static int compare_ranks(const void *left, const void *right)
{
    return ((const struct journal *)left)->rank - ((const struct journal *)right)->rank;
}

static void release_journal(void *journal)
{
    stream_release(&((struct journal *)journal)->stream);
}

static struct journal *add_journal(void **known, struct run *run, int rank)
{
    struct journal *journal = malloc(sizeof(*journal));
    if (!journal)
        return NULL;
    *journal = (struct journal){
        .run = run ? run_hold(run) : NULL,
        .rank = rank,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .modified = time_now(CLOCK_REALTIME),
    };
    stream_init(&journal->stream, &journal_ops);
    if (tsearch(journal, known, compare_ranks))
        return journal;
    release_journal(journal);
    return NULL;
}

/* Gives a reference to the remembered journal, or to a new one if that is none or is `ended`. */
static struct stream *recall(struct journals *journals, struct run *run, int rank,
                             const struct stream *ended)
{
    pthread_mutex_lock(&journals->mutex);
    if (run && run != journals->run) {
        tdestroy(journals->dumps, release_journal);
        journals->dumps = NULL;
        run_release(journals->run);
        journals->run = run_hold(run);
    }
    void **known = run ? &journals->dumps : &journals->log;
    struct journal **found = tfind(&(struct journal){.rank = rank}, known, compare_ranks);
    struct journal *journal = found ? *found : NULL;
    if (journal && &journal->stream == ended) {
        tdelete(journal, known, compare_ranks);
        release_journal(journal);
        journal = NULL;
    }
    if (!journal)
        journal = add_journal(known, run, rank);
    struct stream *stream = journal ? stream_hold(&journal->stream) : NULL;
    pthread_mutex_unlock(&journals->mutex);
    return stream;
}

static int current(struct journals *journals, struct run *run, int rank, struct stream **stream)
{
    struct stream_extent extent;
    *stream = recall(journals, run, rank, NULL);
    if (*stream && !stream_measure(*stream, &extent) && extent.final) {
        struct stream *ended = *stream;
        *stream = recall(journals, run, rank, ended);
        stream_release(ended);
    }
    return *stream ? 0 : -ENOMEM;
}

int journals_create(struct journals **journals)
{
    *journals = malloc(sizeof(**journals));
    if (!*journals)
        return -ENOMEM;
    **journals = (struct journals){.mutex = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void journals_destroy(struct journals *journals)
{
    if (!journals)
        return;
    tdestroy(journals->dumps, release_journal);
    tdestroy(journals->log, release_journal);
    run_release(journals->run);
    free(journals);
}

int journals_log(struct journals *journals, struct stream **stream)
{
    return current(journals, NULL, 0, stream);
}

int journals_dumps(struct journals *journals, struct run *run, int rank, struct stream **stream)
{
    return current(journals, run, rank, stream);
}
