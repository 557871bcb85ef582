/* What this machine can vouch for: its processes, and its own filesystems. */
#pragma once

#include "base/common.h"

struct host {
    uint64_t id; /* differs between boots, names and pid namespaces: a pid holds only within one */
    uint64_t boot; /* differs only between boots */
    char name[72];
};

struct host host_describe(void);

/* When this host was started, in Unix nanoseconds. */
int64_t host_boot_time(void);

enum filesystem_kind {
    FILESYSTEM_SHARED, /* or unknown: other hosts may be writing it */
    FILESYSTEM_LOCAL,
};

enum filesystem_kind host_filesystem(int fd);
bool host_filesystem_is_fuse(int fd);

/* Whether `fd` is local, and a full disk cannot fail a store to a mapping of allocated space. */
bool host_mappings_are_safe(int fd);

/* Whether a lock on `fd` lasts while the file is mapped. Overlayfs maps the file below instead. */
bool host_mappings_keep_locks(int fd);
