#include "worker/runtimes/layouts.h"

#include "lib/base/text.h"
#include "worker/runtimes/image.h"

static const struct sign {
        const char *variable;
        enum script_language language;
        int (*derive)(struct loaded_binary *binary, struct interpreter *out, struct error *err);
} signs[] = {
        { "_PyRuntime", SCRIPT_PYTHON, python_layout_derive },
        { "R_GlobalContext", SCRIPT_R, r_layout_derive },
        { "_ZN6octave11interpreter10m_instanceE", SCRIPT_OCTAVE, octave_layout_derive },
        { "_ZN6octave11interpreter10s_instanceE", SCRIPT_OCTAVE, octave_layout_derive },
        { "current_liboctave_error_handler", SCRIPT_OCTAVE, /* derive= */ NULL },
};

/* Every binary is asked about, so this reads only the names of its exported variables. */
static const struct sign *find_sign(const struct elf_file *file)
{
        GElf_Shdr header;
        GElf_Sym symbol;
        Elf_Data *table = elf_section_data(elf_file_section(file, ".dynsym", &header));

        for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
                if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF)
                        continue;

                const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name) ?: "";
                for (size_t j = 0; j < ARRAY_SIZE(signs); j++)
                        if (text_equal(name, signs[j].variable))
                                return &signs[j];
        }
        return NULL;
}

int layouts_add_landmark(const struct loaded_binary *binary, const char *name,
                         enum landmark_role role, struct interpreter *out)
{
        struct image_symbol function = image_find_symbol(binary->file, name);
        struct landmark landmark = { .start = function.address,
                                     .end = function.address + function.size,
                                     .role = role };

        return function.address ? vector_push(&out->landmarks, landmark) : 0;
}

int layouts_find_variables(const struct loaded_binary *binary,
                           const char *const names[SCRIPT_VARIABLE_COUNT],
                           struct script_variable variables[SCRIPT_VARIABLE_COUNT],
                           struct error *err)
{
        for (size_t i = 0; i < SCRIPT_VARIABLE_COUNT; i++) {
                if (!names[i])
                        continue;

                variables[i] = image_find_variable(binary->file, names[i]);
                if (!variables[i].address)
                        return error_set(err, -ENOTSUP, "it lacks the symbol %s", names[i]);
        }
        return 0;
}

int layouts_answer(struct loaded_binary *binary, byte_vector *reply)
{
        const struct sign *sign = find_sign(binary->file);
        if (!sign || binary->file->header.e_ident[EI_CLASS] != ELFCLASS64)
                return 0;

        _cleanup_(interpreter_freep) struct interpreter *found = calloc(1, sizeof(*found));
        if (!found)
                return -ENOMEM;

        found->head.language = sign->language;
        if (!sign->derive)
                return interpreter_write(found, reply);

        struct error err = { 0 };
        int r = sign->derive(binary, found, &err);
        if (r == -ENOTSUP)
                text_copy(found->problem, sizeof(found->problem), err.message);
        else if (r < 0)
                return r;

        /* A program that embeds an interpreter may have a copy of its variable, and no code. */
        if (found->landmarks.count == 0)
                return 0;

        found->head.code_address = found->landmarks.items[0].start;
        if (!image_file_offset(binary->file, found->head.code_address, 1, &found->head.code_offset))
                return 0;
        return interpreter_write(found, reply);
}
