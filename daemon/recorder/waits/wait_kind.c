#include "daemon/recorder/waits/wait_kind.h"

#include <sys/stat.h>
#include <sys/syscall.h>

/* In `kinds`: the kind of wait depends on the type of the file that the call was given. */
enum {
        ON_DESCRIPTOR = WAIT_KIND_COUNT
};

/* clang-format off */
static const uint8_t kinds[] = {
        [SYS_futex] = WAIT_FUTEX, [SYS_futex_waitv] = WAIT_FUTEX,
        [SYS_nanosleep] = WAIT_SLEEP, [SYS_clock_nanosleep] = WAIT_SLEEP,
        [SYS_rt_sigsuspend] = WAIT_SIGNAL, [SYS_rt_sigtimedwait] = WAIT_SIGNAL,
        [SYS_wait4] = WAIT_CHILD, [SYS_waitid] = WAIT_CHILD,
        [SYS_clone] = WAIT_CHILD, [SYS_clone3] = WAIT_CHILD,
        [SYS_ppoll] = WAIT_POLL, [SYS_pselect6] = WAIT_POLL,
        [SYS_epoll_pwait] = WAIT_POLL, [SYS_epoll_pwait2] = WAIT_POLL,
        [SYS_io_uring_enter] = WAIT_POLL,
        [SYS_sync] = WAIT_DISK, [SYS_syncfs] = WAIT_DISK, [SYS_msync] = WAIT_DISK,
        [SYS_fsync] = WAIT_DISK, [SYS_fdatasync] = WAIT_DISK, [SYS_io_getevents] = WAIT_DISK,
        [SYS_read] = ON_DESCRIPTOR, [SYS_readv] = ON_DESCRIPTOR, [SYS_pread64] = ON_DESCRIPTOR,
        [SYS_preadv] = ON_DESCRIPTOR, [SYS_preadv2] = ON_DESCRIPTOR,
        [SYS_write] = ON_DESCRIPTOR, [SYS_writev] = ON_DESCRIPTOR, [SYS_pwrite64] = ON_DESCRIPTOR,
        [SYS_pwritev] = ON_DESCRIPTOR, [SYS_pwritev2] = ON_DESCRIPTOR,
        [SYS_recvfrom] = ON_DESCRIPTOR, [SYS_recvmsg] = ON_DESCRIPTOR,
        [SYS_recvmmsg] = ON_DESCRIPTOR, [SYS_sendto] = ON_DESCRIPTOR,
        [SYS_sendmsg] = ON_DESCRIPTOR, [SYS_sendmmsg] = ON_DESCRIPTOR,
        [SYS_accept] = ON_DESCRIPTOR, [SYS_accept4] = ON_DESCRIPTOR, [SYS_connect] = ON_DESCRIPTOR,
        [SYS_sendfile] = ON_DESCRIPTOR, [SYS_splice] = ON_DESCRIPTOR,
#ifdef __x86_64__
        [SYS_pause] = WAIT_SIGNAL, [SYS_vfork] = WAIT_CHILD,
        [SYS_poll] = WAIT_POLL, [SYS_select] = WAIT_POLL, [SYS_epoll_wait] = WAIT_POLL,
#endif
};
/* clang-format on */

/* A poll() or select() whose number of descriptors is 0 only sleeps. */
static bool polls_nothing(const struct schedule_event *off)
{
#ifdef __x86_64__
        if (off->system_call == SYS_poll)
                return off->arguments[1] == 0;
        if (off->system_call == SYS_select)
                return off->arguments[0] == 0;
#endif
        return (off->system_call == SYS_ppoll && off->arguments[1] == 0) ||
               (off->system_call == SYS_pselect6 && off->arguments[0] == 0);
}

enum wait_kind wait_kind_of(const struct schedule_event *off)
{
        if (off->flags & SCHEDULE_IS_RUNNABLE)
                return WAIT_PREEMPTED;
        if (off->flags & SCHEDULE_IS_IN_IO)
                return WAIT_DISK;
        if (off->flags & SCHEDULE_IN_TEARDOWN)
                return WAIT_TEARDOWN;
        if (polls_nothing(off))
                return WAIT_SLEEP;

        unsigned kind = (size_t)off->system_call < ARRAY_SIZE(kinds) ? kinds[off->system_call] : 0;
        if (kind != ON_DESCRIPTOR)
                return kind ?: WAIT_OTHER;

        if (S_ISFIFO(off->file_mode))
                return WAIT_PIPE;
        if (S_ISSOCK(off->file_mode))
                return WAIT_SOCKET;
        return (S_ISREG(off->file_mode) || S_ISBLK(off->file_mode)) ? WAIT_DISK : WAIT_OTHER;
}

/* A call that moves data between two descriptors may wait for the disk on either. */
static bool waits_on_its_descriptor(const struct schedule_event *off, enum wait_kind kind)
{
        switch (off->system_call) {
        case SYS_sendfile:
        case SYS_splice:
                return kind != WAIT_DISK;
#ifdef __x86_64__
        case SYS_poll:
#endif
        case SYS_ppoll:
        case SYS_fallocate:
        case SYS_fcntl:
        case SYS_fdatasync:
        case SYS_flock:
        case SYS_fsync:
        case SYS_ftruncate:
        case SYS_getdents64:
        case SYS_ioctl:
        case SYS_sync_file_range:
                return true;
        default:
                return (size_t)off->system_call < ARRAY_SIZE(kinds) &&
                       kinds[off->system_call] == ON_DESCRIPTOR;
        }
}

const char *wait_file_kind(const struct schedule_event *off, enum wait_kind kind)
{
        if (!off->inode || kind == WAIT_TEARDOWN || !waits_on_its_descriptor(off, kind))
                return NULL;
        if (!S_ISFIFO(off->file_mode) && !S_ISSOCK(off->file_mode))
                return "file";

        /* The call waits for a page of its buffer. */
        if (kind == WAIT_DISK)
                return NULL;
        return S_ISFIFO(off->file_mode) ? "pipe" : "socket";
}
