// PID 1. It starts the command, forwards signals to it, forks execs and reaps. When it exits,
// with the command's status, the kernel ends all the rest.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steps.h"

static struct command first;
// first_pid is 0 in an idle sandbox, and once the command has ended.
static pid_t first_pid;
static bool has_ended;
// ending is the command's wait status.
static int ending;
// files is the limit that commands get. PID 1 has a descriptor for each exec, and raises its own.
static struct rlimit files;

// An exec is a process whose client waits to hear how it ended.
static struct exec {
	pid_t pid;
	int client;
	struct exec *next;
} *execs;

static void tell_caller(char news)
{
	send(first.h.caller_fd, &news, 1, MSG_NOSIGNAL | MSG_DONTWAIT); // if it is gone, the loop notices
}

// run_first is the child. It stays dumpable until it is told to go on, or PID 1 could not write its maps.
static void run_first(int parent)
{
	char byte = 0;

	if (unshare(CLONE_NEWUSER) < 0 || write(parent, &byte, 1) < 0 || read(parent, &byte, 1) < 1)
		_exit(STATUS_FAILED); // PID 1 says why
	if (first.h.idle)
		_exit(0); // it only made the namespace
	pid1_confine(&first);
	pid1_drop(&first);
	pid1_execute(&first);
}

static int open_first(const char *name, int flags)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/%s", first_pid, name);
	return open(path, flags | O_CLOEXEC);
}

static void write_map(const char *name, const char *format, unsigned id)
{
	int fd = open_first(name, O_WRONLY);

	pid1_check(fd, "map the users");
	pid1_check(first.h.many_users ? dprintf(fd, "%s", first.id_map) : dprintf(fd, format, id), "map the users");
	close(fd);
}

static void prepare_userns(void)
{
	int fd;

	if (!first.h.many_users)
		write_map("setgroups", "deny", 0);
	write_map("uid_map", "%u 0 1", first.h.uid);
	write_map("gid_map", "%u 0 1", first.h.gid);
	fd = open_first("ns/user", O_RDONLY);
	pid1_check(fd, "hold the user namespace");
	pid1_check(dup3(fd, USERNS_FD, O_CLOEXEC), "hold the user namespace");
	close(fd);
}

// open_side makes the terminal that a command with pipes has beside them.
static int open_side(int *master)
{
	int own = pid1_open_terminal(&first, master);

	if (first.h.side_is_stdin)
		pid1_check(dup2(own, STDIN_FILENO), "connect the streams");
	if (first.h.many_users) // as the pipes are, for /dev/stdin
		pid1_check(fchmod(own, 0666), "open the terminal to its user");
	return own;
}

// start_first lets the command go on once this process is confined too.
static void start_first(void)
{
	int ends[2], master = -1, side = first.h.side_fd ? open_side(&master) : -1;
	char byte;

	pid1_check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "fork the command");
	pid1_check(first_pid = fork(), "fork the command");
	close(ends[first_pid != 0]);
	if (first_pid == 0) {
		close(side);
		run_first(ends[1]);
	}
	pid1_close_files(&first);
	if (read(ends[0], &byte, 1) < 1)
		pid1_die(STATUS_FAILED, "the command got no user namespace\n"
			 "hint: raise the sysctl user.max_user_namespaces; each sandbox takes several");
	prepare_userns();
	pid1_check(setpgid(first_pid, first_pid), "make a process group");
	if (first.h.terminal || side >= 0)
		pid1_check(tcsetpgrp(side >= 0 ? side : STDIN_FILENO, first_pid), "give the terminal to the command");
	if (side >= 0) {
		close(side); // first, since the caller passes its keys on while this is open
		pid1_send_terminal(first.h.side_fd, master);
		close(first.h.side_fd);
	}
	pid1_confine(&first);
	pid1_limit(0);
	pid1_check(getrlimit(RLIMIT_NOFILE, &files), "read the limit on files");
	pid1_check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }), "raise the limit on files");
	pid1_check(send(ends[0], &byte, 1, MSG_NOSIGNAL), "start the command");
	close(ends[0]);
	if (first.h.idle) {
		waitpid(first_pid, NULL, 0);
		first_pid = 0;
	}
}

// is_outside reports whether a peer has no pid in this namespace. No sandbox is shown the socket either.
static bool is_outside(int client)
{
	struct ucred peer;
	socklen_t size = sizeof peer;

	return getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == 0;
}

// fork_exec reads nothing from the client, so that none can hold PID 1 up.
static void fork_exec(int client)
{
	struct exec *e = NULL;

	errno = EPERM;
	if (!is_outside(client) || (e = malloc(sizeof *e)) == NULL || (e->pid = fork()) < 0) {
		pid1_report(client, REPORT_FAILED, errno, "fork");
		close(client);
		free(e);
		return;
	}
	if (e->pid == 0) {
		// A process that is stopped before its exec must not keep others waiting.
		close(first.h.listener_fd);
		for (e = execs; e; e = e->next)
			close(e->client);
		pid1_client = client;
		pid1_check(setrlimit(RLIMIT_NOFILE, &files), "set the limit on files");
		pid1_exec(client);
	}
	e->client = client;
	e->next = execs;
	execs = e;
}

static void end_exec(pid_t pid, int status)
{
	for (struct exec **link = &execs, *e; (e = *link) != NULL; link = &e->next) {
		if (e->pid != pid)
			continue;
		pid1_report(e->client, REPORT_EXITED, status, "");
		close(e->client);
		*link = e->next;
		free(e);
		return;
	}
}

// finish tells each exec's client how that ended, which may have been just now and by itself.
static void finish(int status)
{
	int own;

	if (execs)
		kill(-1, SIGKILL); // as our exit would; a tracer could hold an exec back
	for (struct exec *e = execs; e; e = e->next)
		if (waitpid(e->pid, &own, 0) > 0)
			pid1_report(e->client, REPORT_EXITED, own, "");
	_exit(status);
}

// record_exit leaves an Exit, as JSON. Without it, the run counts as killed.
static void record_exit(void)
{
	int status = WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending);
	struct rusage used = { 0 };

	getrusage(RUSAGE_CHILDREN, &used);
	if (first.h.exit_fd)
		dprintf(first.h.exit_fd, "{\"status\":%d,\"signalled\":%s,\"maxRSS\":%lld,\"cpu\":%lld}\n", status,
			WIFSIGNALED(ending) ? "true" : "false", used.ru_maxrss * 1024LL,
			(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000000LL +
				(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000LL);
	finish(status);
}

// end_first takes the terminal, so that Ctrl-C ends the wait for the command's jobs.
static void end_first(int status)
{
	first_pid = 0;
	has_ended = true;
	ending = status;
	if (first.h.terminal) {
		signal(SIGTTOU, SIG_IGN);
		tcsetpgrp(STDIN_FILENO, getpgrp()); // it may have hung up
		signal(SIGTTOU, SIG_DFL); // or a later exec would inherit that
	}
}

// stop ends a sandbox that has no command. If that cuts a job short, the run has not succeeded.
static void stop(int sig)
{
	if (has_ended && pid1_name_leftover() && ending == 0)
		ending = W_EXITCODE(0, sig);
	record_exit();
}

static void reap(void)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		if (pid != first_pid && !WIFSTOPPED(status))
			end_exec(pid, status);
		else if (!WIFSTOPPED(status))
			end_first(status);
		else if (pid == first_pid && first.h.terminal && (WSTOPSIG(status) == SIGTSTP || WSTOPSIG(status) == SIGSTOP))
			tell_caller(TELL_SUSPENDED);
	}
	if (has_ended && pid < 0) // there is no child left
		record_exit();
}

// forward signals the command's process group, as a terminal would, but for signals whose meaning is the command's own.
static void forward(int sig)
{
	bool own = sig == SIGUSR1 || sig == SIGUSR2 || sig == SIGALRM;

	if (first_pid == 0) {
		if (sig == SIGHUP || sig == SIGINT || sig == SIGQUIT || sig == SIGTERM)
			stop(sig);
	} else if (own || kill(-first_pid, sig) < 0) {
		kill(first_pid, sig);
	}
}

static void serve(int signals, int chmods)
{
	enum { SIGNALS, CALLER, LISTENER, CHMODS, COUNT };
	struct pollfd polled[COUNT] = {
		[SIGNALS] = { signals, POLLIN, 0 },
		[CALLER] = { first.h.detach ? -1 : first.h.caller_fd, POLLIN, 0 }, // it never writes
		[LISTENER] = { first.h.listener_fd, POLLIN, 0 },
		[CHMODS] = { chmods, POLLIN, 0 },
	};
	const int pause_ms = 50, look_ms = 10;

	for (;;) {
		struct signalfd_siginfo info;
		int client, timeout = polled[LISTENER].events ? -1 : pause_ms;

		if (has_ended && pid1_leftovers_done(!WIFSIGNALED(ending)))
			record_exit();
		if (poll(polled, COUNT, has_ended ? look_ms : timeout) < 0)
			continue;
		if (polled[CALLER].revents)
			_exit(128 + SIGHUP);
		if (polled[SIGNALS].revents && read(signals, &info, sizeof info) > 0)
			info.ssi_signo == SIGCHLD ? reap() : forward(info.ssi_signo);
		if (polled[CHMODS].revents)
			pid1_serve_setgid(chmods);
		polled[LISTENER].events = POLLIN;
		if (!polled[LISTENER].revents)
			continue;
		if ((client = accept4(first.h.listener_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0)
			fork_exec(client);
		else
			polled[LISTENER].events = 0; // for want of descriptors or memory; the client waits in the backlog
	}
}

static void close_on_exec(int fd)
{
	if (fd)
		pid1_check(fcntl(fd, F_SETFD, FD_CLOEXEC), "keep a descriptor from the command");
}

static void be_init(int config)
{
	sigset_t handled;
	int signals, chmods;

	pid1_read(config, &first);
	close(config);
	pid1_caller = first.h.detach ? first.h.caller_fd : 0;
	pid1_redirect_stderr(&first);
	close_on_exec(first.h.caller_fd);
	close_on_exec(first.h.exit_fd);
	close_on_exec(first.h.side_fd);
	close_on_exec(first.h.listener_fd);

	sigemptyset(&handled);
	for (int sig = 1; sig < 32; sig++)
		if (sig == SIGCHLD || first.h.forwarded >> sig & 1)
			sigaddset(&handled, sig);
	sigprocmask(SIG_BLOCK, &handled, NULL);
	pid1_check(signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK), "wait for signals");

	pid1_fence_sockets(&first); // before any fork, so that all commands can reach each other
	chmods = pid1_filter_setgid(&first, true);
	start_first();
	pid1_caller = 0;
	if (first.h.detach)
		close(first.h.caller_fd);
	else
		tell_caller(TELL_READY);
	serve(signals, chmods);
}

__attribute__((constructor)) static void before_go(void)
{
	const char *init = getenv("_AISB_INIT"), *enter = getenv("_AISB_ENTER");

	if (init)
		be_init(atoi(init));
	if (enter)
		pid1_enter(atoi(enter));
}
