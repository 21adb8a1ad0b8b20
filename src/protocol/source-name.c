#include "protocol/source-name.h"

#include <string.h>

#include "base/frame.h"

#define MAX_PATH_BYTES 1024
#define MAX_SEGMENT_BYTES 96 /* the Hub's own limit */

#define GGUF_SUFFIX ".gguf"
/* 0 stands for a digit. */
#define SPLIT_PATTERN "-00000-of-00000"

static bool skip_prefix(const char **text, const char *prefix)
{
    if (g_ascii_strncasecmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

const char *hub_name_skip_host(const char *text)
{
    const char *rest = text;

    if (!skip_prefix(&rest, "https://"))
        skip_prefix(&rest, "http://");
    skip_prefix(&rest, "www.");
    return skip_prefix(&rest, "hf.co/") || skip_prefix(&rest, "huggingface.co/") ? rest : text;
}

bool relative_path_is_safe(const char *path)
{
    if (!path[0] || strlen(path) > MAX_PATH_BYTES || !g_utf8_validate(path, -1, NULL))
        return false;
    for (const char *c = path; *c; c = g_utf8_next_char(c))
        if (g_unichar_iscntrl(g_utf8_get_char(c)))
            return false;

    g_auto(GStrv) segments = g_strsplit(path, "/", -1);
    for (char **segment = segments; *segment; segment++)
        if (!**segment || g_str_equal(*segment, ".") || g_str_equal(*segment, ".."))
            return false;
    return true;
}

/* The length of the owner's or the repository's name that `text` starts with, or 0. */
static size_t segment_length(const char *text)
{
    size_t n = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");

    return text[0] == '.' || n > MAX_SEGMENT_BYTES ? 0 : n;
}

/* [@REVISION][:TAG] */
static bool parse_suffixes(const char *text, HubName *name)
{
    if (*text == '@') {
        size_t n = strcspn(text, ":");

        name->revision = g_strndup(text + 1, n - 1);
        text += n;
    }
    if (*text == ':')
        name->tag = g_strdup(text + 1);
    return !*text || *text == ':';
}

/* What a browser shows after the repository: nothing, tree/REVISION, or blob/REVISION/FILE and its download link. */
static bool parse_page(const char *text, HubName *name)
{
    g_autofree char *path = g_strndup(text, strcspn(text, "?#"));
    g_auto(GStrv) words = g_strsplit(path, "/", 3);

    if (!words[0])
        return true;
    if (!words[1] || !g_strv_contains((const char *[]){"tree", "blob", "resolve", NULL}, words[0]))
        return false;
    if (!g_str_equal(words[1], "main") && !(name->revision = g_uri_unescape_string(words[1], NULL)))
        return false;
    if (!words[2] || !words[2][0])
        return true;
    name->tag = g_uri_unescape_string(words[2], NULL);
    return name->tag != NULL;
}

static bool parse(const char *text, HubName *name)
{
    const char *start = hub_name_skip_host(text);
    size_t n_owner = segment_length(start);
    size_t n_repo = n_owner > 0 && start[n_owner] == '/' ? segment_length(start + n_owner + 1) : 0;

    /* An owner who is named like the host would be taken for that when the name is read again. */
    if (n_repo == 0 || hub_name_skip_host(start) != start)
        return false;
    name->repository = g_strndup(start, n_owner + 1 + n_repo);

    const char *rest = start + strlen(name->repository);
    bool is_page = start != text && *rest && strchr("/?#", *rest);
    if (!(is_page ? parse_page(rest + (*rest == '/'), name) : parse_suffixes(rest, name)))
        return false;
    if (name->tag && g_ascii_strcasecmp(name->tag, "latest") == 0)
        g_clear_pointer(&name->tag, g_free);
    /* Written out, a revision would end at a colon, which git allows in none. */
    return (!name->revision || (relative_path_is_safe(name->revision) && !strchr(name->revision, ':'))) &&
           (!name->tag || relative_path_is_safe(name->tag));
}

int hub_name_parse(const char *text, HubName *ret, Error *error)
{
    HubName name = {0};

    if (parse(text, &name)) {
        *ret = name;
        return 0;
    }
    hub_name_clear(&name);
    return error_set(error, -EINVAL,
                     "cannot pull '%.200s': give a Hugging Face name as OWNER/REPO[:QUANTIZATION], such as "
                     "HuggingFaceTB/SmolLM2-135M-Instruct; llmctl also takes a GGUF file, a checkpoint's folder, or a "
                     "model that Ollama has already stored on this machine",
                     text);
}

char *hub_name_to_string(const HubName *name)
{
    return g_strconcat(name->repository, name->revision ? "@" : "", name->revision ?: "", name->tag ? ":" : "",
                       name->tag ?: "", NULL);
}

void hub_name_clear(HubName *name)
{
    g_clear_pointer(&name->repository, g_free);
    g_clear_pointer(&name->revision, g_free);
    g_clear_pointer(&name->tag, g_free);
}

bool gguf_name_has_suffix(const char *name)
{
    size_t n = strlen(name);

    return n > strlen(GGUF_SUFFIX) && g_ascii_strcasecmp(name + n - strlen(GGUF_SUFFIX), GGUF_SUFFIX) == 0;
}

bool gguf_name_is_projector(const char *name)
{
    g_autofree char *base = g_path_get_basename(name);

    return strcasestr(base, "mmproj") != NULL;
}

/* Returns the length of the stem. *ret_n_parts is 0 for a name without a split suffix. */
static size_t split_name(const char *name, unsigned *ret_n_parts)
{
    *ret_n_parts = 0;
    if (!gguf_name_has_suffix(name))
        return strlen(name);

    size_t end = strlen(name) - strlen(GGUF_SUFFIX);
    if (end <= strlen(SPLIT_PATTERN))
        return end;

    const char *suffix = name + end - strlen(SPLIT_PATTERN);
    for (size_t i = 0; SPLIT_PATTERN[i]; i++)
        if (SPLIT_PATTERN[i] == '0' ? !g_ascii_isdigit(suffix[i]) : suffix[i] != SPLIT_PATTERN[i])
            return end;

    /* All parts of a model must fit in one message. */
    guint64 part = g_ascii_strtoull(suffix + 1, NULL, 10);
    guint64 n_parts = g_ascii_strtoull(suffix + strlen("-00000-of-"), NULL, 10);
    if (part < 1 || part > n_parts || n_parts > FRAME_MAX_FDS)
        return end;
    *ret_n_parts = (unsigned)n_parts;
    return (size_t)(suffix - name);
}

char *gguf_name_stem(const char *name)
{
    unsigned n_parts;

    return g_strndup(name, split_name(name, &n_parts));
}

GStrv gguf_name_parts(const char *name)
{
    unsigned n_parts;
    size_t n_stem = split_name(name, &n_parts);
    GStrv parts = g_new0(char *, n_parts + 2);

    if (n_parts == 0)
        parts[0] = g_strdup(name);
    for (unsigned i = 0; i < n_parts; i++)
        parts[i] = g_strdup_printf("%.*s-%05u-of-%05u%s", (int)n_stem, name, i + 1, n_parts,
                                   name + n_stem + strlen(SPLIT_PATTERN));
    return parts;
}

char *gguf_name_first_part(const char *name)
{
    g_auto(GStrv) parts = gguf_name_parts(name);

    return g_strdup(parts[0]);
}
