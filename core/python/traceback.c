#include "python/traceback.h"

#include <stdlib.h>

#define HEADING "Traceback (most recent call last):\n"

/* PyTorch writes "Caught KeyError in WHERE." before this, and the others quote the traceback. */
#define PYTORCH_HEADING ".\nOriginal " HEADING
#define QUOTES "\"\"\""

#define FILE_MARK "  File \""
#define LINE_MARK "\", line "
#define FUNCTION_MARK ", in "

/* It leaves room for the worker's name in a crash's text. */
#define MESSAGE_LIMIT 900

/* Takes `  File "a.py", line 3, in f`, and passes over the source that is printed beneath it. */
static void visit_line(const char *start, size_t length, python_line_visitor *visit, void *context)
{
    struct buffer copy = {0};
    buffer_append(&copy, start, length);
    char *text = (char *)buffer_string(&copy), *function;
    char *line = strncmp(text, FILE_MARK, strlen(FILE_MARK)) ? NULL : strstr(text, LINE_MARK);
    if (line) {
        uint32_t number = (uint32_t)strtoul(line + strlen(LINE_MARK), &function, 10);
        *line = '\0';
        if (!strncmp(function, FUNCTION_MARK, strlen(FUNCTION_MARK)))
            visit(text + strlen(FILE_MARK), number, function + strlen(FUNCTION_MARK), context);
    }
    buffer_free(&copy);
}

static void put_worker(struct buffer *text, const char *message, const char *pytorch_heading)
{
    const char *caught = pytorch_heading ? strstr(message, "Caught ") : NULL;
    const char *where = caught ? strstr(caught, " in ") : NULL;
    if (where && where < pytorch_heading)
        buffer_printf(text, " (%.*s)", (int)(pytorch_heading - where - 1), where + 1);
    else
        buffer_puts(text, " (in a worker process)");
}

bool python_traceback_of_worker(const char *message, struct buffer *text,
                                python_line_visitor *visit, void *context)
{
    const char *pytorch_heading = strstr(message, PYTORCH_HEADING);
    const char *next = pytorch_heading ?: strstr(message, "\n" QUOTES "\n");
    if (!next || !strstr(next, HEADING))
        return false;
    /* Exceptions that led to the worker's last one are printed before it. */
    for (const char *heading; (heading = strstr(next, HEADING));)
        next = heading + strlen(HEADING);
    for (size_t length; *next == ' '; next += length + (next[length] == '\n')) {
        length = strcspn(next, "\n");
        visit_line(next, length, visit, context);
    }

    const char *end = strstr(next, "\n" QUOTES) ?: strchr(next, '\0');
    while (end > next && end[-1] == '\n')
        end--;
    text->size = 0;
    buffer_append(text, next, MIN((size_t)(end - next), MESSAGE_LIMIT));
    put_worker(text, message, pytorch_heading);
    return true;
}
