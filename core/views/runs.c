#include "views/runs.h"

#include <stdio.h>

#include "views/columns.h"
#include "views/run_verdicts.h"
#include "json/write.h"

/* A summary looks at every rank of a rankfs run anyway, but reads none of another tool's files. */
#define BUDGET ((struct verdict_budget){.ranks = INT64_MAX, .foreign_bytes = 4 << 20})

/* One run's values as text. Those that are not known are empty. */
struct run_row {
    const struct run *run;
    bool shown;
    char ranks[16];
    char started[32];
    char seconds[32];
    const char *state;
    uint64_t bytes;
    const char *verdict;
    const char *command;
};

static struct run_row make_row(struct source *source, struct run *run, const struct run *shown,
                               struct verdict_budget *budget)
{
    struct run_summary summary;
    run_summarize(source_place(source), run, &summary);
    struct run_row row = {
        .run = run,
        .shown = run == shown,
        .state = summary.has_state ? rank_state_name(summary.state) : "",
        .bytes = summary.bytes,
        .verdict = run_verdict(run, &summary, budget),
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

static void add_row(struct columns *table, const struct run_row *row)
{
    columns_add_text(table, row->run->name);
    columns_add_text(table, format_name(row->run->format));
    columns_add_text(table, row->ranks);
    columns_add_text(table, row->shown ? "*" : "");
    columns_add_text(table, row->started);
    columns_add_text(table, row->seconds);
    columns_add_text(table, row->state);
    columns_add_number(table, row->bytes);
    columns_add_text(table, row->verdict);
    columns_add_text(table, *row->command ? row->command : "-");
}

int runs_text(struct source *source, const struct source_listing *listing, const struct run *shown,
              struct buffer *out)
{
    static const struct column columns[] = {
        {"run", false},     {"format", false},  {"ranks", true},  {"shown", false},
        {"started", false}, {"seconds", true},  {"state", false}, {"bytes", true},
        {"verdict", false}, {"command", false},
    };
    struct columns table;
    struct verdict_budget budget = BUDGET;
    columns_init(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < source_listing_count(listing); i++) {
        struct run_row row = make_row(source, source_listing_run(listing, i), shown, &budget);
        add_row(&table, &row);
    }
    columns_finish(&table, out);
    return buffer_error(out);
}

static struct json_span number_or_null(const char *text)
{
    return *text ? (struct json_span){text, strlen(text)} : JSON_SPAN("null");
}

static void put_row(struct buffer *out, const struct run_row *row)
{
    json_begin_object(out, NULL);
    json_write_text_if_any(out, "run", row->run->name);
    json_write_text(out, "format", format_name(row->run->format));
    json_write_raw(out, "ranks", number_or_null(row->ranks));
    json_write_boolean(out, "shown", row->shown);
    json_write_text_if_any(out, "started", row->started);
    json_write_raw(out, "seconds", number_or_null(row->seconds));
    json_write_text_if_any(out, "state", row->state);
    json_write_unsigned(out, "bytes", row->bytes);
    json_write_text_if_any(out, "verdict", row->verdict);
    json_write_text_if_any(out, "command", row->command);
    json_end_object(out);
}

int runs_json(struct source *source, const struct source_listing *listing, const struct run *shown,
              struct buffer *out)
{
    struct verdict_budget budget = BUDGET;
    json_begin_object(out, NULL);
    json_begin_array(out, "runs");
    for (size_t i = 0; i < source_listing_count(listing); i++) {
        struct run_row row = make_row(source, source_listing_run(listing, i), shown, &budget);
        put_row(out, &row);
    }
    json_end_array(out);
    json_end_document(out);
    return buffer_error(out);
}
