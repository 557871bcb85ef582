/* What rankfs-run does once its program has ended. */
#pragma once

#include "store/seal.h"

/* Seals the traces that the file `notices` lists, or says why `program` left none. */
void sealing_finish(int notices, const char *program, const struct death *death);

/* Warns, and ends as the program did: a filesystem that hangs must not keep the job from ending. */
_Noreturn void sealing_give_up(const struct death *death);
