/* A platform's name, and all that it says on one connection. Each message that comes of it is UTF-8, and not much
 * longer than what was sent. */
#include "agent-fuzz.h"
#include "agent/channels/feishu-frame.h"
#include "agent/channels/gateway.h"
#include "agent/channels/link.h"

#define KEY "0123456789abcdef01234567"
/* A name of 100 characters may stand for each byte. */
#define MAX_GROWTH 401

/* A command is the text's first word, and its argument all that follows. */
static void check_command(const char *text)
{
    const char *argument = NULL;
    g_autofree char *command = command_split(text, &argument);

    if (command) {
        g_assert_true(g_ascii_strncasecmp(text, command, strlen(command)) == 0 && !strchr(command + 1, '/'));
        g_assert_cmpuint(strlen(command) + strspn(text + strlen(command), " \t\r\n"), ==, (size_t)(argument - text));
    }
}

static int accept_message(Link *link, const Incoming *message, void *max_bytes, Error *error)
{
    const char *texts[] = {message->id, message->sender, message->name, message->group, message->thread, message->text};
    json_t *file;
    size_t i;

    for (i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_utf8(texts[i] ?: "");
    g_assert_cmpuint(strlen(message->text ?: ""), <=, *(size_t *)max_bytes);
    check_command(message->text ?: "");
    json_array_foreach(message->files, i, file) {
        g_auto(ChatFile) download = {0};

        int r = link->platform->fetch(link, file, NULL, &download, error);
        fuzz_succeeded(r, error);
        g_assert_true(r < 0 || download.bytes);
    }
    return 0;
}

/* A mutation would spoil a length or a signature, and never reach the event inside. */

static void put_in_frame(GString *event)
{
    static const char start[] = "\x20\x01\x2a\x0d\x0a\x04type\x12\x05"
                                "event";
    g_autoptr(GString) rest = g_string_new(start),
                       frame = feishu_frame_answer(&(FeishuFrame){.rest = rest}, event->str);

    g_string_assign(event, frame->str);
}

static void sign(GString *body)
{
    int64_t now = g_get_real_time() / G_USEC_PER_SEC;
    g_autofree char *signed_text = g_strdup_printf("a.%" G_GINT64_FORMAT ".%s", now, body->str);
    g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)KEY, strlen(KEY));
    guint8 digest[32];

    g_hmac_update(hmac, (const guchar *)signed_text, -1);
    g_hmac_get_digest(hmac, digest, &(gsize){sizeof digest});

    g_autofree char *signature = g_base64_encode(digest, sizeof digest);
    g_autofree char *head = g_strdup_printf(
        "POST\nwebhook-id: a\nwebhook-timestamp: %" G_GINT64_FORMAT "\nwebhook-signature: v1,%s\n\n", now, signature);
    g_string_prepend(body, head);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const char *name = parts_take(&parts)->str;
    ChannelSettings settings = {.id = "bot", .listen = "nowhere"};
    Error error = {0};

    while (settings.platform < PLATFORM_WEBHOOK && !g_str_equal(platform_names[settings.platform], name))
        settings.platform++;
    for (size_t i = 1; i < parts.all->len; i++) {
        GString *part = parts.all->pdata[i];

        if (settings.platform == PLATFORM_FEISHU && g_str_has_prefix(part->str, "{\"header\""))
            put_in_frame(part);
        if (settings.platform == PLATFORM_WEBHOOK && part->str[0] == '{')
            sign(part);
    }

    Link *link = link_new(&settings, accept_message, &(size_t){MAX_GROWTH * input->size});
    link->secret = g_base64_encode((const guchar *)KEY, strlen(KEY));
    link->app_token = g_strdup("app-token");
    outside_play(&parts);
    fuzz_succeeded(link->platform->receive(link, NULL, &error), &error);
    link_free(link);
}
