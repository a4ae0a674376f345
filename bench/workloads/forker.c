/* forker PATTERN SECONDS, or forker command PROGRAM...: a tree whose true CPU time is known.
 *
 * The root, "bench-root", prints "ready PID". At a line on stdin it works, and prints
 * "done CHILDREN SECONDS". At another it prints "charged SECONDS", and stays until stdin closes.
 * Its parent stands outside the tree, and adopts the orphans to learn what they were charged. */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Microseconds of CPU that the root's own getrusage does not include. Shared by all. */
static atomic_long *charged_elsewhere;
static char **command;

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static long microseconds_in(const struct rusage *usage) {
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

static long charged_to(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return microseconds_in(&usage);
}

static long charged_to_tree(void) {
    return charged_to(RUSAGE_SELF) + charged_to(RUSAGE_CHILDREN) + *charged_elsewhere;
}

static void burn(double seconds) {
    while (read_clock(CLOCK_PROCESS_CPUTIME_ID) < seconds) {
        for (volatile int i = 0; i < 10000; i++)
            continue;
    }
}

/* Runs `body` in a child, and waits for that. The new name keeps a monitor from finding the child
 * by any means but its descent. */
static void in_child(void (*body)(void)) {
    pid_t child = fork();
    if (child < 0)
        err(1, "cannot fork");
    if (child == 0) {
        prctl(PR_SET_NAME, "bench-child");
        body();
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (status != 0)
        errx(1, "a child failed");
}

static void burn_briefly(void) {
    burn(0.02);
}

static void burn_across_samples(void) {
    burn(1.7);
}

static void execute(void) {
    execvp(command[0], command);
    err(1, "cannot run %s", command[0]);
}

static void leave_orphan(void) {
    if (fork() == 0)
        burn_briefly();
}

/* The kernel adds a child that nobody waits for to no total, so it has to report for itself. */
static void burn_and_report(void) {
    burn(0.05);
    *charged_elsewhere += charged_to(RUSAGE_SELF);
}

static void stay_on_this_cpu(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void ignore_children(void) {
    (void)signal(SIGCHLD, SIG_IGN);
}

static void in_child_and_its_orphan(void (*body)(void)) {
    int held_open[2];
    char byte;
    if (pipe(held_open) != 0)
        err(1, "cannot make a pipe");
    in_child(body);
    close(held_open[1]);
    if (read(held_open[0], &byte, 1) < 0)
        err(1, "cannot wait for an orphan");
    close(held_open[0]);
}

static const struct pattern {
    const char *name;
    void (*run)(void (*body)(void));
    void (*body)(void);
    void (*prepare)(void);
} PATTERNS[] = {
    {"short", in_child, burn_briefly},
    {"true", in_child, execute},
    {"storm", in_child, execute, stay_on_this_cpu},
    {"long", in_child, burn_across_samples},
    {"command", in_child, execute},
    {"orphans", in_child_and_its_orphan, leave_orphan},
    {"unwaited", in_child, burn_and_report, ignore_children},
    {0},
};

static void await_line(void) {
    if (getchar() == EOF)
        exit(0);
}

static _Noreturn void be_root(const struct pattern *pattern, double seconds) {
    prctl(PR_SET_NAME, "bench-root");
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    await_line();
    if (pattern->prepare)
        pattern->prepare();
    long before = charged_to_tree(), children = 0;
    double began = read_clock(CLOCK_MONOTONIC), elapsed;
    do {
        pattern->run(pattern->body);
        children++;
        elapsed = read_clock(CLOCK_MONOTONIC) - began;
    } while (elapsed < seconds);
    dprintf(STDOUT_FILENO, "done %ld %f\n", children, elapsed);
    await_line();
    dprintf(STDOUT_FILENO, "charged %f\n", (double)(charged_to_tree() - before) / 1e6);
    for (;;)
        await_line();
}

int main(int argc, char **argv) {
    const struct pattern *pattern = PATTERNS;
    while (argc >= 3 && pattern->name && strcmp(pattern->name, argv[1]) != 0)
        pattern++;
    if (argc < 3 || !pattern->name)
        errx(2, "usage: forker PATTERN SECONDS, or forker command PROGRAM...");
    static char *bin_true[] = {"/bin/true", NULL};
    int is_command = strcmp(pattern->name, "command") == 0;
    command = is_command ? argv + 2 : bin_true;

    charged_elsewhere = mmap(NULL, sizeof *charged_elsewhere, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (charged_elsewhere == MAP_FAILED)
        err(1, "cannot share memory");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t root = fork();
    if (root < 0)
        err(1, "cannot fork");
    if (root == 0)
        be_root(pattern, is_command ? 0 : strtod(argv[2], NULL));

    /* SIGTERM to the process group ends the others, and this one stays to reap them. */
    (void)signal(SIGTERM, SIG_IGN);
    struct rusage usage;
    while (wait4(-1, NULL, 0, &usage) > 0)
        *charged_elsewhere += microseconds_in(&usage);
    return 0;
}
