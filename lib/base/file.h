/* Files and descriptors. Every function returns a negative errno on failure. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/vector.h"

/* Reads from the current position to the end, and adds a NUL. -EFBIG above `limit` bytes.
 * `size` may be NULL. */
int file_read_fd(int fd, size_t limit, char **text, size_t *size);

/* The same, for the path that `format` spells: meant for /proc and /sys. */
int file_read(char **text, size_t *size, const char *format, ...) _printf_(3, 4);

/* Reads a file that holds one decimal number, such as a sysctl. */
int file_read_number(const char *path, long *out);

int file_write_all(int fd, const void *data, size_t size);

/* Appends each N for which the folder holds "N" followed by `suffix`. A missing folder is empty. */
int file_list_numbers(const char *folder, const char *suffix, u32_vector *numbers);

/* Makes a folder and its missing parents, with exactly `mode` whatever the umask. */
int file_make_folders(const char *path, mode_t mode);

/* An O_PATH descriptor for `path`, as if `root_fd` were the root. `resolve` adds to the flags of
 * openat2(). */
int file_find_in_root(int root_fd, const char *path, uint64_t resolve);

/* Opens for reading what an O_PATH descriptor names, if it is a regular file. Opening a FIFO or a
 * device by its path could block, or do worse. Returns the new descriptor. */
int file_reopen_regular(int path_fd);

/* Opens the regular file at `path` for reading, with the same care. */
int file_open_regular(const char *path);

/* Where a file system of this type is first mounted: a string to free, or NULL. */
char *file_find_mount(const char *type);
