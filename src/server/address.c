#include "server/address.h"

#include <arpa/inet.h>
#include <stdio.h>

static constexpr size_t IPV6_BITS = 128;
static constexpr size_t IPV4_BITS = 32;
static constexpr size_t CLIENT_PREFIX_BITS = 64;

static bool parse_host(string_view text, int family, endpoint *out) {
    char host[INET6_ADDRSTRLEN] = {};
    if (text.size >= sizeof host) {
        return false;
    }
    memcpy(host, text.data, text.size);
    *out = (endpoint){.v6.sin6_family = (sa_family_t)family};
    return inet_pton(family, host,
                     family == AF_INET ? (void *)&out->v4.sin_addr : &out->v6.sin6_addr) == 1;
}

bool endpoint_parse(string_view text, endpoint *out) {
    const bool is_v6 = string_consume_prefix(&text, "[");
    const string_view host = string_split_next(&text, is_v6 ? ']' : ':');
    size_t port = 0;
    if ((is_v6 && (text.data == nullptr || !string_consume_prefix(&text, ":"))) ||
        !string_parse_number(text, UINT16_MAX, &port) ||
        !parse_host(string_is_keyword(host, "localhost") ? string_wrap("127.0.0.1") : host,
                    is_v6 ? AF_INET6 : AF_INET, out)) {
        return false;
    }
    out->v4.sin_port = htons((uint16_t)port); /* it has the same offset in both families */
    return true;
}

endpoint_text endpoint_format(const endpoint *self) {
    const bool is_v6 = self->any.sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN];
    inet_ntop(self->any.sa_family, is_v6 ? (const void *)&self->v6.sin6_addr : &self->v4.sin_addr,
              host, sizeof host);
    endpoint_text out;
    snprintf(out.text, sizeof out.text, is_v6 ? "[%s]:%u" : "%s:%u", host,
             ntohs(self->v4.sin_port));
    return out;
}

ip_address endpoint_get_address(const endpoint *self) {
    if (self->any.sa_family == AF_INET6) {
        return self->v6.sin6_addr;
    }
    return (ip_address){.s6_addr32 = {0, 0, htonl(0xFFFF), self->v4.sin_addr.s_addr}};
}

bool address_parse(string_view text, ip_address *out) {
    endpoint parsed;
    if (!parse_host(text, AF_INET, &parsed) && !parse_host(text, AF_INET6, &parsed) &&
        !endpoint_parse(text, &parsed)) {
        return false;
    }
    *out = endpoint_get_address(&parsed);
    return true;
}

static ip_address mask_prefix(ip_address address, size_t bits) {
    for (size_t i = 0; i < sizeof address.s6_addr; i++) {
        const size_t byte_bits = size_min(bits, 8);
        address.s6_addr[i] &= (uint8_t)(0xFF00 >> byte_bits);
        bits -= byte_bits;
    }
    return address;
}

ip_address address_get_client_prefix(ip_address address) {
    return IN6_IS_ADDR_V4MAPPED(&address) ? address : mask_prefix(address, CLIENT_PREFIX_BITS);
}

bool network_parse(string_view text, ip_network *out) {
    const string_view host = string_split_next(&text, '/');
    if (!address_parse(host, &out->address)) {
        return false;
    }
    const size_t width = IN6_IS_ADDR_V4MAPPED(&out->address) ? IPV4_BITS : IPV6_BITS;
    size_t bits = width;
    if (text.data != nullptr && !string_parse_number(text, width, &bits)) {
        return false;
    }
    out->prefix_bits = IPV6_BITS - width + bits;
    out->address = mask_prefix(out->address, out->prefix_bits);
    return true;
}

bool network_contains(const ip_network *network, ip_address address) {
    address = mask_prefix(address, network->prefix_bits);
    return IN6_ARE_ADDR_EQUAL(&address, &network->address);
}
