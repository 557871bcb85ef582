/* Works on a mountpoint from outside the mount. None of this needs libfuse. */
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>

/* An ioctl on any of a mount's folders, which returns once the mount has cleaned its locks. */
#define MOUNT_CLEAN_LOCKS _IO(0xE7, 1)

/*
 * Returns the absolute path of `mountpoint`, which the caller frees, or logs why it will not do and
 * returns NULL. `source` is absolute and has no links. What a killed mount left there is unmounted.
 */
char *mountpoint_prepare(const char *mountpoint, const char *source);

/*
 * Runs mount, umount or fusermount3 from PATH, and returns its exit status. `words` ends with NULL.
 */
int mount_tool_run(const char *const words[]);

/* Waits for the exit status of `child`, which is a failure if a signal ended it. */
int child_exit_status(pid_t child);
