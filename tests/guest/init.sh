#!/guest/busybox sh
# shellcheck shell=dash
#
# A guest's PID 1: runs /guest/script, writes /out to the disk as a tar archive, and powers off.
# If a step here fails, the kernel panics, and the host reports that.
set -eu

if [ $$ -ne 1 ]; then
    echo "$0: only for use as a guest's init" >&2
    exit 1
fi

/guest/busybox --install -s /guest/bin
export PATH=/guest/bin

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up

for module in /guest/modules/*; do
    insmod "$module"
done

# The kernel passes this variable on from its command line.
if [ "${usr:-}" = host ]; then
    mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 usr /usr
else
    /guest/busybox --install -s /usr/bin
fi

cd /scratch
echo "guest: script starts"
status=0
env -i HOME=/root TERM=dumb LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin:/guest/bin \
    /bin/sh -e /guest/script </dev/null || status=$?

tar -c -C /out . >/dev/vda
sync /dev/vda
printf '\nguest: script exited with %d\n' "$status"

# Setting any terminal mode waits for the console to drain, which poweroff does not.
stty sane
poweroff -f
