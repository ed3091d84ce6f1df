#include "worker/names/demangle.h"

#include <assert.h>
#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "lib/base/text.h"

/* The demanglers take stack in proportion to their input. */
enum {
        LONGEST_SYMBOL = 8192
};

size_t symbol_base_length(const char *symbol)
{
        static const char *const suffixes[] = { ".cold",       ".constprop", ".isra", ".llvm",
                                                ".localalias", ".lto_priv",  ".part", ".__uniq" };
        size_t length = strcspn(symbol, "@");

        for (size_t dot = 1; dot < length; dot++)
                for (size_t i = 0; symbol[dot] == '.' && i < ARRAY_SIZE(suffixes); i++) {
                        const char *rest = text_after(symbol + dot, suffixes[i]);
                        if (rest && (*rest == '\0' || *rest == '.'))
                                return dot;
                }
        return length;
}

struct output {
        char *text;
        size_t used;
        jmp_buf full;
};

/* Returns false if the text was cut short. */
static bool append(struct output *output, const char *text, size_t size)
{
        const char ellipsis[] = "...";
        assert(output->used <= DEMANGLED_SIZE - sizeof(ellipsis));

        size_t room = DEMANGLED_SIZE - sizeof(ellipsis) - output->used;

        memcpy(output->text + output->used, text, MIN(size, room));
        output->used += MIN(size, room);
        text_copy(output->text + output->used, sizeof(ellipsis), size > room ? ellipsis : "");
        return size <= room;
}

/* A short symbol can expand to gigabytes, so we leave as soon as we have enough. */
static void receive(const char *text, size_t size, void *context)
{
        struct output *output = context;
        if (size > 0 && !append(output, text, size))
                longjmp(output->full, 1);
}

static bool demangle_with_libiberty(const char *symbol, struct output *output)
{
        if (setjmp(output->full))
                return true;

        /* Rust's older symbols are valid C++ too, so Rust goes first. */
        if (rust_demangle_callback(symbol, /* options= */ 0, receive, output))
                return true;
        output->used = 0;
        if (!cplus_demangle_v3_callback(symbol, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, receive, output))
                return false;

        /* The demangler drops suffixes along with the parameters. That of an OpenMP body is put
         * back, because the body is a function of its own. */
        const char *body = strstr(symbol, "._omp_fn.") ?: strstr(symbol, ".omp_outlined");
        if (body)
                receive(body, symbol_base_length(body), output);
        return true;
}

/* gfortran calls a module's procedure __module_MOD_procedure. */
static bool demangle_gfortran(const char *symbol, struct output *output)
{
        const char *module = text_after(symbol, "__");
        if (!module || !islower((unsigned char)*module))
                return false;

        const char *separator = strstr(module, "_MOD_");
        if (!separator)
                return false;

        const char *procedure = separator + strlen("_MOD_");
        if (append(output, module, separator - module) && append(output, "::", 2))
                append(output, procedure, strlen(procedure));
        return true;
}

bool demangle(const char *symbol, char name[DEMANGLED_SIZE])
{
        struct output output = { .text = name };
        name[0] = '\0';

        bool looks_mangled = text_after(symbol, "_Z") || text_after(symbol, "_R");
        if (looks_mangled && strlen(symbol) <= LONGEST_SYMBOL &&
            demangle_with_libiberty(symbol, &output) && output.used > 0)
                return true;
        output.used = 0;

        if (demangle_gfortran(symbol, &output))
                return true;

        append(&output, symbol, strlen(symbol));
        return false;
}
