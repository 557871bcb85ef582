#include "folder.h"

#include <stdlib.h>

#include "request_task.h"

/* A listing's positions 0 and 1 are "." and "..". */
#define DOT_ENTRIES 2

/* One reply to a read of a folder, as it fills. */
struct page {
    fuse_req_t request;
    bool with_attributes;
    char *data;
    size_t size, room;
};

static bool page_add(struct page *page, const char *name, const struct fuse_entry_param *entry,
                     size_t position)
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
static struct inode *recall_listed(const struct page *page, const struct listing *listing,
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

static bool page_add_listed(struct page *page, const struct handle *handle, size_t position)
{
    struct filesystem *filesystem = request_filesystem(page->request);
    bool is_dot = position < DOT_ENTRIES;
    size_t index = position - DOT_ENTRIES;
    struct node node = is_dot ? handle->inode->node : listing_entry(&handle->listing, index);
    if (!is_dot && request_check(page->request, &node, INTENT_FIND))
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

void folder_reply(fuse_req_t request, struct handle *handle, size_t size, off_t offset,
                  bool with_attributes)
{
    struct page page = {request, with_attributes, .data = malloc(size), .room = size};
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
