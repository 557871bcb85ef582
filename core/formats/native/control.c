/* Passes settings to ranks through their run's control file, or keeps them for the next run. */
#include <sys/file.h>

#include "base/log.h"
#include "formats/native/native_run.h"
#include "formats/native/pass.h"
#include "formats/source.h"

#define LOCK_TRIES 100
#define LOCK_PAUSE (10 * MILLISECOND)

/* Calls `visit` for each live rank, until it returns true. Returns 1 if it did, or else 0. */
static int each_live_rank(struct run *run, bool (*visit)(const struct heartbeat *, void *context),
                          void *context)
{
    struct buffer ranks = {0};
    int result = run ? run_ranks(run, &ranks) : 0;
    result = MIN(result, 0);
    struct rank_pass pass = rank_pass_begin(run, &ranks, 0);
    for (const struct rank_look *look; !result && (look = rank_pass_next(&pass));)
        result = rank_state_is_live(look->seen.state) && visit(&look->seen.heartbeat, context);
    result = rank_pass_end(&pass) ?: result;
    buffer_free(&ranks);
    return result;
}

static bool take_settings(const struct heartbeat *heartbeat, void *settings)
{
    *(struct settings *)settings = heartbeat_settings(heartbeat);
    return true;
}

/* Where a setting goes now, and what holds if that file does not set it. */
struct target {
    bool live;
    const char *folder;
    enum file_kind kind;
    struct settings fallback;
};

static struct target find_target(struct run *run)
{
    struct target target = {.fallback = SETTINGS_DEFAULT};
    target.live = each_live_rank(run, take_settings, &target.fallback) > 0;
    target.folder = target.live ? native_run_of(run)->files.run : ".";
    target.kind = target.live ? FILE_CONTROL : FILE_NEXT;
    return target;
}

/* Whoever may write in the folder may start a job there. Others read only a shared one's files. */
static mode_t mode_for_job(int folder, mode_t folder_mode)
{
    mode_t writers = folder_mode & 0222;
    return run_folder_is_shared(folder) ? folder_mode & 0666 : writers | writers << 1;
}

/* The job must be able to read and remove the file, whoever mounted its folder. */
static int create_for_job(int folder, const char *name, const struct stat *owner)
{
    int fd = file_open(folder, name, O_RDWR | O_APPEND | O_CREAT | O_EXCL, NULL);
    if (fd >= 0 && geteuid() == 0 && fchown(fd, owner->st_uid, owner->st_gid))
        log_debug("%s stays root's: %s", name, strerror(errno));
    if (fd >= 0)
        fchmod(fd, mode_for_job(folder, owner->st_mode));
    return fd;
}

static int open_for_append(int folder, const char *name)
{
    struct stat owner, status;
    if (fstat(folder, &owner))
        return -errno;
    int fd = file_open(folder, name, O_RDWR | O_APPEND, &status);
    if (fd == -ENOENT && (fd = create_for_job(folder, name, &owner)) != -EEXIST)
        return fd;
    if (fd == -EEXIST)
        fd = file_open(folder, name, O_RDWR | O_APPEND, &status);
    /* A hard link is another way to lead a mount to someone else's file. */
    if (fd >= 0 && status.st_nlink > 1 && status.st_uid != owner.st_uid) {
        close(fd);
        return -EMLINK;
    }
    return fd;
}

/*
 * NFS does not append atomically, but checks the file's size when it grants a lock. A lock that
 * cannot be had, as on Lustre without flock, is no reason to refuse the setting.
 */
static void lock_briefly(int fd)
{
    struct timespec pause = time_to_timespec(LOCK_PAUSE);
    for (int tries = 0; tries < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
         tries++)
        nanosleep(&pause, NULL);
}

static int append_line(int fd, enum setting setting, const char *value)
{
    struct stat status;
    char last = '\n';
    lock_briefly(fd);
    if (fstat(fd, &status))
        return -errno;
    if (status.st_size)
        file_read(fd, &last, 1, (uint64_t)status.st_size - 1);

    struct buffer line = {0};
    buffer_printf(&line, "%s%s %s\n", last == '\n' ? "" : "\n", setting_name(setting), value);
    int error = buffer_error(&line);
    if ((size_t)status.st_size + line.size > CONTROL_SIZE_LIMIT)
        error = -EFBIG;
    if (!error)
        error = file_write(fd, line.data, line.size, (uint64_t)status.st_size);
    buffer_free(&line);
    return error ? error : file_sync(fd);
}

static int write_target(int source, const struct target *target, enum setting setting,
                        const char *value)
{
    if (!target->live && faccessat(source, ".", W_OK, AT_EACCESS))
        return -errno;
    if (!target->live && setting == SETTING_DUMP) {
        log_warning("control/dump: no rank is live, so none will dump");
        return 0;
    }
    /* The next run starts beside this one, which is out of reach. */
    if (!target->live && run_folder_is_run(source))
        return -EOPNOTSUPP;

    int folder = file_open(source, target->folder, O_RDONLY | O_DIRECTORY, NULL);
    int fd =
        folder < 0 ? folder : open_for_append(folder, run_file_name(RUN_FILE(target->kind)).text);
    int error = fd < 0 ? fd : append_line(fd, setting, value);
    file_close(&fd);
    file_close(&folder);
    return error;
}

int native_setting_write(struct source *source, struct run *run, enum setting setting,
                         const char *value)
{
    if (setting_check(setting, value))
        return -EINVAL;
    struct target target = find_target(run);
    int error = write_target(source_place(source)->dir, &target, setting, value);
    return error == -EACCES || error == -EPERM ? -EROFS : error;
}

/* Returns how much of the file is whole lines. One that cannot be read sets nothing. */
static uint64_t read_target(int source, const struct target *target, struct settings *settings)
{
    uint64_t size = 0;
    *settings = SETTINGS_UNSET;
    int folder = file_open(source, target->folder, O_RDONLY | O_DIRECTORY, NULL);
    if (folder >= 0)
        settings_read(settings, folder, target->kind, &size, -1, NULL);
    file_close(&folder);
    settings_inherit(settings, target->fallback);
    return size;
}

int native_setting_read(struct source *source, struct run *run, enum setting setting,
                        struct buffer *value)
{
    struct target target = find_target(run);
    struct settings settings;
    read_target(source_place(source)->dir, &target, &settings);
    settings_put(value, &settings, setting);
    return buffer_error(value);
}

struct settings native_run_settings(struct run *run)
{
    const struct rank_files *files = &native_run_of(run)->files;
    struct target target = {.folder = files->run, .kind = FILE_CONTROL, .fallback = SETTINGS_UNSET};
    struct settings settings;
    read_target(files->source, &target, &settings);
    return settings;
}

void native_setting_path(struct run *run, struct buffer *path)
{
    struct target target = find_target(run);
    buffer_printf(path, "%s/%s", target.folder, run_file_name(RUN_FILE(target.kind)).text);
}

struct rank_counts {
    uint64_t control_size;
    int applied;
    int live;
};

static bool count_rank(const struct heartbeat *heartbeat, void *context)
{
    struct rank_counts *counts = context;
    counts->live++;
    counts->applied += heartbeat->control_offset >= counts->control_size;
    return false;
}

int native_settings_applied(struct run *run, int *applied, int *live)
{
    const struct rank_files *files = &native_run_of(run)->files;
    struct target target = {.folder = files->run, .kind = FILE_CONTROL};
    struct settings settings;
    struct rank_counts counts = {.control_size = read_target(files->source, &target, &settings)};
    int error = each_live_rank(run, count_rank, &counts);
    *applied = counts.applied;
    *live = counts.live;
    return error;
}
