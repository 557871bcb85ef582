#include "views/survey.h"

/* `previous` is the same field of the row before, which neighbours on one host can share. */
static size_t keep_text(struct survey *survey, const char *text, size_t previous)
{
    if (previous < survey->text.size && !strcmp(text, survey->text.data + previous))
        return previous;
    size_t offset = *text ? survey->text.size : 0;
    if (*text)
        buffer_append(&survey->text, text, strlen(text) + 1);
    return offset;
}

/* Another tool may write a file again with as many events as before, which only this shows. */
static uint64_t stream_id(struct run *run, int rank)
{
    struct stream *lines;
    if (run->format == FORMAT_RANKFS || run_lines(run, rank, RANK_CURRENT, &lines))
        return 0;
    uint64_t id = lines->id;
    stream_release(lines);
    return id;
}

static void add_rank(struct survey *survey, int rank)
{
    struct rank_status status;
    run_status(survey->run, rank, &status);
    struct survey_row row = {
        .rank = rank,
        .state = status.state,
        .events = status.events,
        .dropped = status.dropped,
        .skipped = status.skipped,
        .repaired = status.repaired,
        .expired = status.expired,
        .stream = stream_id(survey->run, rank),
        .pid = status.pid,
    };
    size_t count = BUFFER_COUNT(&survey->rows, struct survey_row);
    const struct survey_row *last =
        count ? &BUFFER_ITEMS(&survey->rows, struct survey_row)[count - 1] : &row;
    row.host = keep_text(survey, status.host, last->host);
    row.note = keep_text(survey, status.note, last->note);
    buffer_append(&survey->rows, &row, sizeof(row));
    survey->live |= rank_state_is_live(row.state);
    survey->finished &= row.state == RANK_COMPLETE || row.state == RANK_DEAD;
}

/* Adds the ranks from `first` up to `end`, which have no file. `room` counts the rows left. */
static void add_missing(struct survey *survey, int first, int end, int *room)
{
    int count = MAX(MIN(end, survey->size) - first, 0), listed = MIN(count, *room);
    for (int rank = first; rank < first + listed; rank++)
        add_rank(survey, rank);
    *room -= listed;
    survey->unlisted += count - listed;
}

static int add_ranks(struct survey *survey)
{
    struct buffer ranks = {0};
    int size = run_ranks(survey->run, &ranks), next = 0, room = MISSING_ROW_LIMIT;
    survey->size = MAX(size, 0);
    survey->finished = ranks.size > 0;
    for (size_t i = 0; size >= 0 && i < BUFFER_COUNT(&ranks, int); i++) {
        int rank = BUFFER_ITEMS(&ranks, int)[i];
        add_missing(survey, next, rank, &room);
        add_rank(survey, rank);
        next = rank + 1;
    }
    add_missing(survey, next, size, &room);
    buffer_free(&ranks);
    return MIN(size, 0);
}

int survey_take(struct survey *survey, struct source *source, struct run *run)
{
    *survey = (struct survey){.run = run ? run_hold(run) : NULL};
    buffer_putc(&survey->text, '\0');
    int error = source_list(source, &survey->listing);
    if (!error && run)
        error = add_ranks(survey);
    return survey->rows.failed || survey->text.failed ? -ENOMEM : error;
}

void survey_free(struct survey *survey)
{
    run_release(survey->run);
    source_listing_free(&survey->listing);
    buffer_free(&survey->rows);
    buffer_free(&survey->text);
    *survey = (struct survey){0};
}

static bool same_bytes(const struct buffer *left, const struct buffer *right)
{
    return left->size == right->size &&
           (!left->size || !memcmp(left->data, right->data, left->size));
}

static bool same_ignored(const struct buffer *left, const struct buffer *right)
{
    if (left->size != right->size)
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(left, struct ignored_file); i++) {
        const struct ignored_file *one = &BUFFER_ITEMS(left, struct ignored_file)[i];
        const struct ignored_file *other = &BUFFER_ITEMS(right, struct ignored_file)[i];
        if (strcmp(one->path, other->path) || strcmp(one->why, other->why))
            return false;
    }
    return true;
}

bool survey_equal(const struct survey *left, const struct survey *right)
{
    return left->run == right->run && left->size == right->size &&
           same_bytes(&left->rows, &right->rows) && same_bytes(&left->text, &right->text) &&
           same_bytes(&left->listing.runs, &right->listing.runs) &&
           same_ignored(&left->listing.ignored, &right->listing.ignored);
}
