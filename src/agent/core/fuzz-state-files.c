/* A project's record of trust, and the list of local-only files. Only the record that `llm-agent trust` would write
 * gives trust. A list that is damaged frees no file, and one that is written gives back its very paths. */
#include "agent-fuzz.h"
#include "agent/core/local-files.h"
#include "agent/core/trust.h"
#include "base/files.h"

static void check_trust(const GString *text)
{
    g_autofree char *workspace = home_path("work");
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, workspace, -1);
    g_autofree char *name = g_strdup_printf("trust/%s.json", digest),
                    *path = fuzz_write_file(name, text->str, text->len);
    g_autoptr(json_t) given = NULL;
    Error error = {0};

    g_free(fuzz_write_file("work/.mcp.json", "{}", 2));
    json_parse(text->str, text->len, NULL, &given, NULL);

    Trust trust = trust_check(workspace);
    if (!fuzz_succeeded(trust_give(workspace, &error), &error)) {
        g_assert_cmpint(trust, ==, TRUST_MISSING);
        return;
    }
    g_assert_cmpint(trust_check(workspace), ==, TRUST_GIVEN);

    g_autoptr(json_t) right = json_load_file(path, 0, NULL);
    g_assert_true((trust == TRUST_GIVEN) == (json_equal(json_get(given, "files"), json_get(right, "files")) &&
                                             json_equal(json_get(given, "version"), json_get(right, "version"))));
}

static void check_local_files(const GString *text, const char *path)
{
    g_autofree char *list = fuzz_write_file("memory/kb-local-only", text->str, text->len);
    g_auto(GStrv) read = local_files_list();
    g_autoptr(GString) written = g_string_new(NULL);
    const char *paths[] = {path, "/tea", NULL};

    home_remove("memory/kb-local-only");
    g_assert_cmpint(local_files_write((const char **)read, NULL), ==, 0);
    g_assert_cmpint(file_read(list, SIZE_MAX / 2, written, NULL), ==, 0);
    g_assert_true(g_string_equal(written, text) || path_is_local_only("/anything"));

    g_assert_cmpint(local_files_write(paths, NULL), ==, 0);
    g_auto(GStrv) again = local_files_list();
    g_assert_true(g_strv_equal((const char **)again, paths));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *record = parts_take(&parts), *list = parts_take(&parts);
    g_autofree char *path = g_strconcat("/", parts_take(&parts)->str, NULL);

    check_trust(record);
    check_local_files(list, path);
}
