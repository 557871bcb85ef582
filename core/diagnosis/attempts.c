/* Adds to the diagnosis of a job that was restarted how its first attempt failed. */
#include "diagnosis/diagnosis.h"

#include "formats/native/attempts.h"

/* A hang's headline names ranks, and the lines after it say where they are. */
#define LINES_OF_HANG 3

/* Each costs a diagnosis. */
#define RUNS_JUDGED 8

static void insert_after_headline(struct buffer *sentences, const struct buffer *lines)
{
    const char *text = buffer_string(sentences), *end = strchr(text, '\n');
    size_t headline = end ? (size_t)(end - text) + 1 : 0;
    struct buffer joined = {.failed = sentences->failed || lines->failed};
    buffer_append(&joined, text, headline);
    buffer_append(&joined, lines->data, lines->size);
    buffer_puts(&joined, text + headline);
    buffer_free(sentences);
    *sentences = joined;
}

static void put_failure(struct buffer *lines, const struct attempt *attempt, bool first_is_kept,
                        struct diagnosis *failed)
{
    bool is_hang = failed->verdict != VERDICT_CRASHED && failed->verdict != VERDICT_FAILED;
    buffer_printf(lines, "; the first failure%s was in attempt %d, the run ",
                  first_is_kept ? "" : " that is kept", attempt->number);
    text_put_printable(lines, attempt->name);
    buffer_printf(lines, ":\n  %s: ", verdict_name(failed->verdict));
    const char *line = buffer_string(&failed->sentences), *end;
    for (int count = 0; count < (is_hang ? LINES_OF_HANG : 1) && (end = strchr(line, '\n'));
         count++, line = end + 1)
        buffer_printf(lines, "%s%.*s\n", count ? "  " : "", (int)(end - line), line);
}

static void keep_failure(struct diagnosis *diagnosis, const struct attempt *attempt,
                         struct diagnosis *failed)
{
    struct first_failure *first = &diagnosis->first_failure;
    const char *headline = buffer_string(&failed->sentences);
    first->attempt = attempt->number;
    first->run = texts_keep(&diagnosis->texts, attempt->name);
    first->verdict = failed->verdict;
    first->summary = texts_keep_bytes(&diagnosis->texts, headline, strcspn(headline, "\n"));
    ranks_add_all(&first->suspects, &failed->suspects);
}

/* One that the launcher ended from outside, as at a preemption, has no other failure to show. */
static bool has_failed(const struct diagnosis *diagnosis)
{
    return verdict_is_failure(diagnosis->verdict) || diagnosis->verdict == VERDICT_UNKNOWN;
}

/* Goes on with the sentence in `lines`, if one of the earlier attempts has failed. */
static int find_first_failure(const struct attempts *attempts, struct diagnosis *diagnosis,
                              struct buffer *lines)
{
    const struct attempt *earlier = BUFFER_ITEMS(&attempts->earlier, struct attempt);
    size_t count = MIN(BUFFER_COUNT(&attempts->earlier, struct attempt), RUNS_JUDGED);
    int error = 0;
    for (size_t i = 0; i < count && !error && !diagnosis->first_failure.attempt; i++) {
        struct run *run;
        struct diagnosis failed;
        if (attempts_open(attempts, &earlier[i], &run))
            continue;
        error = diagnosis_make(run, &failed);
        if (!error && has_failed(&failed)) {
            put_failure(lines, &earlier[i], earlier[0].number == 1, &failed);
            keep_failure(diagnosis, &earlier[i], &failed);
        }
        diagnosis_free(&failed);
        run_release(run);
    }
    return error;
}

int diagnosis_add_attempts(struct run *run, struct diagnosis *diagnosis)
{
    if (!run)
        return 0;
    struct attempts attempts;
    struct buffer lines = {0};
    int error = attempts_find(&attempts, run);
    diagnosis->attempt = attempts.number;
    if (!error && attempts.number > 1) {
        buffer_printf(&lines, "this is attempt %d of its launch", attempts.number);
        error = find_first_failure(&attempts, diagnosis, &lines);
        if (!diagnosis->first_failure.attempt)
            buffer_putc(&lines, '\n');
        insert_after_headline(&diagnosis->sentences, &lines);
    }
    buffer_free(&lines);
    attempts_free(&attempts);
    return error ?: diagnosis_error(diagnosis);
}
