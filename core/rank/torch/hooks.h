/*
 * The functions that libtorch calls in place of its own. Each tells the tracker what is happening,
 * and calls the original with the same arguments.
 *
 * They give what PyTorch's own hooks do not: DDP's waits on any backend, and for gloo and NCCL the
 * tags, the waits made in C++, and the Works that NCCL keeps to itself. They also take no GIL. So
 * those two backends are followed here, for as long as libtorch has all that this needs.
 *
 * They only listen. None keeps a tensor or a Work alive, and none asks CUDA whether a kernel has
 * ended: that is learnt when PyTorch's own watchdog finds it so.
 */
#pragma once

#include <stdbool.h>

/* Installs what fits this libtorch. `has_own_hooks` says that PyTorch can report the rest. */
void hooks_install(bool has_own_hooks);

/* Whether they follow the backend of this name that the thread has made, and has not yet named. */
bool hooks_follow(const char *name);

/* Whether they see DDP wait for its buckets. */
bool hooks_see_reducers(void);
