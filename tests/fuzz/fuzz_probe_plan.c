/* The plans of probes for every line of a damaged binary, and of patches for every function; and a
 * plan from a worker that has been taken over.
 * Seeds: binaries */

#include "lib/worker/patch_plan.h"
#include "lib/worker/probe_plan.h"
#include "tests/fuzz/fuzz.h"
#include "worker/elf/files.h"
#include "worker/probes/probe_plans.h"

int files_request(_unused_ const char *path, _unused_ uint32_t rejected)
{
        return -ENOENT;
}

static bool read_plan(struct cursor reply)
{
        _cleanup_(probe_plan_free) struct probe_plan plan = { 0 };
        if (probe_plan_read(&plan, &reply) < 0)
                return false;

        vector_foreach(function, &plan.functions)
                vector_foreach(term, &function->terms)
                        fuzz_check(term->site < function->sites.count);

        _cleanup_(patch_plan_free) struct patch_plan patches = { 0 };
        return patch_plan_read(&patches, cursor_over(plan.patches.items, plan.patches.count)) == 0;
}

static void ask_for_plan(struct loaded_binary *binary, bool for_patches)
{
        const struct {
                struct probe_request head;
                char patterns[8];
        } request = {
                .head = { .most_functions = 100,
                          .first_patched = for_patches,
                          .hooks_loader = true },
                .patterns = "\0." /* none for calls, "." for lines */,
        };
        _cleanup_vector_ byte_vector reply = { 0 };
        struct cursor cursor = cursor_over(&request, sizeof(request));
        struct error err = { 0 };

        if (probe_plans_answer(binary, &cursor, &reply, &err) == 0 && reply.count > 0)
                read_plan(cursor_over(reply.items, reply.count));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(loaded_binary_freep) struct loaded_binary *binary = NULL;
        struct error err = { 0 };

        read_plan(cursor_over(data, size));
        if (loaded_binary_open(fuzz_file(data, size).fd, "/input", /* build_id= */ "",
                               &(segment_vector){ 0 }, &binary, &err) < 0)
                return 0;

        ask_for_plan(binary, /* for_patches= */ false);
        ask_for_plan(binary, /* for_patches= */ true);
        return 0;
}
