#include "views/profile.h"

#include <inttypes.h>

#include "profile/take.h"
#include "views/seconds.h"
#include "json/write.h"

#define DECIMALS 6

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
    bool has_share = call->time >= 0 && profile->whole_time > 0;
    seconds_add(table, call->time, DECIMALS);
    seconds_add_share(table, has_share ? profile_share(profile, call) : PROFILE_UNKNOWN);
    columns_add_number(table, call->count);
    add_if_known(table, call->bytes);
    seconds_add_extreme(table, call->least, DECIMALS);
    seconds_add_extreme(table, call->most, DECIMALS);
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

static void write_call(struct buffer *out, struct profile_call *call)
{
    json_begin_object(out, NULL);
    json_write_text(out, "name", call->name);
    json_write_text_if_any(out, "site", call->site);
    json_write_text_if_any(out, "function", call->function);
    json_write_unsigned(out, "count", call->count);
    json_write_integer_if(out, "bytes", call->bytes >= 0, call->bytes);
    seconds_write(out, "seconds", call->time);
    seconds_write_extreme(out, "min", call->least);
    seconds_write_extreme(out, "max", call->most);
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
        seconds_write(out, "seconds", (double)rank->time);
        seconds_write(out, "waiting", (double)rank->waiting);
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
