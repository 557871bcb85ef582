#include "supervisor/naming.h"

#include <sys/file.h>

#include "base/file.h"
#include "store/run_folder.h"

/* A rank that has waited this long names for itself, and stores nothing. */
#define LOCK_PATIENCE (4 * SECOND)
#define LOCK_INTERVAL (5 * MILLISECOND)

void naming_open(struct naming *naming, int run, const char *host)
{
    *naming = (struct naming){.run = run, .host = host};
    naming->fd = run_file_open(run, run_file_of_names(host), O_RDWR, NULL);
    if (naming->fd >= 0)
        names_read(&naming->names, naming->fd);
}

/* A filesystem that has no locks goes without: checksums keep a clash from giving a wrong name. */
static bool lock(int fd)
{
    const struct timespec interval = time_to_timespec(LOCK_INTERVAL);
    int64_t deadline = time_now(CLOCK_MONOTONIC) + LOCK_PATIENCE;
    while (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        if (time_now(CLOCK_MONOTONIC) > deadline)
            return false;
        nanosleep(&interval, NULL);
    }
    return true;
}

bool naming_lacks(struct naming *naming, const struct code_address *address)
{
    if (!naming->learning && !names_have(&naming->names, address)) {
        naming->learning = true;
        if (naming->fd < 0)
            naming->fd =
                run_file_open(naming->run, run_file_of_names(naming->host), O_RDWR | O_CREAT, NULL);
        naming->locked = naming->fd >= 0 && lock(naming->fd);
        if (naming->fd >= 0)
            names_read(&naming->names, naming->fd);
    }
    return !names_have(&naming->names, address);
}

struct opened {
    uint64_t key;
    struct object *object; /* NULL if it cannot be had */
};

void naming_add_sites(struct naming *naming, const struct snapshot *snapshot,
                      const struct binaries *binaries, pid_t pid)
{
    struct table objects = {0};
    const struct snapshot_site *site;
    for (uint32_t row = 1; (site = snapshot_row(snapshot, SNAPSHOT_SITES, row)); row++) {
        char path[PATH_MAX];
        struct code_address address = code_address_of_site(snapshot, site);
        address.object = binary_plain_path(path, address.object);
        if (!site->binary || !naming_lacks(naming, &address))
            continue;
        size_t known = objects.count;
        uint64_t build = table_key(address.build_id, strlen(address.build_id), 0);
        struct opened *opened =
            TABLE_ADD(&objects, struct opened, table_key(path, strlen(path), build));
        if (opened && objects.count > known)
            opened->object = binaries_open_build(binaries, pid, path, address.build_id);
        if (opened && opened->object)
            names_learn(&naming->names, &address, opened->object);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&objects.slots, struct opened); i++)
        object_close(BUFFER_ITEMS(&objects.slots, struct opened)[i].object);
    table_free(&objects);
}

int naming_close(struct naming *naming)
{
    int error = naming->locked ? names_write(&naming->names, naming->fd) : 0;
    file_close(&naming->fd);
    names_free(&naming->names);
    return error;
}
