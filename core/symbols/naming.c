#include "symbols/naming.h"

#include <sys/file.h>

#include "store/run_folder.h"

/* A rank that has waited this long names for itself, and stores nothing. */
#define LOCK_PATIENCE (4 * SECOND)

void naming_open(struct naming *naming, int run, int folder, const char *host)
{
    *naming = (struct naming){.folder = folder, .host = host};
    struct manifest manifest = {0};
    manifest_read(run, ".", &manifest);
    memcpy(naming->names.own, manifest.own, sizeof(manifest.own));
    naming->fd = run_file_open(folder, run_file_of_names(host), O_RDWR, NULL);
    if (naming->fd >= 0)
        names_read(&naming->names, naming->fd);
}

bool naming_lacks(struct naming *naming, const struct code_address *address)
{
    if (!naming->learning && !names_have(&naming->names, address)) {
        naming->learning = true;
        if (naming->fd < 0)
            naming->fd = run_file_open(naming->folder, run_file_of_names(naming->host),
                                       O_RDWR | O_CREAT, NULL);
        /*
         * A filesystem with no locks goes without: checksums keep a clash from giving a wrong name.
         */
        naming->locked =
            naming->fd >= 0 && file_lock(naming->fd, LOCK_EX, LOCK_PATIENCE) != -EWOULDBLOCK;
        if (naming->fd >= 0)
            names_read(&naming->names, naming->fd);
    }
    return !names_have(&naming->names, address);
}

int naming_share(struct naming *naming)
{
    int error = 0;
    if (naming->locked) {
        error = names_write(&naming->names, naming->fd);
        flock(naming->fd, LOCK_UN);
    }
    naming->learning = naming->locked = false;
    return error;
}

int naming_close(struct naming *naming)
{
    int error = naming_share(naming);
    file_close(&naming->fd);
    names_free(&naming->names);
    return error;
}
