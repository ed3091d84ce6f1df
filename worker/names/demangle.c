#include "worker/names/demangle.h"

#include <assert.h>
#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "lib/base/text.h"

/* The demanglers take stack in proportion to their input. */
enum {
        LONGEST_SYMBOL = 8192,
        LONGEST_D_SYMBOL = 1024, /* its demangler cannot be stopped half way */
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

/* Returns the character that one of Rust's escapes stands for, and moves past it; or else 0. */
static uint32_t take_rust_escape(const char **text)
{
        static const char *const named[] = { "@$SP$", "*$BP$", "&$RF$", "<$LT$",
                                             ">$GT$", "($LP$", ")$RP$", ",$C$" };

        for (size_t i = 0; i < ARRAY_SIZE(named); i++) {
                const char *rest = text_after(*text, named[i] + 1);
                if (rest) {
                        *text = rest;
                        return named[i][0];
                }
        }

        const char *digits = text_after(*text, "$u");
        size_t length = digits ? strspn(digits, "0123456789abcdef") : 0;
        if (length < 2 || length > 5 || digits[length] != '$')
                return 0;

        uint32_t character = strtoul(digits, /* endptr= */ NULL, 16);
        if (character)
                *text = digits + length + 1;
        return character;
}

/* At a character that is not ASCII, libiberty leaves the rest of an identifier in Rust's older
 * mangling as it is. No escape is shorter than its character, so this works in place. */
static void finish_rust_escapes(char *name)
{
        char *out = strstr(name, "$u");
        if (!out)
                return;

        for (const char *in = out; *in;) {
                uint32_t character = take_rust_escape(&in);

                if (character) {
                        out += text_put_character(out, character);
                } else if (text_after(in, "..") && !text_equal(in, "...")) {
                        out = mempcpy(out, "::", 2);
                        in += 2;
                } else {
                        *out++ = *in++;
                }
        }
        *out = '\0';
}

static bool demangle_with_libiberty(const char *symbol, struct output *output)
{
        if (setjmp(output->full))
                return true;

        /* Rust's older symbols are valid C++ too, so Rust goes first. */
        if (rust_demangle_callback(symbol, /* options= */ 0, receive, output)) {
                finish_rust_escapes(output->text);
                return true;
        }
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

/* The length of a name without the list of parameters, and any qualifiers, at its end. */
static size_t length_before_parameters(const char *name)
{
        const char *close = strrchr(name, ')');
        size_t depth = 0;

        if (!close || strchr(close, '.'))
                return strlen(name);

        for (const char *p = close; p > name; p--) {
                depth += (*p == ')') - (*p == '(');
                if (depth == 0)
                        return p - name;
        }
        return strlen(name);
}

static bool demangle_d(const char *symbol, struct output *output)
{
        if (!text_after(symbol, "_D") || strlen(symbol) > LONGEST_D_SYMBOL)
                return false;

        _cleanup_free_ char *name = dlang_demangle(symbol, DMGL_DLANG);
        if (!name)
                return false;

        append(output, name, length_before_parameters(name));
        return true;
}

/* OCaml calls List.map camlStdlib__List__map_123, or with a dot before the last part, and spells
 * the characters of operators as $XX. The number stays, because it tells closures apart. */
static bool demangle_ocaml(const char *symbol, struct output *output)
{
        const char *in = text_after(symbol, "caml");
        if (!in || !isupper((unsigned char)*in) || (!strstr(in, "__") && !strchr(in, '.')))
                return false;

        for (char character; *in;) {
                if (text_after(in, "__")) {
                        character = '.';
                        in += strlen("__");
                } else if (in[0] == '$' && in[1] >= '2' && in[1] <= '7' &&
                           isxdigit((unsigned char)in[2])) {
                        character = (char)strtoul((char[]){ in[1], in[2], '\0' },
                                                  /* endptr= */ NULL, 16);
                        in += strlen("$XX");
                } else {
                        character = *in++;
                }
                if (!append(output, &character, 1))
                        break;
        }
        return true;
}

void demangle_ada(const char *symbol, char name[DEMANGLED_SIZE])
{
        _cleanup_free_ char *plain =
                strlen(symbol) <= LONGEST_SYMBOL ? ada_demangle(symbol, DMGL_GNAT) : NULL;

        /* What it cannot read comes back in angle brackets. */
        text_copy(name, DEMANGLED_SIZE, plain && plain[0] != '<' ? plain : symbol);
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

        if (demangle_gfortran(symbol, &output) || demangle_d(symbol, &output) ||
            demangle_ocaml(symbol, &output))
                return true;

        append(&output, symbol, strlen(symbol));
        return false;
}
