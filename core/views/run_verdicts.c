#include "views/run_verdicts.h"

#include "diagnosis/diagnosis.h"
#include "formats/native/attempts.h"
#include "formats/native/native_run.h"
#include "views/status.h"

/* The other runs that count are the newest few, of those that began no sooner than a day before. */
#define RECENT_RUNS 10
#define RECENT_TIME (24 * 3600 * SECOND)
#define RECENT_RANKS 2000
#define RECENT_RUNS_NAMED 3

#define NO_VERDICT (-1)

/* The diagnosis that rankfs-run stored at the end follows a line of heading. */
static int verdict_at_end(struct run *run)
{
    char text[512] = "";
    int fd = rank_files_open(&native_run_of(run)->files, RUN_FILE(FILE_ENDED), NULL);
    if (fd >= 0)
        file_read(fd, text, sizeof(text) - 1, 0);
    file_close(&fd);
    char *line = strchr(text, '\n');
    enum verdict verdict;
    if (!line)
        return NO_VERDICT;
    line++;
    line[strcspn(line, ":\n")] = '\0';
    return verdict_parse(line, &verdict) ? (int)verdict : NO_VERDICT;
}

/* Takes `cost` from `*budget`, if that has so much. */
static int diagnose_within(struct run *run, int64_t cost, int64_t *budget)
{
    if (cost > *budget)
        return NO_VERDICT;
    *budget -= cost;
    struct diagnosis diagnosis;
    int verdict = diagnosis_make(run, &diagnosis) ? NO_VERDICT : (int)diagnosis.verdict;
    diagnosis_free(&diagnosis);
    return verdict;
}

static int native_verdict(struct run *run, int ranks, struct verdict_budget *budget)
{
    int verdict = ranks >= LARGE_RUN ? verdict_at_end(run) : NO_VERDICT;
    return verdict != NO_VERDICT ? verdict : diagnose_within(run, ranks, &budget->ranks);
}

static int find_verdict(struct run *run, const struct run_summary *summary,
                        struct verdict_budget *budget)
{
    if (summary->ranks < 0)
        return NO_VERDICT;
    if (run->format != FORMAT_RANKFS)
        return diagnose_within(run, (int64_t)summary->bytes, &budget->foreign_bytes);
    if (summary->has_verdict)
        return summary->verdict;
    int verdict = native_verdict(run, summary->ranks, budget);
    if (verdict != NO_VERDICT)
        run_summary_keep_verdict(run, summary, verdict);
    return verdict;
}

const char *run_verdict(struct run *run, const struct run_summary *summary,
                        struct verdict_budget *budget)
{
    int verdict = find_verdict(run, summary, budget);
    return verdict == NO_VERDICT ? "" : verdict_name((enum verdict)verdict);
}

/* The diagnosis tells of earlier attempts itself. */
static bool is_recent_beside(struct source *source, struct run *run, struct run *shown)
{
    if (run == shown || run->format != FORMAT_RANKFS || attempts_follow(run, shown))
        return false;
    int64_t started = native_run_of(run)->manifest.started;
    return started > 0 && started > MAX(native_run_of(shown)->manifest.started, 0) - RECENT_TIME &&
           run_folders_have_same_rights(source_place(source)->dir, run->name, shown->name);
}

/* A summary looks at every rank, so the size that the run was started with comes first. */
static int recent_verdict(struct source *source, struct run *run, struct verdict_budget *budget)
{
    int size = native_run_of(run)->manifest.size;
    if (size >= LARGE_RUN)
        return verdict_at_end(run);
    if (size > budget->ranks)
        return NO_VERDICT;
    struct run_summary summary;
    run_summarize(source_place(source), run, &summary);
    return find_verdict(run, &summary, budget);
}

void run_verdicts_put_other_failures(struct source *source, struct run *shown, struct buffer *out)
{
    struct source_listing listing = {0};
    struct buffer names = {0};
    struct verdict_budget budget = {.ranks = RECENT_RANKS};
    int failures = 0;
    if (shown && shown->format == FORMAT_RANKFS)
        source_list_native(source, &listing);
    for (size_t i = 0; i < MIN(source_listing_count(&listing), RECENT_RUNS + 1); i++) {
        struct run *run = source_listing_run(&listing, i);
        int verdict = is_recent_beside(source, run, shown) ? recent_verdict(source, run, &budget)
                                                           : NO_VERDICT;
        if (verdict == NO_VERDICT || !verdict_is_failure((enum verdict)verdict) ||
            ++failures > RECENT_RUNS_NAMED)
            continue;
        buffer_puts(&names, names.size ? ", " : "");
        text_put_printable(&names, run->name);
        buffer_printf(&names, " (%s)", verdict_name((enum verdict)verdict));
    }
    if (failures > RECENT_RUNS_NAMED)
        buffer_printf(&names, " and %d more", failures - RECENT_RUNS_NAMED);
    if (failures)
        buffer_printf(out, "%s went wrong: %s; see runs, and choose one with -o run=NAME\n",
                      failures > 1 ? "other recent runs" : "another recent run",
                      buffer_string(&names));
    buffer_free(&names);
    source_listing_free(&listing);
}
