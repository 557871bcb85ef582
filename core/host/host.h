/* What this machine can vouch for: its processes, and its own filesystems. */
#pragma once

#include "base/common.h"

/* Differs between boots, host names and pid namespaces. A pid means something only within one. */
uint64_t host_id(void);

enum filesystem_kind {
    FILESYSTEM_SHARED, /* or unknown: other hosts may be writing it */
    FILESYSTEM_LOCAL,
};

enum filesystem_kind host_filesystem(int fd);
bool host_filesystem_is_fuse(int fd);

/* Whether a lock on `fd` lasts while the file is mapped. Overlayfs maps the file below instead. */
bool host_mappings_keep_locks(int fd);
