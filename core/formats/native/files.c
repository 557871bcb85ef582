#include "formats/native/files.h"

/* One `ls -l` asks about each rank several times over. */
#define RECENT (50 * MILLISECOND)
#define RECENT_PER_RANK (MILLISECOND / 50) /* so that a look outlasts one pass over a large job */

static _Thread_local struct {
    unsigned requests; /* to keep it open */
    unsigned users;
    struct rank_store store; /* closed while its slot has no host */
} kept;

int rank_files_open_run(const struct rank_files *files)
{
    /* NFS remembers that a name was absent until its folder is really opened. */
    int mode = files->shared ? O_RDONLY : O_PATH;
    int run = openat(files->source, files->run, mode | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return run < 0 ? -errno : run;
}

int rank_files_open(const struct rank_files *files, struct run_file file, struct stat *status)
{
    int run = rank_files_open_run(files);
    int fd = run < 0 ? run : run_file_open(run, file, O_RDONLY, status);
    file_close(&run);
    return fd;
}

static void close_store(struct rank_store *store)
{
    rank_store_close(store);
    file_close(&store->run);
}

static void close_kept(void)
{
    if (kept.store.slot.host)
        close_store(&kept.store);
    kept.store.slot.host = 0;
}

struct rank_store *rank_files_open_store(const struct rank_files *files, struct rank_store *own)
{
    bool is_kept = kept.store.slot.host == files->slot.host;
    bool is_in_the_way = kept.users && !(is_kept && kept.store.slot.rank == files->slot.rank);
    if (!kept.requests || !files->slot.host || is_in_the_way) {
        *own = rank_store_of(rank_files_open_run(files), files->slot, O_RDONLY);
        return own;
    }
    if (!is_kept) {
        close_kept();
        kept.store = rank_store_of(rank_files_open_run(files), files->slot, O_RDONLY);
    }
    kept.store.slot = files->slot;
    kept.users++;
    return &kept.store;
}

void rank_files_close_store(struct rank_store *store)
{
    if (store == &kept.store)
        kept.users--;
    else
        close_store(store);
}

void rank_files_begin_keeping(void)
{
    kept.requests++;
}

void rank_files_end_keeping(void)
{
    kept.requests--;
    if (!kept.users)
        close_kept();
}

int rank_files_open_log(const struct rank_files *files, uint32_t segment, struct stored_file *log,
                        struct stat *status)
{
    struct rank_store own, *store = rank_files_open_store(files, &own);
    int error = stored_file_open(log, store, FILE_LOG, segment, status);
    log->store = NULL;
    rank_files_close_store(store);
    return error;
}

static struct run_file real_file(const struct rank_files *files, enum file_kind kind,
                                 uint32_t segment)
{
    return kind == FILE_LOG && files->slot.has_own_logs ? LOG_FILE(files->slot.rank, segment)
                                                        : run_file_of_state(files->slot);
}

static int stat_by_opening(const struct rank_files *files, enum file_kind kind, uint32_t segment,
                           struct stat *status)
{
    struct rank_store own, *store = rank_files_open_store(files, &own);
    struct stored_file log = CLOSED_FILE;
    int result = kind == FILE_LOG ? stored_file_open(&log, store, kind, segment, status)
                                  : rank_store_fd(store);
    if (kind != FILE_LOG)
        *status = store->status;
    stored_file_close(&log);
    rank_files_close_store(store);
    return MIN(result, 0);
}

int rank_files_stat(const struct rank_files *files, enum file_kind kind, uint32_t segment,
                    struct stat *status)
{
    struct run_file file = real_file(files, kind, segment);
    if (files->shared || (file.kind == FILE_RANKS && (kept.requests || kind == FILE_LOG)))
        return stat_by_opening(files, kind, segment, status);
    char path[NAME_MAX + 1 + sizeof(struct run_file_name)];
    stpcpy(stpcpy(stpcpy(path, files->run), "/"), run_file_name(file).text);
    return fstatat(files->source, path, status, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
}

struct run_file_name rank_files_name(const struct rank_files *files, enum file_kind kind,
                                     uint32_t segment)
{
    struct run_file file = real_file(files, kind, segment);
    struct run_file_name name = run_file_name(file);
    if (file.kind == FILE_STATE && files->is_by_host)
        strcpy(name.text, "its host's file");
    else if (file.kind == FILE_RANKS)
        snprintf(name.text, sizeof(name.text), "its %s in %.32s",
                 kind == FILE_LOG ? "log" : "state", run_file_name(file).text);
    return name;
}

struct last_look last_look_take(const struct stat *status)
{
    struct stamp stamp = stamp_if_settled(status);
    return (struct last_look){stamp, stamp.inode ? time_now(CLOCK_MONOTONIC_COARSE) : 0};
}

bool last_look_is_recent(const struct last_look *look, const struct rank_files *files)
{
    int64_t life = MIN(MAX(RECENT, files->job_size * RECENT_PER_RANK), SECOND);
    return look->time && time_now(CLOCK_MONOTONIC_COARSE) - look->time < life;
}

bool last_look_renew(struct last_look *look, const struct rank_files *files, enum file_kind kind,
                     uint32_t segment)
{
    struct stat status;
    bool same = look->time && !rank_files_stat(files, kind, segment, &status) &&
                stamp_matches(&look->stamp, &status);
    look->time = same ? time_now(CLOCK_MONOTONIC_COARSE) : 0;
    return same;
}
