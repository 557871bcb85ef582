/* Opening a path follows only the links that it may, with no help from the kernel. */
#include "support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

/* Returns the folder "top", beside which lies the file "secret". */
static int make_tree(void)
{
    char secret[PATH_MAX];
    ck_assert(!mkdir("top", 0777) && !mkdir("top/a", 0777) && !mkdir("top/a/b", 0777));
    test_write_file("secret", "s", 1);
    test_write_file("top/a/file", "f", 1);
    ck_assert(realpath("secret", secret) && !mkfifo("top/fifo", 0666));
    const char *links[][2] = {
        {"a/file", "top/inside"}, {"a/b", "top/deep"},  {"../..", "top/a/b/top"},
        {"../secret", "top/out"}, {"..", "top/parent"}, {secret, "top/absolute"},
        {"loop", "top/loop"},     {"gone", "top/lost"}, {"../top/a", "top/around"},
    };
    for (size_t i = 0; i < COUNT_OF(links); i++)
        ck_assert_int_eq(symlink(links[i][0], links[i][1]), 0);
    return open("top", O_RDONLY | O_DIRECTORY);
}

/* The file's first byte, or the error. */
static int content(int fd)
{
    char byte = 0;
    if (fd < 0)
        return fd;
    ck_assert_int_eq(file_read(fd, &byte, 1, 0), 1);
    close(fd);
    return byte;
}

static const struct {
    const char *path;
    int result;
} paths[] = {
    {"a/file", 'f'},         {"./a//./file", 'f'},      {"a/b/../file", 'f'},
    {"inside", 'f'},         {"deep/../file", 'f'},     {"deep/top/inside", 'f'},
    {"out", -EXDEV},         {"../secret", -EXDEV},     {"a/./../../secret", -EXDEV},
    {"absolute", -EXDEV},    {"parent/secret", -EXDEV}, {"deep/top/../secret", -EXDEV},
    {"around/file", -EXDEV}, {"/dev/null", -EXDEV},     {"loop", -ELOOP},
    {"loop/file", -ELOOP},   {"lost", -ENOENT},         {"", -ENOENT},
    {"a/file/", -ENOTDIR},   {"inside/..", -ENOTDIR},   {"a", -EINVAL},
    {"fifo", -EINVAL},
};

START_TEST(no_path_leads_out_of_its_folder)
{
    int top = make_tree(), next_descriptor = dup(top);
    close(next_descriptor);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        int result = content(file_open_beneath(top, paths[i].path, O_RDONLY, NULL));
        ck_assert_msg(result == paths[i].result, "%s gives %d", paths[i].path, result);
    }
    ck_assert_int_eq(dup(top), next_descriptor);
}

START_TEST(a_random_path_that_opens_is_the_one_that_the_kernel_finds)
{
    static const char *const names[] = {"a", "b", "..", ".", "deep", "top", "parent", "around", ""};
    int top = make_tree(), opened = 0;
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        struct buffer path = {0};
        buffer_puts(&path, ".");
        for (uint64_t left = test_random(&seed) % 6; left; left--)
            buffer_printf(&path, "/%s", names[test_random(&seed) % COUNT_OF(names)]);
        struct stat ours, kernels;
        int fd = file_open_beneath(top, buffer_string(&path), O_RDONLY | O_DIRECTORY, &ours);
        int error = fstatat(top, path.data, &kernels, 0) ? -errno : 0;
        ck_assert_msg(fd == -EXDEV || MIN(fd, 0) == error, "%s gives %d", path.data, fd);
        if (fd >= 0) {
            ck_assert_uint_eq(ours.st_ino, kernels.st_ino);
            ck_assert_int_ne(faccessat(fd, "secret", F_OK, 0), 0);
            opened++;
        }
        file_close(&fd);
        buffer_free(&path);
    }
    ck_assert_int_gt(opened, 500);
}

static int open_from_root(const char *name, enum links links)
{
    char here[PATH_MAX], path[2 * PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", realpath(".", here), name);
    return content(file_open_absolute(path, links, O_RDONLY, NULL));
}

START_TEST(an_absolute_path_follows_no_link_or_only_its_text)
{
    make_tree();
    ck_assert_int_eq(open_from_root("top/a/file", LINKS_NONE), 'f');
    ck_assert_int_eq(open_from_root("top/inside", LINKS_NONE), -ELOOP);
    ck_assert_int_eq(open_from_root("top/deep/../file", LINKS_NONE), -ELOOP);
    ck_assert_int_eq(open_from_root("top/absolute", LINKS_BY_TEXT), 's');
    ck_assert_int_eq(open_from_root("top/parent/secret", LINKS_BY_TEXT), 's');

    char held[64];
    snprintf(held, sizeof(held), "/proc/self/fd/%d", open("secret", O_RDONLY));
    unlink("secret");
    ck_assert_int_eq(file_open_absolute(held, LINKS_BY_TEXT, O_RDONLY, NULL), -ENOENT);
}

void tests_add(TCase *tests)
{
    tcase_add_test(tests, no_path_leads_out_of_its_folder);
    tcase_add_test(tests, a_random_path_that_opens_is_the_one_that_the_kernel_finds);
    tcase_add_test(tests, an_absolute_path_follows_no_link_or_only_its_text);
}
