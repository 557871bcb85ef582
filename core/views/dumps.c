#include "views/dumps.h"

#include <inttypes.h>

#include "base/text.h"
#include "formats/native/native.h"
#include "symbols/sites.h"

struct printer {
    struct buffer *out;
    struct sites sites;
    int rank;
    size_t printed;
    const struct dump *dump; /* the one being printed */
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
    const struct dump *dump = printer->dump;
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
    const struct dump *dump = printer->dump;
    bool several = snapshot_count(dump->snapshot, SNAPSHOT_THREADS) > 1, waiting = false;
    const struct snapshot_thread *thread;
    for (uint32_t row = 1; (thread = snapshot_row(dump->snapshot, SNAPSHOT_THREADS, row)); row++) {
        if (thread->activity != SNAPSHOT_BLOCKED && thread->activity != SNAPSHOT_POLLING)
            continue;
        waiting = true;
        put_text(printer, thread->activity == SNAPSHOT_BLOCKED ? "blocked in " : "polling in ",
                 thread->call);
        struct site_name site =
            sites_name(&printer->sites, dump->snapshot, thread->site, dump->owner, dump->group);
        buffer_puts(printer->out, *site.text ? " at " : "");
        text_put_printable(printer->out, site.text);
        if (several)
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
        {SNAPSHOT_MATCHED, "matched"},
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

static int put_dump(const struct dump *dump, void *context)
{
    struct printer *printer = context;
    printer->dump = dump;
    if (printer->printed++)
        buffer_putc(printer->out, '\n');
    put_heading(printer);
    put_threads(printer);

    uint32_t count = snapshot_count(dump->snapshot, SNAPSHOT_REQUESTS);
    buffer_printf(printer->out, "%u pending request%s\n", count, count == 1 ? "" : "s");
    for (uint32_t row = 1; row <= count; row++)
        put_request(printer, snapshot_row(dump->snapshot, SNAPSHOT_REQUESTS, row));
    const struct snapshot_mpi *mpi = snapshot_row(dump->snapshot, SNAPSHOT_MPI, 1);
    if (mpi && mpi->incomplete)
        buffer_puts(printer->out, "there may be more: the rank had more than rankfs can track\n");
    return buffer_error(printer->out);
}

int dumps_text(struct run *run, int rank, struct buffer *out)
{
    if (run->format != FORMAT_RANKFS)
        return -ENOENT;
    struct printer printer = {.out = out, .rank = rank};
    int error = native_dumps(run, rank, put_dump, &printer);
    sites_close(&printer.sites);
    return error ?: printer.printed ? 0 : -ENOENT;
}
