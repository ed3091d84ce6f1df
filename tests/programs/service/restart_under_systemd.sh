# shellcheck shell=dash
#
# Follows under_systemd.sh: a member of the group records a unit that is restarted meanwhile.

cat >/run/systemd/system/worker.service <<'END'
[Service]
ExecStart=/bin/sh -c 'read go </run/worker.go; /opt/busy 300; echo >/run/worker.done; exec sleep 1d'
END
mkfifo /run/worker.go /run/worker.done
systemctl daemon-reload
systemctl start worker

work() {
  echo >/run/worker.go
  cat /run/worker.done >/dev/null
}

step restart-record member hotline record -u worker --name restart &
recording=$!
for _ in $(seq 300); do
  ! grep -qs '^hotline: ' /out/restart-record.errors || break
  sleep 0.2
done

work
systemctl restart worker
sleep 1
work
step restart-stop member hotline stop restart
wait $recording
step restart member hotline report -s restart --process busy --by process --format json
systemctl stop worker
