#include "views/profile.h"

#include <inttypes.h>
#include <stdio.h>

#include "profile/take.h"
#include "views/columns.h"
#include "json/write.h"

static void add_seconds(struct columns *table, double time)
{
    char text[48] = "";
    if (time >= 0)
        snprintf(text, sizeof(text), "%.6f", time / SECOND);
    columns_add_text(table, text);
}

static void add_if_known(struct columns *table, int64_t number)
{
    if (number < 0)
        columns_add_text(table, "");
    else
        columns_add_number(table, (uint64_t)number);
}

static void add_call(struct columns *table, const struct profile *profile,
                     const struct profile_call *call)
{
    bool is_timed = call->time >= 0;
    char share[48] = "";
    if (is_timed && profile->whole_time > 0)
        snprintf(share, sizeof(share), "%.1f%%", profile_share(profile, call));
    add_seconds(table, call->time);
    columns_add_text(table, share);
    columns_add_number(table, call->count);
    add_if_known(table, call->bytes);
    add_seconds(table, is_timed ? (double)call->least.time : PROFILE_UNKNOWN);
    add_if_known(table, is_timed ? call->least.rank : PROFILE_UNKNOWN);
    add_seconds(table, is_timed ? (double)call->most.time : PROFILE_UNKNOWN);
    add_if_known(table, is_timed ? call->most.rank : PROFILE_UNKNOWN);
    columns_add_text(table, call->site);
    columns_add_text(table, call->function);
    columns_add_text(table, call->name);
}

static void put_text(struct buffer *out, struct profile *profile)
{
    static const struct column columns[] = {
        {"seconds", true}, {"share", true},     {"count", true}, {"bytes", true},
        {"min", true},     {"min_rank", true},  {"max", true},   {"max_rank", true},
        {"site", false},   {"function", false}, {"call", false},
    };
    buffer_puts(out, "# ");
    profile_put_summary(out, profile);
    buffer_putc(out, '\n');

    struct columns table;
    columns_init(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < BUFFER_COUNT(&profile->calls, struct profile_call); i++)
        add_call(&table, profile, &BUFFER_ITEMS(&profile->calls, struct profile_call)[i]);
    columns_finish(&table, out);
}

static void write_seconds(struct buffer *out, const char *key, double time)
{
    if (time < 0)
        json_write_null(out, key);
    else
        json_write_real(out, key, time / SECOND, JSON_EXACT);
}

static void write_extreme(struct buffer *out, const char *key, const struct profile_call *call,
                          struct profile_extreme extreme)
{
    if (call->time < 0) {
        json_write_null(out, key);
        return;
    }
    json_begin_object(out, key);
    json_write_integer(out, "rank", extreme.rank);
    write_seconds(out, "seconds", (double)extreme.time);
    json_end_object(out);
}

static void write_call(struct buffer *out, struct profile_call *call)
{
    json_begin_object(out, NULL);
    json_write_text(out, "name", call->name);
    json_write_text_if_any(out, "site", call->site);
    json_write_text_if_any(out, "function", call->function);
    json_write_unsigned(out, "count", call->count);
    json_write_integer_if(out, "bytes", call->bytes >= 0, call->bytes);
    write_seconds(out, "seconds", call->time);
    write_extreme(out, "min", call, call->least);
    write_extreme(out, "max", call, call->most);
    json_write_unsigned(out, "ranks", ranks_count(&call->callers));
    json_write_boolean(out, "waits", call->waits);
    json_end_object(out);
}

static void put_json(struct buffer *out, struct profile *profile)
{
    json_begin_object(out, NULL);
    json_begin_array(out, "ranks");
    for (size_t i = 0; i < BUFFER_COUNT(&profile->ranks, struct profile_rank); i++) {
        const struct profile_rank *rank = &BUFFER_ITEMS(&profile->ranks, struct profile_rank)[i];
        json_begin_object(out, NULL);
        json_write_integer(out, "rank", rank->rank);
        write_seconds(out, "seconds", (double)rank->time);
        write_seconds(out, "waiting", (double)rank->waiting);
        json_end_object(out);
    }
    json_end_array(out);
    json_begin_array(out, "calls");
    for (size_t i = 0; i < BUFFER_COUNT(&profile->calls, struct profile_call); i++)
        write_call(out, &BUFFER_ITEMS(&profile->calls, struct profile_call)[i]);
    json_end_array(out);
    json_write_unsigned(out, "ranks_left_out", ranks_count(&profile->left_out));
    json_end_document(out);
}

static void put_csv(struct buffer *out, struct profile *profile)
{
    buffer_puts(out, "from,to,messages,bytes\n");
    for (size_t i = 0; i < BUFFER_COUNT(&profile->pairs, struct profile_pair); i++) {
        const struct profile_pair *pair = &BUFFER_ITEMS(&profile->pairs, struct profile_pair)[i];
        int ends[] = {pair->from, pair->to};
        for (size_t end = 0; end < COUNT_OF(ends); end++) {
            if (ends[end] == PROFILE_OTHER_PEERS)
                buffer_puts(out, "other,");
            else
                buffer_printf(out, "%d,", ends[end]);
        }
        buffer_printf(out, "%" PRIu64 ",%" PRIu64 "\n", pair->messages, pair->bytes);
    }
}

static int render(struct run *run, enum profile_part part,
                  void (*put)(struct buffer *out, struct profile *profile), struct buffer *out)
{
    struct profile profile = {0};
    int error = profile_take(&profile, run, part);
    if (!error)
        put(out, &profile);
    profile_free(&profile);
    return error ?: buffer_error(out);
}

int profile_text(struct run *run, struct buffer *out)
{
    return render(run, PROFILE_CALLS, put_text, out);
}

int profile_json(struct run *run, struct buffer *out)
{
    return render(run, PROFILE_CALLS, put_json, out);
}

int profile_traffic_csv(struct run *run, struct buffer *out)
{
    return render(run, PROFILE_PAIRS, put_csv, out);
}
