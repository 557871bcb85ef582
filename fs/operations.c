#include "operations.h"

#include <stdlib.h>

#include "mountpoint.h"

/*
 * Filling the page cache costs twice as much as making the lines, and pushes out what others use.
 * So larger files are made again for each reader.
 */
#define CACHE_LIMIT (32 << 20)

/* The kernel's default of 12 lets a few slow readers hold up every read through the page cache. */
#define BACKGROUND_REQUEST_LIMIT 1024

/* A listing's positions 0 and 1 are "." and "..". */
#define DOT_ENTRIES 2

static void on_init(void *filesystem, struct fuse_conn_info *connection)
{
    (void)filesystem;
    connection->max_background = connection->congestion_threshold = BACKGROUND_REQUEST_LIMIT;
}

static struct inodes *inodes_of(fuse_req_t request)
{
    return &request_filesystem(request)->inodes;
}

static struct handle *handle_of(const struct fuse_file_info *file)
{
    return (struct handle *)(uintptr_t)file->fh;
}

/* A lookup finds no size, since the kernel may hold up other lookups until this one is answered. */
static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct inode *folder = request_begin(request, parent, "lookup in"), *inode = NULL;
    struct node node = {0};
    struct request_task work;
    request_task_begin(&work, request, &folder->node);
    int error = node_find(&folder->node, name, &node);
    error = task_check() ?: error;
    task_end();
    log_trace("lookup of %s: %s", name, strerror(-error));
    if (!error)
        error = request_check(request, &node, INTENT_FIND, NULL);
    if (error)
        node_release(&node);
    else
        inode = inodes_enter(inodes_of(request), &node);
    if (!inode) {
        fuse_reply_err(request, error ? -error : ENOMEM);
        return;
    }
    struct inodes *inodes = inodes_of(request);
    struct fuse_entry_param entry = filesystem_entry(request_filesystem(request), inode, 0);
    if (fuse_reply_entry(request, &entry))
        inodes_forget(inodes, inode, 1);
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
    inodes_forget(inodes_of(request), request_begin(request, id, "forget"), lookups);
    fuse_reply_none(request);
}

static void reply_attributes(fuse_req_t request, struct inode *inode)
{
    struct stream_extent extent = {0};
    int error = 0;
    if (node_kind(&inode->node) != NODE_FOLDER) {
        struct request_task work;
        request_task_begin(&work, request, &inode->node);
        error = inodes_measure(inodes_of(request), inode, &extent);
        task_end();
    }
    struct stat status = filesystem_attributes(request_filesystem(request), &inode->node, &extent);
    if (error)
        fuse_reply_err(request, -error);
    else
        fuse_reply_attr(request, &status, filesystem_attribute_timeout(inode));
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    (void)file;
    reply_attributes(request, request_begin(request, id, "getattr"));
}

/* Truncating or touching a control file succeeds and does nothing: editors and shells do both. */
static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *status, int changes,
                       struct fuse_file_info *file)
{
    (void)status, (void)file;
    struct inode *inode = request_begin(request, id, "setattr");
    if (node_kind(&inode->node) != NODE_CONTROL)
        fuse_reply_err(request, EROFS);
    else if (changes & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        fuse_reply_err(request, EPERM);
    else
        reply_attributes(request, inode);
}

/* If the kernel did not ask what the name stands for now, ESTALE makes it ask and open again. */
static int check_current(struct inode *inode)
{
    if (time_now(CLOCK_MONOTONIC) > inode->trusted_until)
        return 0;
    struct node now;
    bool current = !node_find_again(&inode->node, &now) && now.stream == inode->node.stream;
    node_release(&now);
    if (!current)
        inode->trusted_until = 0;
    return current ? 0 : -ESTALE;
}

static int open_file(fuse_req_t request, struct handle *handle, struct fuse_file_info *file)
{
    int flags = file->flags;
    struct inode *inode = handle->inode;
    bool reads = (flags & O_ACCMODE) != O_WRONLY;
    bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    if (writes && node_kind(&inode->node) != NODE_CONTROL)
        return -EROFS;
    int error = check_current(inode);
    if (!error && writes)
        error = request_check(request, &inode->node, INTENT_WRITE, NULL);
    if (error || !reads)
        return error;

    struct stream *own = NULL;
    error = request_check(request, &inode->node, INTENT_READ, &own);
    struct stream *contents = own;
    if (own)
        file->direct_io = true; /* the page cache is for what all of the inode's readers see */
    else if (!error)
        error = inodes_contents(inodes_of(request), inode, &contents);
    if (!error)
        error = stream_reader_open(&handle->reader, contents);
    stream_release(own);
    return error;
}

static void reply_open(fuse_req_t request, struct fuse_file_info *file, struct handle *handle,
                       int error)
{
    struct filesystem *filesystem = request_filesystem(request);
    file->fh = (uintptr_t)handle;
    if (error)
        fuse_reply_err(request, -error);
    if ((error || fuse_reply_open(request, file)) && handle)
        handle_destroy(filesystem, handle);
}

static bool is_worth_caching(struct inodes *inodes, struct inode *inode)
{
    struct stream_extent extent;
    return (inode->shared || node_kind(&inode->node) == NODE_GENERATED) &&
           !inodes_measure(inodes, inode, &extent) && extent.size <= CACHE_LIMIT;
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct inode *inode = request_begin(request, id, "open");
    struct handle *handle = handle_create(request_filesystem(request), inode);
    struct request_task work;
    request_task_begin(&work, request, &inode->node);
    file->keep_cache = is_worth_caching(inodes_of(request), inode);
    file->direct_io = !file->keep_cache;
    int error = handle ? open_file(request, handle, file) : -ENOMEM;
    task_end();
    reply_open(request, file, handle, error);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    request_begin(request, id, "read");
    struct handle *handle = handle_of(file);
    struct stream_reader *reader = &handle->reader;
    struct iovec parts[2];
    struct request_task work;
    request_task_begin(&work, request, &handle->inode->node);
    if (prefetch_borrow(&handle->prefetch, reader, size, (uint64_t)offset, parts)) {
        task_end();
        fuse_reply_iov(request, parts, COUNT_OF(parts));
        prefetch_return(&handle->prefetch);
        return;
    }
    char *data = malloc(size);
    ssize_t count = data ? stream_reader_read(reader, data, size, (uint64_t)offset) : -ENOMEM;
    task_end();
    if (count < 0)
        fuse_reply_err(request, (int)-count);
    else
        fuse_reply_buf(request, data, (size_t)count);
    free(data);
}

static int write_value(fuse_req_t request, struct handle *handle, const char *data, size_t size)
{
    /* A program that does not buffer writes the value's newline by itself. */
    if (handle->written && size == 1 && *data == '\n')
        return 0;
    /* The value is for the run that is shown now, however long the file has been open. */
    struct node node;
    int error = node_find_again(&handle->inode->node, &node);
    if (!error)
        error = request_check(request, &node, INTENT_WRITE, NULL);
    if (!error)
        error = node_write(&node, data, size);
    node_release(&node);
    handle->written = !error;
    return error;
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    (void)offset;
    request_begin(request, id, "write");
    int error = write_value(request, handle_of(file), data, size);
    if (error)
        fuse_reply_err(request, -error);
    else
        fuse_reply_write(request, size);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    request_begin(request, id, "release");
    handle_destroy(request_filesystem(request), handle_of(file));
    fuse_reply_err(request, 0);
}

static void on_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct inode *inode = request_begin(request, id, "opendir");
    struct handle *handle = handle_create(request_filesystem(request), inode);
    int error = handle ? request_check(request, &inode->node, INTENT_READ, NULL) : -ENOMEM;
    reply_open(request, file, handle, error);
}

/* One reply to a read of a folder, as it fills. */
struct folder_page {
    fuse_req_t request;
    bool with_attributes;
    char *data;
    size_t size, room;
};

static bool page_add(struct folder_page *page, const char *name,
                     const struct fuse_entry_param *entry, size_t position)
{
    char *end = page->data + page->size;
    off_t next = (off_t)position + 1;
    size_t size = page->with_attributes
                      ? fuse_add_direntry_plus(page->request, end, page->room, name, entry, next)
                      : fuse_add_direntry(page->request, end, page->room, name, &entry->attr, next);
    if (size > page->room)
        return false;
    page->size += size;
    page->room -= size;
    return true;
}

/*
 * The settled inode of a large run's file, or NULL. Giving these out with their names saves ls -l a
 * round trip for each. With other users about, every lookup must come here to be checked.
 */
static struct inode *recall_listed(const struct folder_page *page, const struct listing *listing,
                                   size_t index)
{
    struct filesystem *filesystem = request_filesystem(page->request);
    struct node node;
    if (!page->with_attributes || listing_count(listing) < LARGE_RUN ||
        filesystem->options->allow_other || listing_find(listing, index, &node))
        return NULL;
    struct inode *inode = inodes_recall(&filesystem->inodes, &node);
    node_release(&node);
    return inode;
}

static bool page_add_listed(struct folder_page *page, const struct handle *handle, size_t position)
{
    struct filesystem *filesystem = request_filesystem(page->request);
    bool is_dot = position < DOT_ENTRIES;
    size_t index = position - DOT_ENTRIES;
    struct node node = is_dot ? handle->inode->node : listing_entry(&handle->listing, index);
    if (!is_dot && request_check(page->request, &node, INTENT_FIND, NULL))
        return true;

    struct inode *inode = is_dot ? NULL : recall_listed(page, &handle->listing, index);
    struct fuse_entry_param entry = {
        .attr = filesystem_attributes(filesystem, &node, &(struct stream_extent){0}),
    };
    if (inode)
        entry = filesystem_entry(filesystem, inode, LARGE_RUN_REUSE);
    struct node_name name = node_name(&node);
    bool added = page_add(page, is_dot ? &".."[1 - position] : name.text, &entry, position);
    if (inode && !added)
        inodes_forget(&filesystem->inodes, inode, 1);
    return added;
}

/* Answers a readdir, or `with_attributes` a readdirplus. Offset 0 lists the folder anew. */
static void reply_folder(fuse_req_t request, struct handle *handle, size_t size, off_t offset,
                         bool with_attributes)
{
    struct folder_page page = {request, with_attributes, .data = malloc(size), .room = size};
    int error = page.data ? 0 : -ENOMEM;
    if (!error && (offset == 0 || !handle->listing.tree)) {
        listing_free(&handle->listing);
        struct request_task work;
        request_task_begin(&work, request, &handle->inode->node);
        error = node_list(&handle->inode->node, &handle->listing) ?: task_check();
        task_end();
        if (error)
            handle->listing.tree = NULL;
    }
    size_t end = error ? 0 : DOT_ENTRIES + listing_count(&handle->listing);
    for (size_t position = (size_t)offset; position < end; position++)
        if (!page_add_listed(&page, handle, position))
            break;
    if (error)
        fuse_reply_err(request, -error);
    else
        fuse_reply_buf(request, page.data, page.size);
    free(page.data);
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    request_begin(request, id, "readdir");
    reply_folder(request, handle_of(file), size, offset, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *file)
{
    request_begin(request, id, "readdirplus");
    reply_folder(request, handle_of(file), size, offset, true);
}

static void on_statfs(fuse_req_t request, fuse_ino_t id)
{
    request_begin(request, id, "statfs");
    fuse_reply_statfs(request, &(struct statvfs){.f_bsize = 512, .f_namemax = NAME_MAX});
}

static void on_ioctl(fuse_req_t request, fuse_ino_t id, unsigned command, void *argument,
                     struct fuse_file_info *file, unsigned flags, const void *input,
                     size_t input_size, size_t output_size)
{
    (void)argument, (void)file, (void)flags, (void)input, (void)input_size, (void)output_size;
    request_begin(request, id, "ioctl");
    if (command != MOUNT_CLEAN_LOCKS || request_is_foreign(request)) {
        fuse_reply_err(request, ENOTTY);
        return;
    }
    filesystem_clean_locks(request_filesystem(request));
    fuse_reply_ioctl(request, 0, NULL, 0);
}

/* With no answer of ours, a change would fail as "not implemented". */
static void refuse_change(fuse_req_t request, fuse_ino_t parent, const char *operation)
{
    request_begin(request, parent, operation);
    fuse_reply_err(request, EROFS);
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    (void)name, (void)mode, (void)device;
    refuse_change(request, parent, "mknod in");
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    (void)name, (void)mode;
    refuse_change(request, parent, "mkdir in");
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    (void)name;
    refuse_change(request, parent, "remove in");
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    (void)target, (void)name;
    refuse_change(request, parent, "symlink in");
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    (void)id, (void)name;
    refuse_change(request, parent, "link in");
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
                      fuse_ino_t new_parent, const char *new_name, unsigned flags)
{
    (void)name, (void)new_parent, (void)new_name, (void)flags;
    refuse_change(request, parent, "rename in");
}

const struct fuse_lowlevel_ops operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .open = on_open,
    .read = on_read,
    .write = on_write,
    .release = on_release,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .releasedir = on_release,
    .statfs = on_statfs,
    .ioctl = (__typeof__(operations.ioctl))on_ioctl, /* some releases have a signed command */
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .unlink = on_remove,
    .rmdir = on_remove,
    .symlink = on_symlink,
    .link = on_link,
    .rename = on_rename,
};
