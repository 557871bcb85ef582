/* What all of a mount's requests share: its inodes, what is open, and who may do what. */
#pragma once

#include <fuse_lowlevel.h>

#include "base/task.h"
#include "inodes.h"
#include "prefetch.h"
#include "setup/options.h"
#include "views/access.h"

/* Tools read in units of this size, and each read is a round trip. */
#define PREFERRED_READ (1 << 20)

/* An open file or folder. */
struct handle {
    struct inode *inode;
    struct stream_reader reader; /* of a file that is open for reading */
    struct prefetch prefetch;
    struct listing listing; /* of a folder; the kernel sends one of its reads at a time */
    atomic_bool written;
    LIST_ENTRY(handle) link;
};

struct filesystem {
    const struct options *options;
    struct fuse_session *session;
    uid_t owner;
    gid_t group;
    int64_t mounted; /* Unix nanoseconds */
    struct inodes inodes;

    pthread_mutex_t mutex; /* guards the rest */
    LIST_HEAD(, handle) handles;
};

void filesystem_init(struct filesystem *filesystem, struct tree *tree,
                     const struct options *options);
void filesystem_free(struct filesystem *filesystem);
void filesystem_clean_locks(const struct filesystem *filesystem);

/* The handle has nothing open yet. NULL is a lack of memory. */
struct handle *handle_create(struct filesystem *filesystem, struct inode *inode);
void handle_destroy(struct filesystem *filesystem, struct handle *handle);

struct filesystem *request_filesystem(fuse_req_t request);

/* The inode that a request is about. This is where requests are traced. */
struct inode *request_begin(fuse_req_t request, fuse_ino_t id, const char *operation);

/* Whether another user than the one who mounted is asking. */
bool request_is_foreign(fuse_req_t request);

/* Returns 0 if whoever is asking could do as much in SOURCE. `contents` is as for access_check. */
int request_check(fuse_req_t request, const struct node *node, enum intent intent,
                  struct stream **contents);

/*
 * A request that may take long. It is abandoned when its caller is being ended or the mount is: the
 * kernel lets no process go, even one that is killed, until its request is answered.
 */
struct request_task {
    struct task task;
    fuse_req_t request;
};

/* The request is about `node`. Call task_end before answering it. */
void request_task_begin(struct request_task *work, fuse_req_t request, const struct node *node);

/* `extent` is zeroed for a folder, and for a file that has not been measured. */
struct stat filesystem_attributes(const struct filesystem *filesystem, const struct node *node,
                                  const struct stream_extent *extent);

/* How long the kernel may keep an inode's attributes, in seconds. */
double filesystem_attribute_timeout(const struct inode *inode);

/* The answer to a lookup of `inode`, whose name the kernel may trust for `trust` nanoseconds. */
struct fuse_entry_param filesystem_entry(const struct filesystem *filesystem, struct inode *inode,
                                         int64_t trust);
