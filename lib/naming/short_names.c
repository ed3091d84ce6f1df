#include "lib/naming/short_names.h"

#include <ctype.h>
#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/text.h"
#include "lib/base/text_width.h"

#define ELLIPSIS "…"
#define HASH_MARK " #"

enum {
        USUAL_LENGTH = 60,    /* a longer name loses arguments */
        DISTINCT_LENGTH = 80, /* one may get this long to differ from another */
        MOST_DEPTH = 3,       /* of the arguments that a shortened name keeps */
        SHORT_HASH = 4,       /* in digits */
        LONG_HASH = 16,
        NARROWEST_CUT_IN_MIDDLE = 12,
};

/* What the source says for what the demangler spells out. These are tried in order, twice over. No
 * replacement is longer than its text. One that ends in '<' goes with its arguments. */
static const struct {
        const char *text, *replacement;
} abbreviations[] = {
        { "std::__cxx11::", "std::" },
        { "std::__1::", "std::" },
        { "[abi:cxx11]", "" },
        { ", std::allocator<", "" },
        { ", std::char_traits<", "" },
        { ", std::default_delete<", "" },
        { ", std::less<", "" },
        { ", std::hash<", "" },
        { ", std::equal_to<", "" },
        { "std::basic_string<char>", "std::string" },
        { "std::basic_string_view<char>", "std::string_view" },
        { ", alloc::alloc::Global", "" },
        { ",alloc::alloc::Global", "" },
};

static bool is_word(char c)
{
        return isalnum((unsigned char)c) || c == '_';
}

/* The length of the token at `p`, if that holds a bracket that is not one: "operator<<", or the
 * arrow in a function's type. Otherwise 0. `start` is where the name begins. */
static size_t operator_length(const char *start, const char *p)
{
        static const char *const symbols[] = { "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=",
                                               ">=",  "->",  "()",  "[]",  "<",  ">" };

        if (p[0] == '-' && p[1] == '>')
                return strlen("->");
        if (p[0] != 'o' || !text_after(p, "operator") || (p > start && is_word(p[-1])))
                return 0;

        for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
                const char *end = text_after(p + strlen("operator"), symbols[i]);
                if (end)
                        return end - p + (text_after(end, " <") != NULL);
        }
        return 0;
}

/* The bracket that closes the one at `opening`, or the NUL of a name that was cut short. */
static const char *find_closing(const char *opening)
{
        char closing = strchr("<>()[]{}", *opening)[1];
        size_t level = 0;

        for (const char *p = opening; *p; p += MAX(operator_length(opening, p), 1)) {
                level += *p == *opening;
                if (*p == closing && --level == 0)
                        return p;
        }
        return strchr(opening, '\0');
}

/* Other brackets hold a part of the name itself, as in Rust's <T as Trait>::f, Go's (*T).f, and
 * (anonymous namespace). In R, `names<-` is a name. */
static bool opens_arguments(const char *start, const char *p, bool follows_operator)
{
        if (p == start)
                return false;
        if (*p == '<')
                return p[1] != '-' && (follows_operator || is_word(p[-1]) ||
                                       (p[-1] == ':' && !text_after(p, "<impl ")));
        if (*p == '(')
                return follows_operator || is_word(p[-1]) || p[-1] == '>';
        return *p == '[' && text_after(p, "[go.shape.");
}

/* Copies the text from `p` up to `end`, with `depth` levels of its arguments. Returns the end of
 * the copy, which is never longer than the text. */
static char *copy_to_depth(char *out, const char *start, const char *p, const char *end,
                           unsigned depth)
{
        for (size_t symbol = 0; p < end;) {
                if (!opens_arguments(start, p, /* follows_operator= */ symbol > 0)) {
                        symbol = operator_length(start, p);

                        size_t length = MIN(MAX(symbol, 1), (size_t)(end - p));
                        out = mempcpy(out, p, length);
                        p += length;
                        continue;
                }

                const char *closing = find_closing(p);
                closing = MIN(closing, end);
                *out++ = *p++;
                if (depth > 0)
                        out = copy_to_depth(out, start, p, closing, depth - 1);
                else if ((size_t)(closing - p) > strlen(ELLIPSIS))
                        out = stpcpy(out, ELLIPSIS);
                else
                        out = mempcpy(out, p, closing - p);
                p = closing;
                symbol = 0;
        }
        return out;
}

/* `out` has room for the name. */
static void collapse(char *out, const char *name, unsigned depth)
{
        *copy_to_depth(out, name, name, strchr(name, '\0'), depth) = '\0';
}

static void abbreviate_once(char *name)
{
        char *out = name;

        for (const char *p = name; *p;) {
                const char *end = NULL;
                size_t i = 0;

                for (; i < ARRAY_SIZE(abbreviations) && !end; i++)
                        if (*p == abbreviations[i].text[0])
                                end = text_after(p, abbreviations[i].text);
                if (!end) {
                        /* The demangler writes "> >" for old compilers. */
                        if (p[0] != ' ' || p[1] != '>' || (out > name && out[-1] == '-'))
                                *out++ = *p;
                        p++;
                        continue;
                }

                if (end[-1] == '<') {
                        end = find_closing(end - 1);
                        end += *end != '\0';
                }
                out = mempcpy(out, abbreviations[i - 1].replacement,
                              strlen(abbreviations[i - 1].replacement));
                p = end;
        }
        *out = '\0';
}

static void abbreviate(char *name)
{
        abbreviate_once(name);
        abbreviate_once(name);
}

struct hash_text {
        char text[sizeof(HASH_MARK) + LONG_HASH];
};

static struct hash_text format_hash(const char *name, size_t digits)
{
        struct hash_text out;

        snprintf(out.text, sizeof(out.text), HASH_MARK "%016" PRIx64,
                 XXH3_64bits(name, strlen(name)));
        out.text[strlen(HASH_MARK) + digits] = '\0';
        return out;
}

/* The hash at the end of a name, with its mark; or else the NUL. */
static const char *find_hash(const char *name)
{
        const char *space = strrchr(name, ' ');
        const char *digits = space ? text_after(space, HASH_MARK) : NULL;
        size_t count = digits ? strspn(digits, "0123456789abcdef") : 0;

        return (count == SHORT_HASH || count == LONG_HASH) && !digits[count] ? space
                                                                             : strchr(name, '\0');
}

/* The forms that a name goes through while another has the same. */
enum form {
        FORM_USUAL,
        FORM_DEEPER,
        FORM_DEEPEST,
        FORM_SHORT_HASH,
        FORM_LONG_HASH,
        FORM_COUNT
};

/* Returns NULL if memory ran out. */
static const char *make_form(struct arena *arena, const char *name, enum form form)
{
        _cleanup_free_ char *plain = strdup(name);
        _cleanup_free_ char *text = strdup(name);
        if (!plain || !text)
                return NULL;

        abbreviate(plain);
        strcpy(text, plain);

        unsigned depth = MOST_DEPTH + 1;
        while (strlen(text) > USUAL_LENGTH && depth > 0)
                collapse(text, plain, --depth);
        if (form >= FORM_SHORT_HASH)
                return arena_printf(
                        arena, "%s%s", text,
                        format_hash(name, form == FORM_SHORT_HASH ? SHORT_HASH : LONG_HASH).text);

        for (unsigned more = form - FORM_USUAL; more > 0; more--) {
                _cleanup_free_ char *deeper = strdup(plain);
                if (!deeper)
                        return NULL;

                collapse(deeper, plain, depth + more);
                if (strlen(deeper) <= DISTINCT_LENGTH)
                        return arena_strdup(arena, deeper);
        }
        return arena_strdup(arena, text);
}

static bool may_get_shorter(const char *name)
{
        return strnlen(name, USUAL_LENGTH + 1) > USUAL_LENGTH || strstr(name, "std::") ||
               strstr(name, "[abi:");
}

int short_names_add(struct short_names *set, const char *name)
{
        uint32_t index;

        assert(set->shortened.count == 0);

        if (may_get_shorter(name) && interner_add_string(&set->names, name, &index) < 0)
                return -ENOMEM;
        return 0;
}

/* Gives this form to each name whose present one is shared. Returns how many those were. */
static int tell_apart(struct short_names *set, enum form form)
{
        _cleanup_(interner_free) struct interner texts = { 0 };
        _cleanup_vector_ u32_vector text_of_name = { 0 };
        _cleanup_vector_ u32_vector uses = { 0 };
        int changed = 0;

        if (vector_extend_to(&text_of_name, set->shortened.count) < 0 ||
            vector_extend_to(&uses, set->shortened.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < set->shortened.count; i++) {
                if (interner_add_string(&texts, set->shortened.items[i], &text_of_name.items[i]) <
                    0)
                        return -ENOMEM;
                uses.items[text_of_name.items[i]]++;
        }

        for (size_t i = 0; i < set->shortened.count; i++) {
                const char *name = interner_key(&set->names, i);
                if (uses.items[text_of_name.items[i]] == 1 ||
                    text_equal(set->shortened.items[i], name))
                        continue;

                set->shortened.items[i] = make_form(&set->arena, name, form);
                if (!set->shortened.items[i])
                        return -ENOMEM;
                changed++;
        }
        return changed;
}

int short_names_settle(struct short_names *set)
{
        vector_foreach(name, &set->names.keys) {
                const char *text = make_form(&set->arena, name->data, FORM_USUAL);

                if (!text || vector_push(&set->shortened, text) < 0)
                        return -ENOMEM;
        }

        for (enum form form = FORM_DEEPER; form < FORM_COUNT; form++) {
                int r = tell_apart(set, form);
                if (r <= 0)
                        return r;
        }
        return 0;
}

const char *short_names_find(const struct short_names *set, const char *name)
{
        uint32_t index;

        if (!name || !interner_find(&set->names, name, strlen(name), &index))
                return name;
        return set->shortened.items[index];
}

void short_names_free(struct short_names *set)
{
        interner_free(&set->names);
        vector_free(&set->shortened);
        arena_free(&set->arena);
}

/* What a lambda or a closure is called says little without the part before it. */
static bool can_stand_alone(const char *part)
{
        return (isalpha((unsigned char)part[0]) || part[0] == '_' || part[0] == '~') &&
               !text_after(part, "operator()") && !text_after(part, "_omp_fn");
}

const char *short_name_last_part(const char *name)
{
        const char *last = name;

        /* Code without a symbol is named after its file, whose dots part no scopes. */
        if (strstr(name, "+0x"))
                return name;

        for (const char *p = name; *p;) {
                if (strchr("<([{", *p)) {
                        p = find_closing(p);
                        continue;
                }

                const char *part = text_after(p, "::") ?: text_after(p, ".");
                if (part && (can_stand_alone(part) || text_after(part, "{lambda")))
                        last = part;
                p += MAX(operator_length(name, p), 1);
        }
        return last;
}

/* Keeps at least `least_tail` columns of the end. */
static char *cut_middle(const char *before, const char *text, size_t width, size_t least_tail,
                        const char *after)
{
        size_t half = width < NARROWEST_CUT_IN_MIDDLE ? 0 : (width - 1) / 2;
        const char *tail = text_fit_end(text, MAX(half, least_tail));

        return text_format("%s%.*s" ELLIPSIS "%s%s", before,
                           (int)text_fit(text, width - 1 - text_width(tail)), text, tail, after);
}

char *short_name_fit(const char *name, size_t width, bool with_hash)
{
        const char *old_hash = find_hash(name);
        _cleanup_free_ char *plain = strndup(name, old_hash - name);
        _cleanup_free_ char *text = strndup(name, old_hash - name);
        struct hash_text new_hash = format_hash(name, with_hash ? SHORT_HASH : 0);
        const char *hash = with_hash && !old_hash[0] ? new_hash.text : old_hash;

        assert(width >= 1);

        if (!plain || !text)
                return NULL;
        if (width < 2 * strlen(hash))
                hash = "";
        width -= strlen(hash);

        for (unsigned depth = MOST_DEPTH + 1; text_width(text) > width && depth > 0;)
                collapse(text, plain, --depth);
        if (text_width(text) <= width)
                return text_format("%s%s", text, hash);

        const char *last = short_name_last_part(text);
        if (text_width(last) < width)
                return cut_middle("", text, width, text_width(last), hash);
        if (last == text || width < 3)
                return cut_middle("", text, width, /* least_tail= */ 0, hash);
        return cut_middle(ELLIPSIS, last, width - 1, /* least_tail= */ 0, hash);
}

/* Each ellipsis in the pattern stands for any text. */
static bool fills_ellipses(const char *pattern, const char *text)
{
        const char *gap = strstr(pattern, ELLIPSIS);
        if (!gap)
                return text_equal(pattern, text);
        if (strncmp(pattern, text, gap - pattern) != 0)
                return false;

        text += gap - pattern;
        for (pattern = gap + strlen(ELLIPSIS); (gap = strstr(pattern, ELLIPSIS));
             pattern = gap + strlen(ELLIPSIS)) {
                text = memmem(text, strlen(text), pattern, gap - pattern);
                if (!text)
                        return false;
                text += gap - pattern;
        }
        return text_ends_with(text, pattern);
}

int short_name_stands_for(const char *text, const char *name, const char *shortened)
{
        const char *hash = find_hash(text);
        _cleanup_free_ char *pattern = strndup(text, hash - text);
        _cleanup_free_ char *whole = text_printable(name);
        _cleanup_free_ char *shown = text_printable(shortened);
        if (!pattern || !whole || !shown)
                return -ENOMEM;

        if (!text_after(format_hash(name, LONG_HASH).text, hash) &&
            !text_after(format_hash(shown, LONG_HASH).text, hash))
                return 0;
        if (fills_ellipses(pattern, whole))
                return 1;

        if (may_get_shorter(name))
                abbreviate(whole);
        return fills_ellipses(pattern, whole);
}
