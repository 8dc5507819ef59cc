// The set-group-id bit on a program lends the project's group to anyone on the host who runs it, but
// shared directories need that bit. A filter cannot tell the two apart, so PID 1 makes such calls itself.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "steps.h"

#ifndef SYS_chmod // arm64 has none
#define SYS_chmod SYS_fchmod
#endif
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

// PID 1 is under the filter too, so that its execs inherit it. Its own calls carry this in spare arguments.
static uint32_t password[2];

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP(test, value, yes, no) BPF_JUMP(BPF_JMP | test | BPF_K, value, yes, no)

static int load_filter(uint32_t action, unsigned flags)
{
	struct sock_filter program[] = {
		LOAD(nr),
		JUMP(BPF_JEQ, SYS_chmod, 3, 0),
		JUMP(BPF_JEQ, SYS_fchmod, 2, 0),
		JUMP(BPF_JEQ, SYS_fchmodat, 3, 0),
		JUMP(BPF_JEQ, SYS_fchmodat2, 2, 9),
		LOAD(args[1]),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		LOAD(args[2]),
		JUMP(BPF_JSET, S_ISGID, 0, 5),
		LOAD(args[4]),
		JUMP(BPF_JEQ, password[0], 0, 2),
		LOAD(args[5]),
		JUMP(BPF_JEQ, password[1], 1, 0),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){ sizeof program / sizeof *program, program });
}

// pid1_filter_setgid returns the descriptor on which the calls arrive. It returns -1 if they are all
// refused: without serve, or where an outer container has the only listener that a process may have.
int pid1_filter_setgid(const struct command *c, bool serve)
{
	int listener = -1;

	if (c->h.allows_set_id)
		return -1;
	pid1_check(getrandom(password, sizeof password, 0), "filter the set-group-id bit");
	pid1_check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no-new-privileges");
	if (serve)
		listener = load_filter(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	if (listener < 0)
		pid1_check(load_filter(SECCOMP_RET_ERRNO | EPERM, 0), "filter the set-group-id bit");
	return listener;
}

// A call is any of the four, in the terms of fchmodat2.
struct call {
	pid_t pid;
	int dir, flags;
	mode_t mode;
	char path[PATH_MAX];
};

static int read_call(const struct seccomp_notif *request, struct call *call)
{
	const __u64 *args = request->data.args;
	int nr = request->data.nr;
	struct iovec ours = { call->path, PATH_MAX - 1 }, theirs = ours;

	*call = (struct call){ .pid = request->pid, .dir = nr == SYS_chmod ? AT_FDCWD : (int)args[0] };
	if (nr == SYS_fchmod) {
		call->dir = args[0], call->mode = args[1], call->flags = AT_EMPTY_PATH;
		return 0;
	}
	if (nr != SYS_chmod)
		args++;
	theirs.iov_base = (void *)args[0], call->mode = args[1], call->flags = nr == SYS_fchmodat2 ? args[2] : 0;
	return process_vm_readv(call->pid, &ours, 1, &theirs, 1, 0);
}

// take_rights gives this process the caller's rights over files. It keeps its permitted
// capabilities, so that the caller cannot trace it.
static int take_rights(pid_t pid)
{
	struct __user_cap_header_struct ours = { _LINUX_CAPABILITY_VERSION_3, 0 }, theirs = { ours.version, pid };
	struct __user_cap_data_struct sets[2], callers[2];
	static gid_t groups[NGROUPS_MAX];
	char path[64], *line = NULL;
	size_t count = 0, size = 0;
	unsigned id;
	FILE *status;

	snprintf(path, sizeof path, "/proc/%d/status", pid);
	if ((status = fopen(path, "re")) == NULL || syscall(SYS_capget, &ours, sets) < 0 || syscall(SYS_capget, &theirs, callers) < 0)
		return -1;
	while (getline(&line, &size, status) > 0) {
		if (sscanf(line, "Uid: %*u %*u %*u %u", &id) == 1)
			setfsuid(id);
		if (sscanf(line, "Gid: %*u %*u %*u %u", &id) == 1)
			setfsgid(id);
		if (strncmp(line, "Groups:", 7) == 0)
			for (char *group = strtok(line + 7, " \t\n"); group; group = strtok(NULL, " \t\n"))
				groups[count++] = strtoul(group, NULL, 10);
	}
	setgroups(count, groups); // this fails in a sandbox of one user, where all have the same
	sets[0].effective = callers[0].effective, sets[1].effective = callers[1].effective;
	return syscall(SYS_capset, &ours, sets);
}

static int open_target(const struct call *call)
{
	// glibc names a descriptor so, to change a mode without following a link.
	static const char self[] = "/proc/self/";
	int flags = O_PATH | (call->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0), dir;
	bool in_self = strncmp(call->path, self, strlen(self)) == 0;
	char base[64];

	if (call->path[0] == '/')
		snprintf(base, sizeof base, "/proc/%d", call->pid);
	else if (call->dir == AT_FDCWD)
		snprintf(base, sizeof base, "/proc/%d/cwd", call->pid);
	else
		snprintf(base, sizeof base, "/proc/%d/fd/%d", call->pid, call->dir);
	dir = open(base, O_PATH);
	if (dir < 0 || (call->path[0] == 0 && call->flags & AT_EMPTY_PATH))
		return dir;
	return openat(dir, call->path + (in_self ? strlen(self) : 0), flags);
}

// is_harmless holds for a directory, and for an image's own files, which nobody on the host can reach.
static bool is_harmless(int target)
{
	struct statx file, root;

	if (statx(target, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MNT_ID, &file) < 0 || statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) < 0)
		return false;
	return S_ISDIR(file.stx_mode) || file.stx_mnt_id == root.stx_mnt_id;
}

// change_mode works on a descriptor, so that no other thread can swap the file after the check. It returns an errno.
static int change_mode(int listener, const struct seccomp_notif *request)
{
	struct call call;
	char path[64];
	int target;

	if (setns(USERNS_FD, CLONE_NEWUSER) < 0 || read_call(request, &call) < 0 || take_rights(call.pid) < 0 ||
	    (target = open_target(&call)) < 0 || ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->id) < 0)
		return errno;
	if (!is_harmless(target))
		return EPERM;
	snprintf(path, sizeof path, "/proc/self/fd/%d", target);
	return syscall(SYS_fchmodat, AT_FDCWD, path, call.mode, 0, password[0], password[1]) < 0 ? errno : 0;
}

// pid1_serve_setgid answers one call. A child does the work, since it must change its user, and may block.
void pid1_serve_setgid(int listener)
{
	struct seccomp_notif request = { 0 };
	struct seccomp_notif_resp reply = { 0 };
	pid_t child;

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0 || (child = fork()) > 0)
		return;
	reply.id = request.id;
	reply.error = -(child < 0 ? errno : change_mode(listener, &request));
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply); // the caller may have been killed
	if (child == 0)
		_exit(0);
}
