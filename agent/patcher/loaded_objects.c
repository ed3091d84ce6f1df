#include "agent/patcher/loaded_objects.h"

#include <link.h>
#include <sys/auxv.h>

#include "agent/patcher/caller_ranges.h"
#include "agent/patcher/code_writer.h"
#include "agent/patcher/recorder_link.h"
#include "agent/patcher/system_call.h"
#include "agent/patcher/thread_counters.h"

enum {
        MOST_OBJECTS = 4096
};

struct loaded_object {
        const struct link_map *map; /* NULL in a free entry */
        struct placed_stubs stubs;
};

extern char **environ;

static const struct r_debug *loader;
static struct elf_image program;
static struct loaded_object objects[MOST_OBJECTS];
static size_t object_count;
static bool has_unloaded;

static const Elf64_Phdr *find_segment(const struct elf_image *image, uint32_t type, uint32_t flags)
{
        for (size_t i = 0; i < image->segment_count; i++)
                if (image->segments[i].p_type == type &&
                    (image->segments[i].p_flags & flags) == flags)
                        return &image->segments[i];
        return NULL;
}

/* Returns 0 if there is no such entry. */
static uint64_t dynamic_value(const Elf64_Dyn *entry, int64_t tag)
{
        for (; entry && entry->d_tag != DT_NULL; entry++)
                if (entry->d_tag == tag)
                        return entry->d_un.d_val;
        return 0;
}

/* The kernel reads the set of signals before it refuses the action. */
static bool is_readable(uintptr_t address)
{
        return address && system_call(SYS_rt_sigprocmask, /* how= */ -1, address, /* old= */ 0,
                                      sizeof(uint64_t)) == -EINVAL;
}

/* dl_iterate_phdr() would wait for ever in musl's hook. A library's header is at its load address,
 * unless it was linked for another. Returns false then, and the recorder misses it. */
static bool find_image(const struct link_map *map, struct elf_image *out)
{
        *out = program;
        if (map == loader->r_map)
                return true;

        const Elf64_Ehdr *header = (const Elf64_Ehdr *)map->l_addr;
        if (!is_readable(map->l_addr) || header->e_ident[EI_MAG0] != ELFMAG0 ||
            header->e_ident[EI_MAG1] != ELFMAG1 || !is_readable(map->l_addr + header->e_phoff))
                return false;

        out->bias = map->l_addr;
        out->segments = (const Elf64_Phdr *)(map->l_addr + header->e_phoff);
        out->segment_count = header->e_phnum;
        out->is_program = false;

        const Elf64_Phdr *dynamic = find_segment(out, PT_DYNAMIC, /* flags= */ 0);
        return dynamic && out->bias + dynamic->p_vaddr == (uintptr_t)map->l_ld;
}

static void add_callers(const struct loaded_object *object, const struct elf_image *image,
                        uint32_t module)
{
        for (size_t i = 0; i < image->segment_count; i++) {
                const Elf64_Phdr *segment = &image->segments[i];
                uintptr_t start = image->bias + segment->p_vaddr;

                if (segment_is_code(segment))
                        caller_ranges_add(&(struct caller_range){ .start = start,
                                                                  .end = start + segment->p_filesz,
                                                                  .file_offset = segment->p_offset,
                                                                  .module = module,
                                                                  .owner = object });
        }
}

/* `is_late` says that the object's constructors may have run. */
static void patch_object(struct loaded_object *object, int link, bool is_late)
{
        struct recorder_message answer;
        struct elf_image image;
        int fd;

        const Elf64_Phdr *code =
                find_image(object->map, &image) ? find_segment(&image, PT_LOAD, PF_X) : NULL;
        if (!code)
                return;

        struct patcher_message message = { .request = PATCHER_WANTS_PLAN,
                                           .address = image.bias + code->p_vaddr };
        message.is_loader = loader->r_brk - message.address < code->p_filesz;
        if (!recorder_link_ask(link, &message, &answer, &fd))
                return;

        if (answer.module != NO_MODULE)
                add_callers(object, &image, answer.module);
        if (answer.layout.patch_count == 0)
                return;

        message.request = PATCHER_REPORTS;
        if (answer.layout.function_count > 0 && !thread_counters_prepare(link))
                message.outcome = PATCH_NO_COUNTERS;
        else
                message.outcome = code_writer_apply(&image, fd, &answer.layout, &object->stubs);
        if (message.outcome == PATCH_APPLIED && is_late && !image.is_program)
                message.outcome = PATCH_CAME_LATE;

        system_close(&fd);
        recorder_link_send(link, &message);
}

static bool is_listed(const struct link_map *wanted)
{
        for (const struct link_map *map = loader->r_map; map; map = map->l_next)
                if (map == wanted)
                        return true;
        return false;
}

static void forget_unloaded(void)
{
        for (struct loaded_object *object = objects; object < objects + object_count; object++) {
                if (!object->map || is_listed(object->map))
                        continue;

                caller_ranges_remove(object);
                if (object->stubs.start)
                        system_unmap(object->stubs.start, object->stubs.size);
                *object = (struct loaded_object){ 0 };
                has_unloaded = true;
        }
}

/* Returns NULL if the object is known already, or there is no room. */
static struct loaded_object *add_object(const struct link_map *map)
{
        struct loaded_object *vacant = NULL;

        for (struct loaded_object *object = objects; object < objects + object_count; object++) {
                if (object->map == map)
                        return NULL;
                if (!object->map)
                        vacant = object;
        }

        if (!vacant && object_count < MOST_OBJECTS)
                vacant = &objects[object_count++];
        if (vacant)
                vacant->map = map;
        return vacant;
}

static void patch_new_objects(bool is_late)
{
        bool has_new = false;
        int link = -1;

        for (const struct link_map *map = loader->r_map; map; map = map->l_next) {
                struct loaded_object *object = add_object(map);
                if (!object)
                        continue;

                if (!has_new)
                        link = recorder_link_open();
                has_new = true;
                if (link >= 0)
                        patch_object(object, link, is_late);
        }

        recorder_link_close(&link);
        if (has_new && has_unloaded)
                thread_counters_retire_stale();
}

void loaded_objects_update(void)
{
        if (loader->r_state != RT_CONSISTENT)
                return;

        forget_unloaded();
        patch_new_objects(/* is_late= */ false);
}

/* glibc grants the wish to be first to one library: the last that has it. Before version 2.34 that
 * is libpthread. */
static bool has_lost_first_place(void)
{
        const Elf64_Dyn *first = NULL;

        for (const struct link_map *map = loader->r_map; map; map = map->l_next)
                if (dynamic_value(map->l_ld, DT_FLAGS_1) & DF_1_INITFIRST)
                        first = map->l_ld;
        return first != _DYNAMIC;
}

static bool find_loader(void)
{
        program = (struct elf_image){ .segments = (const Elf64_Phdr *)getauxval(AT_PHDR),
                                      .segment_count = getauxval(AT_PHNUM),
                                      .page_size = getauxval(AT_PAGESZ),
                                      .is_program = true };

        const Elf64_Phdr *table = find_segment(&program, PT_PHDR, /* flags= */ 0);
        const Elf64_Phdr *dynamic = find_segment(&program, PT_DYNAMIC, /* flags= */ 0);
        if (!table || !dynamic)
                return false;

        program.bias = (uintptr_t)program.segments - table->p_vaddr;
        loader = (const struct r_debug *)dynamic_value(
                (const Elf64_Dyn *)(program.bias + dynamic->p_vaddr), DT_DEBUG);
        return loader;
}

/* glibc has yet to set `environ`, and passes the environment. musl does the opposite. */
__attribute__((constructor)) static void start(int count __attribute__((unused)),
                                               char **arguments __attribute__((unused)),
                                               char **environment)
{
        if (recorder_link_prepare(environ ?: environment) && find_loader())
                patch_new_objects(/* is_late= */ has_lost_first_place());
}
