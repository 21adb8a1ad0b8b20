/* A process's name, which is also a whole file of /proc; then the paths and contents of a picture, in turns. No name
 * changes a process's parent, group or memory. The ledger gives a picture back as it was, and once a byte of it is
 * damaged, none that would be put back elsewhere. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agent-fuzz.h"
#include "agent/supervisor/picture.h"
#include "agent/supervisor/supervisor.h"
#include "base/files.h"

#define GUARDED "/work/.git"

static void check_proc(const char *name)
{
    g_autofree char *line = g_strdup_printf("7 (%s) S 41 42 43 0 -1", name);
    g_autoptr(GString) status = g_string_new(name);
    Process process = {0};

    proc_read_stat(name, &process);
    g_assert_cmpint(proc_read_memory(name), >=, 0);

    g_assert_true(proc_read_stat(line, &process) && process.parent == 41 && process.group == 42);
    g_string_replace(status, "\n", "\\n", 0);
    g_string_prepend(status, "Name:\t");
    g_string_append(status, "\nRssAnon:\t  1 kB\nRssFile:\t8 kB\nRssShmem:\t2 kB\nVmSwap:\t4 kB\n");
    g_assert_cmpint(proc_read_memory(status->str), ==, 7 << 10);
}

static GVariant *take_memory(Parts *parts)
{
    GVariantBuilder picture = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(PICTURE));

    while (!parts_are_over(parts)) {
        const char *path = parts_take(parts)->str;
        const GString *content = parts_take(parts);

        g_variant_builder_add(&picture, "(^ayu@ay)", path, S_IFREG,
                              g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, content->str, content->len, 1));
    }
    return g_variant_ref_sink(g_variant_new("(b" PICTURE ")", false, &picture));
}

/* As another supervisor would, which finds `memory` unless that is NULL. */
static void check_recall(const char *path, GVariant *memory)
{
    Ledger *ledger;

    g_assert_cmpint(ledger_open(path, &ledger, NULL), ==, 0);

    g_autoptr(GVariant) found = ledger_find(ledger, GUARDED, G_VARIANT_TYPE(MEMORY));
    g_autoptr(GVariant) picture = found && picture_is_of(found, GUARDED) ? g_variant_get_child_value(found, 1) : NULL;
    g_assert_true(!memory || (found && g_variant_equal(found, memory)));
    for (size_t i = 0; picture && i < g_variant_n_children(picture); i++) {
        Entry entry = picture_get_entry(picture, i);
        g_autofree char *place = g_canonicalize_filename(entry.path, "/");

        g_assert_true(path_is_within(place, GUARDED));
        g_assert_cmpuint(strlen(entry.content), <=, entry.size);
    }
    ledger_free(ledger);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autofree char *path = fuzz_write_file("guarded", "", 0);
    auto_close int fd = open(path, O_RDWR | O_CLOEXEC);
    struct stat status;
    Ledger *ledger;

    check_proc(parts_take(&parts)->str);

    /* This kind of lock counts as another's, also within one process. */
    g_assert_no_errno(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = 1}));

    g_autoptr(GVariant) memory = take_memory(&parts);
    g_assert_cmpint(ledger_open(path, &ledger, NULL) ?: ledger_use(ledger, GUARDED, memory, NULL) ?: ledger_commit(ledger, NULL), ==, 0);
    ledger_free(ledger);
    check_recall(path, memory);

    g_assert_no_errno(fstat(fd, &status));

    const uint8_t byte = fuzz_choose(input, 256);
    g_assert_cmpint(fd_write_at(fd, &byte, 1, (off_t)fuzz_choose(input, status.st_size)), ==, 0);
    check_recall(path, NULL);
}
