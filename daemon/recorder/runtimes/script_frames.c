#include "daemon/recorder/runtimes/script_frames.h"

#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
        MOST_REMEMBERED = 1 << 17, /* in each of the caches */
        MOST_NAME_BYTES = 16 << 20,
        FRAME_OVERHEAD = 128,
};

#define HIDDEN UINT32_MAX

struct script_frames {
        struct script_frames_settings settings;
        struct script_modules modules;
        struct interner places; /* every frame that is stored, in words */
        u32_vector place_ids;   /* by the index of the key */
        size_t name_bytes;
        uint32_t missed_id;

        /* Caches. The first two hold for one process, whose identity is part of their keys. */
        struct hashmap by_entry;
        struct hashmap module_by_file; /* an index plus one */
        struct hashmap memo;

        /* Scratch space. */
        struct script_place place;
        struct address_names names;
};

/* What is needed to describe and store one entry. */
struct finding {
        const struct script_runtime *runtime;
        struct script_context context;
        struct shared_view *view; /* or NULL */
};

static void finding_free(struct finding *finding)
{
        shared_view_release(finding->view);
}

int script_frames_new(struct script_frames_settings settings, struct script_frames **out)
{
        *out = calloc(1, sizeof(**out));
        if (!*out)
                return -ENOMEM;

        (*out)->settings = settings;
        (*out)->modules.writer = settings.catalog->writer;
        return 0;
}

void script_frames_begin_again(struct script_frames *frames)
{
        script_modules_free(&frames->modules);
        interner_free(&frames->places);
        vector_free(&frames->place_ids);
        hashmap_free(&frames->by_entry);
        hashmap_free(&frames->module_by_file);
        hashmap_free(&frames->memo);
        frames->modules.writer = frames->settings.catalog->writer;
        frames->name_bytes = frames->missed_id = 0;
}

void script_frames_free(struct script_frames *frames)
{
        if (frames)
                script_frames_begin_again(frames);
        free(frames);
}

static int remember(struct hashmap *cache, uint64_t key, uint64_t value)
{
        if (cache->count >= MOST_REMEMBERED)
                hashmap_free(cache);
        return hashmap_put(cache, key, value);
}

/* A hash that no other process can aim at, since the address of `frames` is in its seed. */
static uint64_t hash_for(const struct script_frames *frames, const struct process *process,
                         const void *data, size_t size)
{
        const uint64_t identity[] = { (uintptr_t)frames, process->pid, process->start_ns };

        return XXH3_64bits_withSeed(data, size, XXH3_64bits(identity, sizeof(identity)));
}

/* A script names whatever file it likes. So files are opened with the rights that it had as it was
 * sampled, which may be fewer than it started with. */
static struct shared_view *choose_view(const struct script_frames *frames,
                                       const struct process *process, const struct sample *sample)
{
        uid_t uid = frames->settings.is_privileged ? sample->scripts->uid : frames->settings.owner;

        if (!process->view || process->view->view.rights.uid == uid)
                return shared_view_hold(process->view);
        return shared_view_as_user(process->view, uid);
}

static int find_module(struct script_frames *frames, const struct finding *finding,
                       struct script_place *place, struct binary_row *out)
{
        _cleanup_free_ char *text =
                text_format("%d %s/%s", finding->runtime->kind, place->package, place->file);
        if (!text)
                return -ENOMEM;

        uint64_t key = hash_for(frames, finding->context.process, text, strlen(text));
        uint32_t index = hashmap_get(&frames->module_by_file, key) - 1;
        if (index == UINT32_MAX) {
                int r = script_modules_find(&frames->modules, finding->runtime, &finding->context,
                                            finding->view ? &finding->view->view : NULL, place,
                                            &index);
                if (r < 0)
                        return r;
        }

        *out = frames->modules.rows.items[index];
        return remember(&frames->module_by_file, key, (uint64_t)index + 1);
}

/* A line in another file than its function's goes with that file's module, so that a script has one
 * text, whatever runs its lines. */
static int find_module_of_line(struct script_frames *frames, const struct finding *finding,
                               uint32_t *binary_id)
{
        const struct script_place *place = &frames->place;
        if (!place->line || text_equal(place->line_file, place->file))
                return 0;

        struct script_place elsewhere = { 0 };
        struct binary_row module;

        text_copy(elsewhere.file, sizeof(elsewhere.file), place->line_file);
        int r = find_module(frames, finding, &elsewhere, &module);
        if (r < 0)
                return r;

        *binary_id = module.id;
        return 0;
}

/* Since 1970. A file that changed after that may not be the one that the process read. */
static uint64_t start_of(const struct process *process)
{
        const uint64_t tick_ns = 10 * NS_PER_MS;
        uint64_t started_ns;

        if (process->start_ns)
                return wall_time_ns(process->start_ns);
        return procfs_read_start_time(process->pid, &started_ns) == 0 ? started_ns + tick_ns
                                                                      : NOT_MEASURED;
}

static int store_place(struct script_frames *frames, const struct finding *finding,
                       struct binary_row module, uint32_t line_binary_id, uint32_t *id)
{
        const struct script_place *place = &frames->place;
        struct catalog *catalog = frames->settings.catalog;
        struct frame_row frame = { .binary_id = module.id, .file_offset = NO_FILE_OFFSET };
        struct worker_subject subject = {
                .fd = -1,
                .opener = file_view_opener(finding->view ? &finding->view->view : NULL),
        };

        frames->names.location_count = place->name[0] ? 1 : 0;
        frames->names.locations[0] = (struct source_location){ .name = place->name,
                                                               .symbol = "",
                                                               .function_file = place->file,
                                                               .function_line = place->first_line,
                                                               .file = place->line_file,
                                                               .line = place->line,
                                                               .file_binary_id = line_binary_id };
        module.modified_ns = start_of(finding->context.process);

        *id = session_writer_put(catalog->writer, TABLE_FRAMES, &frame);
        return catalog_name_frame(catalog, &module, *id, &frames->names, &subject);
}

static char *spell_place(const struct script_place *place, uint32_t binary_id,
                         uint32_t line_binary_id)
{
        return text_format("%u %u %u %u %zu %zu %s%s%s", binary_id, line_binary_id,
                           place->first_line, place->line, strlen(place->name), strlen(place->file),
                           place->name, place->file, place->line_file);
}

/* A program that makes up new functions without end must not fill the recorder's memory. */
static void limit_names(struct script_frames *frames, const struct script_runtime *runtime)
{
        if (frames->name_bytes < MOST_NAME_BYTES)
                return;

        session_writer_note(frames->settings.catalog->writer,
                            "there were more %s functions and lines than one session keeps; the "
                            "later ones are [unknown]",
                            runtime->title);
        frames->place = (struct script_place){ 0 };
}

/* Finds the frame of `frames->place`, and stores it if it is new. */
static int intern_place(struct script_frames *frames, const struct finding *finding, uint32_t *id)
{
        struct binary_row module;
        uint32_t index, line_binary_id = 0;

        int r = find_module(frames, finding, &frames->place, &module);
        if (r < 0)
                return r;

        r = find_module_of_line(frames, finding, &line_binary_id);
        if (r < 0)
                return r;

        _cleanup_free_ char *key = spell_place(&frames->place, module.id, line_binary_id);
        if (!key || vector_reserve(&frames->place_ids, 1) < 0)
                return -ENOMEM;

        r = interner_add_string(&frames->places, key, &index);
        if (r < 0)
                return r;
        if (r == 0) {
                *id = frames->place_ids.items[index];
                return 0;
        }

        frames->name_bytes += strlen(key) + FRAME_OVERHEAD;
        r = store_place(frames, finding, module, line_binary_id, id);
        frames->place_ids.items[frames->place_ids.count++] = *id;
        return r;
}

static int describe(const struct finding *finding, const struct script_entry *entry,
                    uint64_t callee, struct script_place *out)
{
        *out = (struct script_place){ 0 };
        if (entry->kind == ENTRY_FRAME)
                return finding->runtime->describe_frame(&finding->context, entry->frame, out);

        if (entry->kind == ENTRY_TOP_LEVEL)
                text_copy(out->name, sizeof(out->name), finding->runtime->top_level);
        else if (finding->runtime->describe_landmark)
                finding->runtime->describe_landmark(&finding->context, entry->landmark, callee,
                                                    out);
        return 0;
}

static int find_afresh(struct script_frames *frames, const struct process *process,
                       const struct sample *sample, const struct script_entry *entry,
                       uint64_t callee, uint32_t *id)
{
        _cleanup_(finding_free) struct finding finding = {
                .runtime = script_runtime_of(entry->language),
                .context = { .process = process,
                             .binary = process->interpreters[entry->language].binary,
                             .texts = frames->settings.texts,
                             .worker = frames->settings.worker,
                             .memo = &frames->memo },
                .view = choose_view(frames, process, sample),
        };

        if (frames->memo.count >= MOST_REMEMBERED)
                hashmap_free(&frames->memo);

        int r = describe(&finding, entry, callee, &frames->place);
        if (r < 0)
                return r;

        *id = HIDDEN;
        if (frames->place.is_hidden)
                return 0;

        limit_names(frames, finding.runtime);
        return intern_place(frames, &finding, id);
}

/* One frame stands for the script frames that a sample lacks, so that readers can count those. */
static int find_missed(struct script_frames *frames, const struct process *process,
                       enum script_language language, uint32_t *id)
{
        const struct binary *binary = process->interpreters[language].binary;
        struct catalog *catalog = frames->settings.catalog;
        struct binary_row row = { .kind = BINARY_MISSED,
                                  .name = "[no script frames]",
                                  .size = NOT_MEASURED,
                                  .modified_ns = NOT_MEASURED };

        /* The note is made once for each binary. */
        uint64_t key = (uintptr_t)binary;
        if (binary->interpreter->problem[0] && !hashmap_get(&frames->by_entry, key)) {
                session_writer_note(catalog->writer,
                                    "%s has only native frames, and no %s ones: %s",
                                    binary->named.row.name, script_runtime_of(language)->title,
                                    binary->interpreter->problem);
                if (remember(&frames->by_entry, key, HIDDEN) < 0)
                        return -ENOMEM;
        }

        *id = frames->missed_id;
        if (*id)
                return 0;

        session_writer_put(catalog->writer, TABLE_BINARIES, &row);
        struct frame_row frame = { .binary_id = row.id, .file_offset = NO_FILE_OFFSET };
        *id = frames->missed_id = session_writer_put(catalog->writer, TABLE_FRAMES, &frame);
        return catalog_label_frame(catalog, &row, *id, row.name, /* distinction= */ 0);
}

int script_frames_find(struct script_frames *frames, const struct process *process,
                       const struct sample *sample, const struct script_entry *entry, uint32_t *id)
{
        if (entry->kind == ENTRY_MISSED)
                return find_missed(frames, process, entry->language, id);

        struct {
                struct script_frame frame;
                const struct landmark *landmark;
                uint64_t callee;
                uint64_t language;
        } identity = {
                .frame = entry->frame ? *entry->frame : (struct script_frame){ .position = -1 },
                .landmark = entry->landmark,
                .callee = entry->is_innermost ? sample->scripts->callee : 0,
                .language = entry->language,
        };

        identity.frame.anchor = 0;
        uint64_t key = hash_for(frames, process, &identity, sizeof(identity));
        uint32_t found = hashmap_get(&frames->by_entry, key);
        if (!found) {
                int r = find_afresh(frames, process, sample, entry, identity.callee, &found);
                if (r < 0)
                        return r;
                if (remember(&frames->by_entry, key, found) < 0)
                        return -ENOMEM;
        }

        *id = found == HIDDEN ? 0 : found;
        return 0;
}
