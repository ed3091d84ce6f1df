#!/guest/busybox sh
# shellcheck shell=dash
#
# The systemd guest's first PID 1: finds the root, and hands over to systemd.
set -eu

if [ $$ -ne 1 ]; then
    echo "$0: only for use as a guest's init" >&2
    exit 1
fi

/guest/busybox --install -s /guest/bin
export PATH=/guest/bin

mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
for module in /guest/modules/*; do
    insmod "$module"
done

# One disk is the root, and the other takes the results.
if mount -t ext4 /dev/vda /root 2>/dev/null; then
    ln -s /dev/vdb /guest/results
else
    mount -t ext4 /dev/vdb /root
    ln -s /dev/vda /guest/results
fi

cp -a /guest /root
umount /proc /dev
exec switch_root /root /usr/lib/systemd/systemd
