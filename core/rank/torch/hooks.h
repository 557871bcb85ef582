/*
 * The functions that libtorch calls in place of its own. Each tells the tracker what is happening,
 * and calls the original with the same arguments.
 *
 * They only listen. None keeps a tensor or a Work alive, and none calls CUDA or NCCL: that a kernel
 * has ended is learnt when PyTorch's own watchdog finds it so.
 */
#pragma once

#include <stdbool.h>

/* Returns NULL, or why this libtorch cannot be traced; it then runs as before. */
const char *hooks_install(void);

/* While this is off, hooks only call the originals. */
void hooks_enable(bool on);
