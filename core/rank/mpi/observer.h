/* What librankfs's helper thread learns of MPI. */
#pragma once

#include "rank/writer/runtime.h"

extern const struct observer observer;
