# shellcheck shell=dash
#
# The systemd guest's last unit: runs /guest/script and reports as init.sh does.
set -eu
export HOME=/root TERM=dumb LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin:/guest/bin

cd /scratch
echo "guest: script starts"
status=0
/usr/bin/sh -e /guest/script </dev/null || status=$?

tar -c -C /out . >/guest/results
sync /guest/results
printf '\nguest: script exited with %d\n' "$status"
stty sane <&1
/guest/busybox poweroff -f
