/* floor OBJECT SECONDS: runs the agent's BPF iterator at that interval and throws its output away,
 * which is the least that a scan can cost. Prints "scanned BYTES" each time. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: floor OBJECT SECONDS");
    struct bpf_object *object = bpf_object__open(argv[1]);
    if (!object || bpf_object__load(object) != 0)
        err(1, "cannot load %s", argv[1]);
    struct bpf_link *link = bpf_program__attach(bpf_object__find_program_by_name(object, "scan"));
    for (;;) {
        static char buffer[32768];
        int iterator = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
        if (iterator < 0)
            err(1, "cannot start the iterator");
        ssize_t total = 0;
        for (ssize_t got; (got = read(iterator, buffer, sizeof buffer)) > 0;)
            total += got;
        close(iterator);
        dprintf(STDOUT_FILENO, "scanned %zd\n", total);
        usleep((useconds_t)(strtod(argv[2], NULL) * 1e6));
    }
}
