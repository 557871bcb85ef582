#include "views/runs.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "formats/summary.h"
#include "views/columns.h"

/* One run's values as text. Those that are not known are empty. */
struct row {
    const struct run *run;
    bool shown;
    char ranks[16];
    char started[32];
    char seconds[32];
    const char *state;
    uint64_t bytes;
    const char *command;
};

static struct row make_row(struct source *source, struct run *run, const struct run *shown)
{
    struct run_summary summary;
    run_summarize(source_place(source), run, &summary);
    struct row row = {
        .run = run,
        .shown = run == shown,
        .state = summary.has_state ? rank_state_name(summary.state) : "",
        .bytes = summary.bytes,
        .command = summary.command,
    };
    if (summary.ranks >= 0)
        snprintf(row.ranks, sizeof(row.ranks), "%d", summary.ranks);
    time_t started = summary.started / SECOND;
    struct tm parts;
    if (started > 0)
        strftime(row.started, sizeof(row.started), "%FT%TZ", gmtime_r(&started, &parts));
    if (summary.duration >= 0)
        snprintf(row.seconds, sizeof(row.seconds), "%.1f", (double)summary.duration / SECOND);
    return row;
}

static void add_row(struct columns *table, const struct row *row)
{
    columns_add_text(table, row->run->name);
    columns_add_text(table, format_name(row->run->format));
    columns_add_text(table, row->ranks);
    columns_add_text(table, row->shown ? "*" : "");
    columns_add_text(table, row->started);
    columns_add_text(table, row->seconds);
    columns_add_text(table, row->state);
    columns_add_number(table, row->bytes);
    columns_add_text(table, *row->command ? row->command : "-");
}

int runs_text(struct source *source, const struct run *shown, struct buffer *out)
{
    static const struct column columns[] = {
        {"run", false},   {"format", false},  {"ranks", true},
        {"shown", false}, {"started", false}, {"seconds", true},
        {"state", false}, {"bytes", true},    {"command", false},
    };
    struct source_listing listing = {0};
    int error = source_list(source, &listing);
    struct columns table;
    columns_init(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < source_listing_count(&listing); i++) {
        struct row row = make_row(source, source_listing_run(&listing, i), shown);
        add_row(&table, &row);
    }
    columns_finish(&table, out);
    source_listing_free(&listing);
    return error;
}

static void put_string(struct buffer *out, const char *before, const char *text)
{
    text_put_json_member(out, before, *text ? text : NULL);
}

static void put_row(struct buffer *out, const struct row *row)
{
    put_string(out, "{\"run\":", row->run->name);
    put_string(out, ",\"format\":", format_name(row->run->format));
    buffer_printf(out, ",\"ranks\":%s,\"shown\":%s", *row->ranks ? row->ranks : "null",
                  row->shown ? "true" : "false");
    put_string(out, ",\"started\":", row->started);
    buffer_printf(out, ",\"seconds\":%s", *row->seconds ? row->seconds : "null");
    put_string(out, ",\"state\":", row->state);
    buffer_printf(out, ",\"bytes\":%" PRIu64, row->bytes);
    put_string(out, ",\"command\":", row->command);
    buffer_putc(out, '}');
}

int runs_json(struct source *source, const struct run *shown, struct buffer *out)
{
    struct source_listing listing = {0};
    int error = source_list(source, &listing);
    buffer_puts(out, "{\"runs\":[");
    for (size_t i = 0; i < source_listing_count(&listing); i++) {
        struct row row = make_row(source, source_listing_run(&listing, i), shown);
        buffer_puts(out, i ? "," : "");
        put_row(out, &row);
    }
    buffer_puts(out, "]}\n");
    source_listing_free(&listing);
    return error;
}
