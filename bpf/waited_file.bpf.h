/* Reads the name of a file or a socket from the kernel's own structures. It is what the process
 * itself could learn from /proc/self/fd, getsockname() and getpeername(). */
#pragma once

#include "bpf/hash.bpf.h"
#include "bpf/ring.bpf.h"

enum {
        MOST_PATH_STEPS = 48, /* each is a folder or a mount */
        SENT_FILE_SLOTS = 1024,
};

/* The addresses are the kernel's, and stay out of the message. */
struct file_scratch {
        __u64 dentry;
        __u64 mount;
        __u64 root_dentry;
        __u64 root_mount;
        __u64 sent_ids[SENT_FILE_SLOTS]; /* a cache, so that a name crosses the ring once a CPU */
        struct file_message message;
};

static __always_inline __u64 mount_of(const struct vfsmount *inner)
{
        return (__u64)inner -
               __builtin_preserve_field_info(((struct mount *)0)->mnt, BPF_FIELD_BYTE_OFFSET);
}

/* Takes one step toward the root, as the kernel's d_path() does. Returns false after the last. */
GLOBAL int climb_path(struct file_scratch *scratch)
{
        if (!scratch)
                return false;

        struct waited_file *out = &scratch->message.file;
        const struct dentry *dentry = (const void *)scratch->dentry;
        const struct mount *mount = (const void *)scratch->mount;

        if (scratch->dentry == scratch->root_dentry && scratch->mount == scratch->root_mount) {
                out->form = WAITED_PATH;
                return false;
        }
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
                scratch->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
                scratch->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
                if (scratch->mount != (__u64)mount)
                        return true;

                out->form = WAITED_PATH;
                return false;
        }

        const void *name = BPF_CORE_READ(dentry, d_name.name);
        __u64 used = opaque(out->size);
        if (used >= WAITED_PATH_SIZE)
                return false;

        long size = bpf_probe_read_kernel_str(&out->text[used], WAITED_NAME_SIZE, name);
        if (size <= 0)
                return false;

        out->size = used + size;
        scratch->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
        if (scratch->dentry != (__u64)dentry)
                return true;

        if (used == 0)
                out->form = WAITED_NO_FOLDER;
        return false;
}

static __always_inline void read_path(struct file_scratch *scratch, const struct file *file,
                                      const struct task_struct *task)
{
        const struct fs_struct *fs = BPF_CORE_READ(task, fs);

        scratch->dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
        scratch->mount = mount_of(BPF_CORE_READ(file, f_path.mnt));
        scratch->root_dentry = (__u64)BPF_CORE_READ(fs, root.dentry);
        scratch->root_mount = mount_of(BPF_CORE_READ(fs, root.mnt));
        scratch->message.file.form = WAITED_PATH_END;

#pragma nounroll
        for (int step = 0; step < MOST_PATH_STEPS; step++)
                if (!climb_path(scratch))
                        break;
}

static __always_inline void read_unix_address(struct waited_file *out, const struct sock *sock)
{
        const struct unix_sock *own = (const void *)sock;
        if (!bpf_core_field_exists(own->addr))
                return;

        const struct unix_sock *peer = (const void *)BPF_CORE_READ(own, peer);
        const struct unix_address *address = BPF_CORE_READ(own, addr) ?: BPF_CORE_READ(peer, addr);
        __u64 size = opaque((__u64)BPF_CORE_READ(address, len) - sizeof(__u16));

        /* A path that fills the address is followed by a NUL, which counts. */
        if (size > WAITED_UNIX_SIZE + 1)
                return;

        out->form = WAITED_UNIX;
        if (bpf_probe_read_kernel(out->text, size, &address->name[0].sun_path) == 0)
                out->size = size;
}

static __always_inline void read_socket(struct waited_file *out, const struct sock *sock)
{
        const struct sock_common *common = &sock->__sk_common;
        struct waited_connection *connection = &out->connection;
        __u16 family = BPF_CORE_READ(common, skc_family);

        if (family == AF_UNIX) {
                read_unix_address(out, sock);
                return;
        }

        if (family == AF_INET) {
                out->form = WAITED_IPV4;
                bpf_core_read(connection->local, sizeof(__u32), &common->skc_rcv_saddr);
                bpf_core_read(connection->remote, sizeof(__u32), &common->skc_daddr);
        } else if (family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr)) {
                out->form = WAITED_IPV6;
                bpf_core_read(connection->local, sizeof(connection->local),
                              &common->skc_v6_rcv_saddr);
                bpf_core_read(connection->remote, sizeof(connection->remote),
                              &common->skc_v6_daddr);
        } else {
                return;
        }

        connection->local_port = BPF_CORE_READ(common, skc_num);
        connection->remote_port = BPF_CORE_READ(common, skc_dport);
        connection->protocol = BPF_CORE_READ(sock, sk_protocol);
        out->size = sizeof(*connection);
}

/* NULL unless the file is a socket. */
static __always_inline const struct sock *sock_of(const struct file *file, __u32 mode)
{
        if ((mode & S_IFMT) != S_IFSOCK)
                return NULL;

        const struct socket *socket = BPF_CORE_READ(file, private_data);
        return BPF_CORE_READ(socket, sk);
}

/* Gives the event the id of the file's name, which is sent ahead of it if it may be new. The id
 * changes as a file is renamed, and as a socket connects. */
GLOBAL int name_waited_file(struct file_scratch *scratch, struct schedule_event *event,
                            __u64 file_address, __u64 task_address)
{
        if (!scratch || !event)
                return 0;

        const struct file *file = (const void *)file_address;
        const struct sock *sock = sock_of(file, event->file_mode);
        const struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
        __u64 id = mix(mix(event->inode, (__u64)dentry), (__u64)BPF_CORE_READ(file, f_path.mnt));

        id = mix(id, sock ? BPF_CORE_READ(sock, __sk_common.skc_state)
                          : BPF_CORE_READ(dentry, d_name.hash_len));
        event->file_id = id | 1;

        __u64 *sent_id = &scratch->sent_ids[opaque(id >> 1) % SENT_FILE_SLOTS];
        if (*sent_id == event->file_id)
                return 0;

        struct file_message *message = &scratch->message;
        message->type = MESSAGE_FILE;
        message->time_ns = bpf_ktime_get_ns();
        message->file.id = event->file_id;
        message->file.size = 0;
        if (sock)
                read_socket(&message->file, sock);
        else
                read_path(scratch, file, (const void *)task_address);

        __u64 size = opaque(message->file.size);
        if (size > sizeof(message->file.text) || !ring_has_room_for_steps())
                return 0;

        size += __builtin_offsetof(struct file_message, file.text);
        if (bpf_ringbuf_output(&ring, message, size, BPF_RB_NO_WAKEUP) == 0)
                *sent_id = id | 1;
        return 0;
}
