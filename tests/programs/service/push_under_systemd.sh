# shellcheck shell=dash
#
# Follows under_systemd.sh: an administrator sets up hotline-push.service as
# docs/reference/push.md says.

# busybox's web server stands in for Pyroscope, and keeps what it is sent.
mkdir -p /tmp/www/cgi-bin
cat >/tmp/www/cgi-bin/pyroscope <<'END'
#!/guest/busybox sh
head -c "$CONTENT_LENGTH" >/tmp/body && mv /tmp/body /out/pushed-$$.pb.gz
echo "$PATH_INFO $HTTP_X_SCOPE_ORGID $REMOTE_USER" >>/out/requests
printf 'Content-Type: text/plain\r\n\r\n'
END
chmod +x /tmp/www/cgi-bin/pyroscope
echo '/cgi-bin:me:secret' >/tmp/httpd.conf
/guest/busybox httpd -f -p 127.0.0.1:4040 -h /tmp/www -c /tmp/httpd.conf &
server=$!

echo me:secret >/etc/hotline/push.credentials
chown root:hotline-push /etc/hotline/push.credentials
chmod 640 /etc/hotline/push.credentials
cat >/etc/hotline/push.conf <<'END'
URL=http://127.0.0.1:4040/cgi-bin/pyroscope
OPTIONS=--credentials /etc/hotline/push.credentials --tenant team-a --label region=eu
END
step push-start systemctl start hotline-push

printf '[always-on]\nkeep = 1 hour\nrotate = 2 seconds\nowner = hotline-push\n' \
  >/etc/hotline/hotlined.conf
systemctl start hotlined.service
/opt/busy 1000 >/dev/null
for _ in $(seq 60); do
  ! cat /out/pushed-*.pb.gz 2>/dev/null | gunzip 2>/dev/null | grep -q open_work || break
  sleep 1
done

step push-user stat -c %U "/proc/$(systemctl show hotline-push --value -p MainPID)"

# The other way to give it credentials: a file that only root can read.
chmod 600 /etc/hotline/push.credentials
mkdir -p /etc/systemd/system/hotline-push.service.d
printf '[Service]\nLoadCredential=push:/etc/hotline/push.credentials\n' \
  >/etc/systemd/system/hotline-push.service.d/override.conf
sed -i 's|/etc/hotline/push.credentials|/run/credentials/hotline-push.service/push|; s/team-a/team-b/' \
  /etc/hotline/push.conf
systemctl daemon-reload
systemctl restart hotline-push
for _ in $(seq 60); do
  ! grep -q team-b /out/requests || break
  sleep 1
done

step push-stop systemctl stop hotline-push
step push-result systemctl show hotline-push --value -p Result
step push-cursor sh -c 'cat /var/lib/hotline-push/push-*'
step push-exposure systemd-analyze security hotline-push.service
step push-verify systemd-analyze verify --man=no hotline-push.service
journalctl --sync
step push-journal journalctl -u hotline-push -o cat
kill $server
