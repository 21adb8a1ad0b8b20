/* The command that replaces the private data in stdin. Its bytes go to llmd as they are, which libllm's JSON cannot do,
 * so it speaks RedactStream itself. One thread sends while the other receives. */
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/home.h"
#include "base/unix-socket.h"
#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/commands.h"

#define BLOCK_BYTES 65536
#define MAX_REPLY_BYTES 65536
#define MAX_OUTPUT_BYTES (256 << 20)

/* Static, since after a failure the thread may still be waiting for input when the program ends. */
static struct {
    int socket;
    Error error;
    atomic_bool failed;
} sender;

/* Fills the block, unless the input ends first. Returns its size. */
static ssize_t read_block(int fd, char *block, size_t size)
{
    size_t filled = 0;

    for (ssize_t n; filled < size && (n = read(fd, block + filled, size - filled)) != 0;) {
        if (n > 0)
            filled += (size_t)n;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return (ssize_t)filled;
}

/* Whether `n` ASCII characters follow each other, with a NUL before or after each. */
static bool has_wide_ascii(const char *bytes, size_t size, bool little, size_t n)
{
    size_t run = 0;

    for (size_t i = 0; i + 1 < size && run < n; i += 2)
        run = bytes[i + little] == '\0' && g_ascii_isprint(bytes[i + !little]) ? run + 1 : 0;
    return run == n;
}

/* Nothing would be found in it, and it would pass for clean. Without a byte order mark, it takes more to tell. */
static bool is_utf16(const char *bytes, size_t size)
{
    bool marked = size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    size_t n = marked ? 4 : 8, n_looked_at = marked ? size : MIN(size, 256);

    return has_wide_ascii(bytes, n_looked_at, true, n) || has_wide_ascii(bytes, n_looked_at, false, n);
}

static int send_input(Error *error)
{
    char block[BLOCK_BYTES];

    for (bool is_first = true;; is_first = false) {
        ssize_t n = read_block(STDIN_FILENO, block, sizeof block);

        if (n < 0)
            return error_set_errno(error, (int)n, "cannot read the input");
        if (is_first && is_utf16(block, (size_t)n))
            return error_set(error, -EILSEQ, "the input is UTF-16 text; convert it with 'iconv -f UTF-16 -t UTF-8'");
        /* If llmd has gone, the receiver tells why. */
        if (frame_send(sender.socket, block, (size_t)n, NULL, 0) < 0 || n < BLOCK_BYTES)
            return 0;
    }
}

static void *run_sender(void *unused)
{
    sender.failed = send_input(&sender.error) < 0;
    shutdown(sender.socket, sender.failed ? SHUT_RDWR : SHUT_WR);
    return NULL;
}

static int hung_up(Error *error)
{
    return error_set(error, -ECONNRESET, "llmd hung up before the end of the input");
}

/* Returns 1 if more follows. */
static int receive_output(Error *error)
{
    g_auto(FrameReader) reader = {.max_bytes = MAX_REPLY_BYTES};
    g_autoptr(json_t) reply = NULL;

    if (channel_receive(&reader, sender.socket, NULL, &reply, error) <= 0)
        return hung_up(error);
    if (json_get(reply, "error"))
        return error_from_json(reply, error);

    ssize_t size = CLAMP(reply_integer(json_get(reply, "parameters"), "size"), 0, MAX_OUTPUT_BYTES);
    g_autofree char *bytes = g_malloc(size);
    if (read_block(sender.socket, bytes, (size_t)size) != size)
        return hung_up(error);
    output_bytes(bytes, (size_t)size);
    return json_is_true(json_get(reply, "continues"));
}

static int connect_to_service(Error *error)
{
    LlmClient *client;
    Home home;
    int r;

    /* libllm starts a private daemon, or says why there is none. */
    if ((r = service_check(llm_open(NULL, 0, &client), error)) < 0)
        return r;
    llm_close(client);
    if ((r = home_locate(&home, error)) < 0)
        return r;

    int fd = unix_socket_connect(home.run_dir, HOME_NATIVE_SOCKET);
    return fd < 0 ? error_set_errno(error, fd, "cannot connect to llmd in %s", home.run_dir) : fd;
}

static int run_redact(const Invocation *invocation, Error *error)
{
    if (argument_at(invocation, 0))
        return error_set(error, -EINVAL, "redact reads stdin, as in: llmctl redact < FILE");
    /* The socket would take the place of a closed one, and llmd would be sent its own output. */
    if (fcntl(STDIN_FILENO, F_GETFD) < 0 || fcntl(STDOUT_FILENO, F_GETFD) < 0)
        return error_set(error, -EBADF, "redact needs both stdin and stdout to be open");
    if ((sender.socket = connect_to_service(error)) < 0)
        return sender.socket;

    channel_send(sender.socket, json_pack("{ss s{ss} sb}", "method", "io.llmd.RedactStream", "parameters", "output",
                                          option_given(invocation, "json") ? "findings" : "text", "more", true));
    int r = receive_output(error);
    if (r > 0)
        g_thread_unref(g_thread_new("sender", run_sender, NULL));
    while (r > 0)
        r = receive_output(error);

    if (sender.failed)
        *error = sender.error;
    return sender.failed ? error->code : r;
}

static const Option redact_options[] = {
    {"json", NULL, "List the findings as JSON, with their types and offsets"},
    {0},
};

const Command redact_command = {"redact",       "",        "Replace the private data in stdin", 0, ANY_NUMBER,
                                redact_options, run_redact};
