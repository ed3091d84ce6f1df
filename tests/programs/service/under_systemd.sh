# shellcheck shell=dash
#
# What users and an administrator do in the systemd guest. Each step leaves its output in /out.

alice() { setpriv --reuid=1000 --regid=1000 --clear-groups "$@"; }
bob() { setpriv --reuid=1001 --regid=1001 --clear-groups "$@"; }
member() { setpriv --reuid=1001 --regid=1001 --groups=hotline "$@"; }
show() { systemctl show hotlined.service --value -p "$1"; }

# step NAME COMMAND...
step() {
  local name=$1 status=0
  shift
  "$@" >"/out/$name" 2>"/out/$name.errors" || status=$?
  echo $status >"/out/$name.status"
}

step paranoid cat /proc/sys/kernel/perf_event_paranoid
step before show ActiveState

# In a closed home, which the service's own view of the machine leaves out.
mkdir -p /home/alice
cp /opt/busy /opt/busy.c /home/alice
chown -R alice /home/alice
chmod 700 /home/alice
cd /home/alice || exit
step record alice hotline record -- ./busy 500
step report alice hotline report --no-inline --format json
step annotate alice hotline annotate busy.c
step kernel alice sh -c 'hotline record -- dd if=/dev/zero of=/dev/null bs=1M count=200 &&
  hotline report --format json'
step doctor alice hotline doctor
cd /tmp || exit

setpriv --reuid=1000 --regid=1000 --clear-groups /opt/busy 1000000 &
target=$!
step process bob hotline record -p $target -d 1
step machine bob hotline record -a -d 1
step id bob hotline report -s 1
step path bob hotline report -s /var/lib/hotline/1000/1.hotline
step member member sh -c 'hotline record -a -d 1 && hotline report --no-inline --format json'
step unit member hotline record -u guest -d 1
step by-hand hotlined
step urgent hotline record -- true

step start alice hotline start -p $target --name crashed
sleep 3
step status show StatusText
step live alice hotline report --no-inline --format json
step watchdog show WatchdogTimestampMonotonic
kill -KILL "$(show MainPID)"
for _ in $(seq 100); do
  [ ! -e /var/lib/hotline/1000/"$(cat /out/start)".hotline ] || break
  sleep 0.2
done
step crashed alice hotline report -s crashed --no-inline --format json

mkdir -p /etc/hotline
printf '[limits]\nfrequency = fast\n' >/etc/hotline/hotlined.conf
step bad-reload systemctl reload hotlined
printf '[limits]\nfrequency = 500\n[retention]\nage = 1 day\n' >/etc/hotline/hotlined.conf
touch -d '2001-01-01 00:00' /var/lib/hotline/1000/2.hotline
step reload systemctl reload hotlined
step limited alice hotline record -F 600 -- true

alice hotline start -p $target --name stopped
sleep 1
systemctl stop hotlined.service 2>/dev/null
kill $target
step result show Result
step list alice hotline list --format json
step exposure systemd-analyze security hotlined.service
step verify systemd-analyze verify --man=no hotlined.service hotlined.socket
journalctl --sync
step journal journalctl -u hotlined -o json
echo $target >/out/target
