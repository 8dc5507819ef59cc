// An exec that PID 1 has forked. From there it has the namespaces, the cgroup and the filters.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "steps.h"

enum { STREAMS = 3, MAX_FDS = STREAMS + OUTPUTS };

// introduce gives the client a pidfd. The command comes only once a timer has that too.
static void introduce(int client)
{
	int pidfd = syscall(SYS_pidfd_open, getpid(), 0);

	pid1_check(pidfd, "open a pidfd");
	pid1_send(client, &(struct report){ .kind = REPORT_FORKED }, sizeof(struct report), pidfd);
	close(pidfd);
}

// receive_streams returns how many descriptors came.
static int receive_streams(int client, int *fds)
{
	union {
		struct cmsghdr header;
		char room[CMSG_LEN(MAX_FDS * sizeof *fds)];
	} control = { 0 };
	char byte;
	struct iovec part = { &byte, 1 };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control.room };
	size_t size;

	pid1_check(recvmsg(client, &message, MSG_CMSG_CLOEXEC), "receive the streams");
	errno = EBADMSG;
	pid1_check(message.msg_controllen == 0 || message.msg_flags & MSG_CTRUNC ? -1 : 0, "receive the streams");
	size = control.header.cmsg_len - CMSG_LEN(0);
	memcpy(fds, CMSG_DATA(&control.header), size);
	return size / sizeof *fds;
}

// No command can change where this path leads, since /dev and /dev/pts are mount points.
static const char ptmx[] = "/dev/pts/ptmx";

// pid1_open_terminal makes the session's terminal, and returns the command's end.
int pid1_open_terminal(const struct command *c, int *master)
{
	struct winsize size = { .ws_row = c->h.rows, .ws_col = c->h.columns };
	int own;

	pid1_check(*master = open(ptmx, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal");
	pid1_check(unlockpt(*master), "unlock the terminal");
	own = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	pid1_check(own, "open the terminal's other end");
	pid1_check(ioctl(*master, TIOCSWINSZ, &size), "size the terminal");
	pid1_check(ioctl(own, TIOCSCTTY, 0), "take the terminal");
	return own;
}

void pid1_send_terminal(int console, int master)
{
	pid1_send(console, ptmx, sizeof ptmx - 1, master);
	// The client closes the socket once it has set the modes, which must hold for the first output.
	pid1_check(read(console, &(char){ 0 }, 1), "wait for the terminal's modes");
	close(master);
}

// With a terminal, the client sends a console socket and perhaps a standard error. Otherwise it sends
// three pipes and then the outputs, which the header numbers by their places.
static void connect_streams(struct command *c, int *fds, int count)
{
	if (c->h.terminal) {
		int master, own = pid1_open_terminal(c, &master);

		pid1_send_terminal(fds[0], master);
		fds[2] = count > 1 ? fds[1] : own;
		fds[0] = fds[1] = own;
	}
	for (int i = 0; i < STREAMS; i++)
		pid1_check(dup2(fds[i], i), "connect the streams");
	for (struct output *o = c->h.outputs; o < c->h.outputs + OUTPUTS; o++)
		if (o->fd)
			o->fd = fds[o->fd];
}

static void change_directory(const char *path)
{
	char *reached;

	pid1_check(chdir(path), "chdir");
	// This fails outside the root, where a link through /proc/self/fd could lead (CVE-2024-21626).
	reached = getcwd(NULL, 0);
	pid1_check(reached && reached[0] == '/' ? 0 : -1, "chdir");
}

void pid1_exec(int client)
{
	int fds[MAX_FDS] = { -1, -1, -1, -1, -1 }, count;
	struct command c;

	pid1_client = client;
	pid1_prefer_as_victim();
	pid1_check(setsid(), "start a session"); // by which a timer finds what the command starts
	introduce(client);
	count = receive_streams(client, fds);
	pid1_read(client, &c);
	connect_streams(&c, fds, count);
	if (c.h.locks)
		pid1_check(setrlimit(RLIMIT_LOCKS, &(struct rlimit){ c.h.locks, RLIM_INFINITY }), "set the limit on locks");
	// It ignores what its client does, and not what the sandbox's caller did.
	for (int sig = 1; sig < 32; sig++)
		signal(sig, c.h.ignored >> sig & 1 ? SIG_IGN : SIG_DFL);
	pid1_check(setns(USERNS_FD, CLONE_NEWUSER), "join the user namespace");
	change_directory(c.cwd);
	pid1_drop(&c);
	pid1_report(client, REPORT_STARTED, 0, "");
	pid1_execute(&c);
}
