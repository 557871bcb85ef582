#include "diagnosis/result.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#define SENTENCE_LIMIT 640 /* bytes, before escaping */

void diagnosis_free(struct diagnosis *diagnosis)
{
    struct edge *edges = BUFFER_ITEMS(&diagnosis->edges, struct edge);
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->edges, struct edge); i++) {
        ranks_free(&edges[i].from);
        ranks_free(&edges[i].to);
    }
    ranks_free(&diagnosis->suspects);
    ranks_free(&diagnosis->delayed);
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
                  diagnosis->sentences.failed;
    return failed ? -ENOMEM : texts_error(&diagnosis->texts);
}

bool verdict_is_failure(enum verdict verdict)
{
    return verdict == VERDICT_DEADLOCK || verdict == VERDICT_WAITING || verdict == VERDICT_STUCK ||
           verdict == VERDICT_CRASHED;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {
        [VERDICT_OK] = "ok",
        [VERDICT_UNKNOWN] = "unknown",
        [VERDICT_DEADLOCK] = "deadlock",
        [VERDICT_WAITING] = "waiting",
        [VERDICT_CRASHED] = "crashed",
        [VERDICT_STRAGGLER] = "straggler",
        [VERDICT_STUCK] = "stuck",
    };
    return names[verdict];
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
    };
    return names[cause];
}

const char *place_state_name(enum place_state state)
{
    static const char *const names[] = {
        [PLACE_RUNNING] = "running",
        [PLACE_BLOCKED] = "blocked",
        [PLACE_STOPPED] = "stopped",
        [PLACE_CRASHED] = "crashed",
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
