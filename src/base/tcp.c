#include "base/tcp.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"

/* A peer that vanishes while it waits for an unstreamed reply is noticed after about two minutes. */
#define PROBE_IDLE_SEC 60
#define PROBE_INTERVAL_SEC 8

static TcpAddress make_address(int family, const void *ip, in_port_t port)
{
    TcpAddress address = {.ip.s6_addr = {[10] = 0xff, [11] = 0xff}, .port = port};

    if (family == AF_INET)
        memcpy(&address.ip.s6_addr32[3], ip, sizeof(struct in_addr));
    else
        memcpy(&address.ip, ip, sizeof address.ip);
    return address;
}

static bool is_ipv4(const TcpAddress *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->ip);
}

/* In the form that its own family uses. */
static const void *get_ip(const TcpAddress *address)
{
    return &address->ip.s6_addr32[is_ipv4(address) ? 3 : 0];
}

static bool is_same(TcpAddress a, TcpAddress b)
{
    return IN6_ARE_ADDR_EQUAL(&a.ip, &b.ip) && a.port == b.port;
}

static int read_address(int fd, bool of_peer, TcpAddress *ret)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } name = {0};
    socklen_t size = sizeof name;

    if ((of_peer ? getpeername(fd, &name.any, &size) : getsockname(fd, &name.any, &size)) < 0)
        return -1;
    *ret = name.any.sa_family == AF_INET ? make_address(AF_INET, &name.v4.sin_addr, name.v4.sin_port)
                                         : make_address(AF_INET6, &name.v6.sin6_addr, name.v6.sin6_port);
    return 0;
}

bool tcp_address_is_loopback(const TcpAddress *address)
{
    return is_ipv4(address) ? address->ip.s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&address->ip);
}

char *tcp_address_to_text(const TcpAddress *address)
{
    char ip[INET6_ADDRSTRLEN];

    inet_ntop(is_ipv4(address) ? AF_INET : AF_INET6, get_ip(address), ip, sizeof ip);
    return g_strdup_printf(is_ipv4(address) ? "%s:%u" : "[%s]:%u", ip, ntohs(address->port));
}

char *tcp_describe_peer(int fd)
{
    TcpAddress address;

    return read_address(fd, true, &address) == 0 ? tcp_address_to_text(&address) : NULL;
}

bool tcp_split_address(const char *text, char **ret_host, const char **ret_port)
{
    bool bracketed = text[0] == '[';
    const char *host = text + bracketed;
    size_t length = strcspn(host, bracketed ? "]" : ":");

    if (length == 0 || (bracketed && !host[length]))
        return false;

    const char *rest = host + length + bracketed;
    if (rest[0] && (rest[0] != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 0, UINT16_MAX, NULL, NULL)))
        return false;
    *ret_host = g_strndup(host, length);
    *ret_port = rest[0] ? rest + 1 : NULL;
    return true;
}

static int split_listen_address(const char *text, char **ret_host, const char **ret_port, Error *error)
{
    if (tcp_split_address(text, ret_host, ret_port) && *ret_port)
        return 0;
    error_set(error, -EINVAL, "cannot listen on '%s': write HOST:PORT, as in 127.0.0.1:11435 or [::1]:11435", text);
    return -EINVAL;
}

int tcp_check_listen_address(const char *text, Error *error)
{
    g_autofree char *host = NULL;
    const char *port;

    return split_listen_address(text, &host, &port, error);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* Accepted sockets inherit these options. */
static void set_connection_options(int fd)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_IDLE_SEC);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_INTERVAL_SEC);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

void tcp_adopt(int fd, TcpAddress *ret_bound)
{
    set_connection_options(fd);
    if (read_address(fd, false, ret_bound) < 0)
        g_assert_not_reached();
}

static int bind_socket(const struct addrinfo *info)
{
    auto_close int fd = socket(info->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_connection_options(fd);
    if (info->ai_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    return bind(fd, info->ai_addr, info->ai_addrlen) < 0 ? -errno : g_steal_fd(&fd);
}

static int explain_failure(int code, const char *text, Error *error)
{
    if (code == -EADDRINUSE)
        return error_set(error, code,
                         "cannot listen on %s: the port is already in use; stop what has it, or choose another", text);
    return error_set_errno(error, code, "cannot listen on %s", text);
}

/* Returns a descriptor. */
static int bind_address(const char *text, bool on_any_port, Error *error)
{
    static const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    g_autofree char *host = NULL;
    struct addrinfo *list;
    const char *port;

    if (split_listen_address(text, &host, &port, error) < 0)
        return -EINVAL;
    int r = getaddrinfo(host, on_any_port ? "0" : port, &hints, &list);
    if (r != 0)
        return error_set(error, -EINVAL, "cannot listen on %s: %s", text, gai_strerror(r));

    /* Of a name's addresses, more clients try IPv4. */
    const struct addrinfo *chosen = list;
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;
    int fd = bind_socket(chosen ?: list);
    freeaddrinfo(list);
    return fd < 0 ? explain_failure(fd, text, error) : fd;
}

int tcp_check_listen_host(const char *text, Error *error)
{
    auto_close int fd = bind_address(text, true, error);

    return fd < 0 ? fd : 0;
}

int tcp_listen(const char *text, TcpAddress *ret_bound, Error *error)
{
    auto_close int fd = bind_address(text, false, error);

    if (fd < 0)
        return fd;
    if (listen(fd, SOMAXCONN) < 0 || read_address(fd, false, ret_bound) < 0)
        return explain_failure(-errno, text, error);
    return g_steal_fd(&fd);
}

static int get_diag_socket(void)
{
    static int fd = -1;
    static bool complained;

    if (fd < 0)
        fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0 && !complained) {
        log_warning("cannot ask the kernel who is calling over TCP, so callers need a key: %s", g_strerror(errno));
        complained = true;
    }
    return fd;
}

/* The kernel answers before send() returns. */
static int describe_socket(const TcpAddress *source, const TcpAddress *target, struct inet_diag_msg *ret)
{
    static uint32_t sequence;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof question,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST,
         .nlmsg_seq = ++sequence},
        {.sdiag_family = is_ipv4(source) ? AF_INET : AF_INET6,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_states = 1U << TCP_ESTABLISHED,
         .id = {source->port, target->port, .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    size_t ip_size = is_ipv4(source) ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    int fd = get_diag_socket();
    ssize_t n;

    memcpy(question.body.id.idiag_src, get_ip(source), ip_size);
    memcpy(question.body.id.idiag_dst, get_ip(target), ip_size);
    if (fd < 0 || send(fd, &question, sizeof question, 0) < 0)
        return -EIO;
    do
        n = recv(fd, &answer, sizeof answer, 0);
    while (n >= (ssize_t)sizeof answer.header && answer.header.nlmsg_seq != sequence);

    if (n != sizeof answer || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return -ENOENT;
    *ret = answer.body;
    return 0;
}

static bool is_established(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;

    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_state == TCP_ESTABLISHED;
}

int tcp_get_peer_uid(int fd, uid_t *ret)
{
    TcpAddress ours, theirs;
    struct inet_diag_msg peer;

    if (read_address(fd, false, &ours) < 0 || read_address(fd, true, &theirs) < 0 ||
        !tcp_address_is_loopback(&theirs) || describe_socket(&theirs, &ours, &peer) < 0)
        return -ENOENT;

    /* Without an exact match the kernel offers a listener on that port. A socket that its owner has closed has no
     * inode, and uid 0. And if our own end has been reset meanwhile, the four-tuple may now be someone else's. */
    if (peer.idiag_state != TCP_ESTABLISHED || peer.idiag_inode == 0 ||
        !is_same(make_address(peer.idiag_family, peer.id.idiag_src, peer.id.idiag_sport), theirs) ||
        !is_same(make_address(peer.idiag_family, peer.id.idiag_dst, peer.id.idiag_dport), ours) || !is_established(fd))
        return -ENOENT;
    *ret = peer.idiag_uid;
    return 0;
}
