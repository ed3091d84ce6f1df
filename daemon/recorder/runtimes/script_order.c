#include "daemon/recorder/runtimes/script_order.h"

#include <assert.h>

#include "daemon/recorder/runtimes/script_runtime.h"

#define NOWHERE SIZE_MAX

/* One language's part of a sample. Depths count native frames from the leaf. */
struct ordering {
        const struct sample *sample;
        enum script_language language;
        size_t native_count;
        const struct landmark *landmarks[UNWIND_MAX_FRAMES]; /* by depth; mostly NULL */
        size_t outermost_evaluator;

        enum script_end end;
        const struct script_frame *frames;
        size_t count;
        size_t depths[SCRIPT_MAX_FRAMES]; /* of the native frame that runs each */
};

static bool has_role(const struct ordering *ordering, size_t depth, enum landmark_role role)
{
        return ordering->landmarks[depth] && ordering->landmarks[depth]->role == role;
}

static bool evaluates(const struct ordering *ordering, size_t depth)
{
        return has_role(ordering, depth, LANDMARK_EVALUATES) ||
               has_role(ordering, depth, LANDMARK_RUNS_FRAME);
}

static void find_landmarks(struct ordering *ordering, const struct loaded_interpreter *loaded)
{
        ordering->outermost_evaluator = NOWHERE;
        for (size_t depth = 0; depth < ordering->native_count; depth++) {
                uint64_t address = ordering->sample->user.items[depth] - loaded->bias;

                ordering->landmarks[depth] =
                        interpreter_find_landmark(loaded->binary->interpreter, address);
                if (evaluates(ordering, depth))
                        ordering->outermost_evaluator = depth;
        }
}

static void find_frames(struct ordering *ordering)
{
        const struct script_stack *stack = ordering->sample->scripts;
        size_t first = 0;

        ordering->end = stack ? stack->parts[ordering->language].end : SCRIPT_NOT_WALKED;
        ordering->count = stack ? stack->parts[ordering->language].depth : 0;
        for (enum script_language before = 0; stack && before < ordering->language; before++)
                first += stack->parts[before].depth;

        assert(first + ordering->count <= SCRIPT_MAX_FRAMES);
        ordering->frames = stack ? stack->frames + first : NULL;
}

/* The first native frame from `depth` on that runs a script frame, or else the number of frames. */
static size_t next_runner(const struct ordering *ordering, size_t depth)
{
        while (depth < ordering->native_count && !has_role(ordering, depth, LANDMARK_RUNS_FRAME))
                depth++;
        return MIN(depth, ordering->native_count);
}

/* A frame reaches from its own stack pointer up to its caller's. */
static size_t find_holder(const struct ordering *ordering, size_t depth, uint64_t anchor)
{
        const uint64_t *stack_pointers = ordering->sample->stack_pointers;

        for (; depth + 1 < ordering->native_count; depth++)
                if (anchor >= stack_pointers[depth] && anchor < stack_pointers[depth + 1])
                        return depth;
        return ordering->native_count;
}

/* A frame without an anchor goes with the next that has one. Those that lie beyond the end of a
 * truncated native stack come after all of it. */
static bool place_by_anchors(struct ordering *ordering)
{
        size_t placed = 0, depth = 0;

        for (size_t i = 0; i < ordering->count; i++) {
                if (!ordering->frames[i].anchor)
                        continue;

                depth = find_holder(ordering, depth, ordering->frames[i].anchor);
                if (depth == ordering->native_count && ordering->sample->end == STACK_WHOLE)
                        return false;
                while (placed <= i)
                        ordering->depths[placed++] = depth;
        }

        /* The anchor of the last few was beyond the limit of frames. */
        depth = next_runner(ordering, placed ? depth + 1 : 0);
        while (placed < ordering->count)
                ordering->depths[placed++] = depth;
        return true;
}

/* The interpreter pushes a frame a little before or after it calls the function that runs it. So
 * the two counts may differ by one at the leaf, and whole stacks are paired from the root. */
static bool place_by_pairing(struct ordering *ordering)
{
        size_t runners = 0, depth = next_runner(ordering, 0);
        if (ordering->outermost_evaluator == NOWHERE)
                return false;

        for (size_t i = 0; i < ordering->native_count; i++)
                runners += has_role(ordering, i, LANDMARK_RUNS_FRAME);

        if (ordering->end == SCRIPT_WHOLE && ordering->sample->end == STACK_WHOLE) {
                if (runners == ordering->count + 1) {
                        depth = next_runner(ordering, depth + 1);
                } else if (runners + 1 == ordering->count) {
                        ordering->frames++;
                        ordering->count--;
                } else if (runners != ordering->count) {
                        return false;
                }
        }

        for (size_t i = 0; i < ordering->count; i++) {
                ordering->depths[i] = depth;
                depth = next_runner(ordering, depth + 1);
        }
        return true;
}

static int add_entry(const struct ordering *ordering, struct script_entry entry,
                     script_entry_vector *entries)
{
        entry.language = ordering->language;
        entry.sequence = entries->count;
        return vector_push(entries, entry);
}

/* Goes from the root to the leaf. A builtin is named once, where script code calls it, and not
 * again where its C function uses another's. */
static int add_landmarks(const struct ordering *ordering, script_entry_vector *entries)
{
        size_t below = ordering->count; /* how many script frames are still to come */
        bool is_in_builtin = false;

        for (size_t depth = ordering->native_count; depth-- > 0;) {
                if (evaluates(ordering, depth))
                        is_in_builtin = false;
                for (; below > 0 && ordering->depths[below - 1] > depth; below--)
                        is_in_builtin = ordering->frames[below - 1].kind == SCRIPT_FRAME_BUILTIN;

                bool is_builtin = has_role(ordering, depth, LANDMARK_BUILTIN);
                if (is_builtin ? is_in_builtin : !has_role(ordering, depth, LANDMARK_COLLECTOR))
                        continue;

                is_in_builtin = true;
                struct script_entry entry = { .depth = depth + 1,
                                              .kind = ENTRY_LANDMARK,
                                              .landmark = ordering->landmarks[depth],
                                              .is_innermost = below == 0 };
                int r = add_entry(ordering, entry, entries);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int add_frames(const struct ordering *ordering, script_entry_vector *entries)
{
        int r = add_landmarks(ordering, entries);
        if (r < 0)
                return r;

        for (size_t i = 0; i < ordering->count; i++) {
                struct script_entry entry = { .depth = ordering->depths[i],
                                              .kind = ENTRY_FRAME,
                                              .frame = &ordering->frames[i] };
                r = add_entry(ordering, entry, entries);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int order_language(struct ordering *ordering, const struct loaded_interpreter *loaded,
                          script_entry_vector *entries)
{
        const struct script_runtime *runtime = script_runtime_of(ordering->language);

        find_landmarks(ordering, loaded);
        find_frames(ordering);

        /* One that is too deep has no frames if another language has taken all the room. */
        bool is_read = ordering->end == SCRIPT_WHOLE ||
                       (ordering->end == SCRIPT_TOO_DEEP && ordering->count > 0);
        bool is_placed = is_read && (loaded->binary->interpreter->head.has_anchors
                                             ? place_by_anchors(ordering)
                                             : place_by_pairing(ordering));
        if (is_placed && ordering->count > 0)
                return add_frames(ordering, entries);

        ordering->end = SCRIPT_NOT_WALKED;
        if (ordering->outermost_evaluator == NOWHERE)
                return 0;

        struct script_entry entry = { .depth = ordering->outermost_evaluator + 1,
                                      .kind = ENTRY_MISSED };
        if (is_placed && runtime->top_level) {
                entry.kind = ENTRY_TOP_LEVEL;

                int r = add_landmarks(ordering, entries);
                if (r < 0)
                        return r;
        }
        return add_entry(ordering, entry, entries);
}

static int compare_entries(const void *left, const void *right)
{
        const struct script_entry *a = left, *b = right;
        return COMPARE(a->depth, b->depth) ?: COMPARE(a->sequence, b->sequence);
}

int script_order_find(const struct process *process, struct sample *sample,
                      script_entry_vector *entries)
{
        size_t cut = NOWHERE;
        struct ordering ordering;

        assert(sample->end != STACK_CONTINUES && sample->user.count <= UNWIND_MAX_FRAMES);

        entries->count = 0;
        ordering.sample = sample;
        ordering.native_count = sample->user.count;
        for (enum script_language language = 0; language < SCRIPT_LANGUAGE_COUNT; language++) {
                if (!process->interpreters[language].binary)
                        continue;

                ordering.language = language;
                int r = order_language(&ordering, &process->interpreters[language], entries);
                if (r < 0)
                        return r;

                if (ordering.end == SCRIPT_TOO_DEEP)
                        cut = MIN(cut, ordering.depths[ordering.count - 1]);
        }

        vector_sort(entries, compare_entries);
        if (cut == NOWHERE)
                return 0;

        sample->user.count = cut;
        sample->end = STACK_SCRIPT_TOO_DEEP;
        entries->count = vector_count_up_to(entries, depth, cut);
        return 0;
}
