/* tcp.h: listening on TCP, and asking the kernel whose a loopback connection is. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/error.h"

/* An IPv4 address is held in its mapped form, so that both spellings of it compare equal. */
typedef struct TcpAddress {
    struct in6_addr ip;
    in_port_t port; /* in network order */
} TcpAddress;

bool tcp_address_is_loopback(const TcpAddress *address);
/* As HOST:PORT. */
char *tcp_address_to_text(const TcpAddress *address);
/* The same for the other end of `fd`, or NULL if it has gone. */
char *tcp_describe_peer(int fd);

/* Splits HOST or HOST:PORT, where an IPv6 address has brackets. *ret_port points into `text`, or is NULL. */
bool tcp_split_address(const char *text, char **ret_host, const char **ret_port);
/* Whether `text` has the form that tcp_listen() takes. Fails with -EINVAL. */
int tcp_check_listen_address(const char *text, Error *error);
/* Whether its host is an address of this machine. It leaves the port alone. Blocks, if the host is a name. */
int tcp_check_listen_host(const char *text, Error *error);
/* Returns a descriptor that does not block. Blocks, if the host is a name. */
int tcp_listen(const char *text, TcpAddress *ret_bound, Error *error);
/* Sets up a TCP socket that is listening already as that would have. */
void tcp_adopt(int fd, TcpAddress *ret_bound);

/* The user who made the socket at the other end of `fd`. Fails unless that is on loopback, and still fully open.
 * One thread at a time may ask. */
int tcp_get_peer_uid(int fd, uid_t *ret);
