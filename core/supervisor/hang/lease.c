#include "supervisor/hang/lease.h"

#include <sys/random.h>

#include "store/manifest.h"
#include "store/run_folder.h"

/* The watchdogs of a job ask for it about a thousand times a second, however many they are. */
#define INTERVAL SECOND
#define INTERVAL_PER_RANK MILLISECOND
#define PATIENCE 10 /* intervals */

void lease_init(struct lease *lease, int run, int rank)
{
    struct manifest manifest = {0};
    manifest_read(run, ".", &manifest);
    *lease = (struct lease){
        .run = run,
        .interval = INTERVAL + MAX(manifest.size, rank) * INTERVAL_PER_RANK,
    };
}

/* Each use opens the file anew, since only that makes NFS look at the server's copy. */
static int open_lease(const struct lease *lease, int flags, struct lease_token *token)
{
    int fd = run_file_open(lease->run, RUN_FILE(FILE_LEASE), O_RDWR | flags, NULL);
    *token = (struct lease_token){0};
    if (fd >= 0)
        file_read(fd, token, sizeof(*token), 0);
    return fd;
}

static bool has_lapsed(struct lease *lease, const struct lease_token *token, int64_t now)
{
    if (!lease->seen_since || memcmp(token, &lease->seen, sizeof(*token))) {
        lease->seen = *token;
        lease->seen_since = now;
    }
    return now - lease->seen_since > PATIENCE * lease->interval;
}

int lease_hold(struct lease *lease, int64_t now)
{
    if (!lease->own.holder && getrandom(&lease->own.holder, sizeof(lease->own.holder), 0) < 0)
        return -errno;
    struct lease_token token;
    int fd = open_lease(lease, O_CREAT | O_EXCL, &token);
    int result = fd >= 0;
    if (fd == -EEXIST) {
        fd = open_lease(lease, 0, &token);
        result = token.holder == lease->own.holder || has_lapsed(lease, &token, now);
        if (fd == -ENOENT || fd == -ESTALE)
            return 0; /* it has just been released */
    }
    if (fd < 0)
        return fd;
    lease->own.renewals++;
    if (result)
        result = file_write(fd, &lease->own, sizeof(lease->own), 0) ?: 1;
    close(fd);
    return result;
}

void lease_release(struct lease *lease)
{
    struct lease_token token;
    int fd = open_lease(lease, 0, &token);
    file_close(&fd);
    if (token.holder && token.holder == lease->own.holder)
        run_file_remove(lease->run, RUN_FILE(FILE_LEASE));
}
