// The last step of every command: it gives up what the nested user namespace granted, and becomes the command.

#define _GNU_SOURCE
#include <ctype.h>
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
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "steps.h"

// hide keeps the commands that run here from tracing or reading this process.
static void hide(void)
{
	pid1_check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "hide from other processes");
}

static void load(const struct sock_fprog *filter)
{
	pid1_check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no-new-privileges");
	pid1_check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter, 0, 0), "load a seccomp filter");
}

// pid1_confine applies what holds for PID 1 and for commands alike.
void pid1_confine(const struct command *c)
{
	hide();
	load(&c->filter);
}

// forbid_setns takes away the one call that PID 1 has and a command has not.
// The filter before it has killed any call of another architecture.
static void forbid_setns(void)
{
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setns, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	load(&(struct sock_fprog){ sizeof program / sizeof *program, program });
}

// pid1_limit leaves these capabilities, and bounds the process by them.
void pid1_limit(uint64_t keep)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = {
		{ .effective = keep, .permitted = keep },
		{ .effective = keep >> 32, .permitted = keep >> 32 },
	};

	for (int cap = 0; cap < 64; cap++) {
		int result = keep >> cap & 1 ? 0 : prctl(PR_CAPBSET_DROP, cap, 0, 0, 0);

		if (result < 0 && errno == EINVAL)
			break; // past the kernel's last capability
		pid1_check(result, "drop a capability");
	}
	pid1_check(syscall(SYS_capset, &header, sets), "drop capabilities");
}

static void become_user(const struct command *c)
{
	if (c->h.terminal)
		pid1_check(fchown(STDIN_FILENO, c->h.uid, -1), "give the terminal to its user");
	pid1_check(setgroups(c->h.groups, c->groups), "set the groups");
	pid1_check(setresgid(c->h.gid, c->h.gid, c->h.gid), "become the group");
	pid1_check(setresuid(c->h.uid, c->h.uid, c->h.uid), "become the user");
	hide(); // a change of user leaves that to a sysctl
}

// pid1_drop leaves a confined process in the nested namespace what its command may have.
void pid1_drop(const struct command *c)
{
	forbid_setns();
	if (c->h.changes_user)
		become_user(c);
	pid1_limit(c->h.capabilities);
	pid1_use_files(c);
}

void pid1_redirect_stderr(const struct command *c)
{
	if (!c->h.stderr_fd)
		return;
	pid1_check(dup2(c->h.stderr_fd, STDERR_FILENO), "redirect standard error");
	close(c->h.stderr_fd);
}

// pid1_prefer_as_victim has the kernel kill this before the sandbox's own command when memory runs out.
// If that fails, it goes by size alone.
void pid1_prefer_as_victim(void)
{
	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	dprintf(fd, "1000");
	close(fd);
}

static bool is_executable(const char *path)
{
	struct stat info;

	if (stat(path, &info) < 0)
		return false;
	errno = EISDIR;
	return !S_ISDIR(info.st_mode) && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
}

// find returns the program's path, or NULL with errno set.
static char *find(const struct command *c)
{
	char *name = c->args[0], *rest = NULL, *path;
	int failure = ENOENT;

	if (strchr(name, '/'))
		return is_executable(name) ? name : NULL;
	for (char **entry = c->env; *entry; entry++)
		if (strncmp(*entry, "PATH=", 5) == 0)
			rest = (*entry)[5] ? strdup(*entry + 5) : NULL;
	for (char *dir; (dir = strsep(&rest, ":")) != NULL; free(path)) {
		if (asprintf(&path, "%s/%s", *dir ? dir : ".", name) < 0)
			return NULL;
		if (is_executable(path))
			return path;
		if (errno == EACCES && access(path, F_OK) == 0) // not for a directory of PATH that is closed
			failure = EACCES;
	}
	errno = failure;
	return NULL;
}

static const char *hint_for(const struct command *c)
{
	const char *name = c->args[0];

	if (strchr(name, ' ') && c->args[1] == NULL)
		return "that is one word; give each argument by itself, or use sh -c";
	if (!strchr(name, '/') && is_executable(name))
		return "for the file in this directory, write ./ before its name";
	if (c->h.in_image)
		return "the image does not have it; install it there, or copy it in with cp";
	return "if it is installed outside /usr, show its directory with --tool DIR";
}

// not_found escapes the target of a link, which the sandbox chose.
static void not_found(const struct command *c)
{
	static char target[PATH_MAX], shown[4 * PATH_MAX + 1];
	ssize_t length = strchr(c->args[0], '/') ? readlink(c->args[0], target, sizeof target) : 0;
	char *end = shown;

	for (ssize_t i = 0; i < length; i++)
		end += sprintf(end, isprint((unsigned char)target[i]) ? "%c" : "\\x%02x", (unsigned char)target[i]);
	pid1_die(STATUS_NOT_FOUND, "%s: command not found in the sandbox%s%s\nhint: %s", c->name,
		 length > 0 ? ": it is a link to " : "", shown, hint_for(c));
}

void pid1_execute(const struct command *c)
{
	char *path = find(c);
	sigset_t none;

	if (path == NULL && errno == ENOENT)
		not_found(c);
	if (path != NULL) {
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		execve(path, c->args, c->env);
	}
	if (errno == ENOENT)
		pid1_die(STATUS_NOT_FOUND, "%s: its interpreter was not found in the sandbox\n"
			 "hint: show the interpreter's directory with --tool DIR", c->name);
	if (errno == ENOEXEC) { // a script without #!, which shells run too
		c->args[-1] = "sh";
		c->args[0] = path;
		execve("/bin/sh", c->args - 1, c->env);
	}
	pid1_die(STATUS_NOT_EXECUTABLE, "%s: not executable: %s", c->name, pid1_errno());
}

// pid1_enter is an exec that libcontainer has started.
void pid1_enter(int config)
{
	struct command c;

	pid1_prefer_as_victim();
	hide();
	// It stays open until the exec, so that a client which waits on it learns if we die first.
	pid1_check(fcntl(config, F_SETFD, FD_CLOEXEC), "read the command");
	pid1_read(config, &c);
	pid1_redirect_stderr(&c);
	pid1_check(setns(c.h.userns_fd, CLONE_NEWUSER), "join the user namespace");
	close(c.h.userns_fd);
	pid1_fence_sockets(&c);
	pid1_filter_setgid(&c, false);
	pid1_confine(&c);
	pid1_drop(&c);
	pid1_execute(&c);
}
