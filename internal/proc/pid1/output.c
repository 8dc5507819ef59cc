// Programs tell a file from a pipe: grep -r and tar skip their own output only if they can see where it goes.
// So a command gets the caller's file in place of a pipe, if it can read and write that file anyway.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "steps.h"

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// open_own opens the caller's file by its path, with the command's rights. A mask, a read-only
// mount or git's view at that path makes it fail.
static int open_own(const struct stat *callers, const char *path)
{
	struct stat named;
	int own;

	if (lstat(path, &named) < 0 || !is_same(&named, callers))
		return -1;
	own = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fstat(own, &named) == 0 && is_same(&named, callers))
		return own;
	close(own);
	return -1;
}

// can_reopen reports whether /dev/stdout would open. For root's sandbox it would not, since the
// caller's descriptor is on a mount that maps no owner.
static bool can_reopen(int fd)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

// append_both lets two descriptors with an offset each write one file, as make -j does for its jobs.
static bool append_both(const struct output *o, const struct stat *callers, int own)
{
	int flags = fcntl(o->fd, F_GETFL);
	bool at_end = lseek(o->fd, 0, SEEK_CUR) >= callers->st_size;

	if (!(flags & O_APPEND) && !(o->may_append && at_end))
		return false;
	return fcntl(o->fd, F_SETFL, flags | O_APPEND) == 0 && fcntl(own, F_SETFL, O_APPEND) == 0;
}

// take_over gives a descriptor the caller's offset, which nobody else will move.
static bool take_over(const struct output *o, int own)
{
	return o->alone && fcntl(own, F_SETFL, 0) == 0 && lseek(own, lseek(o->fd, 0, SEEK_CUR), SEEK_SET) >= 0;
}

static void use_file(const struct output *o, const char *path, int stream)
{
	struct stat callers;
	bool use_own;
	int own;

	if (fstat(o->fd, &callers) < 0 || (own = open_own(&callers, path)) < 0)
		return;
	use_own = !can_reopen(o->fd) && (append_both(o, &callers, own) || take_over(o, own));
	dup2(use_own ? own : o->fd, stream); // or else the pipe stays
	close(own);
}

// pid1_use_files is for a process that has dropped its privileges.
void pid1_use_files(const struct command *c)
{
	for (int i = 0; i < OUTPUTS; i++)
		if (c->h.outputs[i].fd)
			use_file(&c->h.outputs[i], c->output_paths[i], STDOUT_FILENO + i);
	pid1_close_files(c);
}

void pid1_close_files(const struct command *c)
{
	for (int i = 0; i < OUTPUTS; i++)
		if (c->h.outputs[i].fd)
			close(c->h.outputs[i].fd);
}
