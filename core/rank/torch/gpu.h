/*
 * A thread's waits for its GPU.
 *
 * A GPU's collective returns at once. The thread waits for it later, in whichever call of CUDA's
 * runtime needs the stream to be empty: for loss.item(), a copy, or a replayed graph. So those
 * calls are redirected, as libtorch's are. That they wait for the rank's own kernels too cannot be
 * helped, but those take the same time on a rank that is late and on one that is kept waiting.
 */
#pragma once

#include <stdbool.h>

/* False if PyTorch does not use CUDA, or its calls cannot be redirected. */
bool gpu_install(void);

/* Call it when a group is made, which is when PyTorch reads NCCL's variables. */
void gpu_read_settings(void);

/* Whether the user has had PyTorch time NCCL's kernels, and the watchdog will ask for each. */
bool gpu_times_kernels(void);
