/* The settings that come from rankfs.conf, the environment and -o. The later overrides. */
#pragma once

#include "base/log.h"
#include "formats/run.h"
#include "setup/locks.h"

struct config {
    enum log_level log_level;
    enum log_color log_color;
    enum format format;
    char *pattern;       /* or NULL */
    struct buffer locks; /* of struct lock */
};

/*
 * Reads the defaults, then `file` or else the system's and the user's files, then the environment.
 * Logs the cause of a failure. The caller frees `config` either way.
 */
int config_load(struct config *config, const char *file);
void config_free(struct config *config);

/* Applies a "key=value" of -o. An unknown key is -ENOENT; any other failure is logged. */
int config_set_option(struct config *config, const char *option);
