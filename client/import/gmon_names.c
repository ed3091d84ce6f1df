/* Gives the addresses of a gmon.out their names, with a worker. */

#include <assert.h>

#include "client/import/gmon.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/worker/probe_plan.h"
#include "lib/worker/reply.h"
#include "lib/worker/worker.h"

enum {
        TIME_LIMIT_S = 120,
        ARCS_IN_BATCH = 256,
        MOST_WAYS_TO_MCOUNT = 3, /* directly, through the PLT or the GOT, or as __fentry__ */
};

/* An arc that fits the program, with the file offsets of its two ends. */
struct placed_arc {
        uint64_t callee;
        uint64_t caller; /* UINT64_MAX if it is not in the program */
        uint64_t calls;
};

struct naming {
        const char *name;
        struct imported *out;
        struct worker *worker;
        struct worker_subject subject;
        uint64_t built_ns;
        struct binary_facts facts;         /* its strings are not valid */
        struct hashmap has_inlined_copies; /* by file offset */
        u64_vector mcounts;                /* where the calls lead that arcs end after */
        VECTOR(struct placed_arc) arcs;
        struct address_names names;
};

static void naming_free(struct naming *naming)
{
        worker_free(naming->worker);
        closep(&naming->subject.fd);
        hashmap_free(&naming->has_inlined_copies);
        vector_free(&naming->mcounts);
        vector_free(&naming->arcs);
}

static int open_secondary(_unused_ const void *context, const char *path, uint32_t rejected)
{
        return rejected ? -ENOENT : file_open_regular(path);
}

static int exchange(struct naming *naming, enum message_kind kind, const uint64_t *numbers,
                    size_t count, struct cursor *reply, struct error *err)
{
        int r = worker_send(naming->worker, kind, &naming->subject, numbers, count, err);
        if (r < 0)
                return r;

        r = worker_receive(naming->worker, /* wait= */ true, reply, err);
        if (r < 0)
                return r;

        if (kind == WORKER_NAMES && !reply_read_facts(reply, &naming->facts))
                return -EBADMSG;

        return 0;
}

static int ask(struct naming *naming, enum message_kind kind, const uint64_t *numbers, size_t count,
               struct cursor *reply, struct error *err)
{
        struct error failure = { 0 };

        int r = exchange(naming, kind, numbers, count, reply, &failure);
        if (r < 0)
                return error_set(err, r, "cannot read %s: %.200s", naming->subject.path,
                                 error_message(&failure, r));

        return 0;
}

/* Finds the functions that also have inlined copies, whose calls gmon.out does not count. The
 * worker cannot tell for a program of another architecture, and the import then goes on without. */
static int find_inlined(struct naming *naming)
{
        _cleanup_(probe_plan_free) struct probe_plan plan = { 0 };
        const union {
                struct {
                        struct probe_request head;
                        char patterns[8];
                };
                uint64_t words[sizeof(struct probe_request) / sizeof(uint64_t) + 1];
        } request = { .head = { UINT64_MAX }, .patterns = "." };
        struct cursor reply;
        struct error ignored = { 0 };

        int r = ask(naming, WORKER_PROBES, request.words, ARRAY_SIZE(request.words), &reply,
                    &ignored);
        if (r < 0) {
                log_ignored(r, &ignored, "looking for inlined functions");
                return 0;
        }

        r = probe_plan_read(&plan, &reply);
        if (r < 0) {
                log_ignored(r, /* err= */ NULL, "reading the list of inlined functions");
                return 0;
        }

        vector_foreach(function, &plan.functions)
                if (function->flags & PLANNED_OMITS_INLINED &&
                    hashmap_put(&naming->has_inlined_copies, function->file_offset, true) < 0)
                        return -ENOMEM;
        return 0;
}

static bool find_offset(const struct naming *naming, uint64_t address, uint64_t *out)
{
        for (size_t i = 0; i < naming->facts.segment_count; i++) {
                const struct segment *segment = &naming->facts.segments[i];
                if (address - segment->address < segment->size) {
                        *out = segment->file_offset + (address - segment->address);
                        return true;
                }
        }
        return false;
}

/* Where the call that ends at this offset leads, on x86-64 or arm64; or 0 if it is no call. */
static uint64_t call_target(int fd, uint64_t end)
{
        uint8_t bytes[6];
        int32_t last;
        if (end < sizeof(bytes) ||
            pread(fd, bytes, sizeof(bytes), (off_t)(end - sizeof(bytes))) != sizeof(bytes))
                return 0;

        memcpy(&last, bytes + 2, sizeof(last));

        bool is_arm64_bl = end % 4 == 0 && (uint32_t)last >> 26 == 0x25;
        if (is_arm64_bl)
                return end + (int64_t)((int32_t)((uint32_t)last << 6) >> 4);

        /* call *%r10, with -mcmodel=large. */
        if (bytes[3] == 0x41 && bytes[4] == 0xff && bytes[5] == 0xd2)
                return UINT64_MAX;

        /* call rel32, or call *rel32(%rip). */
        bool is_x86_call = bytes[1] == 0xe8 || (bytes[0] == 0xff && bytes[1] == 0x15);
        return is_x86_call ? end + last : 0;
}

/* gmon.out has no build id, but in the right build every arc ends just after a call to mcount.
 * Returns 1 if this offset is after one, 0 if not, or -ENOMEM. */
static int follows_mcount(struct naming *naming, uint64_t offset)
{
        uint64_t target = call_target(naming->subject.fd, offset);

        vector_foreach(known, &naming->mcounts)
                if (*known == target)
                        return 1;
        if (!target || naming->mcounts.count == MOST_WAYS_TO_MCOUNT)
                return 0;

        return vector_push(&naming->mcounts, target) < 0 ? -ENOMEM : 1;
}

static int place_arc(struct naming *naming, const struct gmon_arc *arc)
{
        struct placed_arc placed = { .calls = arc->calls };

        if (!find_offset(naming, arc->to, &placed.callee)) {
                naming->out->flaws[IMPORT_FOREIGN_ARCS]++;
                return 0;
        }
        if (!find_offset(naming, arc->from, &placed.caller))
                placed.caller = UINT64_MAX;

        int r = follows_mcount(naming, placed.callee--);
        if (r < 0)
                return r;
        if (r == 0) {
                naming->out->flaws[IMPORT_UNFIT_ARCS]++;
                return 0;
        }
        return vector_push(&naming->arcs, placed);
}

/* Reads the next answer in `reply`. Returns 1 with the function's index, or 0 for code without a
 * name. */
static int read_function(struct naming *naming, struct cursor *reply, uint64_t calls,
                         uint32_t *index, struct imported_key *place)
{
        struct address_names *names = &naming->names;
        if (!reply_read_names(reply, names))
                return -EBADMSG;

        const struct source_location *location =
                names->location_count ? &names->locations[names->location_count - 1] : NULL;
        if (!location || !location->name[0])
                return 0;

        struct imported_function function = {
                .name = location->name,
                .symbol = location->symbol[0] ? location->symbol : location->name,
                .line = location->function_line,
                .calls = calls,
                .omits_inlined = hashmap_get(&naming->has_inlined_copies, names->code_offset)
        };
        int r = imported_add_file(naming->out, /* folder= */ NULL, location->function_file,
                                  naming->built_ns, &function.file);
        if (r < 0)
                return r;

        r = imported_add_function(naming->out, function, index);
        if (r < 0)
                return r;

        /* The caller's address is rounded, so its line is not known. */
        place->file = function.file;
        place->line = function.line;
        return 1;
}

static int take_arc(struct naming *naming, const struct placed_arc *arc, struct cursor *reply)
{
        struct imported_count edge = { .key.kind = IMPORTED_EDGE, .count = arc->calls };

        int has_callee = read_function(naming, reply, arc->calls, &edge.key.function, &edge.key);
        if (has_callee < 0)
                return has_callee;

        int has_caller = read_function(naming, reply, NOT_MEASURED, &edge.key.other, &edge.key);
        if (has_caller < 0)
                return has_caller;

        naming->out->flaws[IMPORT_UNNAMED_ARCS] += !has_callee;
        return has_callee && has_caller ? imported_add_count(naming->out, edge) : 0;
}

static int refuse_other_build(const struct naming *naming, struct error *err)
{
        error_format(err, 0, "%s does not match %s: it was written by another program or build",
                     naming->name, naming->subject.path);
        return error_remedy(
                err, -EINVAL,
                "Give --binary the very -pg build that wrote it, or run that build again.");
}

/* A few arcs that do not fit are left out. More than that show another build. */
static int place_arcs(struct naming *naming, const struct gmon *gmon, struct error *err)
{
        uint64_t unfit_before = naming->out->flaws[IMPORT_UNFIT_ARCS];

        vector_foreach(arc, &gmon->arcs)
                if (place_arc(naming, arc) < 0)
                        return error_no_memory(err);

        size_t fit = naming->arcs.count,
               unfit = naming->out->flaws[IMPORT_UNFIT_ARCS] - unfit_before;
        if (fit + unfit == 0) {
                error_format(err, 0, "%s has no call to a function of %s", naming->name,
                             naming->subject.path);
                return error_remedy(err, -ENODATA,
                                    "gmon.out cannot count the functions of a shared library; "
                                    "`record --count` does.");
        }
        if (unfit >= fit || unfit > MAX(fit / 20, 1))
                return refuse_other_build(naming, err);
        return 0;
}

static int take_batch(struct naming *naming, const struct placed_arc *arcs, size_t count,
                      struct error *err)
{
        uint64_t offsets[2 * ARCS_IN_BATCH];
        struct cursor reply;

        assert(count <= ARCS_IN_BATCH);

        for (size_t i = 0; i < count; i++) {
                offsets[2 * i] = arcs[i].callee;
                offsets[2 * i + 1] = arcs[i].caller;
        }

        int r = ask(naming, WORKER_NAMES, offsets, 2 * count, &reply, err);
        if (r < 0)
                return r;

        for (size_t i = 0; i < count; i++) {
                r = take_arc(naming, &arcs[i], &reply);
                if (r < 0)
                        return r;
        }
        return 0;
}

int gmon_import(const struct gmon *gmon, const char *name, const char *binary_path,
                struct imported *out, struct error *err)
{
        _cleanup_free_ char *path = realpath(binary_path, /* resolved_path= */ NULL);
        _cleanup_(naming_free) struct naming naming = {
                .name = name,
                .out = out,
                .subject = { .key = 1,
                             .fd = file_open_regular(binary_path),
                             .path = path,
                             .opener = { open_secondary } }
        };
        struct stat status;
        struct cursor reply;
        uint64_t offset;

        if (naming.subject.fd < 0)
                return error_system(err, naming.subject.fd, "cannot open %s", binary_path);
        if (!path || fstat(naming.subject.fd, &status) < 0)
                return error_errno(err, "cannot open %s", binary_path);
        naming.built_ns = timespec_ns(status.st_mtim);

        int r = worker_new(TIME_LIMIT_S * NS_PER_S, &naming.worker, err);
        if (r < 0)
                return r;

        r = ask(&naming, WORKER_NAMES, /* numbers= */ NULL, /* count= */ 0, &reply, err);
        if (r < 0)
                return r;
        if (naming.facts.detail < DETAIL_SYMBOLS) {
                error_format(err, 0, "%s has no symbols", binary_path);
                return error_remedy(err, -ENODATA,
                                    "Give --binary the -pg build before it is stripped.");
        }

        /* glibc rounds the end of the code up to a word. */
        if (gmon->end_of_code &&
            !find_offset(&naming, gmon->end_of_code - sizeof(uint64_t), &offset))
                return refuse_other_build(&naming, err);

        r = place_arcs(&naming, gmon, err);
        if (r < 0)
                return r;

        r = find_inlined(&naming);
        if (r < 0)
                return r;

        for (size_t done = 0; done < naming.arcs.count; done += ARCS_IN_BATCH) {
                size_t count = MIN(naming.arcs.count - done, ARCS_IN_BATCH);

                r = take_batch(&naming, naming.arcs.items + done, count, err);
                if (r < 0)
                        return r;
        }
        return 0;
}
