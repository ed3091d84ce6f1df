/* hotline-worker reads the binaries of the programs that are profiled, which nobody vouches for.
 * Descriptors come in and flat tables go out; see lib/worker/worker_protocol.h. */

#include <malloc.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/base/spawn.h"
#include "worker/names/names.h"
#include "worker/names/perf_map.h"
#include "worker/names/variables.h"
#include "worker/probes/probe_plans.h"
#include "worker/sandbox.h"
#include "worker/unwind/page_rows.h"

enum {
        MOST_OPEN_BINARIES = 128,
        MEMORY_TO_KEEP = 48 << 20,
        REQUESTS_PER_RELEASE = 16, /* for rows, each of which touches little */
};

struct open_binary {
        uint64_t key;
        struct loaded_binary *binary;
};

/* The least recently used comes first. */
typedef VECTOR(struct open_binary) binary_cache;

struct request {
        struct request_head head;
        const char *path;
        const char *build_id;
        segment_vector segments;
        struct cursor numbers;
};

static struct open_binary cache_take(binary_cache *cache, size_t index)
{
        struct open_binary taken = cache->items[index];

        cache->count--;
        memmove(cache->items + index, cache->items + index + 1,
                (cache->count - index) * sizeof(taken));
        return taken;
}

static void cache_trim(binary_cache *cache)
{
        while (cache->count > 1) {
                struct mallinfo2 heap = mallinfo2();
                if (cache->count < MOST_OPEN_BINARIES &&
                    heap.uordblks + heap.hblkhd < MEMORY_TO_KEEP)
                        return;
                loaded_binary_free(cache_take(cache, 0).binary);
        }
}

static int cache_get(binary_cache *cache, const struct request *request, int *fd,
                     struct loaded_binary **out, struct error *err)
{
        struct open_binary entry = { .key = request->head.key };
        if (vector_reserve(cache, 1) < 0)
                return error_no_memory(err);

        for (size_t i = 0; i < cache->count && !entry.binary; i++)
                if (cache->items[i].key == entry.key)
                        entry = cache_take(cache, i);

        if (!entry.binary) {
                cache_trim(cache);
                int r = loaded_binary_open(take_fd(*fd), request->path, request->build_id,
                                           &request->segments, &entry.binary, err);
                if (r < 0)
                        return r;
        }

        cache->items[cache->count++] = entry;
        *out = entry.binary;
        return 0;
}

static int answer_from_perf_map(int fd, struct cursor *addresses, byte_vector *reply,
                                struct error *err)
{
        struct stat status;
        if (fstat(fd, &status) < 0)
                return error_errno(err, "cannot read its perf map");
        if (status.st_size == 0)
                return perf_map_names(NULL, 0, addresses, reply);

        void *map = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (map == MAP_FAILED)
                return error_errno(err, "cannot read its perf map");

        int r = perf_map_names(map, status.st_size, addresses, reply);
        munmap(map, status.st_size);
        return r;
}

static int answer(binary_cache *cache, struct message *message, byte_vector *reply,
                  struct error *err)
{
        struct request request = { .numbers =
                                           cursor_over(message->body.items, message->body.count) };
        struct segment segments[SEGMENT_LIMIT];

        cursor_read(&request.numbers, &request.head, sizeof(request.head));
        request.path = cursor_string(&request.numbers);
        request.build_id = cursor_string(&request.numbers);
        request.segments =
                (segment_vector){ .items = segments,
                                  .count = MIN(request.head.segment_count, SEGMENT_LIMIT) };
        if (!cursor_read(&request.numbers, segments, request.segments.count * sizeof(*segments)))
                return -EBADMSG;

        if (request.head.format == FORMAT_PERF_MAP)
                return answer_from_perf_map(message->fd, &request.numbers, reply, err);

        struct loaded_binary *binary;
        int r = cache_get(cache, &request, &message->fd, &binary, err);
        if (r < 0)
                return r;

        if (message->kind == WORKER_VARIABLE)
                return variable_at(binary, &request.numbers, reply);
        if (message->kind == WORKER_ROWS)
                r = page_rows_answer(binary, cursor_value(&request.numbers, uint64_t), reply, err);
        else if (message->kind == WORKER_PROBES)
                r = probe_plans_answer(binary, &request.numbers, reply, err);
        else
                r = names_of_offsets(binary, &request.numbers, reply);

        if (++binary->request_count % REQUESTS_PER_RELEASE == 0 || message->kind != WORKER_ROWS) {
                elf_file_release_pages(binary->file);
                elf_file_release_pages(binary->debug_file);
        }
        return r;
}

int main(void)
{
        int type;
        if (getsockopt(SPAWN_CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) <
            0) {
                fputs("hotline-worker: this program is started by hotline and hotlined, and not by "
                      "hand\n",
                      stderr);
                return 2;
        }

        /* Without the sandbox nothing is parsed, and every request is told why. */
        struct error sandbox_error = { 0 };
        int sandbox = sandbox_enter(&sandbox_error);

        binary_cache cache = { 0 };
        struct message message = MESSAGE_EMPTY;
        byte_vector reply = { 0 };

        while (message_receive(SPAWN_CHANNEL_FD, &message) == 0) {
                struct error err = sandbox_error;

                reply.count = 0;
                int r = sandbox < 0 ? sandbox : answer(&cache, &message, &reply, &err);
                if (r < 0) {
                        reply.count = 0;
                        message_add_string(&reply, error_message(&err, r));
                }
                if (message_send(SPAWN_CHANNEL_FD, r < 0 ? WORKER_FAILURE : message.kind, &reply,
                                 -1) < 0)
                        break;
        }

        /* Exit handlers would only run into the sandbox. */
        _exit(EXIT_SUCCESS);
}
