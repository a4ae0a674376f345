/* dead_mount FOLDER: mounts a FUSE filesystem that never answers, says "mounted" and waits. Its
 * end aborts the connection. Run it in a mount namespace of its own. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    int device = open("/dev/fuse", O_RDWR);
    char options[128];
    (void)snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    if (device < 0 || mount("dead", argv[1], "fuse", 0, options) != 0) {
        perror("cannot mount");
        return 1;
    }
    (void)puts("mounted");
    (void)fflush(stdout);
    pause();
    return 0;
}
