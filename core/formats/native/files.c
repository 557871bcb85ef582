#include "formats/native/files.h"

/* One `ls -l` asks about each rank several times over. */
#define RECENT (50 * MILLISECOND)
#define RECENT_PER_RANK (MILLISECOND / 50) /* so that a look outlasts one pass over a large job */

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

int rank_files_stat(const struct rank_files *files, struct run_file file, struct stat *status)
{
    if (files->shared) {
        int fd = rank_files_open(files, file, status);
        int error = MIN(fd, 0);
        file_close(&fd);
        return error;
    }
    char path[NAME_MAX + 1 + sizeof(struct run_file_name)];
    stpcpy(stpcpy(stpcpy(path, files->run), "/"), run_file_name(file).text);
    return fstatat(files->source, path, status, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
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

bool last_look_renew(struct last_look *look, const struct rank_files *files, struct run_file file)
{
    struct stat status;
    bool same = look->time && !rank_files_stat(files, file, &status) &&
                stamp_matches(&look->stamp, &status);
    look->time = same ? time_now(CLOCK_MONOTONIC_COARSE) : 0;
    return same;
}
