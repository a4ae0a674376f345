#include "agent/outbound.h"

const char OUTBOUND_HTTP_LIBRARY[] = "libcurl.dll";
const char OUTBOUND_SNAPPY_LIBRARY[] = "libsnappy.dll";

uv_os_sock_t outbound_socket(int family, int type, int protocol) {
    return WSASocketW(family, type, protocol, NULL, 0,
                      WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
}

/* Windows has no call for that. All that a child can get is the pair of sockets that wakes libcurl.
 */
void outbound_seal_descriptors(void) {
}
