/* Writes a session. Rows join one open transaction. The first failure sticks: later rows are
 * dropped and session_writer_commit() reports it, so the file always stands at a whole commit. */
#pragma once

#include "lib/base/error.h"
#include "lib/store/session_rows.h"

struct session_writer;

/* Gives the empty file at `path` the schema, in WAL mode so that it can be read as it grows. */
int session_writer_create(const char *path, struct session_writer **out, struct error *err);

/* A session in a file of TMPDIR that has no name, and so leaves nothing behind. After a commit,
 * `*fd` reads as a finished session. */
int session_writer_create_unnamed(int *fd, struct session_writer **out, struct error *err);

/* Hands over the database, for session_reader_adopt(). The writer can then only be freed. */
struct sqlite3 *session_writer_release(struct session_writer *writer);

/* Opens a session that no other process is writing, and upgrades one of an older format. -ENODATA
 * if nothing was ever committed. */
int session_writer_open(const char *path, struct session_writer **out, struct error *err);

/* Leaves the log in place on closing. Without one, a WAL database cannot be read by someone who
 * cannot write to its folder. */
void session_writer_keep_log(struct session_writer *writer);

/* Drops what has not been committed. */
void session_writer_free(struct session_writer *writer);
DEFINE_CLEANUP(struct session_writer *, session_writer_free)

/* Stores `row`, which is the table's struct. A row with id 0 is given the next id. Any other
 * replaces the row that has its key, except that a frame's locations must be cleared before they
 * are put again. Returns the id, or 0 in a table without ids. */
uint32_t session_writer_put(struct session_writer *writer, enum table table, void *row);

void session_writer_put_rows(struct session_writer *writer, const struct session_rows *rows);

/* Adds a remark that every view of the session will show, unless it is there already. */
void session_writer_note(struct session_writer *writer, const char *format, ...) _printf_(2, 3);

/* Removes a frame's locations, so that better ones can take their place. */
void session_writer_clear_locations(struct session_writer *writer, uint32_t frame_id);

/* Removes the text of a source file, so that another can take its place. */
void session_writer_clear_source(struct session_writer *writer, uint32_t file_id);

int session_writer_commit(struct session_writer *writer, struct error *err);

/* Commits, and copies the session to a new, compact file that needs no WAL. A session that is
 * still in the state `recording` or `paused` becomes `interrupted`. */
int session_writer_seal(struct session_writer *writer, const char *path, struct error *err);

/* As session_writer_seal(), but it changes the file itself. That needs little free space, and
 * leaves the file less compact. It fails while anyone is reading the file. */
int session_writer_seal_in_place(struct session_writer *writer, struct error *err);
