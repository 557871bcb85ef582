/*
 * Finds the installed code that a process is the program of, which counts as the user's own:
 *
 * - the prefix of a program that Spack, EasyBuild, Nix or Guix has installed, for its libraries;
 * - the Python package that `python -m` runs, or that a script does nothing but import and call.
 */
#pragma once

#include <sys/types.h>

#include "base/common.h"

/* Holds what --own has named: packages, libraries and absolute paths, parted by colons. */
#define OWN_VARIABLE "RANKFS_OWN"
#define OWN_VARIABLE_LIMIT 768 /* bytes */

/*
 * Writes the list that owner.h takes as `own`: `chosen`, which may be NULL, and what is found.
 * Entries that do not fit are left out.
 */
void own_code_find(char *own, size_t size, pid_t pid, const char *chosen);
