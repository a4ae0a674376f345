/* The HTTP client. One thread runs all transfers side by side, and hands each back to the loop when
 * it has ended. Call everything here from the loop. */
#pragma once

#include <uv.h>

#include "bindings/transfer.h"

struct httpc;

/* Called on the loop, never from within httpc_start. The transfer is freed afterwards. */
typedef void httpc_answer(void *context, const struct transfer *transfer);

/* Returns NULL, or the reason why it failed. */
const char *httpc_open(struct httpc **client, uv_loop_t *loop, httpc_answer *answer, void *context);

/* Takes it over. The loop stays alive until it has ended. */
void httpc_start(struct httpc *client, struct transfer *transfer);

/* Ends the transfer with that id early, if it is still out. It is answered all the same. */
void httpc_cancel(struct httpc *client, int id);

/* Drops what is still out, unanswered. Not from within an answer. */
void httpc_close(struct httpc *client);
