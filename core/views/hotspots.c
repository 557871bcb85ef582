#include "views/hotspots.h"

#include "base/text.h"
#include "profile/flame.h"
#include "profile/hotspots.h"
#include "views/seconds.h"
#include "json/write.h"

#define DECIMALS 3 /* samples tell no more */

static void put_text(struct buffer *out, struct hotspots *hotspots)
{
    static const struct column columns[] = {
        {"seconds", true},  {"share", true}, {"samples", true},   {"min", true},
        {"min_rank", true}, {"max", true},   {"max_rank", true},  {"who", false},
        {"state", false},   {"site", false}, {"function", false}, {"doing", false},
    };
    buffer_puts(out, "# ");
    hotspots_put_summary(out, hotspots);
    buffer_putc(out, '\n');

    struct columns table;
    columns_init(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < hotspots_count(hotspots); i++) {
        const struct hotspot *place = hotspots_at(hotspots, i);
        seconds_add(&table, place->time, DECIMALS);
        seconds_add_share(&table, hotspots_share(hotspots, place));
        columns_add_number(&table, place->samples);
        seconds_add_extreme(&table, place->least, DECIMALS);
        seconds_add_extreme(&table, place->most, DECIMALS);
        columns_add_text(&table, hotspot_role_name(place->role));
        columns_add_text(&table, hotspot_state_name(place->state));
        columns_add_text(&table, place->site);
        columns_add_text(&table, place->function);
        columns_add_text(&table, place->doing);
    }
    columns_finish(&table, out);
}

static void write_place(struct buffer *out, const struct hotspot *place)
{
    json_begin_object(out, NULL);
    json_write_text_if_any(out, "site", place->site);
    json_write_text_if_any(out, "function", place->function);
    json_write_text_if_any(out, "state", hotspot_state_name(place->state));
    json_write_text_if_any(out, "doing", place->doing);
    seconds_write(out, "seconds", place->time);
    seconds_write_extreme(out, "min", place->least);
    seconds_write_extreme(out, "max", place->most);
    json_write_unsigned(out, "samples", place->samples);
    json_write_text(out, "who", hotspot_role_name(place->role));
    seconds_write(out, "thread_seconds", place->thread_time);
    json_end_object(out);
}

static void put_json(struct buffer *out, struct hotspots *hotspots)
{
    json_begin_object(out, NULL);
    json_begin_array(out, "places");
    for (size_t i = 0; i < hotspots_count(hotspots); i++)
        write_place(out, hotspots_at(hotspots, i));
    json_end_array(out);
    json_write_unsigned(out, "samples", hotspots->samples);
    json_write_unsigned(out, "ranks_unsampled", ranks_count(&hotspots->unsampled));
    json_write_unsigned(out, "ranks_left_out", ranks_count(&hotspots->left_out));
    json_write_text_if_any(out, "why", hotspots->why);
    json_end_document(out);
}

static int render(struct run *run, void (*put)(struct buffer *out, struct hotspots *hotspots),
                  struct buffer *out)
{
    struct hotspots hotspots = {0};
    int error = hotspots_take(&hotspots, run);
    if (!error)
        put(out, &hotspots);
    hotspots_free(&hotspots);
    return error ?: buffer_error(out);
}

int hotspots_text(struct run *run, struct buffer *out)
{
    return render(run, put_text, out);
}

int hotspots_json(struct run *run, struct buffer *out)
{
    return render(run, put_json, out);
}

/* Appends the stacks that go on from `path` with the frame `number`, or one later in its list. */
static void put_folded(struct buffer *out, const struct flame *flame, uint32_t number,
                       struct buffer *path)
{
    for (size_t start = path->size; number; number = flame_at(flame, number)->next) {
        const struct flame_frame *frame = flame_at(flame, number);
        path->size = start;
        text_put_printable(path, flame_name(flame, frame));
        for (size_t i = start; i < path->size; i++)
            if (path->data[i] == ';') /* the format has no way to quote one */
                path->data[i] = ',';
        if (frame->own_time > 0.5 * MILLISECOND) {
            buffer_append(out, path->data, path->size);
            buffer_printf(out, " %.0f\n", frame->own_time / MILLISECOND);
        }
        buffer_putc(path, ';');
        put_folded(out, flame, frame->first_callee, path);
    }
}

int hotspots_folded(struct run *run, struct buffer *out)
{
    struct flame flame = {0};
    struct buffer path = {0};
    int error = flame_take(&flame, run, FLAME_BY_LINE);
    if (!error)
        put_folded(out, &flame, flame.first, &path);
    error = error ?: buffer_error(&path) ?: buffer_error(out);
    buffer_free(&path);
    flame_free(&flame);
    return error;
}
