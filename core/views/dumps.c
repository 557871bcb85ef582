#include "views/dumps.h"

#include <inttypes.h>

#include "base/text.h"
#include "formats/native/native.h"
#include "stacks/rank_stacks.h"
#include "stacks/sites.h"
#include "stacks/text.h"

struct printer {
    struct buffer *out;
    struct run *run;
    int rank;
    struct site_finder sites;
    struct buffer captures; /* of struct snapshot: all the rank's stacks */
    size_t printed;
    const struct stored_dump *dump; /* the one being printed */
};

static double seconds(int64_t duration)
{
    return (double)duration / SECOND;
}

static void put_text(struct printer *printer, const char *before, uint32_t text)
{
    buffer_puts(printer->out, before);
    text_put_printable(printer->out, snapshot_text(printer->dump->snapshot, text));
}

static void put_heading(struct printer *printer)
{
    const struct stored_dump *dump = printer->dump;
    struct buffer *out = printer->out;
    buffer_printf(out, "rank %d on ", printer->rank);
    text_put_printable(out, dump->host);
    buffer_printf(out, ", pid %d: ", dump->pid);
    if (dump->requested)
        buffer_puts(out, dump->waited ? "dump requested, " : "dump requested");
    if (dump->waited || !dump->requested)
        buffer_printf(out, "no progress for %.1f s", seconds(dump->waited));

    time_t time = dump->time / SECOND;
    struct tm parts;
    char date[32];
    strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&time, &parts));
    buffer_printf(out, " at %s\n", date);
}

static void put_threads(struct printer *printer)
{
    const struct stored_dump *dump = printer->dump;
    bool several = snapshot_count(dump->snapshot, SNAPSHOT_THREADS) > 1, waiting = false;
    const struct snapshot_thread *thread;
    for (uint32_t row = 1; (thread = snapshot_row(dump->snapshot, SNAPSHOT_THREADS, row)); row++) {
        if (thread->activity != SNAPSHOT_BLOCKED && thread->activity != SNAPSHOT_POLLING)
            continue;
        waiting = true;
        put_text(printer, thread->activity == SNAPSHOT_BLOCKED ? "blocked in " : "polling in ",
                 thread->call);
        struct site_origin origin = {printer->run, dump->host, dump->owner, dump->group};
        struct place place;
        site_place(&printer->sites, &origin, dump->snapshot, thread->site, &place);
        buffer_puts(printer->out, *place.site ? " at " : "");
        text_put_printable(printer->out, place.site);
        if (*place.function && !place_is_line(place.site)) {
            buffer_puts(printer->out, " in ");
            text_put_printable(printer->out, place.function);
        }
        if (thread->stream)
            buffer_printf(printer->out, " (stream %u)", thread->stream & ~SNAPSHOT_HOST_STREAM);
        else if (several)
            buffer_printf(printer->out, " (thread %d)", thread->tid);
        buffer_putc(printer->out, '\n');
    }
    if (!waiting)
        buffer_puts(printer->out, "not waiting\n");
}

/* Appends " key=value" for a peer, root or tag. */
static void put_number(struct buffer *out, const char *key, int32_t value)
{
    if (value >= 0)
        buffer_printf(out, " %s=%d", key, value);
    else if (value != SNAPSHOT_NONE)
        buffer_printf(out, " %s=%s", key, value == SNAPSHOT_ANY ? "any" : "unknown");
}

static void put_flags(struct buffer *out, uint32_t flags)
{
    static const struct {
        uint32_t flag;
        const char *word;
    } words[] = {
        {SNAPSHOT_SYNCHRONOUS, "synchronous"}, {SNAPSHOT_BUFFERED, "buffered"},
        {SNAPSHOT_CANCELLED, "cancelled"},     {SNAPSHOT_FREED, "freed"},
        {SNAPSHOT_MATCHED, "matched"},         {SNAPSHOT_FAILED, "failed"},
        {SNAPSHOT_QUEUED, "queued"},           {SNAPSHOT_UNWATCHED, "unwatched"},
        {SNAPSHOT_EXCLUSIVE, "exclusive"},     {SNAPSHOT_HELD, "held"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (flags & words[i].flag)
            buffer_printf(out, " %s", words[i].word);
}

/* What the request is, and whom it is with. */
static void put_operation(struct printer *printer, const struct snapshot_request *request)
{
    struct buffer *out = printer->out;
    if (request->text) {
        put_text(printer, "", request->text);
        if (request->kind != SNAPSHOT_OTHER)
            put_number(out, "peer", request->peer);
    } else if (request->kind == SNAPSHOT_SEND) {
        buffer_puts(out, "send");
        put_number(out, "dest", request->peer);
        put_number(out, "tag", request->tag);
    } else if (request->kind == SNAPSHOT_RECEIVE || request->kind == SNAPSHOT_PROBE) {
        buffer_puts(out, request->kind == SNAPSHOT_RECEIVE ? "recv" : "probe");
        put_number(out, "source", request->peer);
        put_number(out, "tag", request->tag);
    } else if (request->kind == SNAPSHOT_COLLECTIVE) {
        put_text(printer, "collective ", request->call);
        put_number(out, "root", request->peer);
        buffer_printf(out, " sequence=%" PRIu64, request->sequence);
    } else {
        put_text(printer, request->call ? "" : "request", request->call);
    }
}

static void put_request(struct printer *printer, const struct snapshot_request *request)
{
    struct buffer *out = printer->out;
    buffer_puts(out, "  ");
    put_operation(printer, request);
    if (request->datatype) {
        buffer_printf(out, " count=%" PRId64, request->count);
        put_text(printer, " datatype=", request->datatype);
    }
    const struct snapshot_comm *comm =
        snapshot_row(printer->dump->snapshot, SNAPSHOT_COMMS, request->comm);
    if (comm)
        put_text(printer, " comm=", comm->name);
    buffer_printf(out, " age=%.1fs", seconds(request->age));
    put_flags(out, request->flags);
    buffer_putc(out, '\n');
}

static bool is_incomplete(const struct snapshot *snapshot)
{
    const struct snapshot_runtime *runtime;
    for (uint32_t row = 1; (runtime = snapshot_row(snapshot, SNAPSHOT_RUNTIMES, row)); row++)
        if (runtime->incomplete)
            return true;
    return false;
}

/* rankfs-run stores them a moment after the dump, and until then the dump ends without them. */
static void put_stacks(struct printer *printer)
{
    const struct snapshot *captures = BUFFER_ITEMS(&printer->captures, struct snapshot);
    for (size_t i = 0; i < BUFFER_COUNT(&printer->captures, struct snapshot); i++)
        if (stacks_capture(&captures[i])->time == printer->dump->time) {
            buffer_puts(printer->out, "stacks:\n");
            stacks_put_text(printer->out, &captures[i], false);
            return;
        }
}

static int put_dump(const struct stored_dump *dump, void *context)
{
    struct printer *printer = context;
    printer->dump = dump;
    if (printer->printed++)
        buffer_putc(printer->out, '\n');
    put_heading(printer);
    put_threads(printer);

    uint32_t count = snapshot_count(dump->snapshot, SNAPSHOT_REQUESTS);
    uint64_t omitted = snapshot_omitted_requests(dump->snapshot);
    buffer_printf(printer->out, "%" PRIu64 " pending request%s\n", count + omitted,
                  count + omitted == 1 ? "" : "s");
    for (uint32_t row = 1; row <= count; row++)
        put_request(printer, snapshot_row(dump->snapshot, SNAPSHOT_REQUESTS, row));
    if (omitted)
        buffer_printf(printer->out, "  and %" PRIu64 " more, for which the size cap has no room\n",
                      omitted);
    else if (is_incomplete(dump->snapshot))
        buffer_puts(printer->out, "there may be more: the rank had more than rankfs can track\n");
    put_stacks(printer);
    return buffer_error(printer->out);
}

static int keep_capture(struct snapshot *stacks, void *captures)
{
    if (!buffer_reserve(captures, sizeof(*stacks)))
        return -ENOMEM;
    buffer_append(captures, stacks, sizeof(*stacks));
    *stacks = (struct snapshot){0};
    return 0;
}

int dumps_text(struct run *run, int rank, struct buffer *out)
{
    if (run->format != FORMAT_RANKFS)
        return -ENOENT;
    struct printer printer = {.out = out, .run = run, .rank = rank};
    rank_stacks_visit(run, rank, keep_capture, &printer.captures);
    int error = native_dumps(run, rank, put_dump, &printer);
    for (size_t i = 0; i < BUFFER_COUNT(&printer.captures, struct snapshot); i++)
        snapshot_free(&BUFFER_ITEMS(&printer.captures, struct snapshot)[i]);
    buffer_free(&printer.captures);
    site_finder_close(&printer.sites);
    return error ?: printer.printed ? 0 : -ENOENT;
}

uint64_t dumps_version(struct run *run, int rank)
{
    uint64_t version = native_version(run, rank, FILE_DUMPS);
    return version ? (version + 2 * rank_stacks_version(run, rank)) | 1 : 0;
}
