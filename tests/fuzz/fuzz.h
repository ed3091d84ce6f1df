/* What the libFuzzer targets share. tests/test_fuzz.py says how to add one. */
#pragma once

#include <sys/mman.h>

#include "lib/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An assert() that no build turns off. */
#define fuzz_check(condition) ((condition) ? (void)0 : abort())

/* The input as a string to free. */
static inline char *fuzz_string(const uint8_t *data, size_t size)
{
        char *text = strndup((const char *)data, size);
        fuzz_check(text);
        return text;
}

/* The input as a file in memory, for which `path` is a name while the descriptor is open. */
struct fuzz_file {
        int fd;
        char path[32];
};

static inline struct fuzz_file fuzz_file(const uint8_t *data, size_t size)
{
        struct fuzz_file file = { .fd = memfd_create("input", MFD_CLOEXEC) };

        fuzz_check(file.fd >= 0 && file_write_all(file.fd, data, size) == 0);
        snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
        return file;
}

static inline void fuzz_file_close(struct fuzz_file *file)
{
        closep(&file->fd);
}
