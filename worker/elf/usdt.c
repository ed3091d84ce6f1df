#include "worker/elf/usdt.h"

#include "lib/base/cursor.h"

/* A note has the marker's address, two more that do not matter here, its provider and its name. */
static int add_marker(const struct loaded_binary *binary, struct cursor note, byte_vector *reply)
{
        uint64_t address = cursor_value(&note, uint64_t);

        cursor_take(&note, 2 * sizeof(uint64_t));
        const char *provider = cursor_string(&note);
        const char *name = cursor_string(&note);

        vector_foreach(segment, &binary->segments) {
                uint64_t offset = address - segment->address + segment->file_offset;
                if (note.failed || address - segment->address >= segment->size)
                        continue;

                if (vector_append(reply, &offset, sizeof(offset)) < 0 ||
                    vector_append(reply, provider, strlen(provider)) < 0 ||
                    vector_push(reply, ':') < 0)
                        return -ENOMEM;
                return message_add_string(reply, name);
        }
        return 0;
}

int usdt_answer(const struct loaded_binary *binary, byte_vector *reply)
{
        GElf_Shdr header;
        GElf_Nhdr note;
        size_t name_offset, offset;
        Elf_Data *notes =
                elf_section_data(elf_file_section(binary->file, ".note.stapsdt", &header));

        for (size_t next = 0;
             notes && (next = gelf_getnote(notes, next, &note, &name_offset, &offset));) {
                int r = add_marker(
                        binary, cursor_over((char *)notes->d_buf + offset, note.n_descsz), reply);
                if (r < 0)
                        return r;
        }
        return 0;
}
