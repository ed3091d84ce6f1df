#include "daemon/recorder/stacks/unwind_rows.h"

#include <assert.h>

#include "daemon/recorder/runtimes/python_trampolines.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/worker/patch_plan.h"

enum {
        MOST_PAGES_OF_BINARY = UNWIND_PAGE_SLOTS / 2,
        MOST_REMEMBERED_MAPPINGS = 1 << 14,
};

struct unwind_rows {
        struct worker *worker;
        const struct catalog *catalog;
        struct unwind_port port;
        /* Goes up when pages, rows and rules are forgotten. The tables' own edition also goes up
         * when only the mappings are. */
        uint64_t edition;
        uint32_t used_mappings;
        uint32_t used_pages;
        uint32_t used_rows;
        struct interner rules;
        struct reply_rows loaded;
        struct hashmap generated_code; /* each mapping's enum unwind_code, plus one */
};

int unwind_rows_new(struct worker *worker, const struct catalog *catalog, struct unwind_rows **out)
{
        *out = calloc(1, sizeof(**out));
        if (!*out)
                return -ENOMEM;

        (*out)->worker = worker;
        (*out)->catalog = catalog;
        return 0;
}

void unwind_rows_free(struct unwind_rows *rows)
{
        if (!rows)
                return;

        interner_free(&rows->rules);
        reply_rows_free(&rows->loaded);
        hashmap_free(&rows->generated_code);
        free(rows);
}

void unwind_rows_start(struct unwind_rows *rows, struct unwind_port port)
{
        rows->port = port;
        rows->edition = 1;
}

static void forget_mappings(struct unwind_rows *rows)
{
        __atomic_fetch_add(&rows->port.tables->edition, 1, __ATOMIC_SEQ_CST);
        rows->port.await_walks(rows->port.context);
        rows->used_mappings = 0;
}

static void forget_everything(struct unwind_rows *rows)
{
        forget_mappings(rows);
        memset(rows->port.tables->pages, 0, rows->used_pages * sizeof(union unwind_page));
        rows->used_pages = rows->used_rows = 0;
        interner_free(&rows->rules);
        rows->edition++;
}

/* Gives the binary a slot for each page up to the mapping's end. Returns false if it can have no
 * rows. It may have to start the tables afresh. */
static bool place_binary(struct unwind_rows *rows, const struct mapping *mapping)
{
        struct binary *binary = mapping->binary;
        uint64_t pages = howmany(mapping_file_offset(mapping, mapping->end), UNWIND_PAGE_SIZE);
        if (binary->named.subject.fd < 0 || pages > MOST_PAGES_OF_BINARY)
                return false;

        bool is_placed = binary->rows_edition == rows->edition;
        if (is_placed && pages <= binary->page_count)
                return true;

        binary->page_count = MAX(binary->page_count, pages);
        if (is_placed || rows->used_pages + binary->page_count > UNWIND_PAGE_SLOTS)
                forget_everything(rows);

        binary->rows_edition = rows->edition;
        binary->first_page = rows->used_pages;
        rows->used_pages += binary->page_count;
        return true;
}

static int ask_for_page(struct unwind_rows *rows, const struct binary *binary, uint64_t page,
                        struct cursor *reply, struct error *err)
{
        /* The rows of stubs came with their code. */
        if (binary->stubs_plan) {
                *reply = patch_plan_rows(binary->stubs_plan, page);
                return 0;
        }

        int r = worker_send(rows->worker, WORKER_ROWS, &binary->named.subject, &page,
                            /* count= */ 1, err);
        if (r < 0)
                return r;

        return worker_receive(rows->worker, /* wait= */ true, reply, err);
}

static int fetch_page(struct unwind_rows *rows, const struct binary *binary, uint64_t page,
                      struct error *err)
{
        struct cursor reply;

        int r = ask_for_page(rows, binary, page, &reply, err);
        if (r < 0)
                return r;

        if (!reply_read_rows(&reply, &rows->loaded))
                return error_set(err, -EBADMSG, "the worker's reply was malformed");
        return 0;
}

/* Returns -ENOSPC if the rows or their rules do not fit. */
static int install_page(struct unwind_rows *rows, union unwind_page *slot)
{
        struct unwind_tables *tables = rows->port.tables;
        union unwind_page page = { .first_slot = rows->used_rows,
                                   .row_count = rows->loaded.rows.count };
        _cleanup_vector_ u32_vector indexes = { 0 };
        if (page.first_slot + UNWIND_BLOCKS + page.row_count > UNWIND_ROW_SLOTS)
                return -ENOSPC;

        vector_foreach(rule, &rows->loaded.rules) {
                uint32_t index;

                int r = interner_add(&rows->rules, rule, sizeof(*rule), &index);
                if (r < 0 || vector_push(&indexes, index) < 0)
                        return -ENOMEM;
                if (index >= UNWIND_RULE_SLOTS)
                        return -ENOSPC;
                if (r > 0)
                        tables->rules[index] = *rule;
        }
        for (uint32_t i = 0; i < page.row_count; i++) {
                struct unwind_row row = rows->loaded.rows.items[i];
                tables->slots[page.first_slot + UNWIND_BLOCKS + i].row =
                        (struct unwind_row){ row.start, indexes.items[row.rule] };
        }

        unwind_index_page(tables, page);
        rows->used_rows += UNWIND_BLOCKS + page.row_count;
        __atomic_store_n(&slot->word, page.word, __ATOMIC_RELEASE);
        return 0;
}

static int load_page(struct unwind_rows *rows, const struct mapping *mapping, uint64_t page,
                     struct error *err)
{
        union unwind_page *pages = rows->port.tables->pages;

        int r = fetch_page(rows, mapping->binary, page, err);
        if (r < 0)
                return r;

        r = install_page(rows, &pages[mapping->binary->first_page + page]);
        if (r != -ENOSPC)
                return r;

        forget_everything(rows);
        place_binary(rows, mapping);
        return install_page(rows, &pages[mapping->binary->first_page + page]);
}

/* A request that times out holds up the recorder, so the pauses between attempts grow quickly. */
static void pause_requests(struct unwind_rows *rows, struct binary *binary, const char *reason)
{
        static const uint64_t pauses_s[] = { 1, 8, 64, 512 };
        size_t pause = MIN(binary->rows_failure_count, ARRAY_SIZE(pauses_s) - 1);

        binary->rows_failure_count++;
        binary->rows_retry_ns = now_ns() + pauses_s[pause] * NS_PER_S;
        session_writer_note(rows->catalog->writer,
                            "some stacks are short because a request for the unwind rules of %s "
                            "failed: %s",
                            binary->named.row.name, reason);

        /* BPF would go on asking for the page, as long as it has the mappings that lead there. */
        forget_mappings(rows);
}

static void end_pause_if_due(struct unwind_rows *rows, struct binary *binary)
{
        if (!binary->rows_retry_ns || now_ns() < binary->rows_retry_ns)
                return;

        binary->rows_retry_ns = 0;
        forget_mappings(rows);
}

struct unwind_rule unwind_rows_find(struct unwind_rows *rows, const struct mapping *mapping,
                                    uint64_t address)
{
        const struct unwind_tables *tables = rows->port.tables;
        struct binary *binary = mapping->binary;
        uint64_t offset = mapping_file_offset(mapping, address), page = offset >> UNWIND_PAGE_SHIFT;

        assert(rows->edition > 0);
        assert(address >= mapping->start && address < mapping->end);

        if (!place_binary(rows, mapping))
                return (struct unwind_rule){ .kind = UNWIND_NO_INFORMATION };

        end_pause_if_due(rows, binary);
        if (tables->pages[binary->first_page + page].row_count == 0) {
                struct error err = { 0 };
                if (binary->rows_retry_ns)
                        return (struct unwind_rule){ .kind = UNWIND_NO_INFORMATION };

                int r = load_page(rows, mapping, page, &err);
                if (r < 0) {
                        pause_requests(rows, binary, error_message(&err, r));
                        return (struct unwind_rule){ .kind = UNWIND_NO_INFORMATION };
                }
        }

        /* Loading may have started the tables afresh, and moved the binary's pages. */
        union unwind_page loaded = tables->pages[binary->first_page + page];
        return tables->rules[unwind_find_rule(tables, loaded, offset)];
}

enum unwind_code unwind_rows_generated_code(struct unwind_rows *rows, const struct process *process,
                                            const struct mapping *mapping)
{
        enum unwind_code code = process->runtime.unwinding.code;
        if (code != UNWIND_CODE_WITH_FRAME_POINTERS)
                return code;

        /* Addresses are below 2^48, and a mapping that grows is a new one. */
        uint64_t key = (mapping->start ^ (uint64_t)process->pid << 42) + mapping->from_ns;
        uint64_t known = hashmap_get(&rows->generated_code, key);
        if (known)
                return known - 1;

        if (python_trampolines_fill(process->pid, mapping))
                code = UNWIND_CODE_TRAMPOLINES;
        if (rows->generated_code.count >= MOST_REMEMBERED_MAPPINGS)
                hashmap_free(&rows->generated_code);
        log_ignored(hashmap_put(&rows->generated_code, key, code + 1), /* err= */ NULL,
                    "remembering the kind of some generated code");
        return code;
}

static struct unwind_mapping describe_mapping(struct unwind_rows *rows,
                                              const struct process *process,
                                              const struct mapping *mapping)
{
        struct unwind_mapping described = { .start = mapping->start,
                                            .end = mapping->end,
                                            .file_offset = mapping->file_offset,
                                            .code = UNWIND_CODE_OPAQUE };

        if (!mapping->binary) {
                described.code = unwind_rows_generated_code(rows, process, mapping);
        } else if (!mapping->binary->rows_retry_ns && place_binary(rows, mapping)) {
                described.code = UNWIND_CODE_WITH_ROWS;
                described.first_page = mapping->binary->first_page;
        }
        return described;
}

/* Returns false if the tables had to start afresh on the way. */
static bool install_mappings(struct unwind_rows *rows, struct process *process)
{
        struct unwind_tables *tables = rows->port.tables;
        uint32_t count = MIN(process->space.current.count, UNWIND_MAPPINGS_PER_PROCESS);
        if (rows->used_mappings + count > UNWIND_MAPPING_SLOTS)
                forget_mappings(rows);

        struct unwind_process installed = { .edition = tables->edition,
                                            .first_mapping = rows->used_mappings,
                                            .mapping_count = count };
        for (uint32_t i = 0; i < count; i++)
                tables->mappings[installed.first_mapping + i] =
                        describe_mapping(rows, process, &process->space.current.items[i]);
        if (installed.edition != tables->edition)
                return false;

        rows->used_mappings += count;
        process->published = installed;
        process->published_version = process->space.version;
        return true;
}

void unwind_rows_publish(struct unwind_rows *rows, struct process *process,
                         const struct sample *sample)
{
        if (process->end_ns != STILL_RUNNING || process->space.current.count == 0)
                return;

        /* A process that has mapped code over code, which BPF does not notice, may well do it
         * again. Its stacks are copied for a second. */
        if (process->replaced_ns > sample->generation_ns &&
            sample->first_ns < process->replaced_ns + NS_PER_S)
                return;

        bool is_installed = process->published_version == process->space.version &&
                            process->published.edition == rows->port.tables->edition;
        if (is_installed && process->published.as_of_ns >= sample->generation_ns)
                return;
        if (!is_installed && !install_mappings(rows, process))
                return;

        process->published.as_of_ns = sample->changes_until_ns;
        rows->port.publish(rows->port.context, process->pid, &process->published);
}

void unwind_rows_withdraw(struct unwind_rows *rows, struct process *process)
{
        if (!process->published_version)
                return;

        rows->port.publish(rows->port.context, process->pid, /* process= */ NULL);
        process->published_version = 0;
        process->withdrawn_ns = now_ns();
}

void unwind_rows_cut_stale(const struct process *process, struct sample *sample)
{
        if (sample->first_ns > process->withdrawn_ns ||
            process->replaced_ns <= sample->generation_ns)
                return;

        for (size_t depth = 0; depth < sample->user.count; depth++) {
                const struct mapping *mapping = address_space_find(
                        &process->space, sample->user.items[depth], sample->last_ns);

                if (mapping && mapping->binary && mapping->from_ns > sample->generation_ns) {
                        sample->user.count = depth + 1;
                        sample->end = STACK_CODE_REPLACED;
                }
        }
}
