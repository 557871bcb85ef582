#include "store/part.h"

#include "base/file.h"
#include "store/checksum.h"

int part_write(int fd, struct part_place place, void *part, size_t size, uint64_t seed)
{
    if (place.unstated_size) {
        checksum_set(part, place.unstated_size, seed);
        return file_write(fd, part, place.unstated_size, place.offset);
    }
    struct buffer stored = {0};
    if (!buffer_reserve(&stored, PART_PREFIX + size))
        return -ENOMEM;
    part_store(stored.data, 0, part, size, seed);
    int error = file_write(fd, stored.data, PART_PREFIX + size, place.offset);
    buffer_free(&stored);
    return error;
}

void part_store(char *file, uint32_t offset, void *part, size_t size, uint64_t seed)
{
    checksum_set(part, size, seed);
    memcpy(mempcpy(file + offset, &(uint64_t){size}, PART_PREFIX), part, size);
}

static bool is_zeros(const char *data, size_t size)
{
    return !size || (!*data && !memcmp(data, data + 1, size - 1));
}

int part_decode(const char *file, size_t file_size, struct part_place place, void *part,
                size_t size, uint64_t seed)
{
    size_t left = file_size - MIN(place.offset, file_size);
    const char *stored = file + (file_size - left);
    uint64_t stored_size = place.unstated_size;
    memset(part, 0, size);
    if (is_zeros(stored, MIN(left, stored_size ? stored_size : PART_PREFIX + size)))
        return -ENOENT;

    if (!stored_size && left >= PART_PREFIX) {
        memcpy(&stored_size, stored, PART_PREFIX);
        stored += PART_PREFIX;
        left -= PART_PREFIX;
    }
    if (stored_size < sizeof(uint64_t) || stored_size > left ||
        !checksum_holds(stored, stored_size, seed))
        return -EBADMSG;
    part_copy(part, size, stored, stored_size);
    return 0;
}

void part_copy(void *part, size_t size, const void *stored, size_t stored_size)
{
    size_t common = MIN(size, stored_size);
    memset(mempcpy(part, stored, common), 0, size - common);
}
