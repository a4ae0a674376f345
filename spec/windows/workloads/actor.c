/* Acts out its arguments in order, and then exits.
 *
 *   burn MS       uses that much CPU
 *   touch MIB     makes that much memory resident
 *   sleep MS
 *   say TEXT      prints a line
 *   start N ...   starts a copy of itself on the next N arguments, which have no spaces
 *   join          waits for the last copy
 *   until FILE    waits for that file, for a minute at most
 *   exit STATUS */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static long cpu_ms(void) {
    FILETIME unused, kernel, user;
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
    return (long)((kernel.dwLowDateTime + user.dwLowDateTime) / 10000);
}

static void burn(long ms) {
    for (long end = cpu_ms() + ms; cpu_ms() < end;) {
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    }
}

static void touch(size_t size) {
    memset(VirtualAlloc(NULL, size, MEM_COMMIT, PAGE_READWRITE), 1, size);
}

static void say(const wchar_t *text) {
    char line[4096];
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, line, sizeof line, NULL, NULL);
    line[size - 1] = '\n';
    DWORD written;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), line, (DWORD)size, &written, NULL);
}

static HANDLE start(wchar_t **arguments, int count) {
    wchar_t path[MAX_PATH], line[8192] = L"actor";
    GetModuleFileNameW(NULL, path, MAX_PATH);
    for (int i = 0; i < count; i++)
        wcscat(wcscat(line, L" "), arguments[i]);
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION created;
    if (!CreateProcessW(path, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &created))
        exit(EXIT_FAILURE);
    return created.hProcess;
}

static void wait_for_file(const wchar_t *path) {
    for (int i = 0; i < 1200 && GetFileAttributesW(path) == INVALID_FILE_ATTRIBUTES; i++)
        Sleep(50);
}

int wmain(int argc, wchar_t **argv) {
    HANDLE child = NULL;
    for (int i = 1; i < argc; i++) {
        const wchar_t *verb = argv[i];
        if (wcscmp(verb, L"join") == 0) {
            WaitForSingleObject(child, INFINITE);
            continue;
        }
        const wchar_t *argument = argv[++i];
        int number = _wtoi(argument);
        if (wcscmp(verb, L"burn") == 0) {
            burn(number);
        } else if (wcscmp(verb, L"touch") == 0) {
            touch((size_t)number << 20);
        } else if (wcscmp(verb, L"sleep") == 0) {
            Sleep((DWORD)number);
        } else if (wcscmp(verb, L"say") == 0) {
            say(argument);
        } else if (wcscmp(verb, L"until") == 0) {
            wait_for_file(argument);
        } else if (wcscmp(verb, L"start") == 0) {
            child = start(argv + i + 1, number);
            i += number;
        } else {
            return number;
        }
    }
    return 0;
}
