#include "rank/writer/trace.h"

#include <stdatomic.h>
#include <sys/random.h>

#include "base/file.h"
#include "base/text.h"
#include "rank/writer/guest.h"
#include "store/host.h"
#include "store/layout.h"

/* How many launches that share a name may start at once and still be told apart. */
#define LAUNCHES_SEARCHED 16

/* With no launcher to go by, a run that has been still for this long takes no more ranks. */
#define JOINING_TIME (60 * SECOND)

#define CLAIM_TRIES 100

/* Ranks past the first few give those a start in making the run: this much for each doubling. */
#define FIRST_RANKS 16
#define HEAD_START (50 * MILLISECOND)

/* What the one warning is to be about, until some thread has given it. */
static const struct launch *_Atomic unwarned;

struct run_name {
    char text[RUN_NAME_LIMIT + 24];
};

struct claim {
    struct trace *trace;
    const struct launch *launch;
    int source;
    uint64_t last_number; /* of the runs with the launch's name; 0 if there is none */
    uint64_t last_order;
};

static struct run_name name_run(const struct launch *launch, uint64_t number)
{
    struct run_name name;
    snprintf(name.text, sizeof(name.text), number > 1 ? "%s~%" PRIu64 : "%s", launch->run, number);
    return name;
}

static int note_number(const char *name, void *context)
{
    struct claim *claim = context;
    size_t length = strlen(claim->launch->run);
    uint64_t number = 1;
    if (!strncmp(name, claim->launch->run, length) &&
        (!name[length] ||
         (name[length] == '~' && !text_parse_number(name + length + 1, UINT32_MAX, &number))))
        claim->last_number = MAX(claim->last_number, number);
    return 0;
}

static int note_order(const char *name, void *context)
{
    struct claim *claim = context;
    struct manifest manifest;
    if (*name != '.' && !manifest_read(claim->source, name, &manifest))
        claim->last_order = MAX(claim->last_order, manifest.order);
    return 0;
}

static int open_source(const char *path)
{
    char partial[PATH_MAX];
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (const char *end = path; fd < 0 && errno == ENOENT && *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(partial, sizeof(partial), "%.*s", (int)(end - path), path);
        if (mkdir(partial, 0777) && errno != EEXIST)
            break;
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return fd < 0 ? -errno : fd;
}

static int fill_run(struct claim *claim, int run)
{
    struct settings kept = SETTINGS_UNSET;
    settings_read(&kept, claim->source, LAYOUT_NEXT, &(uint64_t){0}, -1, NULL);
    /* It is there from the start so that no NFS client remembers its absence. */
    int control = file_open(run, LAYOUT_CONTROL, O_WRONLY | O_CREAT, NULL);
    if (control < 0)
        return control;
    close(control);
    return manifest_write(run, (struct manifest){
                                   .order = claim->last_order + 1,
                                   .launch = claim->launch->id,
                                   .size = claim->launch->size,
                                   .trace_level = kept.trace_level,
                                   .progress_timeout = kept.progress_timeout,
                               });
}

/* In a sticky folder, the file that another user's mount made can only be emptied. */
static void use_up_kept_settings(int source)
{
    if (unlinkat(source, LAYOUT_NEXT, 0) && errno != ENOENT) {
        int fd = file_open(source, LAYOUT_NEXT, O_WRONLY | O_TRUNC, NULL);
        file_close(&fd);
    }
}

/* The folder appears whole, by a rename. It is no error if another rank's gets there first. */
static int create_run(struct claim *claim, const char *name)
{
    char staging[64];
    snprintf(staging, sizeof(staging), LAYOUT_STAGING "%016" PRIx64,
             claim->trace->state.header.trace);
    int error = file_list(claim->source, note_order, claim);
    if (error || mkdirat(claim->source, staging, 0777))
        return error ? error : -errno;

    int run = file_open(claim->source, staging, O_RDONLY | O_DIRECTORY, NULL);
    error = run < 0 ? run : fill_run(claim, run);
    if (!error && renameat(claim->source, staging, claim->source, name))
        error = -errno;
    if (error) {
        unlinkat(run, LAYOUT_MANIFEST, 0);
        unlinkat(run, LAYOUT_CONTROL, 0);
        unlinkat(claim->source, staging, AT_REMOVEDIR);
    } else {
        use_up_kept_settings(claim->source);
        fsync(claim->source);
    }
    file_close(&run);
    return faccessat(claim->source, name, F_OK, AT_SYMLINK_NOFOLLOW) ? error : 0;
}

struct recency {
    int run;
    const char *own;
    int64_t since;
};

static int is_recent(const char *name, void *context)
{
    const struct recency *recency = context;
    struct stat status;
    return strcmp(name, recency->own) &&
           !fstatat(recency->run, name, &status, AT_SYMLINK_NOFOLLOW) &&
           time_from_timespec(status.st_mtim) > recency->since;
}

/* Returns -EEXIST if the run has no place for this rank. */
static int claim_rank(struct claim *claim, const char *name)
{
    struct trace *trace = claim->trace;
    struct layout_name own = layout_rank_file(claim->launch->rank, "state");
    struct stat status;
    trace->run = file_open(claim->source, name, O_RDONLY | O_DIRECTORY, NULL);
    if (trace->run < 0)
        return trace->run;
    trace->fd = file_open(trace->run, own.text, O_RDWR | O_CREAT | O_EXCL, &status);
    int error = MIN(trace->fd, 0);
    if (!error && !claim->launch->id) {
        /* The new file tells the time on the filesystem's own clock. */
        struct recency recency = {trace->run, own.text,
                                  time_from_timespec(status.st_mtim) - JOINING_TIME};
        if (!file_list(trace->run, is_recent, &recency)) {
            unlinkat(trace->run, own.text, 0);
            error = -EEXIST;
        }
    }
    if (error)
        trace_close(trace);
    return error;
}

/* Returns -EEXIST if there is no run to join. */
static int join_run(struct claim *claim)
{
    struct trace *trace = claim->trace;
    const struct launch *launch = claim->launch;
    for (uint64_t back = 0; back < MIN(claim->last_number, LAUNCHES_SEARCHED); back++) {
        struct run_name name = name_run(launch, claim->last_number - back);
        if (manifest_read(claim->source, name.text, &trace->manifest) ||
            trace->manifest.launch != launch->id || trace->manifest.size != launch->size)
            continue;
        if (!realpath(launch->source, trace->path))
            return -errno;
        size_t length = strlen(trace->path);
        snprintf(trace->path + length, sizeof(trace->path) - length, "/%s", name.text);
        return claim_rank(claim, name.text);
    }
    return -EEXIST;
}

static int find_and_join_run(struct claim *claim)
{
    int error = file_list(claim->source, note_number, claim);
    return error ? error : join_run(claim);
}

/* Else every rank of a large job would make a folder, only to lose the race and remove it. */
static int let_lower_ranks_go_first(struct claim *claim)
{
    int64_t delay = 0;
    for (int rank = claim->launch->rank; rank >= FIRST_RANKS; rank /= 2)
        delay += HEAD_START;
    if (!delay || host_filesystem(claim->source) != FILESYSTEM_SHARED)
        return -EEXIST;
    struct timespec duration = time_to_timespec(delay);
    nanosleep(&duration, NULL);
    return find_and_join_run(claim);
}

int trace_claim(struct trace *trace, const struct launch *launch)
{
    unwarned = launch;
    *trace = (struct trace){
        .run = -1,
        .fd = -1,
        .state.header = {.kind = FILE_STATE, .rank = launch->rank},
        .state.identity = {.host_id = host_id(), .pid = getpid()},
    };
    gethostname(trace->state.identity.host, sizeof(trace->state.identity.host) - 1);
    if (getrandom(&trace->state.header.trace, sizeof(uint64_t), 0) < 0)
        return -errno;

    struct claim claim = {.trace = trace, .launch = launch, .source = open_source(launch->source)};
    int error = claim.source < 0 ? claim.source : find_and_join_run(&claim);
    if (error == -EEXIST)
        error = let_lower_ranks_go_first(&claim);
    for (int tries = 0; error == -EEXIST && tries < CLAIM_TRIES; tries++) {
        error = create_run(&claim, name_run(launch, ++claim.last_number).text);
        if (!error)
            error = join_run(&claim);
    }
    file_close(&claim.source);
    trace->shared = !error && host_filesystem(trace->run) == FILESYSTEM_SHARED;
    trace->on_fuse = !error && host_filesystem_is_fuse(trace->run);
    return error;
}

void trace_abandon(struct trace *trace)
{
    int rank = trace->state.header.rank;
    if (trace->fd >= 0) {
        unlinkat(trace->run, layout_segment(rank, 0).text, 0);
        unlinkat(trace->run, layout_rank_file(rank, "state").text, 0);
    }
}

void trace_close(struct trace *trace)
{
    file_close(&trace->fd);
    file_close(&trace->run);
}

int trace_announce(struct trace *trace)
{
    int error = state_create(trace->fd, &trace->state);
    trace_push(trace, trace->fd);
    return error;
}

/* Errors such as ESTALE stick to a descriptor. */
static void reopen_state(struct trace *trace)
{
    struct layout_name name = layout_rank_file(trace->state.header.rank, "state");
    int fd = file_open(trace->run, name.text, O_RDWR, NULL);
    if (fd >= 0) {
        close(trace->fd);
        trace->fd = fd;
    }
}

int trace_beat(struct trace *trace)
{
    int error = state_write_heartbeat(trace->fd, &trace->state);
    if (error) {
        reopen_state(trace);
        error = state_write_heartbeat(trace->fd, &trace->state);
    }
    trace_push(trace, trace->fd);
    return error;
}

bool trace_control_is_unchanged(const struct trace *trace)
{
    /* A FUSE daemon may answer from a cache of its own, which only an open renews. */
    struct statx status;
    return !trace->on_fuse &&
           !statx(trace->run, LAYOUT_CONTROL, AT_STATX_FORCE_SYNC | AT_SYMLINK_NOFOLLOW, STATX_SIZE,
                  &status) &&
           status.stx_size == trace->state.heartbeat.control_offset;
}

void trace_push(const struct trace *trace, int fd)
{
    if (trace->shared)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

const char *trace_strerror(int error)
{
    return error == -ETIMEDOUT ? "the filesystem does not answer" : strerror(-error);
}

void trace_warn(int error)
{
    const struct launch *launch = atomic_exchange(&unwarned, NULL);
    if (launch)
        guest_warn("rank %d cannot write its trace in %s: %s; the job goes on, and events that do "
                   "not fit in memory are dropped and counted",
                   launch->rank, launch->source, trace_strerror(error));
}
