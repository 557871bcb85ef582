/* Writes a finished diagnosis as text, and as JSON. */
#include "base/text.h"
#include "diagnosis/diagnosis.h"

#define SENTENCES_SHOWN 20

/* With no limit, the waits of N ranks in a wildcard receive would hold N * N numbers. */
#define RANKS_PER_WAIT 32

/* Ranks that left no file can be suspects, and one file can claim that there are millions. */
#define SUSPECTS_LISTED (1 << 20)

int diagnosis_put_text(struct buffer *out, struct diagnosis *diagnosis)
{
    const char *next = buffer_string(&diagnosis->sentences);
    buffer_printf(out, *next ? "%s: " : "%s\n", verdict_name(diagnosis->verdict));
    size_t count = 0;
    for (const char *end; (end = strchr(next, '\n')); next = end + 1)
        if (++count <= SENTENCES_SHOWN)
            buffer_append(out, next, (size_t)(end - next) + 1);
    if (count > SENTENCES_SHOWN)
        buffer_printf(out, "and %zu more lines; diagnosis.json lists every wait\n",
                      count - SENTENCES_SHOWN);
    return diagnosis_error(diagnosis) ?: buffer_error(out);
}

static void put_member(struct buffer *out, const char *key, const char *text)
{
    buffer_printf(out, ",\"%s\":", key);
    if (*text)
        text_put_json(out, text, strlen(text));
    else
        buffer_puts(out, "null");
}

/* Appends the lowest `limit` of the ranks, but for `except`, and a count of any others. */
static void put_ranks(struct buffer *out, const char *key, struct ranks *ranks, size_t limit,
                      int except)
{
    const struct rank_range *ranges;
    size_t count = ranks_ranges(ranks, &ranges), listed = 0;
    buffer_printf(out, ",\"%s\":[", key);
    for (size_t i = 0; i < count && listed < limit; i++)
        for (int rank = ranges[i].first; rank <= ranges[i].last && listed < limit; rank++)
            if (rank != except)
                buffer_printf(out, listed++ ? ",%d" : "%d", rank);
    buffer_putc(out, ']');
    size_t more = ranks_count(ranks) - ranks_contain(ranks, except) - listed;
    if (more)
        buffer_printf(out, ",\"%s_more\":%zu", key, more);
}

static void put_waits(struct buffer *out, struct diagnosis *diagnosis)
{
    const struct edge_waiter *waiters = BUFFER_ITEMS(&diagnosis->waiters, struct edge_waiter);
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->waiters, struct edge_waiter); i++) {
        struct edge *edge = &BUFFER_ITEMS(&diagnosis->edges, struct edge)[waiters[i].edge];
        buffer_printf(out, "%s{\"rank\":%d,\"call\":", i ? "," : "", waiters[i].rank);
        text_put_json(out, edge->call, strlen(edge->call));
        put_ranks(out, "on", &edge->to, RANKS_PER_WAIT, edge->any ? waiters[i].rank : -1);
        put_member(out, "site", edge->site);
        buffer_putc(out, '}');
    }
}

static void put_places(struct buffer *out, const struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->places, struct suspect_place); i++) {
        const struct suspect_place *place =
            &BUFFER_ITEMS(&diagnosis->places, struct suspect_place)[i];
        buffer_printf(out, "%s{\"rank\":%d", i ? "," : "", place->rank);
        put_member(out, "state", place_state_name(place->state));
        put_member(out, "doing", place->doing);
        put_member(out, "site", place->site);
        put_member(out, "function", place->function);
        buffer_puts(out, ",\"callers\":[");
        for (size_t n = 0; n < place->caller_count; n++) {
            buffer_puts(out, n ? "," : "");
            text_put_json(out, place->callers[n], strlen(place->callers[n]));
        }
        buffer_puts(out, "]}");
    }
}

int diagnosis_put_json(struct buffer *out, struct diagnosis *diagnosis)
{
    int error = diagnosis_error(diagnosis);
    if (error)
        return error;
    buffer_printf(out, "{\"verdict\":\"%s\"", verdict_name(diagnosis->verdict));
    put_member(out, "cause", cause_name(diagnosis->cause));
    put_ranks(out, "suspects", &diagnosis->suspects, SUSPECTS_LISTED, -1);
    buffer_puts(out, ",\"summary\":");
    const char *headline = buffer_string(&diagnosis->sentences);
    text_put_json(out, headline, strcspn(headline, "\n"));
    buffer_puts(out, ",\"waits\":[");
    put_waits(out, diagnosis);
    buffer_puts(out, "],\"places\":[");
    put_places(out, diagnosis);
    buffer_puts(out, "]}\n");
    return buffer_error(out);
}
