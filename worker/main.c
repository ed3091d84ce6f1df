/* hotline-worker reads the binaries of the programs that are profiled, which nobody vouches for.
 * Descriptors come in and flat tables go out; see lib/worker/worker_protocol.h. */

#include <assert.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/base/spawn.h"
#include "worker/elf/usdt.h"
#include "worker/names/names.h"
#include "worker/names/perf_map.h"
#include "worker/names/variables.h"
#include "worker/probes/probe_plans.h"
#include "worker/runtimes/layouts.h"
#include "worker/sandbox.h"
#include "worker/unwind/page_rows.h"

enum {
        MOST_OPEN_BINARIES = 128,
        MEMORY_TO_KEEP = 48 << 20,
        /* A request for rows reads little of a file, so its pages are released only this often. */
        REQUESTS_PER_RELEASE = 16,
};

struct cache_entry {
        uint64_t key;
        struct loaded_binary *binary;
};

/* The least recently used comes first. */
typedef VECTOR(struct cache_entry) binary_cache;

/* The strings and `rest` point into the message. */
struct request {
        struct request_head head;
        const char *path;
        const char *build_id;
        struct segment segments[SEGMENT_LIMIT];
        size_t segment_count;
        struct cursor rest; /* what follows the common part */
};

static struct cache_entry cache_take(binary_cache *cache, size_t index)
{
        assert(index < cache->count);

        struct cache_entry taken = cache->items[index];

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

/* Finds the binary of a request, or else opens it and takes over `*fd`. */
static int cache_get(binary_cache *cache, struct request *request, int *fd,
                     struct loaded_binary **out, struct error *err)
{
        struct cache_entry entry = { .key = request->head.key };
        if (vector_reserve(cache, 1) < 0)
                return error_no_memory(err);

        for (size_t i = 0; i < cache->count && !entry.binary; i++)
                if (cache->items[i].key == entry.key)
                        entry = cache_take(cache, i);

        if (!entry.binary) {
                cache_trim(cache);

                segment_vector segments = { .items = request->segments,
                                            .count = request->segment_count };
                int r = loaded_binary_open(take_fd(*fd), request->path, request->build_id,
                                           &segments, &entry.binary, err);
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
                return perf_map_names(/* map= */ NULL, /* size= */ 0, addresses, reply);

        void *map = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (map == MAP_FAILED)
                return error_errno(err, "cannot read its perf map");

        int r = perf_map_names(map, status.st_size, addresses, reply);
        munmap(map, status.st_size);
        return r;
}

static int read_request(const struct message *message, struct request *out)
{
        struct cursor body = cursor_over(message->body.items, message->body.count);

        out->head = cursor_value(&body, struct request_head);
        out->path = cursor_string(&body);
        out->build_id = cursor_string(&body);
        out->segment_count = MIN(out->head.segment_count, SEGMENT_LIMIT);
        if (!cursor_read(&body, out->segments, out->segment_count * sizeof(struct segment)))
                return -EBADMSG;

        out->rest = body;
        return 0;
}

static int answer_from_elf(struct loaded_binary *binary, uint32_t kind, struct cursor *request,
                           byte_vector *reply, struct error *err)
{
        switch (kind) {
        case WORKER_SYMBOLS:
                return names_answer_from_symbols(binary, request, reply);
        case WORKER_DWARF_SIZE:
                return vector_append(reply, &(uint64_t){ loaded_binary_dwarf_size(binary) },
                                     sizeof(uint64_t));
        case WORKER_VARIABLE:
                return variables_answer(binary, request, reply);
        case WORKER_ROWS:
                return page_rows_answer(binary, cursor_value(request, uint64_t), reply, err);
        case WORKER_PROBES:
                return probe_plans_answer(binary, request, reply, err);
        case WORKER_MARKERS:
                return usdt_answer(binary, reply);
        case WORKER_INTERPRETER:
                return layouts_answer(binary, reply);
        default:
                return names_answer(binary, request, reply);
        }
}

static void release_pages(struct loaded_binary *binary, uint32_t kind)
{
        if (kind == WORKER_VARIABLE)
                return;

        binary->request_count++;
        if (kind == WORKER_ROWS && binary->request_count % REQUESTS_PER_RELEASE != 0)
                return;

        elf_file_release_pages(binary->file);
        elf_file_release_pages(binary->debug_file);
}

static int answer(binary_cache *cache, struct message *message, byte_vector *reply,
                  struct error *err)
{
        struct request request;
        int r = read_request(message, &request);
        if (r < 0)
                return r;

        if (request.head.format == FORMAT_PERF_MAP)
                return answer_from_perf_map(message->fd, &request.rest, reply, err);

        struct loaded_binary *binary;
        r = cache_get(cache, &request, &message->fd, &binary, err);
        if (r < 0)
                return r;

        r = answer_from_elf(binary, message->kind, &request.rest, reply, err);
        release_pages(binary, message->kind);
        return r;
}

static int send_failure(const char *reason)
{
        _cleanup_vector_ byte_vector body = { 0 };

        int r = message_add_string(&body, reason);
        log_ignored(r, /* err= */ NULL, "giving the reason \"%s\"", reason);
        return message_send(SPAWN_CHANNEL_FD, WORKER_FAILURE, &body, /* fd= */ -1);
}

static bool has_channel(void)
{
        int type;
        socklen_t size = sizeof(type);

        return getsockopt(SPAWN_CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &size) == 0;
}

int main(void)
{
        if (!has_channel()) {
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
                if (r < 0)
                        r = send_failure(error_message(&err, r));
                else
                        r = message_send(SPAWN_CHANNEL_FD, message.kind, &reply, /* fd= */ -1);
                if (r < 0) {
                        log_ignored(r, /* err= */ NULL, "sending a reply");
                        break;
                }
        }

        /* Exit handlers would only run into the sandbox. */
        _exit(EXIT_SUCCESS);
}
