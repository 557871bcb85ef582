#include "base/duration.h"

#include <stdio.h>

struct duration_text duration_text(int64_t duration)
{
    struct duration_text out;
    double seconds = (double)duration / SECOND;
    if (seconds < 1)
        snprintf(out.text, sizeof(out.text), "%.*f ms", seconds < 0.01, seconds * 1000);
    else if (seconds < 120)
        snprintf(out.text, sizeof(out.text), "%.*f s", seconds < 10, seconds);
    else if (seconds < 7200)
        snprintf(out.text, sizeof(out.text), "%.0f min", seconds / 60);
    else
        snprintf(out.text, sizeof(out.text), "%.1f h", seconds / 3600);
    return out;
}
