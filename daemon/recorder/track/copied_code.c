#include "daemon/recorder/track/copied_code.h"

#include <fcntl.h>

#include "daemon/recorder/track/binaries.h"
#include "lib/base/log.h"

enum {
        BLOCK_SIZE = 16 << 10,

        /* A linker may put code further from the segment before it in memory than in the file, by
         * up to its largest page. */
        LARGEST_SKEW = 64 << 10,
};

void copied_code_find_original(struct mapping *mapping, const struct address_space *space)
{
        for (size_t i = vector_count_up_to(&space->current, end, mapping->start);
             i < space->current.count && space->current.items[i].start < mapping->end; i++) {
                const struct mapping *covered = &space->current.items[i];

                if (covered->binary)
                        mapping->original = (struct original_code){
                                .binary = covered->binary,
                                .bias = covered->start - covered->file_offset,
                        };
                else if (covered->original.binary)
                        mapping->original = covered->original;

                if (mapping->original.binary)
                        return;
        }
}

/* Whether memory from `start` to `end` is the file from `offset` on, as far as the file goes. */
static bool has_same_bytes(int memory_fd, uint64_t start, uint64_t end, int file_fd,
                           uint64_t offset)
{
        uint8_t in_memory[BLOCK_SIZE], in_file[BLOCK_SIZE];

        for (uint64_t done = 0; done < end - start; done += BLOCK_SIZE) {
                ssize_t size = pread(file_fd, in_file, MIN(end - start - done, BLOCK_SIZE),
                                     (off_t)(offset + done));
                if (size <= 0)
                        return size == 0 && done > 0;

                if (pread(memory_fd, in_memory, size, (off_t)(start + done)) != size ||
                    memcmp(in_memory, in_file, size) != 0)
                        return false;
        }
        return true;
}

static int open_of_thread(uint32_t tid, const char *name)
{
        char path[32];

        snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                log_ignored(negative_errno(), /* err= */ NULL, "opening %s", path);
        return fd;
}

/* By now the file itself may be at the address again, and its bytes would prove nothing. */
static bool is_still_anonymous(uint32_t tid, uint64_t address)
{
        const uint64_t is_file_page = UINT64_C(1) << 61;
        _cleanup_close_ int fd = open_of_thread(tid, "pagemap");
        uint64_t entry;

        return fd >= 0 &&
               pread(fd, &entry, sizeof(entry), (off_t)(address / getpagesize() * sizeof(entry))) ==
                       sizeof(entry) &&
               !(entry & is_file_page);
}

void copied_code_prove(struct mapping *mapping, uint32_t tid)
{
        const struct original_code original = mapping->original;
        if (!original.binary)
                return;

        /* Unlike process_vm_readv(), this file does not wait for a target's userfaultfd. */
        _cleanup_close_ int memory_fd = open_of_thread(tid, "mem");
        if (memory_fd < 0)
                return;

        /* A huge page may begin before the file does. */
        uint64_t start = MAX(mapping->start, original.bias);

        for (uint64_t skew = 0;
             skew <= LARGEST_SKEW && start < mapping->end && skew <= start - original.bias;
             skew += getpagesize()) {
                uint64_t offset = start - original.bias - skew;
                if (!has_same_bytes(memory_fd, start, mapping->end,
                                    original.binary->named.subject.fd, offset))
                        continue;
                if (!is_still_anonymous(tid, start))
                        return;

                mapping->start = start;
                mapping->file_offset = offset;
                mapping->binary = original.binary;
                mapping->original = (struct original_code){ 0 };
                return;
        }
}

void copied_code_mark_binary(const struct mapping *mapping)
{
        struct binary *binary = mapping->binary ?: mapping->original.binary;
        uint64_t bias =
                mapping->binary ? mapping->start - mapping->file_offset : mapping->original.bias;
        if (!binary)
                return;

        uint64_t start = mapping->start - MIN(bias, mapping->start);
        binary->copied_start = binary->copied_end ? MIN(binary->copied_start, start) : start;
        binary->copied_end = MAX(binary->copied_end, mapping->end - bias);
}
