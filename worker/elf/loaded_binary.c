#include "worker/elf/loaded_binary.h"

#include "lib/base/text.h"
#include "worker/elf/debug_files.h"

int loaded_binary_open(int fd, const char *path, const char *build_id,
                       const segment_vector *segments, struct loaded_binary **out,
                       struct error *err)
{
        _cleanup_(elf_file_freep) struct elf_file *file = NULL;
        int r = elf_file_open(fd, &file, err);

        if (build_id[0] && (r < 0 || !text_equal(file->build_id, build_id))) {
                elf_file_free(file);
                file = debug_file_in_place_of(path, build_id);
                if (!file)
                        return error_set(err, -ENOENT,
                                         "neither this build nor its debug file was found");
        } else if (r < 0) {
                return r;
        }

        _cleanup_(loaded_binary_freep) struct loaded_binary *binary = calloc(1, sizeof(*binary));
        if (!binary || !(binary->path = strdup(path)))
                return error_no_memory(err);
        binary->file = take_pointer(file);
        binary->is_go = elf_file_section(binary->file, ".go.buildinfo", NULL) ||
                        elf_file_section(binary->file, ".note.go.buildid", NULL);

        r = segments->count ? vector_append(&binary->segments, segments->items, segments->count)
                            : elf_file_code_segments(binary->file, &binary->segments);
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
        return elf_file_section(file, ".debug_info", NULL) ||
               elf_file_section(file, ".zdebug_info", NULL);
}

static void find_debug_file(struct loaded_binary *binary)
{
        if (!binary->has_sought_debug_file && !has_dwarf(binary->file))
                binary->debug_file = debug_file_of(binary->file, binary->path);
        binary->has_sought_debug_file = true;
}

/* Looking for a debug file holds up the walk, so it is done only where much is to be gained. */
static bool lacks_frames(const struct loaded_binary *binary)
{
        uint64_t code = 0, described = 0;

        vector_foreach(segment, &binary->segments)
                code += segment->size;
        vector_foreach(range, &binary->frame_index.sorted)
                described += range->size;
        return !binary->is_go && !binary->frame_index.sections[true].elf &&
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
        return binary->debug_file
                       ? frame_index_add_debug_frame(&binary->frame_index, binary->debug_file)
                       : 0;
}

int loaded_binary_load_symbols(struct loaded_binary *binary)
{
        if (binary->has_symbols)
                return 0;
        binary->has_symbols = true;

        find_debug_file(binary);

        int r = symbols_add(&binary->symbols, binary->file);
        if (r == 0)
                r = symbols_add(&binary->symbols, binary->debug_file);
        if (r == 0 && !binary->symbols.has_locals) {
                binary->embedded_file = debug_file_embedded_in(binary->file);
                r = symbols_add(&binary->symbols, binary->embedded_file);
        }

        return symbols_sort(&binary->symbols) ?: r;
}

int loaded_binary_load_debug_info(struct loaded_binary *binary)
{
        int r = loaded_binary_load_symbols(binary);
        if (r < 0 || binary->has_debug_info)
                return r;
        binary->has_debug_info = true;

        const struct elf_file *file = binary->debug_file ?: binary->file;
        r = has_dwarf(file)
                    ? debug_info_open(file, binary->path, &binary->debug_info, &binary->problem)
                    : 0;
        return r == -ENOMEM ? r : 0;
}
