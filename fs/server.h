/* A mount's life, from its checks to its last clean-up. */
#pragma once

#include "setup/options.h"

/*
 * Mounts the source at `path` and serves it until it is unmounted or a signal ends it. Unless
 * `foreground`, the calling process exits once the mount is made, and a daemon carries on. Returns
 * an exit status, and logs the cause of a failure.
 */
int server_run(const struct options *options, const char *path, const char *mountpoint,
               bool foreground);
