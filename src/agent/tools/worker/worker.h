/* worker.h: llm-agent-files, which does the work of the file tools inside the sandbox. It reads a Job as JSON, and
 * prints a result; or it prints a message and exits with 1. */
#pragma once

#include "base/json.h"
#include "base/text.h"

#define MAX_FILE_BYTES ((size_t)64 << 20)

typedef struct Job {
    const char *tool, *workspace;
    const char *path; /* absolute, with links resolved */
    int64_t room;     /* for the result, in bytes */
    bool preview;     /* gives the diff, and changes nothing */
    bool is_remote;
    json_t *restricted; /* patterns of files that a search passes over */
    /* The model's */
    int64_t offset, limit;
    const char *content, *old_text, *new_text, *pattern, *glob;
} Job;

/* A text file. Starts as zeroes. */
typedef struct Document {
    const char *name;
    char *exact; /* with its own line ends */
    char *text;
    TextForm form;
    bool mostly_crlf;
} Document;

/* After a failure, it is empty. */
int document_load(Document *document, const char *name, Error *error);
void document_clear(Document *document);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Document, document_clear)

/* Reads the Job, and gives it to one of the five below. */
int job_dispatch(const json_t *request, GString *out, Error *error);
int job_read(const Job *job, GString *out, Error *error);
int job_write(const Job *job, GString *out, Error *error);
int job_edit(const Job *job, GString *out, Error *error);
int job_glob(const Job *job, GString *out, Error *error);
int job_grep(const Job *job, GString *out, Error *error);

/* Each with its end. */
GPtrArray *lines_split(const char *text);
/* For each of `after`, the index of the same line in `before`, or -1. */
gssize *lines_align(const GPtrArray *before, const GPtrArray *after);
void diff_append(GString *out, const char *name, const GPtrArray *before, const GPtrArray *after, const gssize *kept);

/* Gives `func` each file and link under `root` in order, until it returns false. It skips .git and what .gitignore
 * files ignore, and follows no link. Returns false if there were too many to look at. */
bool walk_files(const char *root, const char *workspace, bool (*func)(const char *path, void *data), void *data);
