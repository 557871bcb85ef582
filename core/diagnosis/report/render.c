/* Writes a finished diagnosis as text, and as JSON. */
#include "base/text.h"
#include "diagnosis/diagnosis.h"
#include "json/write.h"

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

static void put_waits(struct buffer *out, struct diagnosis *diagnosis)
{
    const struct edge_waiter *waiters = BUFFER_ITEMS(&diagnosis->waiters, struct edge_waiter);
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->waiters, struct edge_waiter); i++) {
        struct edge *edge = &BUFFER_ITEMS(&diagnosis->edges, struct edge)[waiters[i].edge];
        json_begin_object(out, NULL);
        json_write_integer(out, "rank", waiters[i].rank);
        json_write_text(out, "call", edge->call);
        json_write_ranks(out, "on", &edge->to, RANKS_PER_WAIT, edge->any ? waiters[i].rank : -1);
        json_write_text_if_any(out, "site", edge->site);
        json_end_object(out);
    }
}

static void put_places(struct buffer *out, const struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->places, struct suspect_place); i++) {
        const struct suspect_place *place =
            &BUFFER_ITEMS(&diagnosis->places, struct suspect_place)[i];
        json_begin_object(out, NULL);
        json_write_integer(out, "rank", place->rank);
        json_write_text_if_any(out, "state", place_state_name(place->state));
        json_write_text_if_any(out, "doing", place->doing);
        json_write_text_if_any(out, "site", place->site);
        json_write_text_if_any(out, "function", place->function);
        json_begin_array(out, "callers");
        for (size_t n = 0; n < place->caller_count; n++)
            json_write_text(out, NULL, place->callers[n]);
        json_end_array(out);
        json_end_object(out);
    }
}

int diagnosis_put_json(struct buffer *out, struct diagnosis *diagnosis)
{
    int error = diagnosis_error(diagnosis);
    if (error)
        return error;
    json_begin_object(out, NULL);
    json_write_text(out, "verdict", verdict_name(diagnosis->verdict));
    json_write_text_if_any(out, "cause", cause_name(diagnosis->cause));
    json_write_ranks(out, "suspects", &diagnosis->suspects, SUSPECTS_LISTED, -1);
    json_write_key(out, "summary");
    const char *headline = buffer_string(&diagnosis->sentences);
    text_put_json(out, headline, strcspn(headline, "\n"));
    json_begin_array(out, "waits");
    put_waits(out, diagnosis);
    json_end_array(out);
    json_begin_array(out, "places");
    put_places(out, diagnosis);
    json_end_array(out);
    json_end_document(out);
    return buffer_error(out);
}
