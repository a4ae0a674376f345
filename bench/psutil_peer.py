"""psutil_peer.py ROOT_PID INTERVAL: follows one tree, and prints a line for each sample.

A line holds the tree's processes, its RSS, and its CPU seconds by two methods: the last time seen
of every member there has been, and the live members' times with those of their waited-for children.
"""
import collections
import sys
import time

import psutil

FIELDS = ["ppid", "cpu_times", "memory_info", "num_threads"]


def read_tree(root):
    children = collections.defaultdict(list)
    members = []
    for process in psutil.process_iter(FIELDS):
        children[process.info["ppid"]].append(process)
        if process.pid == root:
            members.append(process)
    for process in members:
        members.extend(children.pop(process.pid, ()))
    return members


def main(root, interval):
    last_seen = {}
    while True:
        began = time.monotonic()
        members = read_tree(root)
        rss = with_children = 0
        for process in members:
            times = process.info["cpu_times"]
            last_seen[process] = times.user + times.system
            with_children += sum(times[:4])
            rss += process.info["memory_info"].rss
        print(len(members), rss, sum(last_seen.values()), with_children, flush=True)
        time.sleep(max(began + interval - time.monotonic(), interval / 5))


main(int(sys.argv[1]), float(sys.argv[2]))
