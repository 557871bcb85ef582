#include "protocol/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Only a rankfs-run that is stopped lets so many connections queue up that one has to wait. */
static const struct timeval connect_patience = {.tv_sec = 1};

struct channel_address {
    struct sockaddr_un name;
    socklen_t size;
};

union descriptor_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static struct channel_address address_of(const char *name)
{
    struct channel_address address = {.name.sun_family = AF_UNIX};
    size_t length = strnlen(name, CHANNEL_NAME_LIMIT - 1);
    memcpy(address.name.sun_path + 1, name, length);
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    return address;
}

static int close_with_errno(int fd)
{
    int error = -errno;
    close(fd);
    return error;
}

/* Anyone may use an abstract name, so each end checks whose the other is. */
static int keep_if_own(int fd, pid_t *peer)
{
    struct ucred other;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof(other)}))
        return close_with_errno(fd);
    if (other.uid != geteuid()) {
        close(fd);
        return -EPERM;
    }
    *peer = other.pid;
    return fd;
}

int channel_connect(const char *name, pid_t *supervisor)
{
    if (!*name)
        return -ENOENT;
    struct channel_address address = address_of(name);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &connect_patience, sizeof(connect_patience));
    if (connect(fd, (struct sockaddr *)&address.name, address.size))
        return close_with_errno(fd);
    return keep_if_own(fd, supervisor);
}

int channel_send(int channel, const struct notice *notice, const char *text, int passed)
{
    struct iovec parts[] = {
        {(void *)notice, sizeof(*notice)},
        {(void *)text, text ? strnlen(text, NOTICE_TEXT_LIMIT - 1) : 0},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    union descriptor_message control = {.space = {0}};
    if (passed >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(passed));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &passed, sizeof(passed));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    return sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

void channel_tell(const char *name, enum notice_kind kind)
{
    int channel = channel_connect(name ? name : "", &(pid_t){0});
    if (channel >= 0) {
        channel_send(channel, &(struct notice){.kind = kind}, NULL, -1);
        close(channel);
    }
}

struct channel_name channel_new_name(void)
{
    struct channel_name name;
    uint64_t number = (uint64_t)time_now(CLOCK_REALTIME);
    (void)!getrandom(&number, sizeof(number), GRND_NONBLOCK);
    snprintf(name.text, sizeof(name.text), "rankfs-%d-%016" PRIx64, getpid(), number);
    return name;
}

int channel_listen(const char *name)
{
    struct channel_address address = address_of(name);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    if (bind(fd, (struct sockaddr *)&address.name, address.size) || listen(fd, SOMAXCONN))
        return close_with_errno(fd);
    return fd;
}

int channel_accept(int listener, pid_t *sender)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return fd < 0 ? -errno : keep_if_own(fd, sender);
}

int channel_receive(int channel, struct received *received)
{
    struct iovec parts[] = {
        {&received->notice, sizeof(received->notice)},
        {received->text, sizeof(received->text) - 1},
    };
    union descriptor_message control;
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = COUNT_OF(parts),
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof(int)),
    };
    received->passed = -1;
    ssize_t size = recvmsg(channel, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return -errno;
    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&received->passed, CMSG_DATA(&control.header), sizeof(received->passed));
    if ((size_t)size < sizeof(received->notice)) {
        if (received->passed >= 0)
            close(received->passed);
        return size ? -EBADMSG : -EPIPE;
    }
    received->text[(size_t)size - sizeof(received->notice)] = '\0';
    return 0;
}
