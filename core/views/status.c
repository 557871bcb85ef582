#include "views/status.h"

#include "base/ranks.h"
#include "base/text.h"
#include "formats/native/pass.h"
#include "views/columns.h"
#include "json/write.h"

#define IGNORED_LINE_LIMIT 20

/* Missing ranks beyond this many get no row, so that memory follows the ranks that are there. */
#define MISSING_ROW_LIMIT 10000

/* `previous` is the same field of the row before, which neighbours on one host can share. */
static size_t keep_text(struct status_table *status, const char *text, size_t previous)
{
    if (previous < status->text.size && !strcmp(text, status->text.data + previous))
        return previous;
    size_t offset = *text ? status->text.size : 0;
    if (*text)
        buffer_append(&status->text, text, strlen(text) + 1);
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

static void add_rank(struct status_table *status, int rank, const struct rank_status *seen)
{
    struct status_row row = {
        .rank = rank,
        .state = seen->state,
        .events = seen->events,
        .dropped = seen->dropped,
        .skipped = seen->skipped,
        .repaired = seen->repaired,
        .expired = seen->expired,
        .stream = stream_id(status->run, rank),
        .pid = seen->pid,
    };
    size_t count = BUFFER_COUNT(&status->rows, struct status_row);
    const struct status_row *last =
        count ? &BUFFER_ITEMS(&status->rows, struct status_row)[count - 1] : &row;
    row.host = keep_text(status, seen->host, last->host);
    row.note = keep_text(status, seen->note, last->note);
    buffer_append(&status->rows, &row, sizeof(row));
    status->live |= rank_state_is_live(row.state);
    status->finished &= row.state == RANK_COMPLETE || row.state == RANK_DEAD;
}

/* Adds the ranks from `first` up to `end`, which have no file. `room` counts the rows left. */
static void add_missing(struct status_table *status, int first, int end, int *room)
{
    int count = MAX(MIN(end, status->size) - first, 0), listed = MIN(count, *room);
    for (int rank = first; rank < first + listed; rank++) {
        struct rank_status seen;
        run_status(status->run, rank, &seen);
        add_rank(status, rank, &seen);
    }
    *room -= listed;
    status->unlisted += count - listed;
}

static int add_ranks(struct status_table *status)
{
    struct buffer ranks = {0};
    int size = run_ranks(status->run, &ranks), next = 0, room = MISSING_ROW_LIMIT;
    status->size = MAX(size, 0);
    status->finished = ranks.size > 0;
    struct rank_pass pass = rank_pass_begin(status->run, &ranks, LOOK_AT_STATUS);
    for (const struct rank_look *look; size >= 0 && (look = rank_pass_next(&pass));) {
        add_missing(status, next, look->rank, &room);
        add_rank(status, look->rank, &look->status);
        next = look->rank + 1;
    }
    int error = rank_pass_end(&pass) ?: MIN(size, 0);
    if (!error)
        add_missing(status, next, size, &room);
    buffer_free(&ranks);
    return error;
}

int status_table_take(struct status_table *status, struct source *source, struct run *run)
{
    *status = (struct status_table){.run = run ? run_hold(run) : NULL};
    buffer_putc(&status->text, '\0');
    int error = source_list(source, &status->listing);
    if (!error && run)
        error = add_ranks(status);
    return status->rows.failed || status->text.failed ? -ENOMEM : error;
}

void status_table_free(struct status_table *status)
{
    run_release(status->run);
    source_listing_free(&status->listing);
    buffer_free(&status->rows);
    buffer_free(&status->text);
    *status = (struct status_table){0};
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

bool status_table_equal(const struct status_table *left, const struct status_table *right)
{
    return left->run == right->run && left->size == right->size &&
           same_bytes(&left->rows, &right->rows) && same_bytes(&left->text, &right->text) &&
           same_bytes(&left->listing.runs, &right->listing.runs) &&
           same_ignored(&left->listing.ignored, &right->listing.ignored);
}

static void add_row(struct columns *table, const struct status_row *row, const char *text)
{
    columns_add_number(table, (uint64_t)row->rank);
    columns_add_text(table, rank_state_name(row->state));
    columns_add_number(table, row->events);
    columns_add_number(table, row->dropped);
    columns_add_number(table, row->skipped);
    columns_add_number(table, row->repaired);
    columns_add_number(table, row->expired);
    columns_add_text(table, text + row->host);
    if (row->pid > 0)
        columns_add_number(table, (uint64_t)row->pid);
    else
        columns_add_text(table, "");
    columns_add_text(table, text + row->note);
}

static void put_stalled(const struct status_table *status, struct buffer *out)
{
    struct ranks stalled = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&status->rows, struct status_row); i++)
        if (BUFFER_ITEMS(&status->rows, struct status_row)[i].state == RANK_STALLED)
            ranks_add(&stalled, BUFFER_ITEMS(&status->rows, struct status_row)[i].rank);
    if (ranks_count(&stalled)) {
        buffer_puts(out, "# ");
        ranks_put_text(out, &stalled);
        buffer_printf(out, " %s stalled; see diagnosis\n", ranks_word(&stalled, "is", "are"));
    }
    ranks_free(&stalled);
}

static void put_other_runs(const struct status_table *status, struct buffer *out)
{
    size_t others = 0;
    for (size_t i = 0; i < source_listing_count(&status->listing); i++)
        others += source_listing_run(&status->listing, i) != status->run;
    if (!others)
        return;
    buffer_puts(out, status->run ? "# this is run " : "# the chosen run is not in the source");
    text_put_printable(out, status->run ? status->run->name : "");
    buffer_printf(out, "; see runs for %zu other run%s\n", others, others == 1 ? "" : "s");
}

static void put_ignored(const struct buffer *ignored, size_t limit, struct buffer *out)
{
    size_t count = BUFFER_COUNT(ignored, struct ignored_file);
    for (size_t i = 0; i < MIN(count, limit); i++) {
        buffer_puts(out, "# ignored ");
        text_put_printable(out, BUFFER_ITEMS(ignored, struct ignored_file)[i].path);
        buffer_puts(out, ": ");
        text_put_printable(out, BUFFER_ITEMS(ignored, struct ignored_file)[i].why);
        buffer_putc(out, '\n');
    }
    if (count > limit)
        buffer_printf(out, "# %zu files are ignored in all; see status.json\n", count);
}

int status_text(const struct status_table *status, struct buffer *out)
{
    static const struct column columns[] = {
        {"rank", false},   {"state", false},   {"events", true},  {"dropped", true},
        {"skipped", true}, {"repaired", true}, {"expired", true}, {"host", false},
        {"pid", true},     {"note", false},
    };
    struct columns table;
    columns_init(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < BUFFER_COUNT(&status->rows, struct status_row); i++)
        add_row(&table, &BUFFER_ITEMS(&status->rows, struct status_row)[i], status->text.data);
    columns_finish(&table, out);

    if (status->unlisted)
        buffer_printf(out, "# the job has %d ranks; those with no row here are missing too\n",
                      status->size);
    put_stalled(status, out);
    put_other_runs(status, out);
    /* No file that lies beside a rankfs run can have been meant as one of its ranks. */
    if (!status->run || status->run->format != FORMAT_RANKFS)
        put_ignored(&status->listing.ignored, status->run ? IGNORED_LINE_LIMIT : SIZE_MAX, out);
    return buffer_error(out);
}

static void put_row(struct buffer *out, const struct status_row *row, const char *text)
{
    json_begin_object(out, NULL);
    json_write_integer(out, "rank", row->rank);
    json_write_text(out, "state", rank_state_name(row->state));
    json_write_unsigned(out, "events", row->events);
    json_write_unsigned(out, "dropped", row->dropped);
    json_write_unsigned(out, "skipped", row->skipped);
    json_write_unsigned(out, "repaired", row->repaired);
    json_write_unsigned(out, "expired", row->expired);
    json_write_text_if_any(out, "host", text + row->host);
    json_write_integer_if(out, "pid", row->pid > 0, row->pid);
    json_write_text(out, "note", text + row->note);
    json_end_object(out);
}

int status_json(const struct status_table *status, struct buffer *out)
{
    const struct source_listing *listing = &status->listing;
    json_begin_object(out, NULL);
    json_write_text(out, "run", status->run ? status->run->name : NULL);
    json_write_text(out, "format", status->run ? format_name(status->run->format) : NULL);

    json_begin_array(out, "ranks");
    for (size_t i = 0; i < BUFFER_COUNT(&status->rows, struct status_row); i++)
        put_row(out, &BUFFER_ITEMS(&status->rows, struct status_row)[i], status->text.data);
    json_end_array(out);

    json_begin_array(out, "ignored");
    for (size_t i = 0; i < BUFFER_COUNT(&listing->ignored, struct ignored_file); i++) {
        const struct ignored_file *file = &BUFFER_ITEMS(&listing->ignored, struct ignored_file)[i];
        json_begin_object(out, NULL);
        json_write_text(out, "file", file->path);
        json_write_text(out, "why", file->why);
        json_end_object(out);
    }
    json_end_array(out);

    json_begin_array(out, "other_runs");
    for (size_t i = 0; i < source_listing_count(listing); i++)
        if (source_listing_run(listing, i) != status->run)
            json_write_text(out, NULL, source_listing_run(listing, i)->name);
    json_end_array(out);
    json_write_integer_if(out, "size", status->size, status->size);
    json_end_document(out);
    return buffer_error(out);
}
