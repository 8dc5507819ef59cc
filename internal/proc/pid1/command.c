// Reading a command, and saying why it did not start.

#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "steps.h"

// Failures also go to the caller of a detached sandbox, whose standard error nobody reads.
// Until its command starts, those of a forked exec go to its client alone.
int pid1_caller, pid1_client;

void pid1_die(int status, const char *format, ...)
{
	char *text, first = status;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		_exit(status);
	if (pid1_caller) {
		send(pid1_caller, &first, 1, MSG_NOSIGNAL);
		send(pid1_caller, text, strlen(text), MSG_NOSIGNAL);
	}
	for (char *line; (line = strsep(&text, "\n")) != NULL;)
		dprintf(STDERR_FILENO, "aisb-runtime: %s\n", line);
	_exit(status);
}

// pid1_errno returns errno in Go's words.
const char *pid1_errno(void)
{
	static char text[80];

	snprintf(text, sizeof text, "%s", strerror(errno));
	text[0] = tolower(text[0]);
	return text;
}

// pid1_check ends the process if a call has failed.
void pid1_check(long result, const char *step)
{
	if (result >= 0)
		return;
	if (pid1_client) {
		pid1_report(pid1_client, REPORT_FAILED, errno, step);
		_exit(STATUS_FAILED);
	}
	pid1_die(STATUS_FAILED, "%s: %s", step, pid1_errno());
}

// pid1_send sends data with a descriptor.
void pid1_send(int socket, const void *data, size_t size, int fd)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof fd)];
	} control = { .header = { .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS } };
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	pid1_check(sendmsg(socket, &message, MSG_NOSIGNAL), "pass a descriptor");
}

// pid1_report never waits: a client gets few reports, and may be gone.
void pid1_report(int client, int kind, int value, const char *step)
{
	struct report r = { kind, value, "" };

	strncpy(r.step, step, sizeof r.step - 1);
	send(client, &r, sizeof r, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void require(bool holds)
{
	errno = EBADMSG;
	pid1_check(holds ? 0 : -1, "read the command");
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	pid1_check(memory ? 0 : -1, "read the command");
	return memory;
}

static void read_all(int fd, void *into, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = read(fd, (char *)into + done, size - done);

		pid1_check(n, "read the command");
		require(n > 0);
		done += n;
	}
}

// A cursor is what is left of a body. A zero byte follows its end.
struct cursor {
	char *next;
	size_t left;
};

static void *take(struct cursor *at, size_t size)
{
	require(size <= at->left);
	at->next += size;
	at->left -= size;
	return at->next - size;
}

static char *take_text(struct cursor *at)
{
	return take(at, strlen(at->next) + 1);
}

// take_list leaves a free place before the list, for the name of a shell.
static char **take_list(struct cursor *at, size_t count)
{
	char **list = (char **)allocate(count + 2, sizeof *list) + 1;

	for (size_t i = 0; i < count; i++)
		list[i] = take_text(at);
	return list;
}

void pid1_read(int fd, struct command *c)
{
	struct cursor at;

	read_all(fd, &c->h, sizeof c->h);
	at = (struct cursor){ allocate((size_t)c->h.body_size + 1, 1), c->h.body_size };
	read_all(fd, at.next, at.left);
	c->filter.len = c->h.filter_size / sizeof *c->filter.filter;
	c->filter.filter = take(&at, c->h.filter_size);
	c->groups = take(&at, c->h.groups * sizeof *c->groups);
	c->name = take_text(&at);
	c->cwd = take_text(&at);
	c->id_map = take_text(&at);
	c->args = take_list(&at, c->h.args);
	c->env = take_list(&at, c->h.variables);
	c->sockets = take_list(&at, c->h.sockets);
	c->output_paths = take_list(&at, OUTPUTS);
	require(c->h.args > 0 && at.left == 0);
}
