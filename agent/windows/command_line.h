/* Windows passes one line of text where the core has a list of arguments. */
#pragma once

#include "agent/windows/win32.h"

/* The arguments of a process, each ended by a NUL. May block. The caller frees the bytes. */
struct value command_line_read(HANDLE process);

/* The line that a program's C library splits into `argv` again. The caller frees it. */
wchar_t *command_line_join(char *const argv[]);
