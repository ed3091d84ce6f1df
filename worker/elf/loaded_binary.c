#include "worker/elf/loaded_binary.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/elf/debug_files.h"

/* Takes over `fd`. */
static int open_build(int fd, const char *path, const char *build_id, struct elf_file **out,
                      struct error *err)
{
        if (!build_id[0])
                return elf_file_open(fd, out, err);

        _cleanup_(elf_file_freep) struct elf_file *file = NULL;
        struct error open_error = { 0 };
        int r = elf_file_open(fd, &file, &open_error);
        if (r >= 0 && text_equal(file->build_id, build_id)) {
                *out = take_pointer(file);
                return 0;
        }
        if (fd >= 0)
                log_ignored(r, &open_error, "opening %s", path);

        *out = debug_file_in_place_of(path, build_id);
        if (!*out)
                return error_set(err, -ENOENT, "neither this build nor its debug file was found");
        return 0;
}

int loaded_binary_open(int fd, const char *path, const char *build_id,
                       const segment_vector *segments, struct loaded_binary **out,
                       struct error *err)
{
        _cleanup_(elf_file_freep) struct elf_file *file = NULL;
        int r = open_build(fd, path, build_id, &file, err);
        if (r < 0)
                return r;

        _cleanup_(loaded_binary_freep) struct loaded_binary *binary = calloc(1, sizeof(*binary));
        if (!binary)
                return error_no_memory(err);

        binary->path = strdup(path);
        if (!binary->path)
                return error_no_memory(err);

        binary->file = take_pointer(file);
        binary->is_go = elf_file_has_section(binary->file, ".go.buildinfo") ||
                        elf_file_has_section(binary->file, ".note.go.buildid");

        if (segments->count > 0)
                r = vector_append(&binary->segments, segments->items, segments->count);
        else
                r = elf_file_code_segments(binary->file, &binary->segments);
        if (r < 0)
                return error_no_memory(err);

        *out = take_pointer(binary);
        return 0;
}

void loaded_binary_free(struct loaded_binary *binary)
{
        if (!binary)
                return;

        name_cache_free(&binary->names);
        debug_info_free(binary->debug_info);
        symbols_free(&binary->symbols);
        dwarf_end(binary->debug_frame);
        elf_file_free(binary->embedded_file);
        elf_file_free(binary->debug_file);
        if (binary->eh_frame)
                dwarf_cfi_end(binary->eh_frame);
        frame_index_free(&binary->frame_index);
        vector_free(&binary->segments);
        elf_file_free(binary->file);
        free(binary->path);
        free(binary);
}

static bool has_dwarf(const struct elf_file *file)
{
        return elf_file_has_section(file, ".debug_info") ||
               elf_file_has_section(file, ".zdebug_info");
}

static void find_debug_file(struct loaded_binary *binary)
{
        if (!binary->has_sought_debug_file && !has_dwarf(binary->file))
                binary->debug_file = debug_file_of(binary->file, binary->path);
        binary->has_sought_debug_file = true;
}

/* Whether it is worth looking for .debug_frame in a debug file. The search delays unwinding, so it
 * is made only if over a quarter of the code has no call-frame information. */
static bool lacks_frames(const struct loaded_binary *binary)
{
        uint64_t code = 0, described = 0;

        vector_foreach(segment, &binary->segments)
                code += segment->size;
        vector_foreach(range, &binary->frame_index.sorted)
                described += range->size;
        return !binary->is_go && !binary->frame_index.sections[DEBUG_FRAME].elf &&
               described < code / 4 * 3;
}

int loaded_binary_load_frame_index(struct loaded_binary *binary)
{
        if (binary->has_frame_index)
                return 0;

        binary->has_frame_index = true;
        int r = frame_index_build(&binary->frame_index, binary->file);
        if (r < 0 || !lacks_frames(binary))
                return r;

        find_debug_file(binary);
        if (!binary->debug_file)
                return 0;

        return frame_index_add_debug_frame(&binary->frame_index, binary->debug_file);
}

static int add_symbols(struct loaded_binary *binary)
{
        int r = symbols_add(&binary->symbols, binary->file);
        if (r < 0)
                return r;

        r = symbols_add(&binary->symbols, binary->debug_file);
        if (r < 0)
                return r;
        if (binary->symbols.has_locals)
                return 0;

        binary->embedded_file = debug_file_embedded_in(binary->file);
        return symbols_add(&binary->symbols, binary->embedded_file);
}

int loaded_binary_load_symbols(struct loaded_binary *binary)
{
        if (binary->has_symbols)
                return 0;
        binary->has_symbols = true;

        find_debug_file(binary);
        int r = add_symbols(binary);

        /* Sorted even after a failure, because later requests will search them. */
        if (symbols_sort(&binary->symbols) < 0)
                return -ENOMEM;
        return r;
}

uint64_t loaded_binary_dwarf_size(struct loaded_binary *binary)
{
        static const char *const names[] = { ".debug_info", ".debug_line", ".zdebug_info",
                                             ".zdebug_line" };
        uint64_t size = 0;

        find_debug_file(binary);
        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
                GElf_Shdr header;
                GElf_Chdr compression;

                Elf_Scn *section =
                        elf_file_section(binary->debug_file ?: binary->file, names[i], &header);
                if (section)
                        size += gelf_getchdr(section, &compression) ? compression.ch_size
                                                                    : header.sh_size;
        }
        return size;
}

int loaded_binary_load_debug_info(struct loaded_binary *binary)
{
        int r = loaded_binary_load_symbols(binary);
        if (r < 0 || binary->has_debug_info)
                return r;
        binary->has_debug_info = true;

        /* DWARF may correct what symbols alone said about functions that share an address. */
        hashmap_free(&binary->names.folded);
        hashmap_free(&binary->names.aliases);

        const struct elf_file *file = binary->debug_file ?: binary->file;
        if (!has_dwarf(file))
                return 0;

        /* Any other failure leaves the symbols usable, and reaches the user as `problem`. */
        r = debug_info_open(file, binary->path, &binary->debug_info, &binary->problem);
        return r == -ENOMEM ? r : 0;
}

const struct go_table *loaded_binary_go_table(struct loaded_binary *binary)
{
        if (binary->is_go && !binary->has_sought_go_table &&
            !go_table_open(binary->file, &binary->go_table))
                binary->go_table.function_count = 0;

        binary->has_sought_go_table = true;
        return binary->go_table.function_count ? &binary->go_table : NULL;
}

bool loaded_binary_address_of(const struct loaded_binary *binary, uint64_t file_offset,
                              uint64_t *address)
{
        return segments_translate(binary->segments.items, binary->segments.count, file_offset,
                                  address);
}

int loaded_binary_find_scopes(struct loaded_binary *binary, uint64_t address,
                              struct debug_scopes *out)
{
        if (binary->debug_info)
                return debug_info_find(binary->debug_info, address, out);

        debug_scopes_clear(out);
        return 0;
}
