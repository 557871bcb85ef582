/* What librankfs's helper thread learns from the tracker. */
#pragma once

#include "rank/writer/runtime.h"

extern const struct observer observer;
