#include "daemon/recorder/waits/futex_names.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

enum {
        TIME_LIMIT_S = 5,
        LONGEST_NAME = 4096
};

/* Only executable mappings are tracked. A binary's variables lie after its code, so the nearest
 * code below an address tells which binary may hold it. */
static const struct mapping *find_code_before(const struct address_space *space, uint64_t address)
{
        for (size_t count = vector_count_up_to(&space->current, start, address); count > 0; count--)
                if (space->current.items[count - 1].binary)
                        return &space->current.items[count - 1];
        return NULL;
}

static int ask_worker(struct futex_names *names, const struct mapping *code, uint64_t address,
                      struct cursor *reply, struct error *err)
{
        if (!names->worker) {
                int r = worker_new(TIME_LIMIT_S * NS_PER_S, &names->worker, err);
                if (r < 0)
                        return r;
        }

        uint64_t numbers[] = { code->file_offset, address - code->start };
        int r = worker_send(names->worker, WORKER_VARIABLE, &code->binary->named.subject, numbers,
                            ARRAY_SIZE(numbers), err);
        if (r < 0)
                return r;

        return worker_receive(names->worker, /* wait= */ true, reply, err);
}

const char *futex_names_find(struct futex_names *names, const struct process *process,
                             uint64_t address)
{
        const struct mapping *code = find_code_before(&process->space, address);
        if (!code || address - code->start > UINT32_MAX || code->binary->named.subject.fd < 0 ||
            code->binary->named.has_failed)
                return NULL;

        struct error err = { 0 };
        struct cursor reply;
        int r = ask_worker(names, code, address, &reply, &err);
        if (r < 0) {
                log_ignored(r, &err, "naming a futex in %s", code->binary->named.row.name);
                return NULL;
        }

        const char *name = cursor_string(&reply);
        return name[0] && strlen(name) <= LONGEST_NAME ? name : NULL;
}

void futex_names_free(struct futex_names *names)
{
        worker_free(names->worker);
}
