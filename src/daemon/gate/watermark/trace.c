#include "daemon/gate/watermark/trace.h"

#include <string.h>

#include "daemon/gate/watermark/marked-days.h"
#include "protocol/watermark-score.h"

/* The highest p-value at which somebody is named. */
#define THRESHOLD 1e-6
/* Smaller ones are reported as this, which a double can still hold. */
#define MIN_P_VALUE 1e-300
/* Bytes of text times tests: a few minutes of one core. */
#define MAX_WORK 2e10
/* Grams to score before other work gets a turn on the thread, and a cancellation is noticed. */
#define SLICE_GRAMS 2000000

/* Word processors curl quotes, but so do some models. A text that has such quotes is tested both ways. */
typedef enum Quoting {
    QUOTING_GIVEN,
    QUOTING_STRAIGHT,
    N_QUOTINGS,
} Quoting;

typedef struct Suspect {
    char *account, *user;
    Day day;
    Evidence evidence; /* the strongest that any reading gave... */
    const char *model; /* ...and which that was */
    Quoting quoting;
} Suspect;

/* The text as one model's tokenizer splits it. */
typedef struct Reading {
    char *model;
    GPtrArray *suspects;
} Reading;

struct Trace {
    Router *router;
    TraceQuery query;
    Model *model;                  /* the query's at first, if it names one; then that of the reading under way */
    Request *requests[N_QUOTINGS]; /* to tokenize the text; the second is NULL if it would be the same */
    GHashTable *suspects;          /* by day and account */
    GPtrArray *readings;
    size_t n_tests, max_grams;
    json_t *skipped;
    bool cancelled;
    Error error; /* the last reading's that failed */
    TraceDone done;
    void *data;

    /* The reading under way. While it is being scored, these and the suspects are the other thread's. */
    size_t n_read, n_tested;
    Quoting quoting;
    Task *task;
    json_t *pieces;
    Grams *grams;
};

static void suspect_free(void *data)
{
    Suspect *suspect = data;

    g_free(suspect->account);
    g_free(suspect->user);
    g_free(suspect);
}

static void reading_free(void *data)
{
    Reading *reading = data;

    g_free(reading->model);
    g_ptr_array_unref(reading->suspects);
    g_free(reading);
}

static void trace_free(Trace *trace)
{
    model_unref(trace->model);
    for (Quoting quoting = 0; quoting < N_QUOTINGS; quoting++)
        request_free(trace->requests[quoting]);
    g_hash_table_unref(trace->suspects);
    g_ptr_array_unref(trace->readings);
    json_decref(trace->skipped);
    g_free(trace);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trace, trace_free)

static bool is_space(gunichar c)
{
    return g_unichar_isspace(c) || c == '\v' || c == 0x85;
}

/* Editors add these: a soft hyphen, a space of no width, and the byte order mark of a file that was appended. */
static bool is_invisible(gunichar c)
{
    return c == 0xad || c == 0x200b || c == 0xfeff;
}

static gunichar requote(gunichar c, Quoting quoting)
{
    if (quoting == QUOTING_GIVEN)
        return c;
    return c == 0x2018 || c == 0x2019 ? '\'' : c == 0x201c || c == 0x201d ? '"' : c;
}

/* Puts the text on one line, so that every way of wrapping or indenting it gives the same tokens. */
static char *flatten(const char *text, Quoting quoting)
{
    GString *flat = g_string_sized_new(strlen(text));
    bool space_due = false;

    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);

        if (is_space(c)) {
            space_due = flat->len > 0;
        } else if (!is_invisible(c)) {
            if (space_due)
                g_string_append_c(flat, ' ');
            g_string_append_unichar(flat, requote(c, quoting));
            space_due = false;
        }
    }
    return g_string_free(flat, FALSE);
}

/* `offset` counts as that of Evidence does. */
static json_int_t find_line(const char *text, Quoting quoting, size_t offset)
{
    json_int_t line = 1, found = 1;
    size_t n_passed = 0;

    for (const char *at = text; *at && n_passed <= offset; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);

        line += c == '\n' || (c == '\r' && at[1] != '\n');
        if (!is_space(c) && !is_invisible(c)) {
            n_passed += (size_t)g_unichar_to_utf8(requote(c, quoting), NULL);
            found = line;
        }
    }
    return found;
}

/* Bonferroni's bound: every test was a chance of a false match. */
static double get_p_value(const Trace *trace, const Suspect *suspect)
{
    return fmax(fmin(exp(suspect->evidence.log_p) * (double)trace->n_tests, 1), MIN_P_VALUE);
}

static int by_evidence(const void *a, const void *b)
{
    double x = (*(const Suspect *const *)a)->evidence.log_p, y = (*(const Suspect *const *)b)->evidence.log_p;

    return (x > y) - (x < y);
}

static json_t *describe_match(const Trace *trace, const Suspect *suspect)
{
    const Evidence *evidence = &suspect->evidence;

    return json_pack("{ss ss ss ss sf sI sI sI}", "user", suspect->user, "account", suspect->account, "day",
                     suspect->day.text, "model", suspect->model, "p_value", get_p_value(trace, suspect), "tokens",
                     (json_int_t)evidence->n_grams, "first_line",
                     find_line(trace->query.text, suspect->quoting, evidence->first), "last_line",
                     find_line(trace->query.text, suspect->quoting, evidence->last));
}

static json_t *make_report(const Trace *trace)
{
    g_autoptr(GPtrArray) named = g_ptr_array_new();
    json_t *matches = json_array();
    double p_value = 1;
    GHashTableIter iterator;
    Suspect *suspect;

    g_hash_table_iter_init(&iterator, trace->suspects);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&suspect)) {
        p_value = fmin(p_value, get_p_value(trace, suspect));
        if (get_p_value(trace, suspect) <= THRESHOLD)
            g_ptr_array_add(named, suspect);
    }
    g_ptr_array_sort(named, by_evidence);
    for (size_t i = 0; i < named->len; i++)
        json_array_append_new(matches, describe_match(trace, named->pdata[i]));

    return json_pack("{so sf sf sI sI sO}", "matches", matches, "p_value", p_value, "threshold", THRESHOLD,
                     "candidates", (json_int_t)g_hash_table_size(trace->suspects), "tokens",
                     (json_int_t)trace->max_grams, "skipped", trace->skipped);
}

static void finish(Trace *trace)
{
    bool none_read = trace->readings->len > 0 && json_array_size(trace->skipped) == trace->readings->len;

    if (trace->cancelled)
        error_set(&trace->error, -ECANCELED, "the trace was cancelled");
    if (trace->cancelled || none_read)
        trace->done(NULL, &trace->error, trace->data);
    else
        trace->done(make_report(trace), NULL, trace->data);
    trace_free(trace);
    loop_release();
}

static const Reading *get_reading(const Trace *trace)
{
    return trace->readings->pdata[trace->n_read];
}

static void start_reading(void *data);

static void end_reading(Trace *trace, const Error *error)
{
    bool has_another = !error && trace->quoting == QUOTING_GIVEN && trace->requests[QUOTING_STRAIGHT];

    if (error) {
        json_array_append_new(trace->skipped,
                              json_pack("{ss ss}", "model", get_reading(trace)->model, "reason", error->message));
        trace->error = *error;
    }
    g_clear_pointer(&trace->pieces, json_decref);
    g_clear_pointer(&trace->grams, grams_free);
    trace->quoting = has_another ? QUOTING_STRAIGHT : QUOTING_GIVEN;
    trace->n_read += !has_another;
    trace->n_tested = 0;
    loop_defer(start_reading, trace);
}

static Grams *read_pieces(const json_t *pieces)
{
    Grams *grams = grams_new();

    for (size_t i = 0; i < json_array_size(pieces); i++) {
        size_t length;
        g_autofree guchar *piece = g_base64_decode(json_string_value(json_array_get(pieces, i)), &length);

        grams_add_piece(grams, (const char *)piece, length);
    }
    return grams;
}

static void score_slice(void *data)
{
    Trace *trace = data;
    const Reading *reading = get_reading(trace);

    trace->grams = trace->grams ?: read_pieces(trace->pieces);
    trace->max_grams = MAX(trace->max_grams, grams_count(trace->grams));
    for (size_t n = 0; n < SLICE_GRAMS && trace->n_tested < reading->suspects->len; n += grams_count(trace->grams)) {
        Suspect *suspect = reading->suspects->pdata[trace->n_tested++];
        WatermarkKey key = watermark_key_for(suspect->account, &suspect->day);
        Evidence evidence = grams_test(trace->grams, &key);

        explicit_bzero(&key, sizeof key);
        if (evidence.log_p < suspect->evidence.log_p) {
            suspect->evidence = evidence;
            suspect->model = reading->model;
            suspect->quoting = trace->quoting;
        }
    }
}

static void go_on_scoring(void *data)
{
    Trace *trace = data;

    if (trace->cancelled || trace->n_tested == get_reading(trace)->suspects->len)
        end_reading(trace, NULL);
    else
        loop_offload(LANE_BULK, score_slice, go_on_scoring, trace);
}

static void on_prepared(const Prepared *prepared, void *data)
{
    Task *task = ((Trace *)data)->task;

    task->ops->run(task);
}

static void on_event(const Event *event, void *data)
{
    Trace *trace = data;

    if (event->type == EVENT_TOKENS)
        trace->pieces = json_incref(event->pieces);
    if (!event_is_last(event))
        return;

    trace->task = NULL;
    if (event->error)
        end_reading(trace, event->error);
    else
        go_on_scoring(trace);
}

static void start_reading(void *data)
{
    Trace *trace = data;
    Error error;

    if (trace->cancelled || trace->n_read == trace->readings->len) {
        finish(trace);
        return;
    }

    model_unref(trace->model);
    trace->model = catalog_find(trace->router->catalog, get_reading(trace)->model);
    if (!trace->model) {
        error_set(&error, -ENOENT,
                  "'%s' marked answers, but has been removed; pull it again, or name a model with the same tokenizer "
                  "with --model",
                  get_reading(trace)->model);
        end_reading(trace, &error);
        return;
    }
    trace->task = router_prepare(trace->router, &(Work){.request = trace->requests[trace->quoting],
                                                        .model = trace->model,
                                                        .domain = "trace",
                                                        .owner = "trace",
                                                        .weight = 1,
                                                        .prepared = on_prepared,
                                                        .emit = on_event,
                                                        .data = trace});
}

static Reading *find_or_add_reading(Trace *trace, const char *model)
{
    for (size_t i = 0; i < trace->readings->len; i++)
        if (strcmp(((Reading *)trace->readings->pdata[i])->model, model) == 0)
            return trace->readings->pdata[i];

    Reading *reading = g_memdup2(&(Reading){g_strdup(model), g_ptr_array_new()}, sizeof(Reading));
    g_ptr_array_add(trace->readings, reading);
    return reading;
}

static void add_entry(const MarkedDay *entry, void *data)
{
    Trace *trace = data;

    if ((trace->query.since && strcmp(entry->day.text, trace->query.since) < 0) ||
        (trace->query.until && strcmp(entry->day.text, trace->query.until) > 0))
        return;

    g_autofree char *name = g_strjoin(" ", entry->day.text, entry->account, NULL);
    Suspect *suspect = g_hash_table_lookup(trace->suspects, name);

    if (suspect && trace->model)
        return;
    if (!suspect) {
        suspect = g_memdup2(&(Suspect){g_strdup(entry->account), g_strdup(entry->user), entry->day}, sizeof(Suspect));
        g_hash_table_insert(trace->suspects, g_steal_pointer(&name), suspect);
    }
    g_ptr_array_add(find_or_add_reading(trace, trace->model ? trace->model->name : entry->model)->suspects, suspect);
    trace->n_tests += trace->requests[QUOTING_STRAIGHT] ? 2 : 1;
}

static int check_day(const char *field, const char *day, Error *error)
{
    return !day || day_is_valid(day) ? 0 : error_set_field(error, -EINVAL, field, "must be a day, as YYYY-MM-DD");
}

static int check_query(const TraceQuery *query, Error *error)
{
    if (strlen(query->text) > TRACE_MAX_BYTES)
        return error_set(error, -E2BIG, "the text has %zu bytes, and at most %d can be traced at once; split it",
                         strlen(query->text), TRACE_MAX_BYTES);
    if (check_day("since", query->since, error) < 0 || check_day("until", query->until, error) < 0)
        return -EINVAL;
    if (query->since && query->until && strcmp(query->since, query->until) > 0)
        return error_set_field(error, -EINVAL, "since", "is later than 'until'");
    return 0;
}

static int make_request(const char *flat, Request **ret, Error *error)
{
    g_autoptr(json_t) json = json_pack("{ss s[s] sb}", "task", "tokenize", "input", flat, "pieces", true);

    return flat[0] ? request_new(json, ret, error) : error_set(error, -EINVAL, "there is no text to trace");
}

static int make_requests(Trace *trace, Error *error)
{
    g_autofree char *given = flatten(trace->query.text, QUOTING_GIVEN);
    g_autofree char *straight = flatten(trace->query.text, QUOTING_STRAIGHT);

    int r = make_request(given, &trace->requests[QUOTING_GIVEN], error);
    return r < 0 || strcmp(given, straight) == 0 ? r
                                                 : make_request(straight, &trace->requests[QUOTING_STRAIGHT], error);
}

static int choose_model(Trace *trace, Error *error)
{
    if (!trace->query.model)
        return 0;
    trace->model = model_ref(g_steal_pointer(&trace->query.model));
    return model_check_local(trace->model, "trace with", error) ?: model_check_task(trace->model, TASK_GENERATE, error);
}

int trace_start(Router *router, const TraceQuery *query, TraceDone done, void *data, Trace **ret, Error *error)
{
    g_autoptr(Trace) trace = g_new(Trace, 1);
    int r;

    *trace = (Trace){router,
                     *query,
                     .suspects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, suspect_free),
                     .readings = g_ptr_array_new_with_free_func(reading_free),
                     .skipped = json_array(),
                     .done = done,
                     .data = data};
    if ((r = check_query(query, error)) < 0 || (r = make_requests(trace, error)) < 0 ||
        (r = choose_model(trace, error)) < 0 ||
        (r = marked_days_for_each(router->catalog->store, add_entry, trace, error)) < 0)
        return r;
    if ((double)strlen(query->text) * (double)trace->n_tests > MAX_WORK)
        return error_set(error, -E2BIG,
                         "with %zu keys to test, at most %.0f bytes can be traced at once; split the text, or narrow "
                         "the days with --since and --until",
                         trace->n_tests, floor(MAX_WORK / (double)trace->n_tests));

    loop_hold();
    loop_defer(start_reading, trace);
    *ret = g_steal_pointer(&trace);
    return 0;
}

void trace_cancel(Trace *trace)
{
    if (trace->task && !trace->cancelled)
        trace->task->ops->cancel(trace->task);
    trace->cancelled = true;
}
