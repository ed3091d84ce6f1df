hotlined.conf(5)

# NAME

hotlined.conf - limits, retention and always-on recording for the hotline profiler

# SYNOPSIS

_/etc/hotline/hotlined.conf_

# DESCRIPTION

The file has *[sections]* and *key = value* lines. Letter case, spaces and
quotes around a value do not matter. A comment starts with *#* or *;*. Any number
may be *unlimited*. Without the file, the defaults hold.

A size has a unit: K, M, G or T, as powers of 1024, with or without B or iB. An
age has a unit: seconds, minutes, hours, days, weeks or years, or s, min, h, d,
w or y.

*hotlined --check-config* reports a mistake with its line, and *systemctl reload
hotlined* applies a change to the recordings that start afterwards.

# ACCESS

The section *[access]* has one key.

*group* = hotline
	The name or number of the group whose members may record the whole machine,
	a unit or a cgroup. If it is empty, only root may.

# LIMITS

The section *[limits]* holds for each user but root.

*connections* = 64
	Clients that are connected at once.

*recordings* = 8
	Recordings at once.

*frequency* = 10000
	The highest sampling rate, in Hz.

*probes* = 4096
	Probes in one recording.

*disk* = 10G
	The size of the user's sessions in the store. A recording that reaches it
	ends with what it has.

# RETENTION

The section *[retention]* holds for everyone. A session that is being recorded
or has a name is never removed. Nor is one that cannot be read, or was written
in the last minute.

*age* = unlimited
	Remove sessions that were last written longer ago than this.

*size* = unlimited
	Remove a user's oldest sessions while all of theirs take more than this.
	Their newest one stays.

The parts of a series count as sessions once it has been stopped.

# ALWAYS ON

The section *[always-on]* has the whole machine recorded for as long as the
daemon runs, into a series named *always-on*. A reload applies a change to it.

*keep* = off
	How long samples are kept, such as 24 hours.

*size* = 2G
	The most that the series takes on disk, and at least 32M. The oldest
	samples go first.

*frequency* = 19
	The sampling rate, in Hz.

*rotate* = auto
	The length of each file. *auto* is a 96th of *keep*, from 10 seconds up to
	15 minutes.

*owner* = root
	The user whose series it is. Only they and root can read it.

# EXAMPLES

```
[limits]
recordings = 2
disk = 2G

[retention]
age = 30 days
size = 1.5G

[always-on]
keep = 24 hours
```

# SEE ALSO

*hotline*(1), *hotlined*(8)
