#include "daemon/recorder/probes/planning.h"

#include <assert.h>
#include <inttypes.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/worker/pattern_branches.h"

enum {
        MOST_FUNCTIONS = 1000,
        MOST_PATCHES = 1000000,
        MOST_PATCHES_OF_BINARY = 100000, /* their stubs have to fit in a reply */
        MOST_REMARKS = 8,
        LISTED_NAMES_SIZE = 320
};

void planning_free(struct planning *planning)
{
        worker_free(planning->worker);
        vector_foreach(probed, &planning->binaries)
                probed_binary_free(*probed);
        vector_free(&planning->binaries);
        hashmap_free(&planning->by_binary);
        hashmap_free(&planning->by_probe);
}

bool planning_may_count_in(const struct planning *planning, const struct process *process)
{
        const struct record_request *request = planning->request;
        struct stat status;
        char path[32];
        if (request->is_privileged)
                return true;

        /* The file is the effective user's, or root's if the process is not dumpable. */
        snprintf(path, sizeof(path), "/proc/%u/maps", process->pid);
        return process->view && process->view->view.rights.uid == request->owner &&
               stat(path, &status) == 0 && status.st_uid == request->owner;
}

/* An ordinary user learns nothing of a file that they could run but not read. */
static bool may_probe(const struct record_request *request, const struct binary *binary)
{
        struct stat status;

        if (!binary_traits(binary->named.row.kind)->is_file ||
            fstat(binary->named.subject.fd, &status) < 0)
                return false;
        if (request->is_privileged)
                return true;
        if (!binary->view || binary->view->view.rights.uid != request->owner)
                return false;

        if (status.st_uid == request->owner || status.st_mode & S_IROTH)
                return true;
        if (!binary->named.row.path)
                return false;

        _cleanup_close_ int readable = file_view_open(&binary->view->view, binary->named.row.path);
        struct stat by_path;
        return readable >= 0 && fstat(readable, &by_path) == 0 && by_path.st_ino == status.st_ino &&
               by_path.st_dev == status.st_dev;
}

int planning_want(struct planning *planning, struct binary *binary, struct probed_binary **out)
{
        *out = hashmap_get_pointer(&planning->by_binary, (uintptr_t)binary);
        if (*out || !may_probe(planning->request, binary))
                return 0;

        _cleanup_close_ int fd = fcntl(binary->named.subject.fd, F_DUPFD_CLOEXEC, 0);
        if (fd < 0)
                return negative_errno();

        _cleanup_free_ struct probed_binary *probed = calloc(1, sizeof(*probed));
        if (!probed || vector_reserve(&planning->binaries, 1) < 0 ||
            hashmap_put_pointer(&planning->by_binary, (uintptr_t)binary, probed) < 0)
                return -ENOMEM;

        *probed = (struct probed_binary){ .binary = binary, .fd = take_fd(fd) };
        *out = planning->binaries.items[planning->binaries.count++] = take_pointer(probed);
        return 0;
}

static int open_secondary(const void *context, const char *path, uint32_t rejected)
{
        const struct file_opener *opener = &((const struct binary *)context)->named.subject.opener;
        return opener->open ? opener->open(opener->context, path, rejected) : -ENOENT;
}

static uint64_t room_for_patches(const struct planning *planning)
{
        return MIN(MOST_PATCHES - MIN(planning->next_probe, MOST_PATCHES), MOST_PATCHES_OF_BINARY);
}

static struct probe_request request_head(const struct planning *planning,
                                         const struct probed_binary *probed)
{
        if (!planning->request->counts_by_patch)
                return (struct probe_request){ .most_functions =
                                                       MOST_FUNCTIONS - planning->function_count };

        return (struct probe_request){ .most_functions = room_for_patches(planning),
                                       .first_patched = planning->next_probe,
                                       .is_for_all = planning->request->counts_all,
                                       .hooks_loader = probed->is_loader };
}

/* A plan of patches is code that a target will run. So a worker that one user's file may have taken
 * over writes none for another. */
static void keep_users_apart(struct planning *planning, const struct binary *binary)
{
        uid_t user = binary->view ? binary->view->view.rights.uid : (uid_t)-1;

        if (planning->request->counts_by_patch && planning->planned_count > 0 &&
            user != planning->last_user)
                worker_dismiss(planning->worker);
        planning->last_user = user;
}

static int ask(struct planning *planning, const struct probed_binary *probed, struct error *err)
{
        struct probe_request head = request_head(planning, probed);
        const char *calls = probed->is_only_loader ? NULL : planning->request->count_calls;
        struct worker_subject subject = probed->binary->named.subject;
        _cleanup_vector_ byte_vector body = { 0 };

        /* The tracker may close the binary's file and release its view while the worker is busy. So
         * the worker gets our own descriptor, and an opener that looks the view up each time. */
        subject.fd = probed->fd;
        subject.opener = (struct file_opener){ open_secondary, probed->binary };

        /* The zeros at the end pad the request to a whole number of words. */
        if (vector_append(&body, &head, sizeof(head)) < 0 || message_add_string(&body, calls) < 0 ||
            message_add_string(&body, planning->request->count_lines) < 0 ||
            vector_append(&body, NULL, sizeof(uint64_t) - 1) < 0)
                return error_no_memory(err);

        keep_users_apart(planning, probed->binary);
        planning->is_asking = true;
        return worker_send(planning->worker, WORKER_PROBES, &subject, (const uint64_t *)body.items,
                           body.count / sizeof(uint64_t), err);
}

static int refuse(const struct probed_binary *probed, uint64_t count, const char *what,
                  uint64_t limit, struct error *err)
{
        char names[LISTED_NAMES_SIZE] = "";
        const char *last = "";
        size_t used = 0, listed = 0;

        vector_foreach(function, &probed->plan.functions) {
                if (text_equal(function->name, last))
                        continue;
                if (used + MIN(strlen(function->name), 100) + sizeof(", ") > sizeof(names))
                        break;

                used += sprintf(names + used, "%s%.100s", listed++ ? ", " : "", function->name);
                last = function->name;
        }

        error_format(err, 0,
                     "too much to count: %" PRIu64 " %s, and the limit is %" PRIu64
                     "; %.60s has %s%s",
                     count, what, limit, probed->binary->named.row.name, names,
                     listed < probed->plan.match_count ? ", ..." : "");
        return error_remedy(err, -E2BIG,
                            "Narrow the pattern, as in '^(parse|scan)$'. For a whole program, "
                            "build it with --coverage and use `hotline import`. `probes` in "
                            "hotlined.conf is an ordinary user's limit.");
}

static void remark(struct planning *planning, const char *name, const char *problem)
{
        if (planning->remarks++ < MOST_REMARKS)
                session_writer_note(planning->writer, "%.200s: %.200s", name, problem);
        else
                session_writer_note(planning->writer,
                                    "yet more of the functions that match have such limits");
}

/* What cannot be patched has a note of its own. Under --count-all, nobody has asked for any one
 * function. */
static int accept_patches(struct planning *planning, struct probed_binary *probed,
                          struct error *err)
{
        const struct probe_plan *plan = &probed->plan;

        planning->has_found_names |= plan->functions.count > 0;
        planning->matched_branches |= plan->matched_branches;
        if (plan->match_count > room_for_patches(planning))
                return error_set(
                        err, -E2BIG,
                        "nothing in %s is counted: %" PRIu64 " of its functions match, and "
                        "the limit is %" PRIu64 "; choose some with --count RE --count-by patch",
                        probed->binary->named.row.name, plan->match_count,
                        room_for_patches(planning));

        probed->first_probe = planning->next_probe;
        vector_foreach(function, &plan->functions) {
                if (function->flags & PLANNED_CALLS)
                        planning->next_probe++;
                else if (!function->flags && function->problem[0] && !planning->request->counts_all)
                        remark(planning, function->name, function->problem);
        }
        return 0;
}

static int accept_plan(struct planning *planning, struct probed_binary *probed, struct error *err)
{
        const struct probe_plan *plan = &probed->plan;

        /* Or the subtractions below would wrap, and let a plan overrun `states`. */
        assert(planning->function_count <= MOST_FUNCTIONS);
        assert(planning->probe_count <= planning->most_probes);

        planning->has_found_names |= plan->functions.count > 0;
        planning->matched_branches |= plan->matched_branches;
        if (plan->match_count > MOST_FUNCTIONS - planning->function_count)
                return refuse(probed, planning->function_count + plan->match_count,
                              "functions match", MOST_FUNCTIONS, err);
        if (plan->site_count > planning->most_probes - planning->probe_count)
                return refuse(probed, planning->probe_count + plan->site_count, "probes are needed",
                              planning->most_probes, err);

        vector_foreach(function, &plan->functions)
                if (function->problem[0] &&
                    !(function->flags & PLANNED_VERSION && function->flags & PLANNED_CALLS))
                        remark(planning, function->name, function->problem);

        planning->function_count += plan->match_count;
        planning->probe_count += plan->site_count;

        int r = probed_binary_number(probed, planning->states, planning->next_probe);
        if (r < 0)
                return r;

        for (size_t i = 0; i < plan->site_count; i++) {
                r = hashmap_put_pointer(&planning->by_probe, planning->next_probe++, probed);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Returns 1 with the binary's plan, or 0 if the worker is still busy. */
static int receive_plan(struct planning *planning, struct probed_binary *probed, bool wait,
                        struct error *err)
{
        if (!planning->is_asking) {
                int r = ask(planning, probed, err);
                if (r < 0)
                        return r;
        }

        struct cursor reply;
        int r = worker_receive(planning->worker, wait, &reply, err);
        if (r <= 0)
                return r;

        r = probe_plan_read(&probed->plan, &reply);
        if (r < 0)
                return r;

        return 1;
}

int planning_work(struct planning *planning, bool wait, struct error *err)
{
        while (planning->planned_count < planning->binaries.count) {
                struct probed_binary *probed = planning->binaries.items[planning->planned_count];
                struct error failure = { 0 };

                int r = receive_plan(planning, probed, wait, &failure);
                if (r == 0)
                        return 0;

                planning->is_asking = false;
                planning->planned_count++;
                probed->is_planned = true;

                if (r < 0)
                        session_writer_note(planning->writer, "nothing in %s is counted: %s",
                                            probed->binary->named.row.name,
                                            error_message(&failure, r));
                else if (planning->request->counts_by_patch)
                        r = accept_patches(planning, probed, err);
                else
                        r = accept_plan(planning, probed, err);
                if (probed->offsets.count == 0)
                        closep(&probed->fd);
                if (r == -E2BIG || r == -ENOMEM)
                        return r;
        }
        return 0;
}

/* A name that is counted in one binary gets no note for being inlined in another. The dynamic
 * loader has inlined copies of malloc(), for example, which are not what anyone means by it. */
static int note_inlined(struct planning *planning)
{
        _cleanup_(interner_free) struct interner counted = { 0 };
        const char *example = NULL;
        uint32_t index;

        vector_foreach(probed, &planning->binaries)
                vector_foreach(function, &(*probed)->plan.functions)
                        if (function->flags & PLANNED_CALLS &&
                            interner_add_string(&counted, function->name, &index) < 0)
                                return -ENOMEM;

        vector_foreach(probed, &planning->binaries)
                vector_foreach(function, &(*probed)->plan.functions) {
                        if (!(function->flags & PLANNED_ONLY_INLINED) ||
                            interner_find(&counted, function->name, strlen(function->name), &index))
                                continue;

                        example = example ?: function->name;
                        if (!planning->request->counts_all)
                                remark(planning, function->name,
                                       "it is inlined wherever it is used, so it has no calls to "
                                       "count");
                }

        if (example && planning->request->counts_all)
                session_writer_note(planning->writer,
                                    "functions that are inlined wherever they are used, such as "
                                    "%.100s, have no calls to count; -fno-inline keeps them",
                                    example);
        return 0;
}

static int note_idle_branches(struct planning *planning)
{
        _cleanup_(pattern_branches_free) struct pattern_branches branches = { 0 };
        const struct record_request *request = planning->request;
        uint64_t unmatched = ~planning->matched_branches;

        int r = pattern_branches_find(&branches, request->count_calls, request->count_lines);
        if (r < 0)
                return r;

        for (size_t i = 0; i < branches.list.count; i++)
                if (unmatched >> i & 1 && !(unmatched & branches.list.items[i].ancestors))
                        session_writer_note(planning->writer,
                                            "'%.200s' in the pattern matches no function, so "
                                            "nothing is counted for it; spell it as `hotline "
                                            "report` does",
                                            branches.list.items[i].text);
        return 0;
}

int planning_note_unmatched(struct planning *planning)
{
        int r = note_inlined(planning);
        if (r < 0)
                return r;

        /* The other cases have notes of their own. */
        if (!planning->has_found_names || planning->planned_count < planning->binaries.count)
                return 0;
        return note_idle_branches(planning);
}
