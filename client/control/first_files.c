/* Only the program's own loader knows which libraries it will choose, so it is asked, as by ldd(1).
 * It runs with the caller's rights, as it is about to in any case. */

#include "client/control/first_files.h"

#include <elf.h>
#include <spawn.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        DEEPEST_INTERPRETER = 4,
        SCRIPT_LINE_SIZE = 256,
        LONGEST_LISTING = 1 << 20
};

static bool find_command(const char *name, char path[PATH_MAX])
{
        if (strchr(name, '/'))
                return realpath(name, path);

        _cleanup_free_ char *folders = strdup(getenv("PATH") ?: "/bin:/usr/bin");
        for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
                _cleanup_free_ char *candidate =
                        text_format("%s/%s", folder[0] ? folder : ".", name);
                struct stat status;

                if (candidate && stat(candidate, &status) == 0 && S_ISREG(status.st_mode) &&
                    access(candidate, X_OK) == 0)
                        return realpath(candidate, path);
        }
        return false;
}

/* Replaces the path of a script with that of its interpreter, also after "/usr/bin/env". */
static bool follow_script(char path[PATH_MAX])
{
        _cleanup_close_ int fd = file_open_regular(path);
        char line[SCRIPT_LINE_SIZE] = "", *rest;
        if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0 || !text_after(line, "#!"))
                return false;

        line[strcspn(line, "\n")] = '\0';
        const char *name = strtok_r(line + strlen("#!"), " \t", &rest);
        if (name && text_equal(text_basename(name), "env"))
                while ((name = strtok_r(NULL, " \t", &rest)) &&
                       (name[0] == '-' || strchr(name, '=')))
                        continue;
        return name && find_command(name, path);
}

static bool find_loader(const char *path, char loader[PATH_MAX])
{
        _cleanup_close_ int fd = file_open_regular(path);
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
            memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
                return false;

        for (size_t i = 0; i < header.e_phnum; i++) {
                if (pread(fd, &segment, sizeof(segment),
                          (off_t)(header.e_phoff + i * sizeof(segment))) != sizeof(segment))
                        return false;
                if (segment.p_type != PT_INTERP)
                        continue;

                ssize_t size = pread(fd, loader, MIN(segment.p_filesz, PATH_MAX - 1),
                                     (off_t)segment.p_offset);
                loader[MAX(size, 0)] = '\0';

                /* Anything but the loader of glibc or musl might run the program. */
                return text_after(text_basename(loader), "ld-");
        }
        return false;
}

/* Returns what the loader printed, to free, or NULL. */
static char *list_libraries(char *loader, char *path)
{
        char *const argv[] = { loader, "--list", path, NULL };
        posix_spawn_file_actions_t actions;
        char *listing = NULL;
        int ends[2];
        pid_t pid;

        if (pipe2(ends, O_CLOEXEC) < 0)
                return NULL;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
        int spawned = -posix_spawn(&pid, loader, &actions, /* attributes= */ NULL, argv, environ);
        log_ignored(spawned, NULL, "running %s", loader);
        posix_spawn_file_actions_destroy(&actions);

        close(ends[1]);
        int r = file_read_fd(ends[0], LONGEST_LISTING, &listing, /* size= */ NULL);
        log_ignored(r, NULL, "listing the libraries of %s", path);
        close(ends[0]);
        if (spawned == 0)
                TEMP_FAILURE_RETRY(waitpid(pid, /* status= */ NULL, 0));
        return listing;
}

/* Cuts the path out of "\tNAME => PATH (0xADDRESS)" or "\tPATH (0xADDRESS)". NULL for other lines.
 */
static const char *cut_library_path(char *line)
{
        char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
        if (!end || end == line)
                return NULL;

        end[-1] = '\0';
        return arrow && arrow + strlen(" => ") < end ? arrow + strlen(" => ") : line + 1;
}

bool first_program_of(const char *command, char path[PATH_MAX])
{
        if (!find_command(command, path))
                return false;

        for (int depth = 0; depth < DEEPEST_INTERPRETER && follow_script(path); depth++)
                continue;
        return true;
}

char *first_files_of(const char *command)
{
        char path[PATH_MAX], loader[PATH_MAX], *paths = NULL;
        size_t size;
        if (!first_program_of(command, path))
                return strdup("");

        _cleanup_free_ char *listing =
                find_loader(path, loader) ? list_libraries(loader, path) : NULL;
        FILE *out = open_memstream(&paths, &size);
        if (!out)
                return NULL;
        fputs(path, out);

        for (char *rest = listing, *line; (line = strsep(&rest, "\n"));) {
                const char *library = cut_library_path(line);
                if (library && realpath(library, path))
                        fprintf(out, "\n%s", path);
        }
        fclose(out);
        return paths;
}
