#include "agent/channels/settings.h"

#include <string.h>

#include "agent/core/proxy.h"

#define MAX_ID_BYTES 256
#define DAY_SEC 86400

const char *const platform_names[] = {"telegram", "slack", "feishu", "dingtalk", "wecom", "webhook", NULL};

static const Field gateway_fields[] = {
    {"max_turns", FIELD_INT, offsetof(GatewaySettings, max_turns), 1, 256},
    {"max_waiting", FIELD_INT, offsetof(GatewaySettings, max_waiting), 1, 10000},
    {"max_file_size", FIELD_INT, offsetof(GatewaySettings, max_file_bytes), 1, 1 << 28, .unit = UNIT_BYTES},
    {"approval_timeout", FIELD_INT, offsetof(GatewaySettings, approval_timeout_sec), 1, DAY_SEC, .unit = UNIT_SECONDS},
    {"pairing_timeout", FIELD_INT, offsetof(GatewaySettings, pairing_timeout_sec), 1, DAY_SEC, .unit = UNIT_SECONDS},
    {"outbox_timeout", FIELD_INT, offsetof(GatewaySettings, outbox_timeout_sec), 1, 30 * DAY_SEC, .unit = UNIT_SECONDS},
    {"keepalive", FIELD_REAL, offsetof(GatewaySettings, keepalive_sec), 0.1, 120, .unit = UNIT_SECONDS},
    {0},
};

const Section gateway_section = {
    .section = "channels",
    .fields = gateway_fields,
    .size = sizeof(GatewaySettings),
    .defaults = &(const GatewaySettings){.max_turns = 4,
                                         .max_waiting = 50,
                                         .max_file_bytes = 20 << 20,
                                         .approval_timeout_sec = 600,
                                         .pairing_timeout_sec = 3600,
                                         .outbox_timeout_sec = DAY_SEC,
                                         .keepalive_sec = 30},
};

const GatewaySettings *gateway_settings(void)
{
    return config_find(&gateway_section, NULL);
}

static const Field channel_fields[] = {
    {"platform", FIELD_ENUM, offsetof(ChannelSettings, platform), .names = platform_names},
    {"url", FIELD_STRING, offsetof(ChannelSettings, url)},
    {"proxy", FIELD_STRING, offsetof(ChannelSettings, proxy)},
    {"listen", FIELD_STRING, offsetof(ChannelSettings, listen)},
    {"id", FIELD_STRING, offsetof(ChannelSettings, id)},
    {"secret_file", FIELD_STRING, offsetof(ChannelSettings, secret_file), .unit = UNIT_PATH},
    {"app_token_file", FIELD_STRING, offsetof(ChannelSettings, app_token_file), .unit = UNIT_PATH},
    {"model", FIELD_STRING, offsetof(ChannelSettings, model)},
    {"allow_local_only", FIELD_BOOL, offsetof(ChannelSettings, allow_local_only)},
    {0},
};

static int finish_channel(void *entry, const Config *config, Error *error)
{
    ChannelSettings *channel = entry;
    const char *name = channel->heading.name;

    if (!g_regex_match_simple("^[a-z0-9][a-z0-9_-]{0,63}$", name, 0, 0))
        return error_set(error, -EINVAL,
                         "a channel's name has up to 64 of a-z, 0-9, '-' and '_', and starts with neither sign");
    for (PlatformKind kind = 0; kind < N_PLATFORMS && channel->platform == N_PLATFORMS; kind++)
        if (strcmp(name, platform_names[kind]) == 0)
            channel->platform = kind;
    if (channel->platform == N_PLATFORMS)
        return error_set(error, -EINVAL, "set 'platform' to telegram, slack, feishu, dingtalk, wecom or webhook");

    int r = proxy_check(channel->proxy, error);
    channel->proxy = proxy_for_request(channel->proxy);
    return r;
}

const Section channel_section = {
    .section = "channel",
    .fields = channel_fields,
    .named = true,
    .size = sizeof(ChannelSettings),
    .defaults = &(const ChannelSettings){.platform = N_PLATFORMS},
    .finish = finish_channel,
};

bool id_is_valid(const char *id)
{
    if (!id || !id[0] || strlen(id) > MAX_ID_BYTES || !g_utf8_validate(id, -1, NULL))
        return false;
    for (const char *c = id; *c; c = g_utf8_next_char(c))
        if (!g_unichar_isgraph(g_utf8_get_char(c)))
            return false;
    return true;
}

int address_parse(const char *address, const ChannelSettings **ret_channel, const char **ret_chat, Error *error)
{
    const char *colon = strchrnul(address, ':');
    g_autofree char *name = g_strndup(address, colon - address);
    const ChannelSettings *channel = config_find(&channel_section, name);

    if (!channel)
        return error_set(error, -ENOENT, "there is no [channel %s] in llm-agent.conf", name);
    if (*colon && (!id_is_valid(colon + 1) || strcmp(colon + 1, GROUP_PREFIX) == 0))
        return error_set(error, -EINVAL, "'%s' is no address; write CHANNEL, CHANNEL:PERSON or CHANNEL:group:ID",
                         address);
    *ret_channel = channel;
    *ret_chat = *colon ? colon + 1 : OWNER_CHAT;
    return 0;
}

static const Field chat_fields[] = {
    {"rights", FIELD_STRING, offsetof(ChatSettings, rights)},
    {"model", FIELD_STRING, offsetof(ChatSettings, model)},
    {"workspace", FIELD_STRING, offsetof(ChatSettings, workspace), .unit = UNIT_PATH},
    {"instructions", FIELD_STRING, offsetof(ChatSettings, instructions)},
    {"workflow_approvers", FIELD_STRINGS, offsetof(ChatSettings, workflow_approvers)},
    {0},
};

static int finish_chat(void *entry, const Config *config, Error *error)
{
    const ChannelSettings *channel;
    const char *chat;

    return address_parse(((Heading *)entry)->name, &channel, &chat, error);
}

const Section chat_section = {
    .section = "chat",
    .fields = chat_fields,
    .named = true,
    .size = sizeof(ChatSettings),
    .finish = finish_chat,
};

const ChatSettings *chat_settings_find(const ChannelSettings *channel, const char *chat, bool is_owners)
{
    static const ChatSettings defaults;
    const GPtrArray *all = config_list(&chat_section);
    const ChatSettings *found = &defaults;

    /* Not config_find(): ids that differ in letter case are different people. */
    for (size_t i = 0; i < all->len; i++) {
        const ChatSettings *entry = all->pdata[i];
        const ChannelSettings *its_channel;
        const char *its_chat;

        if (address_parse(entry->heading.name, &its_channel, &its_chat, NULL) < 0 || its_channel != channel)
            continue;
        if (strcmp(its_chat, chat) == 0)
            return entry;
        if (is_owners && strcmp(its_chat, OWNER_CHAT) == 0)
            found = entry;
    }
    return found;
}
