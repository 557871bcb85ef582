#include "host/sample_posts.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "host/host.h"
#include "store/checksum.h"
#include "store/run_folder.h"
#include "store/samples.h"

/* Beside the posts, which are named by their ranks: a link to the run, and the last delivery. */
#define RUN_LINK "run"
#define DELIVERY_FILE "delivered"

/* A whole job makes so many deliveries a second, of eight calls each, and writes so much. */
#define DELIVERIES_IN_A_SECOND 12
#define BYTES_IN_A_SECOND (8 << 20)
#define SHORTEST_INTERVAL (SECOND * 3 / 4)

#define POST_SIZE_LIMIT (4 << 20)
#define LOCK_PATIENCE (2 * SECOND)
#define JOIN_TRIES 3

/* A folder with no link is still being made, unless it is older than this. */
#define MAKING_TIME (60 * SECOND)

static uint64_t name_folder(int run, uint64_t host_id)
{
    struct stat status = {0};
    fstat(run, &status);
    const uint64_t facts[] = {status.st_dev, status.st_ino, host_id, geteuid()};
    return checksum(facts, sizeof(facts), 0);
}

static struct spool_path folder_path(int run, const char *parent, uint64_t host_id)
{
    struct spool_path path;
    snprintf(path.text, sizeof(path.text), "%s/" SPOOL_PREFIX "%016" PRIx64 SAMPLE_POSTS_SUFFIX,
             parent, name_folder(run, host_id));
    return path;
}

static int open_folder(int dir, const char *path)
{
    struct stat status;
    int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0 && (fstat(folder, &status) || status.st_uid != geteuid()))
        file_close(&folder);
    return folder;
}

/*
 * The number of the host's file, or 0 if the folder has no link. A container with a folder of its
 * own, and ranks that come after the first have all left, must not replace the others' file.
 */
static uint64_t name_host_file(int folder)
{
    struct stat link;
    if (fstatat(folder, RUN_LINK, &link, AT_SYMLINK_NOFOLLOW))
        return 0;
    const uint64_t facts[] = {link.st_dev, link.st_ino, (uint64_t)time_from_timespec(link.st_mtim),
                              host_describe().boot};
    return checksum(facts, sizeof(facts), 0) | 1;
}

/* The last to leave may remove the folder at any step. */
static bool try_to_join(struct sample_posts *posts, const char *run_path)
{
    mkdir(posts->path.text, S_IRWXU);
    posts->folder = open_folder(AT_FDCWD, posts->path.text);
    uint64_t id = 0;
    if (posts->folder >= 0 && !file_lock(posts->folder, LOCK_SH, LOCK_PATIENCE) &&
        (!symlinkat(run_path, posts->folder, RUN_LINK) || errno == EEXIST))
        id = name_host_file(posts->folder);
    if (id)
        posts->id = id;
    else
        file_close(&posts->folder);
    return id;
}

void sample_posts_join(struct sample_posts *posts, int run, const char *run_path,
                       const struct state_file *rank, int job_size)
{
    const struct identity *identity = &rank->identity;
    *posts = (struct sample_posts){
        .run = run,
        .folder = -1,
        .path = folder_path(run, identity->spool_folder, identity->host_id),
        .rank = rank->header.rank,
        .job_size = job_size,
        .id = rank->header.trace | 1,
        .delivered_at = time_now(CLOCK_REALTIME) - SHORTEST_INTERVAL,
    };
    for (int tries = 0; identity->spool_home == SPOOL_ON_HOST && tries < JOIN_TRIES; tries++)
        if (try_to_join(posts, run_path))
            break;
}

int sample_posts_put(const struct sample_posts *posts, const struct buffer *encoded)
{
    char name[16], draft[24];
    if (posts->folder < 0)
        return 0;
    snprintf(name, sizeof(name), "%d", posts->rank);
    snprintf(draft, sizeof(draft), "new-%d", posts->rank);
    int fd = file_open(posts->folder, draft, O_WRONLY | O_CREAT | O_TRUNC, NULL);
    int error = fd < 0 ? fd : file_write_within_limit(fd, encoded->data, encoded->size, 0);
    file_close(&fd);
    return error ?: renameat(posts->folder, draft, posts->folder, name) ? -errno : 0;
}

struct post_gathering {
    int folder;
    int count;
    struct buffer *encoded; /* NULL to count them only */
};

static int gather_post(const char *name, void *context)
{
    struct post_gathering *gathering = context;
    gathering->count += isdigit(*name) != 0;
    if (!isdigit(*name) || !gathering->encoded)
        return 0;
    int fd = file_open(gathering->folder, name, O_RDONLY, NULL);
    int error = fd < 0 ? fd : file_read_rest(fd, 0, POST_SIZE_LIMIT, gathering->encoded);
    file_close(&fd);
    return error;
}

static int deliver(int run, int folder)
{
    struct buffer encoded = {0};
    uint64_t id = name_host_file(folder);
    int error = file_list(folder, gather_post, &(struct post_gathering){folder, 0, &encoded});
    if (!error && id && encoded.size)
        error = samples_store(run, id, &encoded);
    buffer_free(&encoded);
    return error;
}

/* Other ranks and hosts are taken to be like this one. */
static int64_t delivery_interval(const struct sample_posts *posts, const struct buffer *encoded)
{
    struct post_gathering gathering = {.folder = posts->folder};
    if (posts->job_size <= DELIVERIES_IN_A_SECOND)
        return SHORTEST_INTERVAL;
    file_list(posts->folder, gather_post, &gathering);
    int64_t hosts = posts->job_size / MAX(gathering.count, 1);
    int64_t bytes = posts->job_size * (int64_t)encoded->size;
    return MAX(MAX(hosts * SECOND / DELIVERIES_IN_A_SECOND, bytes * (SECOND / BYTES_IN_A_SECOND)),
               SHORTEST_INTERVAL);
}

static bool is_due(int64_t last, int64_t interval)
{
    int64_t since = time_now(CLOCK_REALTIME) - last;
    return since >= interval || since < -SECOND;
}

/* The file is empty until the first delivery, which in a small job is at once. */
static int deliver_if_due(const struct sample_posts *posts, const struct buffer *encoded,
                          bool is_leaving)
{
    struct stat status;
    int64_t interval = delivery_interval(posts, encoded);
    bool is_small = interval == SHORTEST_INTERVAL, is_urgent = is_small && is_leaving;
    int fd = file_open(posts->folder, DELIVERY_FILE, O_RDWR | O_CREAT, NULL), error = 0;
    if (fd >= 0 && !file_lock(fd, LOCK_EX, is_urgent ? LOCK_PATIENCE : 0) && !fstat(fd, &status) &&
        (is_urgent || (is_small && !status.st_size) ||
         is_due(time_from_timespec(status.st_mtim), interval))) {
        error = deliver(posts->run, posts->folder);
        file_write(fd, "\n", 1, 0);
    }
    file_close(&fd);
    return error;
}

int sample_posts_deliver(struct sample_posts *posts, const struct buffer *encoded)
{
    if (posts->folder >= 0)
        return deliver_if_due(posts, encoded, false);
    if (!is_due(posts->delivered_at, delivery_interval(posts, encoded)))
        return 0;
    posts->delivered_at = time_now(CLOCK_REALTIME);
    return samples_store(posts->run, posts->id, encoded);
}

static int remove_file(const char *name, void *folder)
{
    unlinkat(*(int *)folder, name, 0);
    return 0;
}

/* Returns false if a sampler still uses the folder. `run` is negative if it is gone. */
static bool settle(int run, int folder, int dir, const char *path)
{
    struct stat status;
    if (file_lock(folder, LOCK_EX, 0))
        return false;
    if (fstat(folder, &status) || !status.st_nlink)
        return true;
    if (run >= 0)
        deliver(run, folder);
    file_list(folder, remove_file, &folder);
    unlinkat(dir, path, AT_REMOVEDIR);
    return true;
}

int sample_posts_leave(struct sample_posts *posts, const struct buffer *encoded, bool is_awaited)
{
    if (posts->folder < 0)
        return samples_store(posts->run, posts->id, encoded);
    int error = sample_posts_put(posts, encoded);
    if (is_awaited)
        deliver_if_due(posts, encoded, true);
    flock(posts->folder, LOCK_UN);
    settle(posts->run, posts->folder, AT_FDCWD, posts->path.text);
    file_close(&posts->folder);
    return error;
}

void sample_posts_settle(int run, const struct identity *identity)
{
    struct spool_path path = folder_path(run, identity->spool_folder, identity->host_id);
    int folder = open_folder(AT_FDCWD, path.text);
    if (folder >= 0)
        settle(run, folder, AT_FDCWD, path.text);
    file_close(&folder);
}

/* Another run may have taken the path since. Another container's folder is left to that one. */
void sample_posts_settle_orphan(int dir, const char *name)
{
    struct stat status;
    int folder = open_folder(dir, name);
    if (folder >= 0 && !fstat(folder, &status) && !file_lock(folder, LOCK_EX, 0)) {
        int run = openat(folder, RUN_LINK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (run >= 0 && strcmp(folder_path(run, "", host_describe().id).text + 1, name))
            file_close(&run);
        if (run >= 0 || is_due(time_from_timespec(status.st_mtim), MAKING_TIME))
            settle(run, folder, dir, name);
        file_close(&run);
    }
    file_close(&folder);
}
