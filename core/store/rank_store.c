#include "store/rank_store.h"

#include "store/run_folder.h"

struct rank_store rank_store_of(int run, struct rank_slot slot, int flags)
{
    return (struct rank_store){run, slot, flags, .fd = -1, .beats = -1, .share.locks = -1};
}

void rank_store_close(struct rank_store *store)
{
    file_close(&store->fd);
    file_close(&store->beats);
    file_close(&store->share.locks);
}

int rank_store_fd(struct rank_store *store)
{
    if (store->fd < 0)
        store->fd = store->run < 0 ? store->run
                                   : run_file_open(store->run, run_file_of_state(store->slot),
                                                   store->flags, &store->status);
    return store->fd;
}

int rank_store_open_again(struct rank_store *store)
{
    struct stat status;
    int fd = rank_store_fd(store);
    if (fd >= 0)
        fd = run_file_open(store->run, run_file_of_state(store->slot), store->flags, &status);
    if (fd < 0 || status.st_ino == store->status.st_ino)
        return fd;
    close(fd);
    return -ENOENT;
}

int rank_store_set_state(struct rank_store *store, enum slot_state state)
{
    store->slot.state = (uint8_t)state;
    return rank_store_fd(store) < 0 ? store->fd : host_file_write_entry(store->fd, store->slot);
}
