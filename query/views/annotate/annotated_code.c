#include "query/views/annotate/annotated_code.h"

#include <assert.h>

static const struct module *module_of_file(const struct session *session, uint32_t file_id)
{
        uint32_t binary_id = session->files.items[file_id].binary_id;
        return &session->modules.items[session->module_of_binary.items[binary_id]];
}

/* Files count only where no function was found. */
static int list_code(const struct session *session, const struct lookup *lookup,
                     annotated_code_vector *out)
{
        assert(out->count == 0);

        vector_foreach(id, &lookup->function_ids) {
                struct annotated_code code = { .function_id = *id,
                                               .module = session_module(session, *id) };
                if (vector_push(out, code) < 0)
                        return -ENOMEM;
        }
        if (out->count > 0)
                return 0;

        vector_foreach(id, &lookup->file_ids) {
                struct annotated_code code = { .file_id = *id,
                                               .module = module_of_file(session, *id) };
                if (vector_push(out, code) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int annotated_code_build_lines(const struct profile *profile, const struct source *source,
                               const struct lookup *lookup, annotated_code_vector *out)
{
        int r = list_code(profile->session, lookup, out);
        if (r < 0)
                return r;

        vector_foreach(code, out) {
                r = annotation_build(profile, source, code->function_id, code->file_id,
                                     &code->annotation);
                if (r < 0)
                        return r;
        }
        return 0;
}

int annotated_code_build_assembly(const struct profile *profile, const struct lookup *lookup,
                                  annotated_code_vector *out, struct error *err)
{
        int r = list_code(profile->session, lookup, out);
        if (r < 0)
                return r;

        vector_foreach(code, out) {
                r = assembly_build(profile, code->function_id, code->file_id, &code->assembly, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

void annotated_code_vector_free(annotated_code_vector *codes)
{
        vector_foreach(code, codes) {
                annotation_free(&code->annotation);
                assembly_free(&code->assembly);
        }
        vector_free(codes);
}
