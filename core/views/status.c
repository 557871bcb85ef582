#include "views/status.h"

#include "base/ranks.h"
#include "base/text.h"
#include "views/columns.h"
#include "json/write.h"

#define IGNORED_LINE_LIMIT 20

static void add_row(struct columns *table, const struct survey_row *row, const char *text)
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

static void put_stalled(const struct survey *survey, struct buffer *out)
{
    struct ranks stalled = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&survey->rows, struct survey_row); i++)
        if (BUFFER_ITEMS(&survey->rows, struct survey_row)[i].state == RANK_STALLED)
            ranks_add(&stalled, BUFFER_ITEMS(&survey->rows, struct survey_row)[i].rank);
    if (ranks_count(&stalled)) {
        buffer_puts(out, "# ");
        ranks_put_text(out, &stalled);
        buffer_printf(out, " %s stalled; see diagnosis\n", ranks_word(&stalled, "is", "are"));
    }
    ranks_free(&stalled);
}

static void put_other_runs(const struct survey *survey, struct buffer *out)
{
    size_t others = 0;
    for (size_t i = 0; i < source_listing_count(&survey->listing); i++)
        others += source_listing_run(&survey->listing, i) != survey->run;
    if (!others)
        return;
    buffer_puts(out, survey->run ? "# this is run " : "# the chosen run is not in the source");
    text_put_printable(out, survey->run ? survey->run->name : "");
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

int status_text(const struct survey *survey, struct buffer *out)
{
    static const struct column columns[] = {
        {"rank", false},   {"state", false},   {"events", true},  {"dropped", true},
        {"skipped", true}, {"repaired", true}, {"expired", true}, {"host", false},
        {"pid", true},     {"note", false},
    };
    struct columns table;
    columns_init(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < BUFFER_COUNT(&survey->rows, struct survey_row); i++)
        add_row(&table, &BUFFER_ITEMS(&survey->rows, struct survey_row)[i], survey->text.data);
    columns_finish(&table, out);

    if (survey->unlisted)
        buffer_printf(out, "# the job has %d ranks; those with no row here are missing too\n",
                      survey->size);
    put_stalled(survey, out);
    put_other_runs(survey, out);
    /* No file that lies beside a rankfs run can have been meant as one of its ranks. */
    if (!survey->run || survey->run->format != FORMAT_RANKFS)
        put_ignored(&survey->listing.ignored, survey->run ? IGNORED_LINE_LIMIT : SIZE_MAX, out);
    return buffer_error(out);
}

static void put_row(struct buffer *out, const struct survey_row *row, const char *text)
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

int status_json(const struct survey *survey, struct buffer *out)
{
    const struct source_listing *listing = &survey->listing;
    json_begin_object(out, NULL);
    json_write_text(out, "run", survey->run ? survey->run->name : NULL);
    json_write_text(out, "format", survey->run ? format_name(survey->run->format) : NULL);

    json_begin_array(out, "ranks");
    for (size_t i = 0; i < BUFFER_COUNT(&survey->rows, struct survey_row); i++)
        put_row(out, &BUFFER_ITEMS(&survey->rows, struct survey_row)[i], survey->text.data);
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
        if (source_listing_run(listing, i) != survey->run)
            json_write_text(out, NULL, source_listing_run(listing, i)->name);
    json_end_array(out);
    json_write_integer_if(out, "size", survey->size, survey->size);
    json_end_document(out);
    return buffer_error(out);
}
