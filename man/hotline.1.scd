hotline(1)

# NAME

hotline - profile programs as they are, with whole stacks and true names

# SYNOPSIS

*hotline* _COMMAND_ [_OPTIONS_]

# DESCRIPTION

*hotline* shows where a program's time goes, by function, line, call path and
thread. The program needs no rebuild, no frame pointers and no restart, and is
never stopped or traced. Functions of R, Python and Octave are in the same
stacks as native code.

A recording is made by *hotlined*(8), which samples with perf events and eBPF.
Where that service is running, anyone can record their own programs. Where it
is not, *sudo hotline record* starts a daemon for as long as it is needed, and
the session still belongs to the user who ran *sudo*.

The result is a _session_: one SQLite file with the samples, their names and
the source of the hot functions. Reading one needs no privilege, no daemon and
none of the recorded binaries. A session is given by its id, its name or the
path of its file. The default is your newest.

A _series_, which *hotline start -a --keep 24h* records, is read as one session.
Every reader takes *--since* and *--until*, and merges several *-s*.

# TIMES

*10m*, *1h30m*, *2d*
	That long ago. *now* is the present.

*03:15*, *03:15:20*
	The latest such time. In *--until*, after a date or a time of day in
	*--since*, the next such time.

*yesterday 03:15*, *2026-12-25 03:15*, *2026-12-25*
	Local time. A date alone is the start of the day.

*2026-12-25T03:15:00+01:00*, *@1798164900*
	ISO 8601 with a zone, and seconds since 1970.

A range holds its start and not its end. A time that could mean two
things is refused.

# COMMANDS

*hotline --help* lists the commands, and *hotline* _COMMAND_ *--help* describes
one. An option that is given twice takes its last value, but for a reader's *-s*.

@COMMANDS@

# EXIT STATUS

0 for success, 1 for failure and 2 for wrong usage. *record --* _COMMAND_ exits
as the command did, or with 126 or 127 where it could not be run.

# ENVIRONMENT

*HOTLINE_DIR*
	The store of sessions, in place of _/var/lib/hotline_.

*HOTLINE_LINKS*
	If *1*, the names of files are links on any terminal. If *0*, on none.

*HOTLINE_LOG*
	If *debug*, each failure that is ignored is written to standard error. A
	daemon that *sudo hotline* starts has no standard error. To see its log, run
	*sudo HOTLINE_LOG=debug hotlined* in another terminal first, and *hotline*
	will use that one.

*HOTLINE_SESSION*
	The session that *pause*, *resume* and *stop* act on by default. *record* sets
	it for the command that it runs.

*HOTLINE_SOCKET*
	The daemon's socket, in place of _/run/hotline/socket_.

*NO_COLOR*
	If set, text has no colour.

*PAGER*
	Shows long text on a terminal.

# FILES

_/var/lib/hotline/UID/ID.hotline_
	A finished session. It is the user's own file, to copy or to remove.

_/var/lib/hotline/UID/ID.series/_
	The finished parts of a series. Each is a session too.

# SEE ALSO

*hotlined*(8), *hotlined.conf*(5), *perf*(1)
