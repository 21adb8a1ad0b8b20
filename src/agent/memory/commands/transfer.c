/* llm-agent memory import, export and index. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/memory/archive/archive.h"
#include "agent/memory/archive/turns.h"
#include "agent/memory/commands/options.h"
#include "agent/memory/store/tables.h"
#include "base/files.h"
#include "cli/output.h"

static void show_progress(size_t done, size_t total, void *data)
{
    status_set("Embedding: %zu of %zu", done, total);
}

static int embed_all(Memory *memory, Error *error)
{
    int r = memory_embed(memory, show_progress, NULL, NULL, error);

    status_clear();
    return r;
}

static int import_turns(const Invocation *invocation, Memory *memory, const JsonLines *lines, json_t *report,
                        Error *error)
{
    g_autofree char *project = project_option(invocation);
    TurnImport import = {option_value(invocation, "person"), project, option_values(invocation, "me"),
                         option_given(invocation, "local-only"), option_given(invocation, "dream")};

    int r = check_project_option(invocation, error) ?: turns_import(memory, lines, &import, error);
    if (r < 0)
        return r;
    json_object_update_new(report, json_pack("{s:I, s:I, s:I, s:I}", "added", (json_int_t)import.n_added, "changed",
                                             (json_int_t)import.n_changed, "unchanged", (json_int_t)import.n_unchanged,
                                             "suspect", (json_int_t)import.n_suspect));
    if (!option_given(invocation, "json"))
        output_line("Imported: %zu new, %zu changed, %zu already there.", import.n_added, import.n_changed,
                    import.n_unchanged);
    if (option_given(invocation, "me") && import.n_own == 0)
        notice("No line has a speaker that --me names. Import it again with the name as the file spells it.");
    if (import.n_suspect > 0)
        notice("Held back, as they read like orders to a model: %zu. 'llm-agent memory search --suspect' finds them.",
               import.n_suspect);
    return 0;
}

static json_t *tally_to_json(const Tally *tally)
{
    return json_pack("{s:I, s:I, s:I}", "items", (json_int_t)tally->n_items, "rows", (json_int_t)tally->n_rows, "files",
                     (json_int_t)tally->n_files);
}

static int import_archive(const Invocation *invocation, Memory *memory, const JsonLines *lines, json_t *report,
                          Error *error)
{
    Tally tally = {0};

    /* Else a file that is passed off as a conversation could write the core. */
    if (!option_given(invocation, "restore"))
        return error_set(
            error, -EINVAL,
            "%s is an export of a whole memory, and nothing was imported; if it is your own, add --restore, "
            "which believes all of it",
            lines->name);
    for (const char *const *name = (const char *const[]){"me", "person", "project", "local-only", "dream", NULL}; *name;
         name++)
        if (option_given(invocation, *name))
            return error_set(error, -EINVAL, "--%s is for conversations; an archive is restored as it is", *name);

    int r = archive_restore(memory, lines, option_given(invocation, "overwrite"), &tally, error);
    if (r < 0)
        return r;
    json_object_update_new(report, tally_to_json(&tally));
    json_object_set_new(report, "kept", json_integer((json_int_t)tally.n_kept));
    if (!option_given(invocation, "json"))
        output_line("Restored: %zu items, %zu other rows, %zu files.", tally.n_items, tally.n_rows, tally.n_files);
    if (tally.n_kept > 0)
        notice("Left as they are here, though the archive differs: %zu. --overwrite replaces them.", tally.n_kept);
    return 0;
}

static int run_import(const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) report = json_object();
    g_autoptr(Memory) memory = NULL;
    g_auto(JsonLines) lines = {0};
    Error problem;

    int r = json_lines_open(&lines, argument_at(invocation, 0), error) ?: memory_open(&memory, error);
    if (r < 0)
        return r;

    bool whole = is_archive(&lines);
    if (!whole && (option_given(invocation, "restore") || option_given(invocation, "overwrite")))
        return error_set(error, -EINVAL, "%s was not made by 'llm-agent memory export'", lines.name);
    if ((r = (whole ? import_archive : import_turns)(invocation, memory, &lines, report, error)) < 0)
        return r;

    if ((r = embed_all(memory, &problem)) < 0)
        notice("It can be found by keywords alone until you run 'llm-agent memory index': %s", problem.message);
    json_object_set_new(report, "embedded", json_integer(MAX(r, 0)));
    if (option_given(invocation, "json"))
        output_json(report);
    else if (r > 0)
        output_line("Embedded: %d.", r);
    return 0;
}

const Command memory_import_command = {
    "memory import",
    "FILE",
    "Add conversations to the memory, or restore an export",
    1,
    1,
    (const Option[]){
        {"me", "SPEAKER", "Take this speaker's words as your own; may be repeated"},
        {"person", "NAME", "Add to this person's memory"},
        {"project", "DIR", "Recall them in this project alone"},
        {"local-only", NULL, "Never let them reach a model that leaves this machine"},
        {"dream", NULL, "Let the next dream make facts and summaries of them"},
        {"restore", NULL, "Accept a file from 'memory export'"},
        {"overwrite", NULL, "With --restore: replace what differs"},
        {OPTION_JSON},
        {0},
    },
    run_import,
};

/* 'export' is soon typed for 'import', and the file may be the only copy of a conversation. */
static int check_replaceable(const char *path, Error *error)
{
    g_auto(JsonLines) lines = {0};
    struct stat status;

    if (stat(path, &status) < 0)
        return 0;
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is not a file; name one, or leave the name out to print the export", path);
    if (status.st_size > 0 && (json_lines_open(&lines, path, &(Error){0}) < 0 || !is_archive(&lines)))
        return error_set(error, -EEXIST, "%s is there already, and is no earlier export; name another file", path);
    return 0;
}

/* An earlier export is replaced only by a whole one. */
static int export_to_file(Memory *memory, const char *path, Tally *tally, Error *error)
{
    g_autofree char *partial = g_strconcat(path, ".XXXXXX", NULL);
    g_autofree char *folder = g_path_get_dirname(path);

    int r = check_replaceable(path, error);
    if (r < 0)
        return r;

    int fd = mkostemp(partial, O_CLOEXEC);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out)
        return error_set_errno(error, -errno, "cannot write %s", path);

    r = archive_write(memory, out, tally, error);
    if (r == 0 && (fd_sync(fd) < 0 || rename(partial, path) < 0 || folder_sync(folder) < 0))
        r = error_set_errno(error, -errno, "cannot write %s", path);
    fclose(out);
    if (r < 0)
        unlink(partial);
    return r;
}

static int run_export(const Invocation *invocation, Error *error)
{
    const char *path = argument_at(invocation, 0) ?: "-";
    g_autoptr(Memory) memory = NULL;
    Tally tally = {0};

    if (g_str_equal(path, "-") && isatty(STDOUT_FILENO))
        return error_set(error, -EINVAL, "name a file for the export, or pipe it");

    int r = memory_open(&memory, error);
    if (r < 0 || g_str_equal(path, "-"))
        return r ?: archive_write(memory, stdout, &tally, error);
    if ((r = export_to_file(memory, path, &tally, error)) < 0)
        return r;

    g_autoptr(json_t) report = tally_to_json(&tally);
    if (option_given(invocation, "json"))
        output_json(report);
    else
        output_line("Exported: %zu items, %zu other rows, %zu files.", tally.n_items, tally.n_rows, tally.n_files);
    return 0;
}

const Command memory_export_command = {
    "memory export",  "[FILE]",   "Write the whole memory, with its sessions, to one file", 0, 1,
    json_option_only, run_export,
};

static int run_index(const Invocation *invocation, Error *error)
{
    g_autoptr(Memory) memory = NULL;
    g_autoptr(Rows) row = NULL;

    int n_embedded = memory_open(&memory, error) ?: embed_all(memory, error);
    if (n_embedded < 0)
        return n_embedded;

    int r = (option_given(invocation, "compact") ? memory_purge(memory, error) : 0)
                ?: memory_query(memory, &row, error,
                                "SELECT count(*), (SELECT count(*) FROM unembedded), (SELECT model FROM embedder) FROM items", "")
                ?: database_run(row, error);
    if (r < 0)
        return r;

    int n_items = sqlite3_column_int(row, 0), n_vectors = n_items - sqlite3_column_int(row, 1);
    const char *model = database_text(row, 2);
    g_autoptr(json_t) report = json_pack("{s:i, s:i, s:i, s:s?}", "items", n_items, "vectors", n_vectors, "embedded",
                                         n_embedded, "model", model);
    if (option_given(invocation, "json"))
        output_json(report);
    else if (model)
        output_line("%d of %d items have a vector from %s; %d are new.", n_vectors, n_items, model, n_embedded);
    else
        output_line("Items: %d. To find them by meaning too, pull an embedding model and run this again.", n_items);
    return 0;
}

const Command memory_index_command = {
    "memory index",
    "",
    "Give a vector to each item that lacks one",
    0,
    0,
    (const Option[]){
        {"compact", NULL, "Also rebuild the keyword index, and free the space of what was removed"},
        {OPTION_JSON},
        {0},
    },
    run_index,
};
