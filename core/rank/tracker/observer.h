/* What librankfs's helper thread learns from the tracker. */
#pragma once

#include "rank/guest/runtime.h"

extern const struct observer observer;
