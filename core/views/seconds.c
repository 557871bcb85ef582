#include "views/seconds.h"

#include <stdio.h>

#include "json/write.h"

void seconds_add(struct columns *table, double time, int decimals)
{
    char text[48] = "";
    if (time >= 0)
        snprintf(text, sizeof(text), "%.*f", decimals, time / SECOND);
    columns_add_text(table, text);
}

void seconds_write(struct buffer *out, const char *key, double time)
{
    if (time < 0)
        json_write_null(out, key);
    else
        json_write_real(out, key, time / SECOND, JSON_EXACT);
}

void seconds_add_extreme(struct columns *table, struct profile_extreme extreme, int decimals)
{
    seconds_add(table, (double)extreme.time, decimals);
    if (extreme.time < 0)
        columns_add_text(table, "");
    else
        columns_add_number(table, (uint64_t)extreme.rank);
}

void seconds_write_extreme(struct buffer *out, const char *key, struct profile_extreme extreme)
{
    if (extreme.time < 0) {
        json_write_null(out, key);
        return;
    }
    json_begin_object(out, key);
    json_write_integer(out, "rank", extreme.rank);
    seconds_write(out, "seconds", (double)extreme.time);
    json_end_object(out);
}

void seconds_add_share(struct columns *table, double share)
{
    char text[48] = "";
    if (share >= 0)
        snprintf(text, sizeof(text), "%.1f%%", share);
    columns_add_text(table, text);
}
