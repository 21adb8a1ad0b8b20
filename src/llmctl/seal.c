/* The commands that encrypt a stored model, and decrypt it again. The daemon's children read the key; llmctl only says
 * where it is, or makes one. */
#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/commands.h"
#include "llmctl/progress.h"
#include "protocol/sealed-file.h"

static int write_new_key(int fd)
{
    g_auto(SealKey) key;
    char text[2 * sizeof key.bytes + 1];

    randombytes_buf(key.bytes, sizeof key.bytes);
    sodium_bin2hex(text, sizeof text, key.bytes, sizeof key.bytes);
    text[sizeof text - 1] = '\n';

    ssize_t n = write(fd, text, sizeof text);
    int r = n >= 0 && (size_t)n < sizeof text ? -ENOSPC : n < 0 || fsync(fd) < 0 ? -errno : 0;

    sodium_memzero(text, sizeof text);
    return r;
}

static int make_key(const char *path, Error *error)
{
    g_autofree char *folder = g_path_get_dirname(path);

    if (sodium_init() < 0)
        return error_set(error, -EIO, "cannot start libsodium");

    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return error_set(error, -EEXIST, "%s exists, and a key is never overwritten; use it with --key-file", path);
    if (fd < 0)
        return error_set_errno(error, -errno, "cannot make %s", path);

    int r = write_new_key(fd) ?: folder_sync(folder);
    if (r < 0) {
        unlink(path);
        return error_set_errno(error, r, "cannot write %s", path);
    }
    notice("Wrote a key to %s. Keep a copy: without it, what it seals is lost.", path);
    return 0;
}

/* Neither error repeats the name, since people put the key itself there, and the daemon would record it. */
static int locate_key(const char *key_file, const char *credential, json_t **ret, Error *error)
{
    g_autofree char *path = key_file ? g_canonicalize_filename(key_file, NULL) : NULL;

    if (path && access(path, F_OK) < 0 && errno != EACCES)
        return error_set_errno(error, -errno, "cannot find the file that --key-file names");
    if (credential && g_regex_match_simple("^[[:xdigit:]]{64}$", credential, 0, 0))
        return error_set(error, -EINVAL, "--credential takes the name of a credential, and not the key itself");

    json_t *parameters = json_pack("{ss* ss*}", "key_file", path, "credential", credential);
    if (!parameters)
        return error_set(error, -EILSEQ, "the key's name is not UTF-8");
    *ret = parameters;
    return 0;
}

static int change_model(const char *method, const char *key_file, const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) parameters = NULL, reply = NULL;

    if (locate_key(key_file, option_value(invocation, "credential"), &parameters, error) < 0)
        return error->code;
    json_object_set_new(parameters, "model", json_string_lossy(argument_at(invocation, 0), -1));
    if (progress_follow_call(method, parameters, NULL, "model", &reply, error) < 0)
        return error->code;

    if (option_given(invocation, "json"))
        output_json(reply);
    else
        output_line("%s is %s", reply_text(reply, "name"),
                    json_is_true(json_get(reply, "sealed")) ? "sealed" : "no longer sealed");
    return 0;
}

static int seal(const Invocation *invocation, Error *error)
{
    const char *new_key = option_value(invocation, "new-key");

    if (new_key && (option_given(invocation, "key-file") || option_given(invocation, "credential")))
        return error_set(error, -EINVAL, "give only one of --new-key, --key-file and --credential");
    if (new_key && make_key(new_key, error) < 0)
        return error->code;
    if (!argument_at(invocation, 0))
        return new_key ? 0 : error_set(error, -EINVAL, "name a model to seal, or make a key with --new-key FILE");
    return change_model("SealModel", new_key ?: option_value(invocation, "key-file"), invocation, error);
}

static int unseal(const Invocation *invocation, Error *error)
{
    return change_model("UnsealModel", option_value(invocation, "key-file"), invocation, error);
}

/* Only `seal` has the first. */
static const Option options[] = {
    {"new-key", "FILE", "Write a new key to this file, and seal with it if a model is named"},
    {"key-file", "FILE", "The key is in this file, which llmd reads at every load"},
    {"credential", "NAME", "The key is this systemd credential of the service"},
    {OPTION_JSON},
    {0},
};

const Command seal_command = {"seal", "[MODEL]", "Encrypt a stored model, or make a key for that", 0, 1, options, seal};
const Command unseal_command = {"unseal",    "MODEL", "Store a sealed model in the clear again", 1, 1,
                                options + 1, unseal};
