/* The file is one that the user is about to run, so it is read without the worker's sandbox. */

#include "client/control/program_traits.h"

#include <gelf.h>
#include <sys/xattr.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#ifdef __x86_64__
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

DEFINE_CLEANUP(Elf *, elf_end)

static bool gains_privilege(const char *path)
{
        struct stat status;

        if (stat(path, &status) < 0)
                return false;
        return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
               (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
               (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static bool has_loader(Elf *elf)
{
        GElf_Phdr segment;

        for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
                if (segment.p_type == PT_INTERP)
                        return true;
        return false;
}

static unsigned traits_of_symbol(const char *name, bool is_defined)
{
        static const char *const of_sanitizers[] = { "__asan_init", "__hwasan_init", "__lsan_init",
                                                     "__msan_init", "__tsan_init" };

        for (size_t i = 0; i < ARRAY_SIZE(of_sanitizers); i++)
                if (text_equal(name, of_sanitizers[i]))
                        return PROGRAM_IS_SANITIZED;
        return is_defined && text_equal(name, "malloc") ? PROGRAM_HAS_MALLOC : 0;
}

static unsigned traits_of_symbols(Elf *elf, Elf_Scn *table, const GElf_Shdr *header)
{
        Elf_Data *symbols = elf_getdata(table, /* previous= */ NULL);
        unsigned traits = 0;
        GElf_Sym symbol;

        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
                traits |= traits_of_symbol(elf_strptr(elf, header->sh_link, symbol.st_name) ?: "",
                                           /* is_defined= */ symbol.st_shndx != SHN_UNDEF);
        return traits;
}

static unsigned traits_of_elf(Elf *elf)
{
        GElf_Ehdr file;
        GElf_Shdr header;
        if (!gelf_getehdr(elf, &file))
                return 0;

        unsigned traits = has_loader(elf) ? 0 : PROGRAM_IS_STATIC;
        if (file.e_machine != OWN_MACHINE || file.e_ident[EI_CLASS] != ELFCLASS64)
                traits |= PROGRAM_IS_FOREIGN;

        for (Elf_Scn *section = NULL;
             (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
                if (text_equal(elf_strptr(elf, file.e_shstrndx, header.sh_name) ?: "",
                               ".go.buildinfo"))
                        traits |= PROGRAM_IS_GO;
                if (header.sh_type == SHT_DYNSYM)
                        traits |= traits_of_symbols(elf, section, &header);
        }
        return traits;
}

unsigned program_traits_of(const char *path)
{
        elf_version(EV_CURRENT);

        _cleanup_close_ int fd = file_open_regular(path);
        _cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, /* ref= */ NULL);

        return (gains_privilege(path) ? PROGRAM_GAINS_PRIVILEGE : 0) | traits_of_elf(elf);
}
