/* Loaded into an agent under test, it counts that agent's calls of two system functions, and makes
 * its scans fail on request. It does so by changing the agent's own table of imports. */
#include <stdbool.h>
#include <string.h>
#include <windows.h>
#include <winternl.h>

#define NO_MEMORY ((NTSTATUS)0xc0000017)

__declspec(dllexport) int probe_scans, probe_opens, probe_fails;

static __typeof__(NtQuerySystemInformation) *real_query;
static __typeof__(OpenProcess) *real_open;

static NTSTATUS WINAPI query(SYSTEM_INFORMATION_CLASS kind, void *buffer, ULONG room, ULONG *size) {
    bool is_scan = kind == SystemProcessInformation;
    probe_scans += is_scan;
    return is_scan && probe_fails ? NO_MEMORY : real_query(kind, buffer, room, size);
}

static HANDLE WINAPI open_process(DWORD rights, BOOL inherit, DWORD pid) {
    probe_opens++;
    return real_open(rights, inherit, pid);
}

static void *replace_import(const char *name, void *replacement) {
    char *base = (char *)GetModuleHandleW(NULL);
    IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    DWORD imports =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (IMAGE_IMPORT_DESCRIPTOR *dll = (void *)(base + imports); dll->Name; dll++) {
        ULONG_PTR *names = (void *)(base + dll->OriginalFirstThunk);
        for (void **slot = (void *)(base + dll->FirstThunk); *names; names++, slot++) {
            if (IMAGE_SNAP_BY_ORDINAL(*names) ||
                strcmp((char *)((IMAGE_IMPORT_BY_NAME *)(base + *names))->Name, name) != 0)
                continue;
            void *real = *slot;
            DWORD protection;
            VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &protection);
            *slot = replacement;
            return real;
        }
    }
    return NULL;
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
    (void)self, (void)reserved;
    if (reason != DLL_PROCESS_ATTACH)
        return TRUE;
    /* The imports lead here for good, so it must never be unloaded. */
    HMODULE pinned;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, L"scan_probe.dll", &pinned);
    real_query = replace_import("NtQuerySystemInformation", query);
    real_open = replace_import("OpenProcess", open_process);
    return real_query && real_open;
}
