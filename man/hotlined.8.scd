hotlined(8)

# NAME

hotlined - the daemon of the hotline profiler

# SYNOPSIS

*hotlined* [*--check-config* | *--help* | *--version*]

# DESCRIPTION

*hotlined* holds the privilege that sampling needs, so that users of
*hotline*(1) need none. It runs in the foreground, as root, and is usually
started by _hotlined.socket_ at the first connection.

Anyone may record a command that they launch, or a process of their own that is
dumpable. The whole machine, a unit or a cgroup may be recorded by root and by
members of the group *hotline*. Users see and control only their own sessions.
*hotlined.conf*(5) sets the limits for each user, how long sessions are kept,
and whether the machine is recorded all the time.

Each recording is a process of its own. Binaries are read by a further process,
which has no privilege and can open nothing.

# OPTIONS

*--check-config*
	Read the configuration, print the settings that result, and exit. The status
	is 1 if it has a mistake.

# SIGNALS

*SIGTERM*, *SIGINT*
	Finish every recording, and exit. An always-on series is resumed by the next
	daemon.

*SIGHUP*
	Read the configuration again. If it has a mistake, the old settings stay.

After *SIGKILL* or a crash, a session is kept as _interrupted_, and lacks at
most its last two seconds.

# ENVIRONMENT

*HOTLINE_CONFIG*
	The configuration, in place of _/etc/hotline/hotlined.conf_.

*HOTLINE_DIR*
	The store of sessions, in place of _/var/lib/hotline_.

*HOTLINE_SOCKET*
	The socket, in place of _/run/hotline/socket_.

*HOTLINE_DEBUG*
	If set, print what libbpf and the verifier say.

*HOTLINE_LOG*
	If *debug*, print each failure that is ignored.

# EXAMPLES

Let a user record the whole machine, from their next login:

```
usermod -aG hotline alice
```

See what one user has recorded:

```
journalctl -u hotlined HOTLINE_UID=1000
```

# SEE ALSO

*hotline*(1), *hotlined.conf*(5), *perf_event_open*(2), *ptrace*(2)
