/* What rankfs-run says on standard error. Control characters in a message are spelled out. */
#pragma once

#include "base/common.h"

enum status {
    STATUS_USAGE = 2,
    STATUS_ENDED_HANG = 124, /* as timeout(1) has it */
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

void message_warn(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void message_exit(int status, const char *format, ...) PRINTF_LIKE(2);
