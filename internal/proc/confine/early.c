// What a new process of this binary does before Go has threads. early.go sets the variables that ask for it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void fail(const char *step)
{
	perror(step);
	_exit(125);
}

// The kernel lets only a process with one thread enter a user namespace.
static void join_namespaces(void)
{
	char *list = getenv("_AISB_JOIN"), *end;

	for (; list != NULL && *list != '\0'; list = end) {
		int fd = strtol(list, &end, 10);

		if (end == list || setns(fd, 0) < 0)
			fail("join a namespace of the container");
		close(fd);
	}
}

static void fail_to_unshare(void)
{
	const char *hint = getenv("_AISB_HINT");

	perror("aisb-runtime: make namespaces");
	if (hint != NULL)
		fprintf(stderr, "aisb-runtime: hint: %s\n", hint);
	_exit(125);
}

static void write_own(const char *path, const char *format, unsigned id)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || dprintf(fd, format, id, id) < 0 || close(fd) < 0)
		fail_to_unshare();
}

// Only a set-user-id tool can map subordinate ids, and only from outside the
// namespace. So it is forked first, and waits for the pipe to close.
static pid_t fork_mapper(const char *tool, int *ends, unsigned own, const char *first, const char *count)
{
	char target[16], id[16], *no_variables[] = { NULL };
	pid_t pid;

	snprintf(target, sizeof target, "%d", getpid());
	snprintf(id, sizeof id, "%u", own);
	if ((pid = fork()) < 0)
		fail("fork");
	if (pid > 0)
		return pid;
	close(ends[1]);
	if (read(ends[0], id, 1) == 0)
		execle(tool, tool, target, id, id, "1", first, first, count, NULL, no_variables);
	fail(tool);
	return -1;
}

static void await_mapper(pid_t pid)
{
	int status;

	if (waitpid(pid, &status, 0) == pid && status == 0)
		return;
	fputs("aisb-runtime: your subordinate ids could not be mapped\n"
	      "aisb-runtime: hint: check /etc/subuid and /etc/subgid, and that newuidmap is set-user-id\n", stderr);
	_exit(125);
}

// libcontainer, the hooks and the monitor need these too, to work with the other ids.
static void pass_on_capabilities(void)
{
	int passed[] = { CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_SETGID, CAP_SETUID };
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2];

	if (syscall(SYS_capget, &header, sets) < 0)
		fail("capget");
	for (size_t i = 0; i < sizeof passed / sizeof *passed; i++) {
		sets[0].inheritable |= 1u << passed[i];
		if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, passed[i], 0, 0) < 0)
			fail("keep a capability");
	}
}

// The ids stay what they are. With the caller's alone, capabilities end at the next exec.
static void unshare_namespaces(void)
{
	unsigned uid = geteuid(), gid = getegid();
	char *value = getenv("_AISB_UNSHARE"), first_uid[16], first_gid[16], count[16];
	int flags = 0, many, ends[2];
	pid_t mappers[2] = { 0 };

	if (value == NULL)
		return;
	many = sscanf(value, "%d %15s %15s %15s", &flags, first_uid, first_gid, count) == 4;
	if (many) {
		if (pipe2(ends, O_CLOEXEC) < 0)
			fail("pipe");
		mappers[0] = fork_mapper("/usr/bin/newuidmap", ends, uid, first_uid, count);
		mappers[1] = fork_mapper("/usr/bin/newgidmap", ends, gid, first_gid, count);
	}
	if (unshare(atoi(value)) < 0)
		fail_to_unshare();
	if (many) {
		close(ends[0]);
		close(ends[1]);
		await_mapper(mappers[0]);
		await_mapper(mappers[1]);
		pass_on_capabilities();
	} else if (flags & CLONE_NEWUSER) {
		write_own("/proc/self/setgroups", "deny", 0);
		write_own("/proc/self/uid_map", "%u %u 1", uid);
		write_own("/proc/self/gid_map", "%u %u 1", gid);
	}
}

// These are set for one thread at a time and inherited by new ones. Later, each
// of some forty calls would have to interrupt every thread.
static void limit_privileges(void)
{
	if (getenv("_AISB_NO_PRIVILEGES") == NULL)
		return;
	for (int cap = 0, held; (held = prctl(PR_CAPBSET_READ, cap, 0, 0, 0)) >= 0; cap++)
		if (held && prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) < 0)
			fail("empty the bounding set");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0)
		fail("set no-new-privileges");
}

// A watchdog lives as long as its container, so it spares the memory of the Go runtime.
static void be_watchdog(void)
{
	struct pollfd pipe_end = { .fd = 3 }; // with no events, only the loss of the reader is reported

	if (getenv("_AISB_WATCHDOG") == NULL)
		return;
	prctl(PR_SET_NAME, "aisb-runtime", 0, 0, 0);
	while (poll(&pipe_end, 1, -1) < 0)
		;
	syscall(SYS_pidfd_send_signal, 4, SIGKILL, NULL, 0);
	_exit(0);
}

// Go has several threads before main, so this runs before the Go runtime does.
__attribute__((constructor)) static void before_threads(void)
{
	be_watchdog();
	join_namespaces();
	unshare_namespaces();
	limit_privileges();
}
