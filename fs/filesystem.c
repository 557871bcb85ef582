#include "filesystem.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/proc.h"

#define FOR_EVER 86400.0 /* seconds */
#define SECTOR 512

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The kernel turns most signals that the process will die of into a pending SIGKILL. */
#define ENDING_SIGNALS                                                                      \
    (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGQUIT) | \
     SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGXCPU))

void filesystem_init(struct filesystem *filesystem, struct tree *tree,
                     const struct options *options)
{
    *filesystem = (struct filesystem){
        .options = options,
        .owner = geteuid(),
        .group = getegid(),
        .mounted = time_now(CLOCK_REALTIME),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    inodes_init(&filesystem->inodes, tree);
}

void filesystem_free(struct filesystem *filesystem)
{
    for (struct handle *handle = LIST_FIRST(&filesystem->handles), *next; handle; handle = next) {
        next = LIST_NEXT(handle, link);
        handle_destroy(filesystem, handle);
    }
    inodes_free(&filesystem->inodes);
}

void filesystem_clean_locks(const struct filesystem *filesystem)
{
    if (!filesystem->options->no_locks)
        locks_clean(&filesystem->options->config.locks, 0);
}

struct handle *handle_create(struct filesystem *filesystem, struct inode *inode)
{
    struct handle *handle = calloc(1, sizeof(*handle));
    if (!handle)
        return NULL;
    handle->inode = inode;
    pthread_mutex_lock(&filesystem->mutex);
    LIST_INSERT_HEAD(&filesystem->handles, handle, link);
    pthread_mutex_unlock(&filesystem->mutex);
    return handle;
}

void handle_destroy(struct filesystem *filesystem, struct handle *handle)
{
    pthread_mutex_lock(&filesystem->mutex);
    LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&filesystem->mutex);
    prefetch_free(&handle->prefetch);
    stream_reader_close(&handle->reader);
    listing_free(&handle->listing);
    free(handle);
}

struct filesystem *request_filesystem(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

struct inode *request_begin(fuse_req_t request, fuse_ino_t id, const char *operation)
{
    struct inodes *inodes = &request_filesystem(request)->inodes;
    struct inode *inode = id == FUSE_ROOT_ID ? &inodes->root : (struct inode *)(uintptr_t)id;
    /* If reading the log made it longer, no reader would ever come to its end. */
    log_unkept = node_is_log(&inode->node);
    log_trace("%s %s, for pid %d", operation, node_name(&inode->node).text,
              fuse_req_ctx(request)->pid);
    log_unkept = false;
    return inode;
}

bool request_is_foreign(fuse_req_t request)
{
    uid_t user = fuse_req_ctx(request)->uid;
    return user != 0 && user != request_filesystem(request)->owner;
}

static int get_groups(fuse_req_t request, struct buffer *groups)
{
    int count = fuse_req_getgroups(request, 0, NULL);
    gid_t *room = count < 0 ? NULL : (void *)buffer_reserve(groups, (size_t)count * sizeof(gid_t));
    if (!room || fuse_req_getgroups(request, count, room) != count)
        return -EACCES; /* a group can take rights away, so a guess is not safe */
    groups->size = (size_t)count * sizeof(gid_t);
    return 0;
}

int request_check(fuse_req_t request, const struct node *node, enum intent intent,
                  struct stream **contents)
{
    if (!request_is_foreign(request))
        return 0;
    const struct fuse_ctx *context = fuse_req_ctx(request);
    struct caller caller = {.user = context->uid, .group = context->gid};
    int error = get_groups(request, &caller.groups);
    if (!error)
        error = access_check(node, &caller, intent, contents);
    buffer_free(&caller.groups);
    return error;
}

/*
 * Any signal interrupts a request, SIGCHLD and a profiler's timer included, and few programs expect
 * EINTR from stat or open. So only one that asks the thread to end counts, or one that is unknown.
 */
static bool is_asked_to_end(pid_t thread)
{
    struct buffer status = {0};
    int error = proc_read(&status, thread, 0, "status");
    const char *text = buffer_string(&status);
    uint64_t pending =
        proc_status_number(text, "SigPnd", 16) | proc_status_number(text, "ShdPnd", 16);
    uint64_t blocked = proc_status_number(text, "SigBlk", 16);
    buffer_free(&status);
    return error || pending & ~blocked & ENDING_SIGNALS;
}

static bool is_unwanted(struct task *task)
{
    fuse_req_t request = CONTAINER_OF(task, struct request_task, task)->request;
    return fuse_session_exited(request_filesystem(request)->session) ||
           (fuse_req_interrupted(request) && is_asked_to_end(fuse_req_ctx(request)->pid));
}

void request_task_begin(struct request_task *work, fuse_req_t request, const struct node *node)
{
    *work = (struct request_task){{is_unwanted, .bulk = node_has_events(node)}, request};
    task_begin(&work->task);
}

static mode_t mode_of(const struct filesystem *filesystem, const struct node *node)
{
    if (node_kind(node) == NODE_FOLDER)
        return S_IFDIR | 0755;
    if (node_kind(node) != NODE_CONTROL)
        return S_IFREG | 0444;
    /* Other users must get past the kernel for request_check to judge them. */
    return S_IFREG | (filesystem->options->allow_other ? 0666 : 0644);
}

struct stat filesystem_attributes(const struct filesystem *filesystem, const struct node *node,
                                  const struct stream_extent *extent)
{
    int64_t modified = extent->modified > 0 ? extent->modified : filesystem->mounted;
    return (struct stat){
        .st_ino = node_number(node),
        .st_mode = mode_of(filesystem, node),
        .st_nlink = 1,
        .st_uid = filesystem->owner,
        .st_gid = filesystem->group,
        .st_size = (off_t)extent->size,
        .st_blocks = (blkcnt_t)howmany(extent->size, SECTOR), /* fewer would look like holes */
        .st_blksize = PREFERRED_READ,
        .st_atim = time_to_timespec(modified),
        .st_mtim = time_to_timespec(modified),
        .st_ctim = time_to_timespec(modified),
    };
}

double filesystem_attribute_timeout(const struct inode *inode)
{
    return inode->shared ? FOR_EVER : 0;
}

struct fuse_entry_param filesystem_entry(const struct filesystem *filesystem, struct inode *inode,
                                         int64_t trust)
{
    static const struct stream_extent unmeasured;
    double timeout = filesystem_attribute_timeout(inode);
    if (trust)
        inode->trusted_until = time_now(CLOCK_MONOTONIC) + 2 * trust; /* the kernel starts later */
    return (struct fuse_entry_param){
        .ino = (uintptr_t)inode,
        .attr = filesystem_attributes(filesystem, &inode->node,
                                      timeout > 0 ? &inode->extent : &unmeasured),
        .attr_timeout = timeout,
        .entry_timeout = node_kind(&inode->node) == NODE_FOLDER ? timeout : (double)trust / SECOND,
    };
}
