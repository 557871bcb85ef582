/*
 * Visits the samples of all of a run's hosts, whose files are opened and fetched several at once.
 */
#include "base/table.h"
#include "base/task.h"
#include "formats/native/native_run.h"

#define HOSTS_AT_ONCE 32
#define READ_AHEAD (1 << 20) /* the summaries come first */

struct samples_reading {
    int run;
    enum samples_detail detail;
    samples_visitor *visit;
    void *context;
    struct table visited; /* of the keys of ranks */

    size_t count;
    struct run_file files[HOSTS_AT_ONCE];
    int fds[HOSTS_AT_ONCE];
};

static int visit_once(struct rank_samples *samples, void *context)
{
    struct samples_reading *reading = context;
    int32_t rank = samples_resources(samples)->rank;
    size_t known = reading->visited.count;
    TABLE_ADD(&reading->visited, uint64_t, table_key(&rank, sizeof(rank), 0));
    return reading->visited.count > known ? reading->visit(samples, reading->context) : 0;
}

static void fetch(size_t index, void *context)
{
    struct samples_reading *reading = context;
    int fd = reading->fds[index] =
        run_file_open(reading->run, reading->files[index], O_RDONLY, NULL);
    if (fd >= 0)
        posix_fadvise(fd, 0, READ_AHEAD, POSIX_FADV_WILLNEED);
}

static int visit_hosts(struct samples_reading *reading)
{
    int result = 0;
    task_spread(reading->count, fetch, reading);
    for (size_t i = 0; i < reading->count; i++) {
        if (!result && reading->fds[i] >= 0)
            result = samples_visit(reading->fds[i], reading->detail, visit_once, reading);
        file_close(&reading->fds[i]);
    }
    reading->count = 0;
    return result;
}

/* Most names may be a rank's, and parsing them all would take longer than the rest. */
static int note_file(const char *name, void *context)
{
    struct samples_reading *reading = context;
    struct run_file *file = &reading->files[reading->count];
    reading->count += strstr(name, ".samples") && run_file_parse(name, file) && !file->is_draft;
    return reading->count == HOSTS_AT_ONCE ? visit_hosts(reading) : 0;
}

int native_samples(struct run *run, enum samples_detail detail, samples_visitor *visit,
                   void *context)
{
    struct samples_reading reading = {rank_files_open_run(&native_run_of(run)->files), detail,
                                      visit, .context = context};
    int result = reading.run < 0 ? reading.run : file_list(reading.run, note_file, &reading);
    result = result ?: visit_hosts(&reading) ?: buffer_error(&reading.visited.slots);
    table_free(&reading.visited);
    file_close(&reading.run);
    return result;
}
