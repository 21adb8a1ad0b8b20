/* A folder, as tree.h describes it, is pulled in place. Each model gets a name of its own that the daemon takes, and
 * files that no link leads to any more; no model is there twice. */
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "hub/in-place.h"
#include "hub/step.h"
#include "protocol/request.h"
#include "tree.h"

FUZZ_WRAP(step_inspect);

int __wrap_step_inspect(const GPtrArray *paths, json_t **ret_info, Error *error)
{
    if (g_str_has_suffix(paths->pdata[0], "damaged.gguf"))
        return error_set(error, -EINVAL, "it is damaged");
    *ret_info = json_object();
    return 0;
}

static void check_model(const json_t *model, const char *store)
{
    const char *name = json_get_string(model, "name");
    json_t *file;
    size_t i;

    g_assert_true(name && name[0] && name[0] != '-' && strlen(name) <= MODEL_NAME_MAX);
    g_assert_false(g_regex_match_simple("[*?\\p{Cc}]", name, 0, 0));
    g_assert_cmpuint(json_array_size(json_get(model, "files")), >, 0);
    json_array_foreach(json_get(model, "files"), i, file) {
        g_autofree char *real_path = realpath(json_string_value(file), NULL);

        g_assert_cmpstr(real_path, ==, json_string_value(file));
        g_assert_true(g_file_test(real_path, G_FILE_TEST_IS_REGULAR) && !path_is_within(real_path, store));
    }
}

FUZZ_TARGET(input)
{
    const char *root = fuzz_take_tree(input);
    g_autofree char *store = g_build_filename(root, "store", NULL);
    g_autofree char *source = g_strconcat(root, fuzz_choose(input, 2) ? "/" : "", NULL);
    g_autoptr(json_t) owners = json_pack("[I]", (json_int_t)geteuid()), result = NULL;
    Job job = {source, .in_place = true, .owners = owners, .models_dir = store};
    json_t *model;
    Error error;
    size_t i;

    if (!fuzz_succeeded(in_place_register(&job, &result, &error), &error))
        return;

    const json_t *models = json_get(result, "models");
    g_assert_cmpuint(json_array_size(models), >, 0);
    json_array_foreach(models, i, model) {
        check_model(model, store);
        for (size_t j = 0; j < i; j++) {
            const json_t *other = json_array_get(models, j);

            g_assert_cmpint(g_ascii_strcasecmp(json_get_string(model, "name"), json_get_string(other, "name")), !=, 0);
            g_assert_false(json_equal(json_get(model, "files"), json_get(other, "files")));
        }
    }
}
