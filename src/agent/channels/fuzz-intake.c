/* Messages in a chat, as lines of JSON; "ada" is the owner, and "bob" a guest. Nothing of a stranger's is kept, no name
 * can pose as another speaker, and a file is saved under a harmless name in the one folder. */
#include "agent-fuzz.h"
#include "agent/channels/gateway.h"
#include "agent/channels/store.h"
#include "agent/core/config.h"

static int fetch(Link *link, const json_t *file, const Cancel *cancel, ChatFile *ret, Error *error)
{
    ret->bytes = g_string_new("Tea");
    return 0;
}

static void check_files(Link *link, const json_t *files)
{
    g_autofree char *workspace = home_path("work"), *path = home_path("work/received");
    g_autoptr(GString) attached = g_string_new(NULL);
    size_t n_saved = 0;
    Error error = {0};

    home_remove("work");
    g_free(fuzz_write_file("work/.git", "", 0));
    if (received_save(&(Letter){.link = link, .files = files}, workspace, NULL, attached, &error) < 0) {
        g_assert_cmpint(error.code, ==, -E2BIG);
        return;
    }
    assert_utf8(attached->str);

    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder)); n_saved++) {
        assert_printable(name, "");
        g_assert_true(!strchr(".-", name[0]) && !strpbrk(name, " \\'\"`$;&|<>*?"));
    }
    g_assert_cmpuint(n_saved, ==, json_array_size(files));
}

static void check_inbox(void)
{
    g_autoptr(json_t) rows = NULL;
    json_t *row;
    size_t i;

    g_assert_cmpint(store_query(&rows, NULL,
                                "SELECT message ->> 'sender' AS sender, message ->> 'name' AS name FROM inbox"
                                " WHERE message IS NOT NULL OR state = 'waiting'",
                                "[]"),
                    ==, 0);
    json_array_foreach(rows, i, row) {
        g_assert_true(text_is(row, "sender", "ada") || text_is(row, "sender", "bob"));
        assert_printable(text_at(row, "name"), "");
        g_assert_null(strchr(text_at(row, "name"), ':'));
    }
}

static void start_over(void)
{
    for (const char *const *sql = (const char *[]){"DELETE FROM inbox", "DELETE FROM pairings", NULL}; *sql; sql++)
        g_assert_cmpint(store_query(NULL, NULL, *sql, "[]"), ==, 0);
    for (const char *const *who = (const char *[]){"tea:ada", "tea:bob", NULL}; *who; who++) {
        g_autofree char *address = NULL;

        g_assert_cmpint(people_pair(*who, g_str_has_suffix(*who, "ada"), &address, &(Error){0}), ==, 0);
    }
    g_assert_cmpint(store_query(NULL, NULL, "DELETE FROM outbox", "[]"), ==, 0);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    Gateway gateway = {.jobs = none, .questions = none};
    Link *link = link_new(config_find(&channel_section, "tea"), intake_accept, &gateway);
    Platform platform = *link->platform;

    platform.fetch = fetch;
    link->platform = &platform;
    link->connected_usec = 1;
    start_over();
    while (input->size > 0) {
        g_autoptr(json_t) line = fuzz_take_json_line(input);
        const Incoming message = {.id = json_get_string(line, "id"),
                                  .sender = json_get_string(line, "sender"),
                                  .name = json_get_string(line, "name"),
                                  .group = json_get_string(line, "group"),
                                  .thread = json_get_string(line, "thread"),
                                  .text = json_get_string(line, "text"),
                                  .is_addressed = true};
        Error error = {0};

        if (!fuzz_succeeded(intake_accept(link, &message, &gateway, &error), &error))
            g_assert_cmpint(error.code, ==, -EINVAL);
        if (json_array_size(json_get(line, "files")) > 0)
            check_files(link, json_get(line, "files"));
    }
    check_inbox();
    link_free(link);
}
