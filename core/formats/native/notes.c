#include "formats/native/notes.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/signals.h"

static void add_clause(struct rank_status *status, const char *format, va_list arguments)
{
    size_t used = strlen(status->note);
    if (used && used + strlen("; ") < sizeof(status->note))
        used = (size_t)(stpcpy(status->note + used, "; ") - status->note);
    vsnprintf(status->note + used, sizeof(status->note) - used, format, arguments);
}

static PRINTF_LIKE(2) void add(struct rank_status *status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_clause(status, format, arguments);
    va_end(arguments);
}

void notes_add_error(struct rank_status *status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_clause(status, format, arguments);
    va_end(arguments);
    status->state = RANK_ERROR;
}

static void add_unreadable(struct rank_status *status, const char *name, int error,
                           uint32_t version)
{
    char words[256];
    header_explain(words, sizeof(words), name, error, version);
    notes_add_error(status, "%s", words);
}

static void add_death(struct rank_status *status, const struct writer *writer)
{
    const struct death *death = &writer->seal.death;
    if (death->signal && signal_name(death->signal))
        add(status, "killed by SIG%s", signal_name(death->signal));
    else if (death->signal)
        add(status, "killed by signal %d", death->signal);
    else if (death->time && death->exit_code != DEATH_STATUS_UNKNOWN)
        add(status, "exited with status %d without closing its trace", death->exit_code);
    else if (writer->heartbeat.phase == WRITER_EXITED)
        add(status, "exited without closing its trace");
}

void notes_add_writer(struct rank_status *status, int rank, const struct sighting *sighting)
{
    const struct writer *writer = &sighting->writer;
    bool stopped = writer->process_state == 'T' || writer->process_state == 't';
    if (writer->error)
        add_unreadable(status, run_file_name(RANK_FILE(FILE_STATE, rank)).text, writer->error,
                       writer->version);
    else if (sighting->state == RANK_DEAD)
        add_death(status, writer);
    else if (sighting->state == RANK_SILENT && stopped)
        add(status, "stopped by a signal or a debugger");
    else if (sighting->state == RANK_SILENT)
        add(status, "no heartbeat for at least %" PRId64 " s", sighting->silence / SECOND);
    else if (sighting->unproven)
        add(status, "waiting to see its heartbeat");
    if (writer->heartbeat.record == RECORD_RECENT && rank_state_is_live(sighting->state))
        add(status, "record=recent: its newest events are on its host");
    if (writer->heartbeat.emptied)
        add(status, "its log was emptied while it ran, and the events before that are lost");
    if (writer->heartbeat.error)
        add(status, "its log cannot be written: %s", strerror(writer->heartbeat.error));
}

void notes_add_segment(struct rank_status *status, const char *name,
                       const struct segment_summary *summary)
{
    status->lacks_end |= summary->fault != SEGMENT_SOUND;
    switch (summary->fault) {
    case SEGMENT_SOUND:
        break;
    case SEGMENT_BEHIND:
        /* Whoever waits for a rank to end expects to find all of its events then. */
        if (status->state == RANK_COMPLETE || status->state == RANK_DEAD)
            status->state = RANK_RUNNING;
        add(status, "the end of %s has not reached this host yet", name);
        break;
    case SEGMENT_UNSEALED:
        add(status, "its last events may be missing until rankfs --seal runs on its host");
        break;
    case SEGMENT_LOST_END:
        add(status, "events after its last sync may have been lost");
        break;
    case SEGMENT_DAMAGED:
        notes_add_error(status, "%s is damaged or cut short at byte %" PRIu64, name,
                        summary->log_size);
        break;
    case SEGMENT_UNREADABLE:
        add_unreadable(status, name, summary->error, summary->version);
        break;
    }
}
