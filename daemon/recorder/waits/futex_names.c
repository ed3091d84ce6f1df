#include "daemon/recorder/waits/futex_names.h"

#include "lib/base/clock.h"

enum {
        TIME_LIMIT_S = 5,
        LONGEST_NAME = 4096
};

/* Only code is tracked, and a binary's variables follow its code. */
static const struct mapping *find_code_before(const struct address_space *space, uint64_t address)
{
        for (size_t count = vector_count_up_to(&space->current, start, address); count > 0; count--)
                if (space->current.items[count - 1].binary)
                        return &space->current.items[count - 1];
        return NULL;
}

const char *futex_names_find(struct futex_names *names, const struct process *process,
                             uint64_t address)
{
        const struct mapping *code = find_code_before(&process->space, address);
        struct error ignored;
        struct cursor reply;

        if (!code || address - code->start > UINT32_MAX || code->binary->named.subject.fd < 0 ||
            code->binary->named.has_failed)
                return NULL;
        if (!names->worker && worker_new(TIME_LIMIT_S * NS_PER_S, &names->worker, &ignored) < 0)
                return NULL;

        uint64_t numbers[] = { code->file_offset, address - code->start };
        if (worker_send(names->worker, WORKER_VARIABLE, &code->binary->named.subject, numbers,
                        ARRAY_SIZE(numbers), &ignored) < 0 ||
            worker_receive(names->worker, true, &reply, &ignored) < 0)
                return NULL;

        const char *name = cursor_string(&reply);
        return name[0] && strlen(name) <= LONGEST_NAME ? name : NULL;
}

void futex_names_free(struct futex_names *names)
{
        worker_free(names->worker);
}
