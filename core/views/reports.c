#include "views/reports.h"

#include <stdlib.h>

#include "base/task.h"
#include "formats/native/native.h"
#include "views/text_streams.h"

struct made_report {
    const struct report_maker *report;
    struct stream *text;
};

/* A status table, and the reports that hold for as long as it does. */
struct report_set {
    atomic_uint references;
    struct status_table status;
    struct stamp folder;       /* of a rankfs run, whose last samples come after its ranks' ends */
    _Atomic int64_t confirmed; /* when a status table last found the same */

    pthread_mutex_t mutex; /* guards the rest */
    struct buffer made;    /* of struct made_report */
};

struct reports {
    struct source *source;
    pthread_mutex_t mutex;   /* guards the rest */
    struct report_set *kept; /* or NULL */
};

static void report_set_release(struct report_set *set)
{
    if (!set || --set->references)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&set->made, struct made_report); i++)
        stream_release(BUFFER_ITEMS(&set->made, struct made_report)[i].text);
    buffer_free(&set->made);
    status_table_free(&set->status);
    free(set);
}

static struct report_set *recall(struct reports *reports, const struct run *run)
{
    pthread_mutex_lock(&reports->mutex);
    struct report_set *set =
        reports->kept && reports->kept->status.run == run ? reports->kept : NULL;
    if (set)
        set->references++;
    pthread_mutex_unlock(&reports->mutex);
    return set;
}

static void keep(struct reports *reports, struct report_set *set)
{
    if (set)
        set->references++;
    pthread_mutex_lock(&reports->mutex);
    struct report_set *old = reports->kept;
    reports->kept = set;
    pthread_mutex_unlock(&reports->mutex);
    report_set_release(old);
}

static bool is_recent_enough(const struct report_set *set)
{
    return set->status.finished &&
           BUFFER_COUNT(&set->status.rows, struct status_row) >= LARGE_RUN &&
           time_now(CLOCK_MONOTONIC) - set->confirmed < LARGE_RUN_REUSE;
}

/* Looks at the run, and replaces `*set`, which may be NULL, unless it still holds. */
static int refresh(struct reports *reports, struct run *run, struct report_set **set)
{
    struct report_set *fresh = calloc(1, sizeof(*fresh));
    if (!fresh)
        return -ENOMEM;
    fresh->references = 1;
    pthread_mutex_init(&fresh->mutex, NULL);
    struct stat folder = {0};
    bool has_folder = run && run->format == FORMAT_RANKFS && !native_stat_folder(run, &folder);
    fresh->folder = stamp_if_settled(&folder);
    int error = status_table_take(&fresh->status, reports->source, run) ?: task_check();
    if (error || (*set && status_table_equal(&(*set)->status, &fresh->status) &&
                  (!has_folder || stamp_matches(&(*set)->folder, &folder)))) {
        report_set_release(fresh);
    } else {
        report_set_release(*set);
        *set = fresh;
        keep(reports, fresh->status.live ? NULL : fresh);
    }
    if (!error)
        (*set)->confirmed = time_now(CLOCK_MONOTONIC);
    return error;
}

static int render(struct run *run, const struct status_table *status,
                  const struct report_maker *report, struct stream **stream)
{
    struct buffer text = {0};
    int error =
        report->from_run ? report->from_run(run, &text) : report->from_status(status, &text);
    if (!error)
        error = task_check() ?: fixed_text_create(&text, stream);
    buffer_free(&text);
    return error;
}

/* Keeps `offer`, which may be NULL, unless the report is made. Gives a reference to it, or NULL. */
static struct stream *offer_report(struct report_set *set, const struct report_maker *report,
                                   struct stream *offer)
{
    struct stream *text = NULL;
    pthread_mutex_lock(&set->mutex);
    for (size_t i = 0; i < BUFFER_COUNT(&set->made, struct made_report); i++)
        if (BUFFER_ITEMS(&set->made, struct made_report)[i].report == report)
            text = BUFFER_ITEMS(&set->made, struct made_report)[i].text;
    if (!text && offer && buffer_reserve(&set->made, sizeof(struct made_report))) {
        text = stream_hold(offer);
        buffer_append(&set->made, &(struct made_report){report, text}, sizeof(struct made_report));
    }
    pthread_mutex_unlock(&set->mutex);
    return text ? stream_hold(text) : NULL;
}

static int report_set_get(struct report_set *set, const struct report_maker *report,
                          struct stream **stream)
{
    *stream = offer_report(set, report, NULL);
    if (*stream)
        return 0;
    struct stream *made;
    int error = render(set->status.run, &set->status, report, &made);
    if (error)
        return error;
    *stream = offer_report(set, report, made);
    stream_release(made);
    return *stream ? 0 : -ENOMEM;
}

/*
 * Whether an equal status table means that nothing in the run has changed. Another tool's run is
 * its lines alone, but a status table leaves out the snapshots of rankfs's ranks, which change
 * until they end.
 */
static bool covers_run(const struct status_table *status)
{
    return status->finished || (status->run && status->run->format != FORMAT_RANKFS);
}

int reports_get(struct reports *reports, struct run *run, const struct report_maker *report,
                struct stream **stream)
{
    struct report_set *set = recall(reports, run);
    /* A first status table may have to count every event, which a diagnosis must not wait for. */
    if (report->from_run && !(set && covers_run(&set->status))) {
        report_set_release(set);
        return render(run, NULL, report, stream);
    }
    int error = set && is_recent_enough(set) ? 0 : refresh(reports, run, &set);
    if (!error)
        error = report_set_get(set, report, stream);
    report_set_release(set);
    return error;
}

int reports_create(struct source *source, struct reports **reports)
{
    *reports = malloc(sizeof(**reports));
    if (!*reports)
        return -ENOMEM;
    **reports = (struct reports){.source = source, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void reports_destroy(struct reports *reports)
{
    if (reports)
        report_set_release(reports->kept);
    free(reports);
}
