/* IP addresses, networks and endpoints. An IPv4 address is stored as an IPv4-mapped IPv6 one. */
#ifndef SERVER_ADDRESS_H
#define SERVER_ADDRESS_H

#include <netinet/in.h>

#include "base/string_view.h"

typedef struct in6_addr ip_address;

typedef struct {
    ip_address address;
    size_t prefix_bits;
} ip_network;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} endpoint;

typedef struct {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
} endpoint_text;

/* Accepts 192.0.2.1:80, [2001:db8::1]:80 and localhost:80. */
[[nodiscard]] bool endpoint_parse(string_view text, endpoint *out);

endpoint_text endpoint_format(const endpoint *self);
ip_address endpoint_get_address(const endpoint *self);

/* Accepts an address with or without a port, since some proxies forward the port too. */
[[nodiscard]] bool address_parse(string_view text, ip_address *out);

/* Returns the range that one client is assumed to control: an IPv4 address, or an IPv6 /64. */
ip_address address_get_client_prefix(ip_address address);

/* Accepts 192.0.2.0/24, or a single address. */
[[nodiscard]] bool network_parse(string_view text, ip_network *out);

bool network_contains(const ip_network *network, ip_address address);

#endif
