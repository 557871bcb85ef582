/* What the names of runtimes' calls mean. The model and the solver know no such name. */
#pragma once

#include "diagnosis/model/job.h"

/* Never NULL. An unknown kind has no words of its own. */
const struct job_runtime *runtime_of_kind(enum snapshot_runtime_kind kind);

/* Never NULL. `name` is such as "MPI_Iallreduce", "nccl:all_reduce" or "barrier". */
const struct job_call_type *runtime_call_type(struct job *job, const char *name, size_t size);

/* What a PyTorch process group is called in a sentence. */
const char *runtime_group_name(struct job *job, bool is_default, const char *name);
