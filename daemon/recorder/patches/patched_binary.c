#include "daemon/recorder/patches/patched_binary.h"

#include <sys/mman.h>

#include "lib/base/descriptor_limit.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

void patched_binary_free(struct patched_binary *patched)
{
        binary_free(patched->stubs);
        patch_plan_free(&patched->plan);
        vector_free(&patched->offsets);
        free(patched);
}

/* Every process gets this one file, so none may change it. Returns its descriptor. */
static int write_stubs(const struct patch_plan *plan)
{
        _cleanup_close_ int fd = memfd_create(STUBS_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (fd < 0)
                return negative_errno();
        if (descriptor_is_spare(fd))
                return -EMFILE;

        int r = file_write_all(fd, plan->file.position, plan->file.remaining);
        if (r < 0)
                return r;

        if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
                return negative_errno();
        return take_fd(fd);
}

int patched_binary_prepare(struct patched_binary *patched, struct binaries *binaries)
{
        const struct probe_plan *functions = &patched->probed->plan;

        patched->is_prepared = true;
        if (!patched->probed->first_probe || functions->patches.count == 0)
                return 0;

        vector_foreach(function, &functions->functions)
                if (function->flags & PLANNED_CALLS &&
                    vector_push(&patched->offsets, function->file_offset) < 0)
                        return -ENOMEM;

        int r = patch_plan_read(&patched->plan,
                                cursor_over(functions->patches.items, functions->patches.count));
        if (r < 0)
                return r;
        if (patched->plan.layout.function_count != patched->offsets.count)
                return -EBADMSG;

        int fd = write_stubs(&patched->plan);
        if (fd < 0)
                return fd;

        return binaries_add_stubs(binaries, fd, patched->binary, &patched->plan, &patched->stubs);
}

static int store_function(const struct patched_binary *patched,
                          const struct planned_function *function, uint64_t calls,
                          const struct count_sink *sink)
{
        /* A compiler's clones of a function share its name, and only some may have been patched. */
        struct function_count_row row = {
                .source_id = sink->source_id,
                .calls = calls,
                .is_partial = patched->is_partial || calls == NOT_MEASURED,
                .omits_inlined = (function->flags & PLANNED_OMITS_INLINED) != 0,
                .alias = function->flags & PLANNED_VERSION ? function->name : NULL,
        };

        int r = frames_at_offset(sink->frames, patched->binary, function->file_offset,
                                 &row.frame_id);
        if (r < 0)
                return r;

        session_writer_put(sink->writer, TABLE_FUNCTION_COUNTS, &row);
        return 0;
}

static int store_refusals(struct patched_binary *patched, const struct count_sink *sink)
{
        patched->has_stored_refusals = true;

        vector_foreach(function, &patched->probed->plan.functions) {
                int r = function->flags & PLANNED_UNPATCHABLE
                                ? store_function(patched, function, NOT_MEASURED, sink)
                                : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

int patched_binary_store(struct patched_binary *patched, struct function_calls *functions,
                         bool with_uncalled, const struct count_sink *sink)
{
        if (!patched->is_prepared)
                return 0;

        int r = patched->has_stored_refusals ? 0 : store_refusals(patched, sink);
        if (r < 0 || !patched->stubs)
                return r;

        bool has_changed = patched->is_partial != patched->is_stored_as_partial;
        uint32_t number = patched->probed->first_probe;

        patched->is_stored_as_partial = patched->is_partial;
        vector_foreach(function, &patched->probed->plan.functions) {
                if (!(function->flags & PLANNED_CALLS))
                        continue;

                /* Of the versions of an IFUNC, only those that ran are stored. */
                struct function_calls *count = &functions[number++];
                bool is_shown = count->calls || count->is_stored ||
                                (with_uncalled && patched->was_patched &&
                                 !(function->flags & PLANNED_VERSION));
                bool is_news =
                        !count->is_stored || count->stored_calls != count->calls || has_changed;
                if (!is_shown || !is_news)
                        continue;

                count->is_stored = true;
                count->stored_calls = count->calls;
                r = store_function(patched, function, count->calls, sink);
                if (r < 0)
                        return r;
        }
        return 0;
}

bool patched_binary_note_refusals(const struct patched_binary *patched,
                                  struct session_writer *writer)
{
        const size_t most_named = 3;
        const char *last = "";
        char names[360] = "";
        size_t count = 0, used = 0;

        if (!patched->is_prepared)
                return false;

        /* The versions of an IFUNC come together, and have one name. */
        vector_foreach(function, &patched->probed->plan.functions) {
                if (!(function->flags & PLANNED_UNPATCHABLE) || text_equal(function->name, last))
                        continue;

                last = function->name;
                if (count++ < most_named)
                        used += snprintf(names + used, sizeof(names) - used, "%s%.60s (%.50s)",
                                         used ? ", " : "", function->name, function->problem);
        }
        if (count == 0)
                return false;

        session_writer_note(writer,
                            "%zu function%s of %.40s cannot be patched, and only --count with "
                            "probes counts %s: %s%s",
                            count, count > 1 ? "s" : "", patched->binary->named.row.name,
                            count > 1 ? "them" : "it", names, count > most_named ? ", ..." : "");
        return true;
}
