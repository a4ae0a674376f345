#include "agent/windows/job.h"

#include <stdlib.h>
#include <string.h>

#include "agent/memory.h"
#include "agent/windows/command_line.h"
#include "agent/windows/table.h"

static wchar_t *wide_environment(const char *pairs) {
    const char *end = pairs;
    while (*end)
        end += strlen(end) + 1;
    int size = (int)(end - pairs);
    wchar_t *wide = memory_new((size_t)size + 2, sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, pairs, size, wide, size);
    return wide;
}

static HANDLE inheritable(DWORD stream) {
    HANDLE self = GetCurrentProcess(), copy;
    bool ok =
        DuplicateHandle(self, GetStdHandle(stream), self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
    return ok ? copy : NULL;
}

static int create_suspended(struct job_options options, PROCESS_INFORMATION *created) {
    wchar_t *line = command_line_join(options.argv);
    wchar_t *cwd = options.cwd ? win32_wide(options.cwd) : NULL;
    wchar_t *environment = options.environment ? wide_environment(options.environment) : NULL;
    STARTUPINFOW startup = {
        .cb = sizeof startup,
        .dwFlags = STARTF_USESTDHANDLES,
        .hStdInput = options.keeps_input ? inheritable(STD_INPUT_HANDLE) : NULL,
        .hStdOutput = inheritable(STD_OUTPUT_HANDLE),
        .hStdError = inheritable(STD_ERROR_HANDLE),
    };
    DWORD flags = CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | CREATE_DEFAULT_ERROR_MODE;
    bool ok =
        CreateProcessW(NULL, line, NULL, NULL, TRUE, flags, environment, cwd, &startup, created);
    int error = ok ? 0 : win32_error();
    CloseHandle(startup.hStdInput);
    CloseHandle(startup.hStdOutput);
    CloseHandle(startup.hStdError);
    free(line);
    free(cwd);
    free(environment);
    return error;
}

int job_start(struct job *job, struct job_options options) {
    PROCESS_INFORMATION created;
    /* A child that it started before it joined would be outside the job for good. */
    int error = create_suspended(options, &created);
    if (error)
        return error;
    *job =
        (struct job){CreateJobObjectW(NULL, NULL), created.hProcess, (int32_t)created.dwProcessId};
    if (job->object && AssignProcessToJobObject(job->object, job->process)) {
        ResumeThread(created.hThread);
    } else {
        error = win32_error();
        TerminateProcess(job->process, 1);
        job_close(job);
    }
    CloseHandle(created.hThread);
    return error;
}

struct job_usage job_usage(const struct job *job) {
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION counts = {0};
    QueryInformationJobObject(job->object, JobObjectBasicAccountingInformation, &counts,
                              sizeof counts, NULL);
    return (struct job_usage){
        .cpu = {(uint64_t)counts.TotalUserTime.QuadPart * NS_PER_FILETIME,
                (uint64_t)counts.TotalKernelTime.QuadPart * NS_PER_FILETIME},
        .alive = counts.ActiveProcesses,
        .ever = counts.TotalProcesses,
    };
}

int32_t *job_members(const struct job *job, size_t *count) {
    JOBOBJECT_BASIC_PROCESS_ID_LIST *list = NULL;
    size_t size = 1024;
    bool ok;
    do {
        size *= 4;
        list = memory_resize(list, size, 1);
        ok = QueryInformationJobObject(job->object, JobObjectBasicProcessIdList, list, (DWORD)size,
                                       NULL);
    } while (!ok && GetLastError() == ERROR_MORE_DATA);
    *count = ok ? list->NumberOfProcessIdsInList : 0;
    const ULONG_PTR *listed = list->ProcessIdList;
    int32_t *pids = memory_new(*count, sizeof *pids);
    for (size_t i = 0; i < *count; i++)
        pids[i] = (int32_t)listed[i];
    free(list);
    return pids;
}

bool job_has_exited(const struct job *job, uint32_t *status) {
    DWORD code;
    if (WaitForSingleObject(job->process, 0) != WAIT_OBJECT_0 ||
        !GetExitCodeProcess(job->process, &code))
        return false;
    *status = code;
    return true;
}

void job_close(struct job *job) {
    CloseHandle(job->object);
    CloseHandle(job->process);
    *job = (struct job){0};
}
