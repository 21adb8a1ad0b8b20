#include "protocol/sealed-file.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

#define CHUNK_BYTES (1 << 20)
#define TAG_BYTES crypto_secretstream_xchacha20poly1305_ABYTES
#define HASH_BYTES 16
#define MAX_KEY_FILE_BYTES 256
#define WIPED_STACK_BYTES (64 << 10)
#define KDF_CONTEXT "llmdseal"

enum {
    SUBKEY_STREAM = 1,
    SUBKEY_HEADER = 2,
};

static const char magic[16] = "llmd sealed 1\n";

typedef struct Header {
    char magic[sizeof magic];
    uint64_t plain_bytes_le;
    uint8_t label[HASH_BYTES]; /* which part of which model */
    uint8_t stream[crypto_secretstream_xchacha20poly1305_HEADERBYTES];
    uint8_t mac[HASH_BYTES];      /* of all before it */
    uint8_t checksum[HASH_BYTES]; /* likewise, without a key: this tells a damaged header from a wrong key */
} Header;
G_STATIC_ASSERT(sizeof(Header) == 96);

/* All that is secret on the way through a file. */
typedef struct Stream {
    int fd;
    uint64_t file_bytes;
    uint8_t stream_key[SEAL_KEY_BYTES], header_key[SEAL_KEY_BYTES];
    crypto_secretstream_xchacha20poly1305_state state;
    uint8_t plain[CHUNK_BYTES], sealed[CHUNK_BYTES + TAG_BYTES];
} Stream;

const Field seal_fields[] = {
    {"key_file", FIELD_STRING, offsetof(Seal, key_file), .max = PATH_MAX},
    {"credential", FIELD_STRING, offsetof(Seal, credential), .max = NAME_MAX},
    {"credentials_dir", FIELD_STRING, offsetof(Seal, credentials_dir)},
    {"digest", FIELD_STRING, offsetof(Seal, digest)},
    {0},
};

/* Fewer than `size` bytes only at the end of the file. */
static ssize_t read_fully(int fd, void *bytes, size_t size)
{
    size_t done = 0;

    for (ssize_t n = 1; done < size && n > 0; done += (size_t)n)
        if ((n = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, size - done))) < 0)
            return -errno;
    return (ssize_t)done;
}

/* `text` ends with a NUL. Thirty-two bytes of text would be a password, and too weak. */
static bool parse_key(const char *text, size_t length, SealKey *ret)
{
    size_t n_bytes;

    if (length == SEAL_KEY_BYTES && !g_utf8_validate_len(text, length, NULL)) {
        memcpy(ret->bytes, text, length);
        return true;
    }

    size_t start = g_str_has_prefix(text, "\ufeff") ? 3 : 0;
    while (length > start && g_ascii_isspace(text[length - 1]))
        length--;
    return sodium_hex2bin(ret->bytes, sizeof ret->bytes, text + start, length - start, " \t\r\n", &n_bytes, NULL) ==
               0 &&
           n_bytes == sizeof ret->bytes;
}

static int fail_to_read_key(const Seal *seal, int code, Error *error)
{
    if (seal->credential && code == -ENOENT)
        return error_set(error, -EIO,
                         "llmd has no credential '%s'; add LoadCredential=%s:FILE to its service, and restart it",
                         seal->credential, seal->credential);
    return error_set(error, -EIO, "llmd, as uid %u, cannot read the key in %s: %s%s", (unsigned)geteuid(),
                     seal->key_file ?: seal->credential, g_strerror(-code),
                     seal->key_file && code == -EACCES ? "; chown it to that uid, and let it enter the folder" : "");
}

int seal_key_read(const Seal *seal, SealKey *ret, Error *error)
{
    g_autofree char *path = seal->key_file          ? g_strdup(seal->key_file)
                            : seal->credentials_dir ? g_build_filename(seal->credentials_dir, seal->credential, NULL)
                                                    : NULL;
    char text[MAX_KEY_FILE_BYTES + 1] = {0};
    struct stat status;

    if (sodium_init() < 0)
        return error_set(error, -EIO, "cannot start libsodium");
    if (!path)
        return fail_to_read_key(seal, -ENOENT, error);

    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_to_read_key(seal, -errno, error);
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is not a regular file, and the key must be there at every load", path);

    ssize_t length = read_fully(fd, text, MAX_KEY_FILE_BYTES);
    bool valid = length >= 0 && length < MAX_KEY_FILE_BYTES && parse_key(text, (size_t)length, ret);

    sodium_memzero(text, sizeof text);
    if (length < 0)
        return fail_to_read_key(seal, (int)length, error);
    if (!valid)
        return error_set(error, -EINVAL,
                         "%s holds no key, which is 64 hexadecimal digits in ASCII; 'llmctl seal --new-key FILE' makes "
                         "one",
                         path);
    return 0;
}

void seal_key_wipe(SealKey *key)
{
    sodium_memzero(key, sizeof *key);
    sodium_stackzero(WIPED_STACK_BYTES);
}

static void stream_free(Stream *stream)
{
    fd_close(&stream->fd);
    sodium_memzero(stream, sizeof *stream);
    g_free(stream);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_free)

static int stream_open(Stream *stream, const SealPart *part, Error *error)
{
    struct stat status;

    stream->fd = open(part->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (stream->fd < 0 || fstat(stream->fd, &status) < 0)
        return error_set(error, -EIO, "cannot open %s: %s", part->path, g_strerror(errno));

    stream->file_bytes = (uint64_t)status.st_size;
    crypto_kdf_derive_from_key(stream->stream_key, SEAL_KEY_BYTES, SUBKEY_STREAM, KDF_CONTEXT, part->key->bytes);
    crypto_kdf_derive_from_key(stream->header_key, SEAL_KEY_BYTES, SUBKEY_HEADER, KDF_CONTEXT, part->key->bytes);
    return 0;
}

static int fail_damaged(const SealPart *part, const char *how, Error *error)
{
    return error_set(error, -EIO, "%s %s; restore it from a backup, or pull the model again", part->path, how);
}

static int stream_read(const Stream *stream, const SealPart *part, void *bytes, size_t size, Error *error)
{
    ssize_t n = read_fully(stream->fd, bytes, size);

    if (n < 0)
        return error_set(error, -EIO, "cannot read %s: %s", part->path, g_strerror((int)-n));
    return (size_t)n < size ? fail_damaged(part, "is cut short", error) : 0;
}

static void make_label(const SealPart *part, uint8_t ret[HASH_BYTES])
{
    g_autofree char *text = g_strdup_printf("%s %zu", part->seal->digest, part->index);

    crypto_generichash(ret, HASH_BYTES, (const uint8_t *)text, strlen(text), NULL, 0);
}

static void make_mac(const Stream *stream, const Header *header, uint8_t ret[HASH_BYTES])
{
    crypto_generichash(ret, HASH_BYTES, (const uint8_t *)header, offsetof(Header, mac), stream->header_key,
                       SEAL_KEY_BYTES);
}

static void make_checksum(const Header *header, uint8_t ret[HASH_BYTES])
{
    crypto_generichash(ret, HASH_BYTES, (const uint8_t *)header, offsetof(Header, checksum), NULL, 0);
}

int sealed_file_encrypt(const SealPart *part, SealSink sink, void *data, Error *error)
{
    g_autoptr(Stream) stream = g_new0(Stream, 1);

    int r = stream_open(stream, part, error);
    if (r < 0)
        return r;

    Header header = {.plain_bytes_le = GUINT64_TO_LE(stream->file_bytes)};
    memcpy(header.magic, magic, sizeof magic);
    make_label(part, header.label);
    crypto_secretstream_xchacha20poly1305_init_push(&stream->state, header.stream, stream->stream_key);
    make_mac(stream, &header, header.mac);
    make_checksum(&header, header.checksum);
    r = sink((const uint8_t *)&header, sizeof header, data, error);

    for (uint64_t n_left = stream->file_bytes; r == 0 && n_left > 0;) {
        size_t size = (size_t)MIN(n_left, CHUNK_BYTES);

        if ((r = stream_read(stream, part, stream->plain, size, error)) < 0)
            return r;
        n_left -= size;
        crypto_secretstream_xchacha20poly1305_push(&stream->state, stream->sealed, NULL, stream->plain, size, NULL, 0,
                                                   n_left > 0 ? 0 : crypto_secretstream_xchacha20poly1305_TAG_FINAL);
        r = sink(stream->sealed, size + TAG_BYTES, data, error);
    }
    return r;
}

static int check_header(const Stream *stream, const SealPart *part, const Header *header, Error *error)
{
    uint64_t plain_bytes = GUINT64_FROM_LE(header->plain_bytes_le);
    uint64_t expected = sizeof *header + plain_bytes + (plain_bytes + CHUNK_BYTES - 1) / CHUNK_BYTES * TAG_BYTES;
    uint8_t checksum[HASH_BYTES], mac[HASH_BYTES], label[HASH_BYTES];

    make_checksum(header, checksum);
    make_mac(stream, header, mac);
    make_label(part, label);
    if (memcmp(header->magic, magic, sizeof magic) != 0)
        return fail_damaged(part, "is damaged, or was sealed by a newer llmd", error);
    if (memcmp(header->checksum, checksum, HASH_BYTES) != 0)
        return fail_damaged(part, "is damaged in its header", error);
    if (sodium_memcmp(header->mac, mac, HASH_BYTES) != 0)
        return error_set(error, -EIO, "the key in %s%s is not the one that the model was sealed with",
                         part->seal->key_file ? "" : "the credential ", part->seal->key_file ?: part->seal->credential);
    if (memcmp(header->label, label, HASH_BYTES) != 0)
        return fail_damaged(part, "belongs to another model, or is another part of this one", error);
    if (stream->file_bytes != expected)
        return fail_damaged(part, stream->file_bytes < expected ? "is cut short" : "is too long", error);
    return 0;
}

int sealed_file_decrypt(const SealPart *part, SealSink sink, void *data, Error *error)
{
    g_autoptr(Stream) stream = g_new0(Stream, 1);
    Header header = {0};
    int r;

    if ((r = stream_open(stream, part, error)) < 0 ||
        (r = stream_read(stream, part, &header, sizeof header, error)) < 0 ||
        (r = check_header(stream, part, &header, error)) < 0)
        return r;

    /* The header vouches for the length, so the last chunk's tag has nothing to add. */
    crypto_secretstream_xchacha20poly1305_init_pull(&stream->state, header.stream, stream->stream_key);
    for (uint64_t n_left = GUINT64_FROM_LE(header.plain_bytes_le); r == 0 && n_left > 0;) {
        size_t size = (size_t)MIN(n_left, CHUNK_BYTES);

        if ((r = stream_read(stream, part, stream->sealed, size + TAG_BYTES, error)) < 0)
            return r;
        if (crypto_secretstream_xchacha20poly1305_pull(&stream->state, stream->plain, NULL, NULL, stream->sealed,
                                                       size + TAG_BYTES, NULL, 0) != 0)
            return fail_damaged(part, "is damaged, or has been tampered with", error);
        n_left -= size;
        r = sink(stream->plain, size, data, error);
    }
    return r;
}
