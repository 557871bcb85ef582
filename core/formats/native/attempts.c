#include "formats/native/attempts.h"

#include "base/text.h"
#include "formats/native/native_run.h"

/* How many numbers below a run's own are tried. */
#define NAMES_TRIED 1024

static bool precedes(const struct manifest *earlier, const struct manifest *later)
{
    if (!later->series || earlier->series != later->series || earlier->order >= later->order)
        return false;
    if (!later->launcher_age)
        return earlier->restarts < later->restarts;
    uint64_t before = later->order - earlier->order;
    return before > (uint64_t)later->attempt_age && before < (uint64_t)later->launcher_age;
}

bool attempts_follow(struct run *earlier, struct run *later)
{
    return precedes(&native_run_of(earlier)->manifest, &native_run_of(later)->manifest);
}

/* Lists them newest first, each numbered by how many attempts before the run's own it is. */
static void list_backwards(struct attempts *attempts, const struct native_run *run)
{
    const char *name = run->run.name, *mark = strrchr(name, '~');
    uint64_t number;
    if (!mark || text_parse_number(mark + 1, UINT32_MAX, &number))
        return;
    bool is_source = !strcmp(run->files.run, ".");
    attempts->folder =
        file_open(run->files.source, is_source ? ".." : ".", O_RDONLY | O_DIRECTORY, NULL);
    struct manifest next = run->manifest, manifest;
    struct attempt attempt = {0};
    for (int tries = 0; number-- > 1 && tries < NAMES_TRIED; tries++) {
        int length = snprintf(attempt.name, sizeof(attempt.name), "%.*s", (int)(mark - name), name);
        if (number > 1 && (size_t)length < sizeof(attempt.name))
            snprintf(attempt.name + length, sizeof(attempt.name) - (size_t)length, "~%u",
                     (unsigned)number);
        if (!run_folders_have_same_rights(attempts->folder, attempt.name, name) ||
            manifest_read(attempts->folder, attempt.name, &manifest) ||
            !precedes(&manifest, &run->manifest))
            continue;
        /* A count that rises on the way back is of an older launch that had the same name. */
        if (!run->manifest.launcher_age && manifest.restarts > next.restarts)
            break;
        if (!run->manifest.launcher_age)
            attempt.number = run->manifest.restarts - manifest.restarts;
        else
            attempt.number += precedes(&manifest, &next);
        buffer_append(&attempts->earlier, &attempt, sizeof(attempt));
        next = manifest;
    }
}

int attempts_find(struct attempts *attempts, struct run *run)
{
    *attempts = (struct attempts){.number = 1, .folder = -1};
    const struct native_run *native = run->format == FORMAT_RANKFS ? native_run_of(run) : NULL;
    if (!native || !native->manifest.series)
        return 0;
    list_backwards(attempts, native);

    struct attempt *earlier = BUFFER_ITEMS(&attempts->earlier, struct attempt);
    size_t count = BUFFER_COUNT(&attempts->earlier, struct attempt);
    attempts->number += MAX(native->manifest.restarts, count ? earlier[count - 1].number : 0);
    for (size_t i = 0; i < count; i++)
        earlier[i].number = attempts->number - earlier[i].number;
    for (size_t i = 0; i < count / 2; i++) {
        struct attempt newer = earlier[i];
        earlier[i] = earlier[count - 1 - i];
        earlier[count - 1 - i] = newer;
    }
    return buffer_error(&attempts->earlier);
}

void attempts_free(struct attempts *attempts)
{
    buffer_free(&attempts->earlier);
    file_close(&attempts->folder);
}

int attempts_open(const struct attempts *attempts, const struct attempt *attempt,
                  struct run **opened)
{
    struct manifest manifest;
    return manifest_read(attempts->folder, attempt->name, &manifest)
               ?: native_run_create(attempts->folder, attempt->name, false, &manifest, opened);
}
