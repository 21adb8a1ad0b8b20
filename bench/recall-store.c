/* The parts of recall.py that reach into the memory in $LLM_AGENT_HOME, which must have an embedding model.
 *
 *   recall-store fill N       adds N passages of Zipf-distributed words, with synthetic vectors
 *   recall-store scan         finds the 10 nearest vectors by reading all of them
 *   recall-store agree N      prints the share of the true 10 nearest that a search for N finds by their sketches
 *   recall-store time CMD...  runs a command without its output, and prints its milliseconds and peak kilobytes */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/core/config.h"
#include "agent/memory/store/vectors.h"

#define N_WORDS 100000
#define WORDS_PER_PASSAGE 60
#define PASSAGES_PER_FILE 20
#define PASSAGES_PER_CHANGE 20000
#define N_NEAREST 10
#define N_QUERIES 200

static Error error;
static size_t dimensions;

static int must(int r)
{
    if (r < 0)
        errx(1, "%s", error.message);
    return r;
}

static int64_t select_number(Memory *memory, const char *sql)
{
    g_autoptr(Rows) row = NULL;

    must(memory_query(memory, &row, &error, sql, "") ?: database_run(row, &error));
    return sqlite3_column_int64(row, 0);
}

/* From 0 to 1. */
static double draw(void)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) / (double)(1ULL << 53);
}

/* The passages of a file share a direction. */
static void draw_vector(float *vector, float *topic, bool new_topic)
{
    for (size_t i = 0; i < dimensions; i++) {
        topic[i] = new_topic ? draw() - 0.5 : topic[i];
        vector[i] = topic[i] + draw() - 0.5;
    }
    float length = sqrtf(vector_dot(vector, vector, dimensions));
    for (size_t i = 0; i < dimensions; i++)
        vector[i] /= length;
}

static int add_passages(Memory *memory, void *n_left, Error *unused)
{
    int64_t number = select_number(memory, "SELECT max(number) FROM items") + 1, *left = n_left;
    g_autofree float *vector = g_new0(float, 2 * dimensions);

    for (int64_t end = number + MIN(*left, PASSAGES_PER_CHANGE); number < end; number++, --*left) {
        g_autofree char *file = g_strdup_printf("/notes/%" PRId64 ".md", number / PASSAGES_PER_FILE);
        g_autofree char *id = g_strdup_printf("%09" PRId64, number);
        g_autoptr(GString) text = g_string_new(NULL);

        for (int j = 0; j < WORDS_PER_PASSAGE; j++)
            g_string_append_printf(text, "w%d ", (int)pow(N_WORDS, draw()));
        Item item = {id, ITEM_PASSAGE, .thread = file, .position = number, .text = text->str, .importance = 0.5};
        draw_vector(vector, vector + dimensions, number % PASSAGES_PER_FILE == 0);
        must(memory_store_item(memory, &item, &error) ?: vectors_put(memory, number, vector, dimensions, &error));
    }
    return 0;
}

static void scan(Memory *memory, const float *query, Shortlist *nearest)
{
    g_autofree float *vector = g_new(float, dimensions);
    g_autoptr(Rows) rows = NULL;

    must(memory_query(memory, &rows, &error, "SELECT number, vector FROM vectors", ""));
    while (must(database_run(rows, &error)) == DATABASE_ROW) {
        memcpy(vector, sqlite3_column_blob(rows, 1), dimensions * sizeof *vector);
        shortlist_offer(nearest, sqlite3_column_int64(rows, 0), vector_dot(query, vector, dimensions));
    }
    shortlist_finish(nearest);
}

/* The queries are stored vectors, so the nearest of all, which is the query itself, does not count. */
static double measure_agreement(Memory *memory, size_t capacity)
{
    int64_t n_scopes = select_number(memory, "SELECT max(number) + 1 FROM scopes");
    int64_t n_items = select_number(memory, "SELECT max(number) FROM items");
    g_autoptr(GByteArray) scopes = g_byte_array_set_size(g_byte_array_new(), n_scopes);
    size_t n_found = 0;

    memset(scopes->data, true, scopes->len);
    for (int i = 0; i < N_QUERIES; i++) {
        g_auto(Shortlist) exact = shortlist_new(scopes, N_NEAREST + 1);
        g_auto(Shortlist) found = shortlist_new(scopes, capacity + 1);
        g_autoptr(Rows) row = NULL;

        must(memory_query(memory, &row, &error, "SELECT vector FROM vectors WHERE number >= ?", "I",
                          (int64_t)(draw() * n_items))
                 ?: database_run(row, &error));
        g_autofree float *query = g_memdup2(sqlite3_column_blob(row, 0), dimensions * sizeof *query);
        scan(memory, query, &exact);
        must(vectors_search(memory, query, dimensions, &found, &error));
        for (size_t j = 1; j <= N_NEAREST; j++)
            n_found += g_array_index(found.entries, Entry, j).score >= exact.floor;
    }
    return (double)n_found / (N_QUERIES * N_NEAREST);
}

/* A child's peak starts at its parent's size, which for Python would hide it. */
static int time_command(char **command)
{
    int64_t start_usec = g_get_monotonic_time();
    posix_spawn_file_actions_t actions;
    struct rusage usage;
    int status;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (posix_spawn(&pid, command[0], &actions, NULL, command, environ) != 0 || wait4(pid, &status, 0, &usage) < 0)
        errx(1, "cannot run %s", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    printf("%.2f %ld\n", (g_get_monotonic_time() - start_usec) / 1e3, usage.ru_maxrss);
    return status != 0;
}

int main(int argc, char **argv)
{
    const char *verb = argc > 1 ? argv[1] : "";
    int64_t count = argc > 2 ? g_ascii_strtoll(argv[2], NULL, 10) : 0;
    g_autoptr(Memory) memory = NULL;

    if (g_str_equal(verb, "time") && argc > 2)
        return time_command(argv + 2);
    must(config_load(&error) ?: memory_open(&memory, &error));
    if (!(dimensions = select_number(memory, "SELECT max(dimensions) FROM embedder")))
        errx(1, "this memory has no embedding model");

    if (g_str_equal(verb, "fill")) {
        while (count > 0)
            must(memory_change(memory, add_passages, &count, &error));
    } else if (g_str_equal(verb, "scan")) {
        g_autofree float *query = g_new0(float, 2 * dimensions);
        g_auto(Shortlist) nearest = shortlist_new(NULL, N_NEAREST);

        draw_vector(query, query + dimensions, true);
        scan(memory, query, &nearest);
    } else if (g_str_equal(verb, "agree") && count >= N_NEAREST) {
        printf("%.3f\n", measure_agreement(memory, count));
    } else {
        errx(2, "the top of recall-store.c has the usage");
    }
    return 0;
}
