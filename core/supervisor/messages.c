#include "supervisor/messages.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

static void say(const char *format, va_list arguments)
{
    char message[2 * PATH_MAX];
    struct buffer printable = {0};
    vsnprintf(message, sizeof(message), format, arguments);
    text_put_printable(&printable, message);
    fprintf(stderr, "rankfs-run: %s\n", buffer_string(&printable));
    buffer_free(&printable);
}

void message_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void message_exit(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(status);
}
