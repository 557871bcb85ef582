/*
 * The part of the preloaded library that has every Python import rankfs's sitecustomize.py.
 *
 * It is done in the process itself, so it also works where a job script sets PYTHONPATH anew, and
 * no other program's environment changes. That module puts the variable back as it was.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "protocol/channel.h"
#include "rank/preload/origin.h"

#define FOLDER "torch/site-packages"

/* Only CPython from 3.9 on has this. The module would be a syntax error to an older one. */
extern void PyFrame_GetBack(void) __attribute__((weak, visibility("default")));

__attribute__((constructor)) static void prepend_to_python_path(void)
{
    Dl_info own;
    if (!PyFrame_GetBack || !dladdr((void *)prepend_to_python_path, &own))
        return;

    int saved_errno = errno;
    struct buffer path = {0};
    buffer_append(&path, own.dli_fname, (size_t)(basename(own.dli_fname) - own.dli_fname));
    buffer_puts(&path, FOLDER);

    /* A parent that was run with -I or -S has left it there. */
    const char *old = getenv("PYTHONPATH") ?: "";
    if (strncmp(old, buffer_string(&path), path.size)) {
        if (*old)
            buffer_printf(&path, ":%s", old);
        if (!path.failed)
            setenv("PYTHONPATH", buffer_string(&path), true);
    }
    buffer_free(&path);
    errno = saved_errno;
}

/* For rankfs_torch.py, once it has said why there is no trace. rankfs-run then adds nothing. */
EXPORTED void rankfs_report_untraced(void);

void rankfs_report_untraced(void)
{
    channel_tell(getenv(CHANNEL_VARIABLE), NOTICE_NO_TRACE);
}
