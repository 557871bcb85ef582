/* Writes a length of time as a person would say it. */
#pragma once

#include "base/common.h"

/* A duration for a sentence: "40 ms", "2.5 s", "12 s", "3 min", "5.2 h". */
struct duration_text {
    char text[24];
};

struct duration_text duration_text(int64_t duration);
