/* Turns a record of the ring into the ledger's form. One whose sizes don't add up is dropped. */
#pragma once

#include "agent/source.h"

void bpf_record_deliver(const void *bytes, size_t size, record_handler *handler, void *context);
