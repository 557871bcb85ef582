#include "diagnosis/result.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "json/write.h"

#define SENTENCE_LIMIT (TEXT_LIMIT + 512) /* bytes, before escaping */
#define SENTENCES_SHOWN 20

/* With no limit, the waits of N ranks in a wildcard receive would hold N * N numbers. */
#define RANKS_PER_WAIT 32

/* Ranks that left no file can be suspects, and one file can claim that there are millions. */
#define SUSPECTS_LISTED (1 << 20)

void diagnosis_free(struct diagnosis *diagnosis)
{
    struct edge *edges = BUFFER_ITEMS(&diagnosis->edges, struct edge);
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->edges, struct edge); i++) {
        ranks_free(&edges[i].from);
        ranks_free(&edges[i].to);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->findings, struct finding); i++)
        ranks_free(&BUFFER_ITEMS(&diagnosis->findings, struct finding)[i].ranks);
    buffer_free(&diagnosis->findings);
    ranks_free(&diagnosis->suspects);
    ranks_free(&diagnosis->delayed);
    ranks_free(&diagnosis->first_failure.suspects);
    buffer_free(&diagnosis->edges);
    buffer_free(&diagnosis->waiters);
    buffer_free(&diagnosis->places);
    buffer_free(&diagnosis->sentences);
    texts_free(&diagnosis->texts);
    *diagnosis = (struct diagnosis){0};
}

int diagnosis_error(const struct diagnosis *diagnosis)
{
    bool failed = diagnosis->suspects.ranges.failed || diagnosis->edges.failed ||
                  diagnosis->waiters.failed || diagnosis->places.failed ||
                  diagnosis->findings.failed || diagnosis->sentences.failed;
    return failed ? -ENOMEM : texts_error(&diagnosis->texts);
}

bool verdict_is_failure(enum verdict verdict)
{
    return verdict == VERDICT_DEADLOCK || verdict == VERDICT_WAITING || verdict == VERDICT_STUCK ||
           verdict == VERDICT_CRASHED || verdict == VERDICT_FAILED;
}

static const char *const verdict_names[] = {
    [VERDICT_OK] = "ok",           [VERDICT_UNKNOWN] = "unknown", [VERDICT_DEADLOCK] = "deadlock",
    [VERDICT_WAITING] = "waiting", [VERDICT_CRASHED] = "crashed", [VERDICT_STRAGGLER] = "straggler",
    [VERDICT_SLOW] = "slow",       [VERDICT_STUCK] = "stuck",     [VERDICT_FAILED] = "failed",
};

const char *verdict_name(enum verdict verdict)
{
    return verdict_names[verdict];
}

bool verdict_parse(const char *name, enum verdict *verdict)
{
    for (*verdict = 0; *verdict < COUNT_OF(verdict_names); ++*verdict)
        if (!strcmp(name, verdict_names[*verdict]))
            return true;
    return false;
}

const char *cause_name(enum cause cause)
{
    static const char *const names[] = {
        [CAUSE_NONE] = "",
        [CAUSE_CYCLE] = "cycle",
        [CAUSE_MISSING_RECEIVE] = "missing-receive",
        [CAUSE_MISSING_SEND] = "missing-send",
        [CAUSE_MISSING_COLLECTIVE] = "missing-collective",
        [CAUSE_COMM_MISMATCH] = "comm-mismatch",
        [CAUSE_TAG_MISMATCH] = "tag-mismatch",
        [CAUSE_COLLECTIVE_MISMATCH] = "collective-mismatch",
        [CAUSE_ROOT_MISMATCH] = "root-mismatch",
        [CAUSE_COMPUTE] = "compute",
        [CAUSE_BLOCKED] = "blocked",
        [CAUSE_INPUT] = "input",
        [CAUSE_GARBAGE_COLLECTION] = "garbage-collection",
        [CAUSE_SHARED_PROCESSOR] = "shared-processor",
        [CAUSE_PAGING] = "paging",
        [CAUSE_LATE_SEND] = "late-send",
        [CAUSE_MEMORY_GROWTH] = "memory-growth",
    };
    return names[cause];
}

const char *place_state_name(enum place_state state)
{
    static const char *const names[] = {
        [PLACE_RUNNING] = "running", [PLACE_BLOCKED] = "blocked", [PLACE_STOPPED] = "stopped",
        [PLACE_CRASHED] = "crashed", [PLACE_EXITED] = "exited",
    };
    return names[state];
}

static void end_sentence(struct diagnosis *diagnosis, const char *format, va_list arguments)
{
    char text[SENTENCE_LIMIT];
    int length = vsnprintf(text, sizeof(text), format, arguments);
    text_put_printable(&diagnosis->sentences, text);
    buffer_puts(&diagnosis->sentences, length < SENTENCE_LIMIT ? "\n" : "...\n");
}

void diagnosis_say(struct diagnosis *diagnosis, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    end_sentence(diagnosis, format, arguments);
    va_end(arguments);
}

void diagnosis_say_of(struct diagnosis *diagnosis, struct ranks *ranks, const char *format, ...)
{
    ranks_put_text(&diagnosis->sentences, ranks);
    buffer_putc(&diagnosis->sentences, ' ');
    va_list arguments;
    va_start(arguments, format);
    end_sentence(diagnosis, format, arguments);
    va_end(arguments);
}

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

static void put_findings(struct buffer *out, struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->findings, struct finding); i++) {
        struct finding *finding = &BUFFER_ITEMS(&diagnosis->findings, struct finding)[i];
        json_begin_object(out, NULL);
        json_write_text(out, "cause", cause_name(finding->cause));
        json_write_ranks(out, "ranks", &finding->ranks, SUSPECTS_LISTED, -1);
        json_write_boolean(out, "in_turn", finding->in_turn);
        json_write_real(out, "seconds", (double)finding->cost / SECOND, 3);
        if (finding->since == FROM_THE_START)
            json_write_null(out, "since");
        else
            json_write_real(out, "since", (double)finding->since / SECOND, 3);
        json_write_text_if_any(out, "site", finding->site);
        json_write_text_if_any(out, "function", finding->function);
        json_write_text_if_any(out, "doing", finding->doing);
        json_write_text(out, "summary", finding->sentence);
        json_end_object(out);
    }
}

static void put_attempts(struct buffer *out, struct diagnosis *diagnosis)
{
    struct first_failure *first = &diagnosis->first_failure;
    if (diagnosis->attempt > 1)
        json_write_integer(out, "attempt", diagnosis->attempt);
    if (!first->attempt)
        return;
    json_begin_object(out, "first_failure");
    json_write_integer(out, "attempt", first->attempt);
    json_write_text(out, "run", first->run);
    json_write_text(out, "verdict", verdict_name(first->verdict));
    json_write_ranks(out, "suspects", &first->suspects, SUSPECTS_LISTED, -1);
    json_write_text(out, "summary", first->summary);
    json_end_object(out);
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
    if (diagnosis->ended_by)
        json_write_text(out, "ended_by", diagnosis->ended_by);
    if (diagnosis->signal)
        json_write_integer(out, "signal", diagnosis->signal);
    put_attempts(out, diagnosis);
    json_begin_array(out, "waits");
    put_waits(out, diagnosis);
    json_end_array(out);
    json_begin_array(out, "places");
    put_places(out, diagnosis);
    json_end_array(out);
    json_begin_array(out, "findings");
    put_findings(out, diagnosis);
    json_end_array(out);
    json_end_document(out);
    return buffer_error(out);
}
