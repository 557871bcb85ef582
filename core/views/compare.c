#include "views/compare.h"

#include <math.h>
#include <stdio.h>

#include "base/sorted.h"
#include "base/text.h"
#include "profile/hotspots.h"
#include "profile/moved_rows.h"
#include "profile/run_setup.h"
#include "profile/take.h"
#include "views/columns.h"
#include "views/seconds.h"
#include "json/write.h"

struct compared_run {
    struct run *run;
    struct run_setup setup;
    struct profile profile;
    struct hotspots hotspots;
    int64_t length; /* of its longest rank, or PROFILE_UNKNOWN */
};

/* One place's time in both runs. */
struct compared_row {
    const struct timed_row *row; /* the shown run's, if it has the place */
    const char *other_site;      /* if the place has moved; else "" */
    double times[2];
    double change; /* 0 if either time is unknown */
};

/* The shown run comes first in each pair. */
struct run_comparison {
    struct compared_run runs[2];
    struct buffer timed[2]; /* of struct timed_row */
    struct buffer rows;     /* of struct compared_row, the greatest change first */
};

static int take_run(struct compared_run *side, struct run *run)
{
    *side = (struct compared_run){.run = run};
    int error = run_setup_take(&side->setup, run)
                    ?: profile_take(&side->profile, run, PROFILE_CALLS)
                           ?: hotspots_take(&side->hotspots, run);
    side->length = profile_longest(&side->profile);
    if (side->length < 0 && side->hotspots.ranks.size)
        side->length = side->hotspots.longest;
    return error;
}

static bool is_sampled(struct compared_run *side)
{
    return side->hotspots.samples && !ranks_count(&side->hotspots.unsampled);
}

static bool has_stretches_alone(struct compared_run *side)
{
    return !side->hotspots.samples && side->hotspots.ranks.size;
}

static double of_mean_rank(double time, size_t ranks)
{
    return time < 0 || !ranks ? PROFILE_UNKNOWN : time / (double)ranks;
}

static void add_calls(struct buffer *rows, const struct profile *profile)
{
    size_t ranks = BUFFER_COUNT(&profile->ranks, struct profile_rank);
    for (size_t i = 0; i < BUFFER_COUNT(&profile->calls, struct profile_call); i++) {
        const struct profile_call *call = &BUFFER_ITEMS(&profile->calls, struct profile_call)[i];
        struct timed_row row = {
            call->site,     call->function, call->name, "", "", "", of_mean_rank(call->time, ranks),
            .is_sure = true};
        buffer_append(rows, &row, sizeof(row));
    }
}

static void add_places(struct buffer *rows, const struct hotspots *hotspots)
{
    for (size_t i = 0; i < hotspots_count(hotspots); i++) {
        const struct hotspot *place = hotspots_at(hotspots, i);
        struct timed_row row = {place->site,
                                place->function,
                                "",
                                hotspot_state_name(place->state),
                                place->doing,
                                hotspot_role_name(place->role),
                                of_mean_rank(place->time, BUFFER_COUNT(&hotspots->ranks, int)),
                                .is_sure = hotspots_share(hotspots, place) >= 0};
        buffer_append(rows, &row, sizeof(row));
    }
}

/* Where only one run tells its places, each of them would seem to be new. */
static void add_time_outside_calls(struct buffer *rows, const struct profile *profile)
{
    struct timed_row row = {
        "", "", "", "", "all the time outside calls", "", .time = profile->whole_time};
    bool is_known = !profile->calls_overlap;
    for (size_t i = 0; i < BUFFER_COUNT(&profile->calls, struct profile_call); i++) {
        const struct profile_call *call = &BUFFER_ITEMS(&profile->calls, struct profile_call)[i];
        is_known &= call->time >= 0;
        row.time -= call->time;
    }
    row.time = of_mean_rank(is_known ? MAX(row.time, 0) : PROFILE_UNKNOWN,
                            BUFFER_COUNT(&profile->ranks, struct profile_rank));
    buffer_append(rows, &row, sizeof(row));
}

static bool can_compare_places(struct compared_run runs[2])
{
    return (is_sampled(&runs[0]) && is_sampled(&runs[1])) ||
           (has_stretches_alone(&runs[0]) && has_stretches_alone(&runs[1]));
}

static void add_row(struct run_comparison *comparison, const struct timed_row *row, int side)
{
    const struct timed_row *partner = row->partner;
    bool lacks_calls = *row->call && !comparison->runs[!side].profile.ranks.size;
    struct compared_row both = {.row = row, .other_site = ""};
    both.times[side] = row->time;
    both.times[!side] = partner ? partner->time : lacks_calls ? PROFILE_UNKNOWN : 0;
    if (both.times[0] >= 0 && both.times[1] >= 0)
        both.change = both.times[0] - both.times[1];
    if (partner && strcmp(partner->site, row->site))
        both.other_site = partner->site;
    buffer_append(&comparison->rows, &both, sizeof(both));
}

static int compare_changes(const void *left, const void *right)
{
    const struct compared_row *a = left, *b = right;
    int order = COMPARE(fabs(b->change), fabs(a->change)) ?: COMPARE(b->row->time, a->row->time);
    return order ?: strverscmp(a->row->site, b->row->site) ?: strcmp(a->row->call, b->row->call);
}

static int pair_rows(struct run_comparison *comparison)
{
    struct buffer *timed = comparison->timed;
    for (int side = 0; side < 2; side++) {
        add_calls(&timed[side], &comparison->runs[side].profile);
        if (can_compare_places(comparison->runs))
            add_places(&timed[side], &comparison->runs[side].hotspots);
        else
            add_time_outside_calls(&timed[side], &comparison->runs[side].profile);
    }
    int error = buffer_error(&timed[0]) ?: buffer_error(&timed[1]) ?: moved_rows_pair(timed);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < BUFFER_COUNT(&timed[side], struct timed_row); i++) {
            const struct timed_row *row = &BUFFER_ITEMS(&timed[side], struct timed_row)[i];
            if (!side || !row->partner)
                add_row(comparison, row, side);
        }
    }
    sorted_sort(&comparison->rows, sizeof(struct compared_row), compare_changes);
    return error ?: buffer_error(&comparison->rows);
}

enum setup_likeness {
    SETUPS_DIFFER,
    SETUPS_AGREE,
    SETUP_UNKNOWN, /* of one run or of both */
};

static enum setup_likeness likeness_of(const struct compared_run runs[2], enum setup_aspect aspect)
{
    const struct setup_value *a = &runs[0].setup.values[aspect], *b = &runs[1].setup.values[aspect];
    return !a->text.size || !b->text.size ? SETUP_UNKNOWN
           : a->key == b->key             ? SETUPS_AGREE
                                          : SETUPS_DIFFER;
}

static const char *setup_text(struct compared_run *side, enum setup_aspect aspect)
{
    return buffer_string(&side->setup.values[aspect].text);
}

static void put_lengths(struct buffer *out, const struct compared_run runs[2])
{
    for (int side = 0; side < 2; side++) {
        buffer_puts(out, side ? ", and " : "# ");
        text_put_printable(out, runs[side].run->name);
        buffer_printf(out, "%s for %s", side ? "" : " ran",
                      runs[side].length < 0 ? "an unknown time"
                                            : duration_text(runs[side].length).text);
    }
    buffer_putc(out, '\n');
}

static void put_aspects(struct buffer *out, const struct compared_run runs[2],
                        enum setup_likeness likeness, const char *title)
{
    size_t count = 0;
    for (enum setup_aspect aspect = 0; aspect < SETUP_ASPECT_COUNT; aspect++)
        if (likeness_of(runs, aspect) == likeness)
            buffer_printf(out, "%s%s", count++ ? ", " : title, setup_aspect_name(aspect));
    buffer_puts(out, count ? "\n" : "");
}

static void put_setups(struct buffer *out, struct compared_run runs[2])
{
    for (enum setup_aspect aspect = 0; aspect < SETUP_ASPECT_COUNT; aspect++) {
        if (likeness_of(runs, aspect) != SETUPS_DIFFER)
            continue;
        buffer_printf(out, "# %s: ", setup_aspect_name(aspect));
        text_put_printable(out, setup_text(&runs[0], aspect));
        buffer_puts(out, "; the other had ");
        text_put_printable(out, setup_text(&runs[1], aspect));
        buffer_putc(out, '\n');
    }
    put_aspects(out, runs, SETUPS_AGREE, "# the same in both: ");
    put_aspects(out, runs, SETUP_UNKNOWN, "# not known of both: ");
}

static void put_lack(struct buffer *out, struct compared_run *side)
{
    if (is_sampled(side) && side->profile.ranks.size)
        return;
    buffer_puts(out, "# ");
    text_put_printable(out, side->run->name);
    buffer_printf(out, " lacks %s\n",
                  is_sampled(side)           ? "a profile"
                  : side->profile.ranks.size ? "samples"
                                             : "a profile and samples");
}

static void put_text(struct buffer *out, struct run_comparison *comparison)
{
    static const struct column columns[] = {
        {"change", true},      {"seconds", true},   {"other", true}, {"site", false},
        {"other_site", false}, {"function", false}, {"who", false},  {"spent", false},
    };
    put_lengths(out, comparison->runs);
    put_setups(out, comparison->runs);
    put_lack(out, &comparison->runs[0]);
    put_lack(out, &comparison->runs[1]);

    struct columns table;
    columns_init(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < BUFFER_COUNT(&comparison->rows, struct compared_row); i++) {
        const struct compared_row *both = &BUFFER_ITEMS(&comparison->rows, struct compared_row)[i];
        const struct timed_row *row = both->row;
        char change[48] = "";
        if (both->times[0] >= 0 && both->times[1] >= 0)
            snprintf(change, sizeof(change), "%+.3f", both->change / SECOND);
        columns_add_text(&table, change);
        seconds_add(&table, both->times[0], 3);
        seconds_add(&table, both->times[1], 3);
        columns_add_text(&table, row->site);
        columns_add_text(&table, both->other_site);
        columns_add_text(&table, row->function);
        columns_add_text(&table, row->role);
        columns_add_text(&table, *row->call ? row->call : *row->doing ? row->doing : row->state);
    }
    columns_finish(&table, out);
}

static void write_times(struct buffer *out, double shown, double other)
{
    json_begin_array(out, "seconds");
    seconds_write(out, NULL, shown);
    seconds_write(out, NULL, other);
    json_end_array(out);
}

static void write_setups(struct buffer *out, struct compared_run runs[2])
{
    json_begin_object(out, "setup");
    for (enum setup_aspect aspect = 0; aspect < SETUP_ASPECT_COUNT; aspect++) {
        json_begin_array(out, setup_aspect_name(aspect));
        json_write_text_if_any(out, NULL, setup_text(&runs[0], aspect));
        json_write_text_if_any(out, NULL, setup_text(&runs[1], aspect));
        json_end_array(out);
    }
    json_end_object(out);
    json_begin_array(out, "differs");
    for (enum setup_aspect aspect = 0; aspect < SETUP_ASPECT_COUNT; aspect++)
        if (likeness_of(runs, aspect) == SETUPS_DIFFER)
            json_write_text(out, NULL, setup_aspect_name(aspect));
    json_end_array(out);
}

static void put_json(struct buffer *out, struct run_comparison *comparison)
{
    struct compared_run *runs = comparison->runs;
    json_begin_object(out, NULL);
    json_begin_array(out, "runs");
    json_write_text(out, NULL, runs[0].run->name);
    json_write_text(out, NULL, runs[1].run->name);
    json_end_array(out);
    write_times(out, (double)runs[0].length, (double)runs[1].length);
    write_setups(out, runs);
    json_begin_array(out, "rows");
    for (size_t i = 0; i < BUFFER_COUNT(&comparison->rows, struct compared_row); i++) {
        const struct compared_row *both = &BUFFER_ITEMS(&comparison->rows, struct compared_row)[i];
        json_begin_object(out, NULL);
        json_write_text_if_any(out, "site", both->row->site);
        json_write_text_if_any(out, "function", both->row->function);
        json_write_text_if_any(out, "call", both->row->call);
        write_times(out, both->times[0], both->times[1]);
        json_write_text_if_any(out, "state", both->row->state);
        json_write_text_if_any(out, "doing", both->row->doing);
        json_write_text_if_any(out, "who", both->row->role);
        json_write_text_if_any(out, "other_site", both->other_site);
        json_end_object(out);
    }
    json_end_array(out);
    json_end_document(out);
}

static int render(struct run *shown, struct run *other,
                  void (*put)(struct buffer *out, struct run_comparison *comparison),
                  struct buffer *out)
{
    struct run_comparison comparison = {0};
    int error = take_run(&comparison.runs[0], shown)
                    ?: take_run(&comparison.runs[1], other) ?: pair_rows(&comparison);
    if (!error)
        put(out, &comparison);
    for (int side = 0; side < 2; side++) {
        run_setup_free(&comparison.runs[side].setup);
        profile_free(&comparison.runs[side].profile);
        hotspots_free(&comparison.runs[side].hotspots);
        buffer_free(&comparison.timed[side]);
    }
    buffer_free(&comparison.rows);
    return error ?: buffer_error(out);
}

int compare_text(struct run *shown, struct run *other, struct buffer *out)
{
    return render(shown, other, put_text, out);
}

int compare_json(struct run *shown, struct run *other, struct buffer *out)
{
    return render(shown, other, put_json, out);
}
