#include "client/control/name_search.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/naming/command_script.h"

enum {
        LONGEST_TASK_NAME = 15,
        /* A script runs as its interpreter, at most one option, and its own path. */
        WORDS_UP_TO_SCRIPT = 3,
};

static char *read_task_name(uint32_t pid)
{
        char *name = NULL;
        size_t length;

        if (file_read(&name, &length, "/proc/%u/comm", pid) == 0 && length > 0)
                name[length - 1] = '\0';
        return name;
}

/* Gives "" if it cannot be read. A program keeps its path through an upgrade. */
static void read_program(uint32_t pid, char path[PATH_MAX])
{
        char link[32];

        snprintf(link, sizeof(link), "/proc/%u/exe", pid);
        ssize_t length = readlink(link, path, PATH_MAX - 1);
        path[MAX(length, 0)] = '\0';
        if (text_ends_with(path, " (deleted)"))
                path[strlen(path) - strlen(" (deleted)")] = '\0';
}

/* The command line comes first, because the kernel names a process after the link or the script
 * that it was run by. Returns a string to free, or NULL. */
static char *complete_name(uint32_t pid, const char *start)
{
        _cleanup_free_ char *words = NULL;
        char program[PATH_MAX];
        size_t size = 0;

        if (file_read(&words, &size, "/proc/%u/cmdline", pid) < 0)
                size = 0;
        for (size_t i = 0, at = 0; i < WORDS_UP_TO_SCRIPT && at < size;
             i++, at += strlen(words + at) + 1)
                if (text_after(text_basename(words + at), start))
                        return strdup(text_basename(words + at));

        read_program(pid, program);
        return strdup(text_after(text_basename(program), start) ? text_basename(program) : start);
}

char *read_whole_name(uint32_t pid)
{
        _cleanup_free_ char *name = read_task_name(pid);

        if (name && strlen(name) == LONGEST_TASK_NAME)
                return complete_name(pid, name);
        return take_pointer(name);
}

static bool has_whole_name(uint32_t pid, const char *name)
{
        _cleanup_free_ char *own = read_whole_name(pid);
        char program[PATH_MAX];

        if (own && text_equal(own, name))
                return true;

        read_program(pid, program);
        return text_equal(program, name) || text_equal(text_basename(program), name);
}

static bool runs_script(uint32_t pid, const char *name)
{
        _cleanup_free_ char *words = NULL;
        char script[NAME_MAX + 1];
        size_t size;

        if (file_read(&words, &size, "/proc/%u/cmdline", pid) < 0)
                return false;

        command_find_script(words, size, script);
        return script[0] && text_equal(script, name);
}

static bool has_task_name(uint32_t pid, const char *name)
{
        _cleanup_free_ char *own = read_task_name(pid);

        return own && text_equal(own, name);
}

static int select_processes(const u32_vector *pids, bool (*has)(uint32_t pid, const char *name),
                            const char *name, u32_vector *out)
{
        vector_foreach(pid, pids)
                if (*pid != (uint32_t)getpid() && has(*pid, name) && vector_push(out, *pid) < 0)
                        return -ENOMEM;
        return 0;
}

int search_processes(const char *name, u32_vector *out)
{
        _cleanup_vector_ u32_vector pids = { 0 };
        size_t before = out->count;

        int r = file_list_numbers("/proc", /* suffix= */ "", &pids);
        if (r < 0)
                return r;

        r = select_processes(&pids, has_whole_name, name, out);
        if (r < 0 || out->count > before)
                return r;

        r = select_processes(&pids, runs_script, name, out);
        if (r < 0 || out->count > before || strlen(name) != LONGEST_TASK_NAME)
                return r;

        return select_processes(&pids, has_task_name, name, out);
}
