/* A record of the BPF ring. */
#include "agent/linux/bpf_record.h"

#include "agent/linux/wire.bpf.h"
#include "fuzz/fuzz.h"

/* The ledger keeps a copy of the launch, by the sizes that it states. */
static void receive(void *context, const struct record *record) {
    (void)context;
    const struct launch *launch = record->process.launch;
    assert(record->kind <= RECORD_FINAL);
    assert(launch->args_size <= WIRE_ARGS_LIMIT && launch->exe_size <= WIRE_EXE_LIMIT);
    assert(launch->exe_size == 0 || launch->text[launch->args_size] == '/');
    assert(strlen(record->process.comm) < PROCESS_COMM_SIZE);
    free(memory_copy(launch, launch_size(launch)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bpf_record_deliver(data, size, receive, NULL);
    return 0;
}
