/* Bits of a task's flags, which stat shows and the BPF programs read. No header exports them. */
#pragma once

enum {
    PF_FORKNOEXEC = 0x40,
    PF_KTHREAD = 0x200000,
};
