#include "views/profile.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "profile/summary.h"
#include "profile/take.h"
#include "views/columns.h"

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
    columns_add_text(table, call->name);
}

static void put_text(struct buffer *out, struct profile *profile)
{
    static const struct column columns[] = {
        {"seconds", true},  {"share", true}, {"count", true},    {"bytes", true}, {"min", true},
        {"min_rank", true}, {"max", true},   {"max_rank", true}, {"site", false}, {"call", false},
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

/* Appends `before`, then the time in seconds or null. */
static void put_seconds(struct buffer *out, const char *before, double time)
{
    buffer_puts(out, before);
    if (time < 0)
        buffer_puts(out, "null");
    else
        text_put_double(out, time / SECOND);
}

static void put_extreme(struct buffer *out, const char *key, const struct profile_call *call,
                        struct profile_extreme extreme)
{
    buffer_printf(out, ",\"%s\":", key);
    if (call->time < 0) {
        buffer_puts(out, "null");
        return;
    }
    buffer_printf(out, "{\"rank\":%d", extreme.rank);
    put_seconds(out, ",\"seconds\":", (double)extreme.time);
    buffer_putc(out, '}');
}

static void put_call(struct buffer *out, struct profile_call *call)
{
    buffer_puts(out, "{\"name\":");
    text_put_json(out, call->name, strlen(call->name));
    buffer_puts(out, ",\"site\":");
    if (*call->site)
        text_put_json(out, call->site, strlen(call->site));
    else
        buffer_puts(out, "null");
    buffer_printf(out, ",\"count\":%" PRIu64, call->count);
    if (call->bytes < 0)
        buffer_puts(out, ",\"bytes\":null");
    else
        buffer_printf(out, ",\"bytes\":%" PRId64, call->bytes);
    put_seconds(out, ",\"seconds\":", call->time);
    put_extreme(out, "min", call, call->least);
    put_extreme(out, "max", call, call->most);
    buffer_printf(out, ",\"ranks\":%zu,\"waits\":%s}", ranks_count(&call->callers),
                  call->waits ? "true" : "false");
}

static void put_json(struct buffer *out, struct profile *profile)
{
    buffer_puts(out, "{\"ranks\":[");
    for (size_t i = 0; i < BUFFER_COUNT(&profile->ranks, struct profile_rank); i++) {
        const struct profile_rank *rank = &BUFFER_ITEMS(&profile->ranks, struct profile_rank)[i];
        buffer_printf(out, "%s{\"rank\":%d", i ? "," : "", rank->rank);
        put_seconds(out, ",\"seconds\":", (double)rank->time);
        put_seconds(out, ",\"waiting\":", (double)rank->waiting);
        buffer_putc(out, '}');
    }
    buffer_puts(out, "],\"calls\":[");
    for (size_t i = 0; i < BUFFER_COUNT(&profile->calls, struct profile_call); i++) {
        buffer_puts(out, i ? "," : "");
        put_call(out, &BUFFER_ITEMS(&profile->calls, struct profile_call)[i]);
    }
    buffer_printf(out, "],\"ranks_left_out\":%zu}\n", ranks_count(&profile->left_out));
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
