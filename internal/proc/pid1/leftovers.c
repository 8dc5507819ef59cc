// No shell waits for the tee in "exec > >(tee log)", or for the gzip in "tee >(gzip >f)". Outside they finish
// a moment after the command, so PID 1 lets them. It does not wait for a server that only sleeps.

#define _GNU_SOURCE
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "steps.h"

enum { GRACE_MS = 2000, MOST_PERIODS = 30 };

// A survey is one look at the processes of the command's session. Daemons and execs have sessions of their own.
struct survey {
	// draining says that one reads a pipe whose writers have gone.
	bool running, draining;
	unsigned long ticks;
	// name is that of one which is at work.
	char name[16];
};

static bool is_draining(int pid)
{
	char path[64], target[8];
	struct stat input, ours;
	struct pollfd polled = { .events = POLLIN };

	snprintf(path, sizeof path, "/proc/%d/fd/0", pid);
	if (readlink(path, target, sizeof target) < 0 || strncmp(target, "pipe:", 5) != 0 || stat(path, &input) < 0)
		return false;
	if (fstat(STDIN_FILENO, &ours) == 0 && ours.st_ino == input.st_ino) // it has only inherited the sandbox's
		return false;
	polled.fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	poll(&polled, 1, 0);
	close(polled.fd);
	return polled.revents & POLLHUP;
}

static void add_process(struct survey *s, int pid)
{
	char path[64], text[512] = "", state, *name, *rest;
	unsigned long user, system;
	bool running, draining;
	int fd, session;

	snprintf(path, sizeof path, "/proc/%d/stat", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	name = read(fd, text, sizeof text - 1) > 0 ? strchr(text, '(') : NULL;
	close(fd);
	if (name == NULL || (rest = strrchr(name, ')')) == NULL ||
	    sscanf(rest, ") %c %*d %*d %d %*d %*d %*u %*u %*u %*u %*u %lu %lu", &state, &session, &user, &system) < 4 ||
	    session != getsid(0))
		return;
	running = state == 'R' || state == 'D';
	draining = is_draining(pid);
	s->running |= running;
	s->draining |= draining;
	s->ticks += user + system; // these count its other threads too
	if (running || draining || *s->name == 0)
		snprintf(s->name, sizeof s->name, "%.*s", (int)(rest - name - 1), name + 1);
}

static struct survey look(void)
{
	struct survey s = { 0 };
	DIR *proc = opendir("/proc");

	if (proc == NULL)
		return s;
	for (struct dirent *e; (e = readdir(proc)) != NULL;)
		if (atoi(e->d_name) > 1)
			add_process(&s, atoi(e->d_name));
	closedir(proc);
	return s;
}

static long long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

// is_full reports whether a slow reader, such as a pager, holds up one of the sandbox's outputs.
static bool is_full(int fd)
{
	return poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) == 0;
}

// pid1_name_leftover warns of a job that is about to be killed, and reports whether there is one.
bool pid1_name_leftover(void)
{
	struct survey s = look();

	for (char *c = s.name; *c; c++)
		if (!isgraph((unsigned char)*c))
			*c = '?';
	if (*s.name)
		dprintf(STDERR_FILENO, "aisb-runtime: warning: %s was still at work after the command had ended, and was killed\n"
			"aisb-runtime: hint: if it should finish, have the command wait for it\n", s.name);
	return *s.name;
}

// pid1_leftovers_done is asked again and again once the command has ended, until it says that the sandbox may.
// If it is patient, a job that is busy with the end of a pipe gets one grace period after another.
bool pid1_leftovers_done(bool patient)
{
	static long long deadline;
	static unsigned long ticks;
	static int periods, looks, busy_looks;
	static bool was_idle;
	struct survey s = look();
	bool busy = s.running || (deadline && s.ticks > ticks), idle = !busy && !s.draining;

	if (idle && was_idle) // one look can miss work that passes from one process to another
		return true;
	ticks = s.ticks;
	was_idle = idle;
	looks++;
	busy_looks += busy && s.draining;
	if (!deadline || (patient && s.draining && (is_full(STDOUT_FILENO) || is_full(STDERR_FILENO))))
		deadline = now_ms() + GRACE_MS;
	if (idle || now_ms() < deadline)
		return false;
	if (patient && 2 * busy_looks > looks && ++periods < MOST_PERIODS) {
		deadline = now_ms() + GRACE_MS;
		looks = busy_looks = 0;
		return false;
	}
	pid1_name_leftover();
	return true;
}
