#include "daemon/recorder/runtimes/python_trampolines.h"

#include <fcntl.h>

#include "lib/base/file.h"

/* Python maps this much at a time, and fills it before it makes it executable. The kernel joins
 * arenas that are neighbours. */
enum {
        ARENA_SIZE = 64 << 10
};

static bool is_trampoline_at(int memory_fd, uint64_t address)
{
        /* sub $8,%rsp; call *%rcx; add $8,%rsp; ret */
        static const uint8_t body[] = { 0x48, 0x83, 0xec, 0x08, 0xff, 0xd1,
                                        0x48, 0x83, 0xc4, 0x08, 0xc3 };
        static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
        uint8_t code[sizeof(endbr64) + sizeof(body)];

        if (pread(memory_fd, code, sizeof(code), (off_t)address) != sizeof(code))
                return false;

        size_t start = memcmp(code, endbr64, sizeof(endbr64)) == 0 ? sizeof(endbr64) : 0;
        return memcmp(code + start, body, sizeof(body)) == 0;
}

bool python_trampolines_fill(uint32_t pid, const struct mapping *mapping)
{
        char path[32];
        if ((mapping->end - mapping->start) % ARENA_SIZE != 0)
                return false;

        /* Unlike process_vm_readv(), this does not wait for the handler of a userfaultfd. */
        snprintf(path, sizeof(path), "/proc/%u/mem", pid);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return false;

        for (uint64_t arena = mapping->start; arena < mapping->end; arena += ARENA_SIZE)
                if (!is_trampoline_at(fd, arena))
                        return false;
        return true;
}
