#include "daemon/recorder/runtimes/script_frames.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

/* A program that makes up new functions without end must not fill the recorder's memory, or use up
 * what others need. These are bytes of names and paths. */
enum {
        MOST_OF_PROCESS = 6 << 20,
        MOST_OF_USER = 18 << 20,
        MOST_OF_SESSION = 54 << 20,
        FRAME_OVERHEAD = 128,
};

enum {
        MOST_RECENT = 1 << 16
};

#define HIDDEN UINT32_MAX

struct script_frames {
        struct script_frames_settings settings;
        struct script_modules modules;
        struct interner places; /* every frame that is stored, in words */
        u32_vector place_ids;   /* by the index of the key */
        struct hashmap recent;  /* a cache of those ids, by what BPF read */

        struct hashmap bytes_by_process;
        struct hashmap bytes_by_user;
        uint64_t bytes;

        uint32_t missed_id;
        uint32_t unknown_ids[SCRIPT_LANGUAGE_COUNT];
        struct hashmap noted; /* a set of the interpreters whose problem is in the session */

        /* Scratch space. */
        struct script_place place;
        struct address_names names;
};

/* What is needed to describe and store one entry. */
struct finding {
        const struct sample *sample;
        struct script_context context;
        struct module_request request;
        struct shared_view *view; /* or NULL */

        struct binary_row module;
        uint32_t line_binary_id; /* where the line is in another module's file, or 0 */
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
        hashmap_free(&frames->recent);
        hashmap_free(&frames->bytes_by_process);
        hashmap_free(&frames->bytes_by_user);
        hashmap_free(&frames->noted);
        frames->modules.writer = frames->settings.catalog->writer;
        frames->bytes = frames->missed_id = 0;
        memset(frames->unknown_ids, 0, sizeof(frames->unknown_ids));
}

void script_frames_free(struct script_frames *frames)
{
        if (frames)
                script_frames_begin_again(frames);
        free(frames);
}

static uint64_t process_key(const struct process *process)
{
        return process->start_ns ^ hashmap_pair(process->pid, 0);
}

static bool has_room(const struct script_frames *frames, const struct process *process,
                     const struct sample *sample)
{
        return hashmap_get(&frames->bytes_by_process, process_key(process)) < MOST_OF_PROCESS &&
               hashmap_get(&frames->bytes_by_user, sample->scripts->uid) < MOST_OF_USER &&
               frames->bytes < MOST_OF_SESSION;
}

static int add_to(struct hashmap *sums, uint64_t key, uint64_t bytes)
{
        return hashmap_put(sums, key, hashmap_get(sums, key) + bytes);
}

static int use_room(struct script_frames *frames, const struct finding *finding, uint64_t bytes)
{
        frames->bytes += bytes;
        if (add_to(&frames->bytes_by_process, process_key(finding->context.process), bytes) < 0)
                return -ENOMEM;
        return add_to(&frames->bytes_by_user, finding->sample->scripts->uid, bytes);
}

/* A script names whatever file it likes. So files are opened with the rights that it had as it was
 * sampled, which may be fewer than it started with. */
static struct shared_view *choose_view(const struct script_frames *frames,
                                       const struct process *process, const struct sample *sample)
{
        const struct script_frames_settings *settings = &frames->settings;
        uid_t uid = settings->is_privileged ? sample->scripts->uid : settings->owner->uid;

        if (!process->view || process->view->view.rights.uid == uid)
                return shared_view_hold(process->view);
        if (settings->is_privileged)
                return shared_view_as_user(process->view, uid);
        return shared_view_with_rights(process->view, settings->owner);
}

/* A line in another file than its function's goes with that file's module, so that a script has one
 * text, whatever runs its lines. Returns as script_modules_find() does. */
static int find_modules(struct script_frames *frames, struct finding *finding)
{
        struct script_place *place = &frames->place;

        int r = script_modules_find(&frames->modules, &finding->request, place, &finding->module);
        if (r <= 0 || !place->line || text_equal(place->line_file, place->file))
                return r;

        struct script_place elsewhere = { 0 };
        struct binary_row module = { 0 };

        text_copy(elsewhere.file, sizeof(elsewhere.file), place->line_file);
        r = script_modules_find(&frames->modules, &finding->request, &elsewhere, &module);
        finding->line_binary_id = module.id;
        return r;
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

static int store_place(struct script_frames *frames, const struct finding *finding, uint32_t *id)
{
        const struct script_place *place = &frames->place;
        struct catalog *catalog = frames->settings.catalog;
        struct binary_row module = finding->module;
        struct frame_row frame = { .binary_id = module.id, .file_offset = NO_FILE_OFFSET };
        struct worker_subject subject = { .fd = -1,
                                          .opener = file_view_opener(finding->request.view) };

        frames->names.location_count = place->name[0] ? 1 : 0;
        frames->names.locations[0] = (struct source_location){
                .name = place->name,
                .symbol = "",
                .function_file = place->file,
                .function_line = place->first_line,
                .file = place->line_file,
                .line = place->line,
                .file_binary_id = finding->line_binary_id,
        };
        module.modified_ns = start_of(finding->context.process);

        *id = session_writer_put(catalog->writer, TABLE_FRAMES, &frame);
        return catalog_name_frame(catalog, &module, *id, &frames->names, &subject);
}

/* Finds the frame of `frames->place`, and stores it if it is new. Leaves `*id` alone if there is no
 * room for that. */
static int intern_place(struct script_frames *frames, struct finding *finding, uint32_t *id)
{
        const struct script_place *place = &frames->place;
        uint32_t index;

        int r = find_modules(frames, finding);
        if (r <= 0)
                return r;

        _cleanup_free_ char *key = text_format(
                "%u %u %u %u %zu %zu %s%s%s", finding->module.id, finding->line_binary_id,
                place->first_line, place->line, strlen(place->name), strlen(place->file),
                place->name, place->file, place->line_file);
        if (!key)
                return -ENOMEM;
        if (interner_find(&frames->places, key, strlen(key), &index)) {
                *id = frames->place_ids.items[index];
                return 0;
        }
        if (!finding->request.may_add)
                return 0;

        r = store_place(frames, finding, id);
        if (r < 0)
                return r;

        if (vector_push(&frames->place_ids, *id) < 0 ||
            interner_add_string(&frames->places, key, &index) < 0)
                return -ENOMEM;
        return use_room(frames, finding, strlen(key) + FRAME_OVERHEAD);
}

/* A frame in a module of its own, which is stored when it is first needed. Without a `function`, it
 * counts as not named. */
static int find_stand_in(struct catalog *catalog, enum binary_kind kind, const char *module,
                         const char *function, uint32_t *id)
{
        struct binary_row row = {
                .kind = kind, .name = module, .size = NOT_MEASURED, .modified_ns = NOT_MEASURED
        };
        if (*id)
                return 0;

        session_writer_put(catalog->writer, TABLE_BINARIES, &row);
        struct frame_row frame = { .binary_id = row.id, .file_offset = NO_FILE_OFFSET };
        *id = session_writer_put(catalog->writer, TABLE_FRAMES, &frame);
        return catalog_label_frame(catalog, &row, *id, function, /* distinction= */ 0);
}

static int find_without_room(struct script_frames *frames, enum script_language language,
                             uint32_t *id)
{
        const struct script_runtime *runtime = script_runtime_of(language);
        uint32_t *unknown_id = &frames->unknown_ids[language];

        if (!*unknown_id)
                session_writer_note(frames->settings.catalog->writer,
                                    "a process had more %s functions and lines than a session "
                                    "keeps; its later ones are [unknown]",
                                    runtime->title);

        int r = find_stand_in(frames->settings.catalog, runtime->kind, "[unknown]",
                              /* function= */ NULL, unknown_id);
        *id = *unknown_id;
        return r;
}

static void describe(const struct finding *finding, const struct script_entry *entry,
                     uint64_t callee, struct script_place *out)
{
        const struct script_runtime *runtime = finding->request.runtime;

        *out = (struct script_place){ 0 };
        if (entry->kind == ENTRY_FRAME)
                runtime->describe_frame(&finding->context, entry->frame, out);
        else if (entry->kind == ENTRY_TOP_LEVEL)
                text_copy(out->name, sizeof(out->name), runtime->top_level);
        else if (runtime->describe_landmark)
                runtime->describe_landmark(&finding->context, entry->landmark, callee, out);
}

static int find_afresh(struct script_frames *frames, const struct process *process,
                       const struct sample *sample, const struct script_entry *entry,
                       uint64_t callee, uint32_t *id)
{
        _cleanup_(finding_free) struct finding finding = {
                .sample = sample,
                .context = { .process = process,
                             .interpreter =
                                     process->interpreters[entry->language].binary->interpreter,
                             .texts = frames->settings.texts,
                             .home = interpreters_home(frames->settings.interpreters,
                                                       process->pid) },
                .view = choose_view(frames, process, sample),
        };
        finding.request = (struct module_request){
                .runtime = script_runtime_of(entry->language),
                .context = &finding.context,
                .view = finding.view ? &finding.view->view : NULL,
                .time_ns = sample->first_ns,
                .may_add = has_room(frames, process, sample),
        };

        describe(&finding, entry, callee, &frames->place);
        if (frames->place.is_hidden) {
                *id = HIDDEN;
                return 0;
        }

        int r = intern_place(frames, &finding, id);
        if (r < 0 || *id)
                return r;

        return find_without_room(frames, entry->language, id);
}

/* One frame stands for the script frames that a sample lacks, so that readers can count those. */
static int find_missed(struct script_frames *frames, const struct process *process,
                       enum script_language language, uint32_t *id)
{
        const struct binary *binary = process->interpreters[language].binary;
        const char *name = "[no script frames]";
        struct catalog *catalog = frames->settings.catalog;

        if (binary->interpreter->problem[0] && !hashmap_get(&frames->noted, (uintptr_t)binary)) {
                session_writer_note(catalog->writer,
                                    "%s has only native frames, and no %s ones: %s",
                                    binary->named.row.name, script_runtime_of(language)->title,
                                    binary->interpreter->problem);
                if (hashmap_put(&frames->noted, (uintptr_t)binary, /* value= */ true) < 0)
                        return -ENOMEM;
        }

        int r = find_stand_in(catalog, BINARY_MISSED, name, name, &frames->missed_id);
        *id = frames->missed_id;
        return r;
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
                uint64_t process;
                uint64_t period; /* so that a file that is edited is noticed */
        } identity = {
                .frame = entry->frame ? *entry->frame : (struct script_frame){ .position = -1 },
                .landmark = entry->landmark,
                .callee = entry->is_innermost ? sample->scripts->callee : 0,
                .language = entry->language,
                .process = process_key(process),
                .period = sample->first_ns / SCRIPT_RECHECK_NS,
        };
        identity.frame.anchor = 0;

        /* No process knows the seed, so none can aim at another's key. */
        uint64_t key = XXH3_64bits_withSeed(&identity, sizeof(identity), (uintptr_t)frames);
        uint32_t found = hashmap_get(&frames->recent, key);
        if (!found) {
                int r = find_afresh(frames, process, sample, entry, identity.callee, &found);
                if (r < 0)
                        return r;

                if (frames->recent.count >= MOST_RECENT)
                        hashmap_free(&frames->recent);
                if (hashmap_put(&frames->recent, key, found) < 0)
                        return -ENOMEM;
        }

        *id = found == HIDDEN ? 0 : found;
        return 0;
}
