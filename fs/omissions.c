#include "omissions.h"

#include <inttypes.h>

#include "base/log.h"

#define LINE_LIMIT 10

static void add_count(struct buffer *text, const char *before, uint64_t count, const char *after)
{
    buffer_printf(text, "%s%s%" PRIu64 " event%s%s", text->size ? ", and " : "", before, count,
                  count == 1 ? "" : "s", after);
}

/* Appends nothing for a rank whose events are all there. Returns whether it can be read. */
static bool describe(struct run *run, int rank, struct buffer *text)
{
    struct rank_status status;
    run_status(run, rank, &status);
    if (status.lacks_end || status.state == RANK_ERROR || status.state == RANK_PARTIAL)
        add_count(text, "is incomplete, with ", status.events, "");
    if (status.skipped)
        add_count(text, "lacks ", status.skipped, " that could not be read");
    if (status.dropped)
        add_count(text, "lacks ", status.dropped, " that its writer lost");
    if (text->size && *status.note)
        buffer_printf(text, ": %s", status.note);
    return status.state != RANK_ERROR;
}

static bool log_ranks(struct run *run, const int *ranks, size_t count, const char *path)
{
    struct buffer text = {0};
    size_t lacking = 0;
    bool readable = true;
    for (size_t i = 0; i < count; i++) {
        text.size = 0;
        readable &= describe(run, ranks[i], &text);
        if (text.size && lacking++ < LINE_LIMIT)
            log_warning("%s: rank %d %s", path, ranks[i], buffer_string(&text));
    }
    if (lacking > LINE_LIMIT)
        log_warning("%s: %zu ranks in all lack events; see status", path, lacking);
    buffer_free(&text);
    return readable;
}

bool omissions_log_events(const struct node *node, const char *path)
{
    int rank = node_rank(node);
    if (rank >= 0)
        return log_ranks(node->run, &rank, 1, path);
    struct buffer ranks = {0};
    int size = run_ranks(node->run, &ranks), count = (int)BUFFER_COUNT(&ranks, int);
    bool readable = log_ranks(node->run, BUFFER_ITEMS(&ranks, int), (size_t)count, path);
    if (count < size)
        log_warning("%s: there is no trace of %d of the job's %d ranks; see status", path,
                    size - count, size);
    buffer_free(&ranks);
    return readable;
}

void omissions_log_ignored(struct source *source)
{
    struct source_listing listing = {0};
    size_t count =
        source_list(source, &listing) ? 0 : BUFFER_COUNT(&listing.ignored, struct ignored_file);
    for (size_t i = 0; i < MIN(count, LINE_LIMIT); i++) {
        const struct ignored_file *file = &BUFFER_ITEMS(&listing.ignored, struct ignored_file)[i];
        log_warning("ignored %s: %s", file->path, file->why);
    }
    if (count > LINE_LIMIT)
        log_warning("%zu files are ignored in all; see status.json", count);
    source_listing_free(&listing);
}
